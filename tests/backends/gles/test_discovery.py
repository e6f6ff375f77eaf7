"""Finding devices, and sharing a process with other users of EGL."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcrun
from gcrun import toolchain
from gcrun.backends import gles
from gcrun.backends.gles import egl
from gcrun.backends.gles.backend import GlesBackend
from gcrun.backends.gles.binding import entry
from gcrun.backends.gles.describe import classify
from gcrun.backends.gles.gl import new_name

ADD = """
import ctypes, os, sys, numpy as np, gcrun
ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)  # as importing PyTorch does
before = dict(os.environ)
for name in sys.argv[1:]:
    x = gcrun.tensor(np.arange(3, dtype=np.float32), device=name)
    print(x.device.info.backend, *(x + x).numpy())
assert dict(os.environ) == before
"""


@pytest.mark.parametrize(
    ("order", "displays"),
    [(("gles", "vulkan"), {}), (("vulkan", "gles"), {"DISPLAY": "", "WAYLAND_DISPLAY": ""})],
)
@pytest.mark.slow
def test_both_backends_open_in_either_order_with_no_display(gles_device, order, displays):
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    environment = headless | displays | {"PYOPENGL_PLATFORM": "osmesa"}
    output = subprocess.check_output([sys.executable, "-c", ADD, *order], env=environment)
    assert output.decode().splitlines() == [f"{name} 0.0 2.0 4.0" for name in order]


def test_the_host_programs_context_is_left_alone(gles_device):
    info, display = gles._devices()[0]
    current = entry("p:")(display.egl.address_of("eglGetCurrentContext"))

    def host():
        with contextlib.closing(egl.Context(display)) as own:
            name = new_name(own.gl.GenBuffers)
            own.gl.BindBuffer(0x8F37, name)
            with contextlib.closing(GlesBackend(info, display)) as backend:
                backend.write(backend.allocate(4), 0, np.zeros(4, np.uint8))
                backend.sync()
            return current() == own._context, own.gl.integer(0x8F37) == name, own.gl.GetError()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(host).result() == (True, True, 0)


def test_devices_that_fail_to_initialize_are_passed_over(gles_device, monkeypatch):
    info, (library, handle) = gles._devices()[0]
    real = library.Initialize
    monkeypatch.setattr(library, "Initialize", lambda d, *rest: d != -1 and real(d, *rest))
    monkeypatch.setattr(egl, "displays", lambda _: [[None, -1], [-1, handle, None]])
    assert [found.name for found, _ in gles._try_displays(library)] == [info.name]
    monkeypatch.setattr(egl, "displays", lambda _: [[-1]])
    with pytest.raises(gcrun.UnsupportedError, match="could not initialize"):
        gles._try_displays(library)


@pytest.fixture
def no_egl(monkeypatch, tmp_path):
    """A system without libEGL, and an empty cache."""
    monkeypatch.setattr(egl, "library", lambda _: egl.EGL("absent-libEGL.so.1"))
    monkeypatch.setattr(gles, "_survey", gles._survey.__wrapped__)
    monkeypatch.setenv("GCRUN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("GCRUN_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())


def test_listing_fetches_nothing_and_says_what_would(no_egl, tmp_path):
    with pytest.raises(gcrun.UnsupportedError, match=r"EGL is missing.*libegl1 libgles2.*setup"):
        gles.list_devices()
    assert not any(tmp_path.iterdir())


def test_offline_forbids_fetching_a_driver(no_egl, monkeypatch):
    monkeypatch.setenv("GCRUN_OFFLINE", "1")
    with pytest.raises(gcrun.UnsupportedError, match=r"EGL is missing.*GCRUN_OFFLINE.*libegl1"):
        gles.provide_driver()


@pytest.mark.nightly
def test_a_system_without_gles_gets_llvmpipe(tmp_path):
    try:
        toolchain.llvmpipe(fetch=True)
    except gcrun.UnsupportedError as error:
        pytest.skip(str(error))
    environment = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "absent.json")}
    program = ADD + "print(gcrun.device('gles').info)"
    command = [sys.executable, "-c", program, "vulkan", "gles"]
    *sums, info = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert sums == ["vulkan 0.0 2.0 4.0", "gles 0.0 2.0 4.0"]
    assert info.startswith("gles:0 llvmpipe")
    assert "not a GLES context" in info
    assert any((toolchain.cache_dir() / "llvmpipe").iterdir())


@pytest.mark.parametrize(
    ("vendor", "renderer", "expected"),
    [
        ("Mesa", "zink Vulkan 1.4(llvmpipe (LLVM 19.1.7, 256 bits))", ("mesa", "cpu")),
        ("NVIDIA Corporation", "NVIDIA H100 80GB HBM3/PCIe/SSE2", ("nvidia", "discrete")),
        ("NVIDIA Corporation", "NVIDIA Tegra Orin (nvgpu)/integrated", ("nvidia", "integrated")),
        ("AMD", "AMD Radeon RX 6800 (radeonsi, navi21)", ("amd", "discrete")),
        ("Intel", "Mesa Intel(R) Arc(tm) A770 Graphics (DG2)", ("intel", "discrete")),
        ("ARM", "Mali-G610", ("arm", "integrated")),
        ("Newcomer", "X1", ("newcomer", "other")),
    ],
)
def test_a_devices_kind_comes_from_its_name(vendor, renderer, expected):
    assert classify(vendor, renderer) == expected


def test_only_a_software_driver_gets_a_robust_context(backend):
    robust_access = 0x90F3
    assert backend._run(lambda: backend._gl.integer(robust_access)) == (not backend.info.is_gpu)
