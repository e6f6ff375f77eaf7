import pytest

from gcrun.testing.scripts import run_script


@pytest.fixture
def run_text(tmp_path):
    def run(text, device="vulkan", name="case.amber", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return run_script(path, device, **options)

    return run
