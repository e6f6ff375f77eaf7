"""Timing work. Runs on the driver's thread."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable

from gcrun.backends.gles import api
from gcrun.backends.gles.fences import Fences
from gcrun.backends.gles.gl import GL, delete_name, new_name


def by_query(gl: GL, fences: Fences, work: Callable[[], None]) -> float | None:
    """Seconds, or None if the device's clock was disturbed."""
    query, nanoseconds = new_name(gl.GenQueriesEXT), ctypes.c_uint64()
    gl.integer(api.GPU_DISJOINT_EXT)  # reading it clears it
    gl.BeginQueryEXT(api.TIME_ELAPSED, query)
    try:
        try:
            work()
        finally:
            gl.EndQueryEXT(api.TIME_ELAPSED)
        fences.finish()
        gl.GetQueryObjectui64vEXT(query, api.QUERY_RESULT, ctypes.byref(nanoseconds))
    finally:
        delete_name(gl.DeleteQueriesEXT, query)
    return None if gl.integer(api.GPU_DISJOINT_EXT) else nanoseconds.value * 1e-9


def by_host_clock(fences: Fences, work: Callable[[], None]) -> float:
    """A software device's clock is the host's, and llvmpipe's queries miss compute work."""
    fences.finish()
    start = time.perf_counter()
    work()
    fences.finish()
    return time.perf_counter() - start
