"""Headless EGL: displays that need no window system, and contexts on them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator

from gcrun.backends.gles import api
from gcrun.backends.gles.binding import entry, symbol
from gcrun.backends.gles.gl import GL
from gcrun.core.errors import UnsupportedError

INSTALL = (
    "Install libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri (Debian, Ubuntu), mesa-libEGL "
    "libglvnd-gles mesa-dri-drivers (Fedora), or the GPU maker's driver with its EGL part"
)

_MAX_DEVICES = 64


class EGL(api.EGLFunctions):
    def __init__(self, library: ctypes.CDLL) -> None:
        lookup = entry("p:s")(symbol(library, "eglGetProcAddress"))
        self.address_of = lambda name: symbol(library, name) or lookup(name.encode())
        super().__init__("egl", self.address_of)

    def extensions(self, display: int | None) -> list[str]:
        return bytes(self.QueryString(display, api.EGL_EXTENSIONS) or b"").decode().split()


@functools.cache
def library() -> EGL:
    try:
        return EGL(ctypes.CDLL("libEGL.so.1"))
    except OSError as error:
        raise UnsupportedError(f"EGL is missing ({error}). {INSTALL}") from error


def displays() -> Iterator[list[int]]:
    """Groups of displays. A later group matters only if nothing in the earlier ones works."""
    egl = library()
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
    """An OpenGL ES 3.1+ context, current on the thread that made it until `close`.

    The display is never terminated, since EGL gives the host program the very same one.
    With `robust`, a shader's stray accesses stay inside its buffers.
    """

    def __init__(self, display: int, *, robust: bool = False) -> None:
        self._egl = egl = library()
        self._display = display
        self._context = self._surface = None
        self._require(display and egl.Initialize(display, None, None), "initialize a device")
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
        self._require(egl.BindAPI(api.EGL_OPENGL_ES_API), "select OpenGL ES")

        config, count = ctypes.c_void_p(), ctypes.c_int()
        surfaces = 0 if surfaceless else api.EGL_PBUFFER_BIT
        wanted = _attributes(
            api.EGL_RENDERABLE_TYPE, api.EGL_OPENGL_ES3_BIT, api.EGL_SURFACE_TYPE, surfaces
        )
        egl.ChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
        self._require(count.value, "find an OpenGL ES 3 configuration")

        choices = [[api.EGL_CONTEXT_MAJOR_VERSION, 3, api.EGL_CONTEXT_MINOR_VERSION, 1]]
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
        self._require(self._context, "create an OpenGL ES 3.1 context")

        if not surfaceless:
            size = _attributes(api.EGL_WIDTH, 1, api.EGL_HEIGHT, 1)
            self._surface = egl.CreatePbufferSurface(display, config, size)
        current = egl.MakeCurrent(display, self._surface, self._surface, self._context)
        self._require(current, "make a context current")

    def _require(self, outcome: object, action: str) -> None:
        if not outcome:
            raise UnsupportedError(f"EGL could not {action}: error {self._egl.GetError():#06x}")
