"""Finding devices, and sharing a process with other users of EGL."""

import contextlib
import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gcrun
from gcrun.backends import gles
from gcrun.backends.gles import egl
from gcrun.backends.gles.backend import GlesBackend
from gcrun.backends.gles.binding import entry
from gcrun.backends.gles.describe import classify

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
def test_both_backends_open_in_either_order_with_no_display(gles_device, order, displays):
    headless = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    environment = headless | displays | {"PYOPENGL_PLATFORM": "osmesa"}
    output = subprocess.check_output([sys.executable, "-c", ADD, *order], env=environment)
    assert output.decode().splitlines() == [f"{name} 0.0 2.0 4.0" for name in order]


def test_the_host_programs_context_is_left_alone(gles_device):
    info, display = gles._devices()[0]
    current = entry("p:")(egl.library().address_of("eglGetCurrentContext"))

    def host():
        with contextlib.closing(egl.Context(display)) as own:
            own.gl.BindBuffer(0x8F37, 77)
            with contextlib.closing(GlesBackend(info, display)) as backend:
                backend.write(backend.allocate(4), 0, np.zeros(4, np.uint8))
                backend.sync()
            return current() == own._context, own.gl.integer(0x8F37), own.gl.GetError()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(host).result() == (True, 77, 0)


def test_devices_that_fail_to_initialize_are_passed_over(gles_device, monkeypatch):
    info, display = gles._devices()[0]
    real = egl.library().Initialize
    monkeypatch.setattr(egl.library(), "Initialize", lambda d, *rest: d != -1 and real(d, *rest))
    monkeypatch.setattr(egl, "displays", lambda: [[None, -1], [-1, display, None]])
    assert [found.name for found, _ in gles._devices.__wrapped__()] == [info.name]
    monkeypatch.setattr(egl, "displays", lambda: [[-1]])
    with pytest.raises(gcrun.UnsupportedError, match=r"could not initialize.*Install libegl1"):
        gles._devices.__wrapped__()


def test_a_system_without_egl_is_told_what_to_install(monkeypatch):
    real = ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name: real("absent-" + name))
    with pytest.raises(gcrun.UnsupportedError, match=r"EGL is missing.*libegl1 libgles2"):
        egl.library.__wrapped__()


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
