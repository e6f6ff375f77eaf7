"""./run, with a stand-in for Python that installs nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PYTHON = """#!/bin/sh
case "$2" in
  venv) mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;
  pip) echo "the installer's pages"; exit "$STATUS" ;;
esac
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "native/kompute").mkdir(parents=True)
    for name in ("pyproject.toml", "CMakeLists.txt", "native/kompute/a.patch"):
        (tmp_path / name).touch()
    python = tmp_path / "python"
    python.write_text(PYTHON)
    python.chmod(0o755)
    script = shutil.copy(Path(__file__).parents[1] / "run", tmp_path)

    def run(status=0):
        variables = {**os.environ, "PYTHON": str(python), "STATUS": str(status)}
        command = [script, "echo", "ran"]
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    return run


def test_it_says_what_it_does_and_builds_again_only_after_a_change(run, tmp_path):
    first = run()
    assert first.stdout == "ran\n"
    assert "gcrun: installing" in first.stderr
    assert "pages" not in first.stderr
    assert run().stderr == ""
    (tmp_path / "native/kompute/a.patch").write_text("changed")
    assert "gcrun: installing" in run().stderr


def test_a_failure_shows_the_installers_output_and_is_tried_again(run):
    failed = run(status=1)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "the installer's pages" in failed.stderr
    assert "gcrun: installing" in run().stderr
