"""The part of OpenGL ES that the backend uses, named as in the headers without the prefix."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from gcrun.backends.gles.binding import Functions, entry
from gcrun.core.errors import DeviceLostError

OUT_OF_MEMORY = 0x0505
CONTEXT_LOST = 0x0507

COPY_READ_BUFFER = 0x8F36
COPY_WRITE_BUFFER = 0x8F37
SHADER_STORAGE_BUFFER = 0x90D2
UNIFORM_BUFFER = 0x8A11

STREAM_DRAW = 0x88E0
STATIC_COPY = 0x88E6
MAP_READ_BIT = 0x1
MAP_WRITE_BIT = 0x2
MAP_PERSISTENT_BIT = 0x40
MAP_COHERENT_BIT = 0x80
DYNAMIC_STORAGE_BIT = 0x100
CLIENT_STORAGE_BIT = 0x200

UNIFORM_BARRIER_BIT = 0x4
BUFFER_UPDATE_BARRIER_BIT = 0x200
SHADER_STORAGE_BARRIER_BIT = 0x2000

SYNC_GPU_COMMANDS_COMPLETE = 0x9117
TIMEOUT_EXPIRED = 0x911B
WAIT_FAILED = 0x911D

TIME_ELAPSED = 0x88BF
QUERY_COUNTER_BITS = 0x8864
QUERY_RESULT = 0x8866
GPU_DISJOINT = 0x8FBB

COMPUTE_SHADER = 0x91B9
COMPILE_STATUS = 0x8B81
LINK_STATUS = 0x8B82


class GL(Functions):
    """Valid on the thread where a context is current. Extensions must be checked before use."""

    GetError = entry("u:")
    GetGraphicsResetStatus = entry("u:")
    GetGraphicsResetStatusEXT = entry("u:")
    GetString = entry("s:u")
    GetInteger64v = entry("v:up")
    GetIntegeri_v = entry("v:uup")
    Flush = entry("v:")

    GenBuffers = entry("v:ip")
    DeleteBuffers = entry("v:ip")
    BindBuffer = entry("v:uu", blocks=False)
    BindBufferRange = entry("v:uuuzz", blocks=False)
    BufferData = entry("v:uzpu")
    BufferStorageEXT = entry("v:uzpu")
    BufferSubData = entry("v:uzzp")
    CopyBufferSubData = entry("v:uuzzz")
    MapBufferRange = entry("p:uzzu")
    UnmapBuffer = entry("b:u")

    CreateShader = entry("u:u")
    ShaderSource = entry("v:uipp")
    CompileShader = entry("v:u")
    GetShaderiv = entry("v:uup")
    GetShaderInfoLog = entry("v:uipp")
    DeleteShader = entry("v:u")
    CreateProgram = entry("u:")
    AttachShader = entry("v:uu")
    LinkProgram = entry("v:u")
    GetProgramiv = entry("v:uup")
    GetProgramInfoLog = entry("v:uipp")
    GetProgramInterfaceiv = entry("v:uuup")
    GetProgramResourceiv = entry("v:uuuipipp")
    GetProgramResourceName = entry("v:uuuipp")
    DeleteProgram = entry("v:u")
    UseProgram = entry("v:u", blocks=False)

    DispatchCompute = entry("v:uuu")
    MemoryBarrier = entry("v:u")
    FenceSync = entry("p:uu")
    ClientWaitSync = entry("u:puq")
    DeleteSync = entry("v:p")

    GenQueriesEXT = entry("v:ip")
    BeginQueryEXT = entry("v:uu")
    EndQueryEXT = entry("v:u")
    GetQueryivEXT = entry("v:uup")
    GetQueryObjectui64vEXT = entry("v:uup")

    def __init__(self, address_of: Callable[[str], int | None]) -> None:
        super().__init__("gl", address_of)
        self.address_of = address_of

    def string(self, name: int) -> str:
        return bytes(self.GetString(name) or b"").decode(errors="replace")

    def integer(self, name: int) -> int:
        value = ctypes.c_int64()
        self.GetInteger64v(name, ctypes.byref(value))
        return value.value

    def check(self) -> None:
        """GL skips a command that fails, so after any error the buffers cannot be trusted."""
        code = self.GetError()
        if code == CONTEXT_LOST:
            raise lost()
        if code:
            cause = "ran out of memory" if code == OUT_OF_MEMORY else f"reported error {code:#06x}"
            raise DeviceLostError(f"the GLES driver {cause} and dropped some of the work")


def lost() -> DeviceLostError:
    return DeviceLostError(
        "the GLES context was lost: the driver reset the device. A shader may have run for too "
        "long or reached outside its buffers"
    )


def new_name(generate: Callable[..., None]) -> int:
    """One object from a glGen function."""
    name = ctypes.c_uint()
    generate(1, ctypes.byref(name))
    return name.value


def query(function: Callable[..., None], *arguments: int) -> int:
    """The integer that a glGet function writes through its last parameter."""
    value = ctypes.c_int()
    function(*arguments, ctypes.byref(value))
    return value.value
