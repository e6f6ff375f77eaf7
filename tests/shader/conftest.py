import subprocess

import pytest

from gcrun import toolchain
from gcrun.glsl import cache
from gcrun.shader import compiler


@pytest.fixture
def cold(tmp_path, monkeypatch):
    """An empty shader cache. Calling it forgets what the process remembers, as a restart would."""
    toolchain.glslang()
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path / "cache")
    compiler._shaders.clear()
    return compiler._shaders.clear


@pytest.fixture
def processes(monkeypatch):
    """The commands that are started."""
    started, real = [], subprocess.Popen

    def counting(command, **options):
        started.append(command)
        return real(command, **options)

    monkeypatch.setattr(subprocess, "Popen", counting)
    return started
