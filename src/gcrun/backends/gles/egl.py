"""Headless EGL: displays that need no window system, and contexts on them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator

from gcrun.backends.gles.binding import Functions, entry, symbol
from gcrun.backends.gles.gl import GL
from gcrun.core.errors import UnsupportedError

INSTALL = (
    "Install libegl1 libgles2 libegl-mesa0 libgl1-mesa-dri (Debian, Ubuntu), mesa-libEGL "
    "libglvnd-gles mesa-dri-drivers (Fedora), or the GPU maker's driver with its EGL part"
)

_NONE = 0x3038
_EXTENSIONS = 0x3055
_PLATFORM_DEVICE = 0x313F
_PLATFORM_SURFACELESS = 0x31DD
_OPENGL_ES_API = 0x30A0
_SURFACE_TYPE, _PBUFFER_BIT = 0x3033, 0x1
_RENDERABLE_TYPE, _OPENGL_ES3_BIT = 0x3040, 0x40
_HEIGHT, _WIDTH = 0x3056, 0x3057
_MAJOR_VERSION, _MINOR_VERSION = 0x3098, 0x30FB
_RESET_NOTIFICATION_STRATEGY, _LOSE_CONTEXT_ON_RESET = 0x3138, 0x31BF
_MAX_DEVICES = 64


class EGL(Functions):
    GetError = entry("i:")
    QueryString = entry("s:pi")
    QueryDevicesEXT = entry("u:ipp")
    GetPlatformDisplayEXT = entry("p:upp")
    GetDisplay = entry("p:p")
    Initialize = entry("u:ppp")
    BindAPI = entry("u:u")
    ChooseConfig = entry("u:pppip")
    CreateContext = entry("p:pppp")
    CreatePbufferSurface = entry("p:ppp")
    MakeCurrent = entry("u:pppp")
    DestroyContext = entry("u:pp")
    DestroySurface = entry("u:pp")
    ReleaseThread = entry("u:")

    def __init__(self, library: ctypes.CDLL) -> None:
        lookup = entry("p:s")(symbol(library, "eglGetProcAddress"))
        self.address_of = lambda name: symbol(library, name) or lookup(name.encode())
        super().__init__("egl", self.address_of)

    def extensions(self, display: int | None) -> list[str]:
        return bytes(self.QueryString(display, _EXTENSIONS) or b"").decode().split()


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
        yield [egl.GetPlatformDisplayEXT(_PLATFORM_DEVICE, d, None) for d in devices[: count.value]]
    if "EGL_MESA_platform_surfaceless" in offered:
        yield [egl.GetPlatformDisplayEXT(_PLATFORM_SURFACELESS, None, None)]
    elif not by_device:
        yield [egl.GetDisplay(None)]


def _attributes(*values: int) -> ctypes.Array[ctypes.c_int]:
    return (ctypes.c_int * (len(values) + 1))(*values, _NONE)


class Context:
    """An OpenGL ES 3.1+ context, current on the thread that made it until `close`.

    The display is never terminated, since EGL gives the host program the very same one.
    """

    def __init__(self, display: int) -> None:
        self._egl = egl = library()
        self._display = display
        self._context = self._surface = None
        self._require(display and egl.Initialize(display, None, None), "initialize a device")
        try:
            self._create()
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

    def _create(self) -> None:
        egl, display = self._egl, self._display
        offered = egl.extensions(display)
        surfaceless = "EGL_KHR_surfaceless_context" in offered
        self._require(egl.BindAPI(_OPENGL_ES_API), "select OpenGL ES")

        config, count = ctypes.c_void_p(), ctypes.c_int()
        surfaces = 0 if surfaceless else _PBUFFER_BIT
        wanted = _attributes(_RENDERABLE_TYPE, _OPENGL_ES3_BIT, _SURFACE_TYPE, surfaces)
        egl.ChooseConfig(display, wanted, ctypes.byref(config), 1, ctypes.byref(count))
        self._require(count.value, "find an OpenGL ES 3 configuration")

        version = (_MAJOR_VERSION, 3, _MINOR_VERSION, 1)
        if "EGL_EXT_create_context_robustness" in offered:
            robust = _attributes(*version, _RESET_NOTIFICATION_STRATEGY, _LOSE_CONTEXT_ON_RESET)
            self._context = egl.CreateContext(display, config, None, robust)
        if not self._context:
            self._context = egl.CreateContext(display, config, None, _attributes(*version))
        self._require(self._context, "create an OpenGL ES 3.1 context")

        if not surfaceless:
            size = _attributes(_WIDTH, 1, _HEIGHT, 1)
            self._surface = egl.CreatePbufferSurface(display, config, size)
        current = egl.MakeCurrent(display, self._surface, self._surface, self._context)
        self._require(current, "make a context current")

    def _require(self, outcome: object, action: str) -> None:
        if not outcome:
            raise UnsupportedError(f"EGL could not {action}: error {self._egl.GetError():#06x}")
