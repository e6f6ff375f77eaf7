"""Headless EGL: displays that need no window system, and contexts on them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator
from typing import NamedTuple

from gcrun import toolchain
from gcrun.backends.gles import api
from gcrun.backends.gles.binding import entry, symbol
from gcrun.backends.gles.gl import GL
from gcrun.core.errors import UnsupportedError

INSTALL = (
    "Install libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri (Debian, Ubuntu), mesa-libEGL "
    "libglvnd-gles mesa-dri-drivers (Fedora), or the GPU maker's driver with its EGL part"
)

_MAX_DEVICES = 64


class _ContextKind(NamedTuple):
    title: str
    version: tuple[int, int]
    api: int
    bit: int


_ES = _ContextKind("OpenGL ES", (3, 1), api.EGL_OPENGL_ES_API, api.EGL_OPENGL_ES3_BIT)
_DESKTOP = _ContextKind("OpenGL", (4, 5), api.EGL_OPENGL_API, api.EGL_OPENGL_BIT)


class EGL(api.EGLFunctions):
    """With `is_desktop`, its driver has no GLES, and ES shaders run in a desktop GL context."""

    def __init__(self, library: str, *, is_desktop: bool = False) -> None:
        try:
            loaded = ctypes.CDLL(library)
        except OSError as error:
            raise UnsupportedError(f"EGL is missing: {error}") from error
        self.is_desktop = is_desktop
        lookup = entry("p:s")(symbol(loaded, "eglGetProcAddress"))
        self.address_of = lambda name: symbol(loaded, name) or lookup(name.encode())
        super().__init__("egl", self.address_of)

    def extensions(self, display: int | None) -> list[str]:
        return bytes(self.QueryString(display, api.EGL_EXTENSIONS) or b"").decode().split()


class Display(NamedTuple):
    egl: EGL
    handle: int


@functools.cache
def library(fetched: toolchain.EglDriver | None) -> EGL:
    """The loader of the `fetched` driver, else the system's."""
    return EGL(str(fetched.loader), is_desktop=True) if fetched else EGL("libEGL.so.1")


def displays(egl: EGL) -> Iterator[list[int]]:
    """Groups of displays. A later group matters only if nothing in the earlier ones works."""
    offered = egl.extensions(None)
    by_device = "EGL_EXT_platform_device" in offered
    if by_device:
        devices, count = (ctypes.c_void_p * _MAX_DEVICES)(), ctypes.c_int()
        egl.QueryDevicesEXT(_MAX_DEVICES, devices, ctypes.byref(count))
        yield [
            egl.GetPlatformDisplayEXT(api.EGL_PLATFORM_DEVICE_EXT, d, None)
            for d in devices[: count.value]
        ]
    if "EGL_MESA_platform_surfaceless" in offered:
        yield [egl.GetPlatformDisplayEXT(api.EGL_PLATFORM_SURFACELESS_MESA, None, None)]
    elif not by_device:
        yield [egl.GetDisplay(None)]


def _attributes(*values: int) -> ctypes.Array[ctypes.c_int]:
    return (ctypes.c_int * (len(values) + 1))(*values, api.EGL_NONE)


class Context:
    """A context for the shaders of OpenGL ES 3.1, current on the thread that made it until `close`.

    The display is never terminated, since EGL gives the host program the very same one.
    With `robust`, a shader's stray accesses stay inside its buffers.
    """

    def __init__(self, display: Display, *, robust: bool = False) -> None:
        self._egl, self._display = egl, handle = display
        self._context = self._surface = None
        self._require(handle and egl.Initialize(handle, None, None), "initialize a device")
        try:
            self._create(robust)
        except UnsupportedError:
            self.close()
            raise
        self.gl = GL(egl.address_of)

    def close(self) -> None:
        egl, display = self._egl, self._display
        egl.MakeCurrent(display, None, None, None)
        if self._surface:
            egl.DestroySurface(display, self._surface)
        if self._context:
            egl.DestroyContext(display, self._context)
        egl.ReleaseThread()

    def _create(self, robust: bool) -> None:
        egl, display = self._egl, self._display
        offered = egl.extensions(display)
        surfaceless = "EGL_KHR_surfaceless_context" in offered
        wanted = _DESKTOP if egl.is_desktop else _ES
        self._require(egl.BindAPI(wanted.api), f"select {wanted.title}")

        config, count = ctypes.c_void_p(), ctypes.c_int()
        surfaces = 0 if surfaceless else api.EGL_PBUFFER_BIT
        needs = _attributes(api.EGL_RENDERABLE_TYPE, wanted.bit, api.EGL_SURFACE_TYPE, surfaces)
        egl.ChooseConfig(display, needs, ctypes.byref(config), 1, ctypes.byref(count))
        self._require(count.value, f"find an {wanted.title} configuration")

        major, minor = wanted.version
        choices = [[api.EGL_CONTEXT_MAJOR_VERSION, major, api.EGL_CONTEXT_MINOR_VERSION, minor]]
        if "EGL_EXT_create_context_robustness" in offered:
            strategy = api.EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT
            additions = [[strategy, api.EGL_LOSE_CONTEXT_ON_RESET]]
            if robust:
                access = [api.EGL_CONTEXT_OPENGL_ROBUST_ACCESS_EXT, 1]
                additions = [access + additions[0], access, *additions]
            choices = [choices[0] + each for each in (*additions, [])]
        for choice in choices:  # a driver may list the extension and refuse a part of it
            self._context = egl.CreateContext(display, config, None, _attributes(*choice))
            if self._context:
                break
        self._require(self._context, f"create an {wanted.title} {major}.{minor} context")

        if not surfaceless:
            size = _attributes(api.EGL_WIDTH, 1, api.EGL_HEIGHT, 1)
            self._surface = egl.CreatePbufferSurface(display, config, size)
        current = egl.MakeCurrent(display, self._surface, self._surface, self._context)
        self._require(current, "make a context current")

    def _require(self, outcome: object, action: str) -> None:
        if not outcome:
            raise UnsupportedError(f"EGL could not {action}: error {self._egl.GetError():#06x}")
