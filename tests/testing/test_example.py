"""The stand-alone example project, run as its README says."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gcrun

EXAMPLE = Path(__file__).parents[2] / "examples" / "pytest_project"


@pytest.mark.slow
def test_it_passes_and_catches_a_lost_clamp(tmp_path):
    device = gcrun.device().info.id

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", f"--gc-device={device}", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    assert "6 passed, 1 deselected" in run()
    shader = tmp_path / "box_blur.comp"
    shader.write_text(shader.read_text().replace("ivec2(0), size - 1", "ivec2(0), size"))
    assert "1 failed" in run("-x")
