import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize("tool", ["format_table.py", "gl_tables.py", "vulkan_tables.py"])
def test_a_table_is_what_its_generator_writes(tool):
    generator = runpy.run_path(str(Path(__file__).parents[2] / "tools" / tool))
    is_current = generator["TARGET"].read_text() == generator["generate"]()
    assert is_current, f"run tools/{tool}"
