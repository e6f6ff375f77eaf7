import contextlib
import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun.backends import gles
from gcrun.backends.gles.backend import GlesBackend


@pytest.fixture(scope="session")
def gles_device():
    try:
        return gcrun.device("gles")
    except gcrun.UnsupportedError as error:
        pytest.skip(f"no gles device: {error}")


@pytest.fixture(params=["cpu", "discrete"])
def backend(request, gles_device):
    """A context of the test's own. The kind picks how it transfers and times, so try both."""
    info, display = gles._devices()[0]
    if display.egl.is_desktop and request.param != "cpu":
        pytest.skip("the ways of a GPU use extensions of GLES, and this is desktop GL")
    opened = GlesBackend(dataclasses.replace(info, kind=request.param), display)
    with contextlib.closing(opened):
        yield opened


@pytest.fixture
def read(backend):
    def read(buffer, size, dtype=np.uint8, offset=0):
        out = np.empty(size, np.uint8)
        backend.read(buffer, offset, out)
        return out.view(dtype)

    return read
