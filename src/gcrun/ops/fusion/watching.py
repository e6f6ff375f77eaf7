"""Noticing code that could tell a stand-in from a number without the tape's knowing.

Python asks no object before `type(s)` or `s is t`, and a handler may catch an error that only one
of the two raises. So each function that runs during a trace is searched for those on entry.
"""

from __future__ import annotations

import dis
import functools
import gc
import itertools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from gcrun.ops.fusion.traced_numbers import TracedNumber

_INSPECTING = frozenset({"type", "id", "hasattr", "getattr", "dir", "vars", "eval", "exec"})
_LIBRARIES = sys.stdlib_module_names | {"numpy", "lazy_loader"}
_CALLERS_OF_USERS_CODE = ("gcrun.ops.fusion.", "gcrun.ops.operator")


class NeedsNumbersError(Exception):
    """The function must be traced with the numbers themselves."""


def watched(function: Callable[[], Any]) -> Any:
    """What `function` returns, unless it enters such code."""
    found = []

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and _may_meet_stand_ins(frame) and _inspects(frame.f_code):
            found.append(frame.f_code)
            if _holds_stand_in(frame):  # any other might be a finalizer, which must go on
                raise NeedsNumbersError

    profiler: Any = sys.getprofile()
    collects = gc.isenabled()
    gc.disable()  # a collection would run unrelated code
    sys.setprofile(watch)
    try:
        result = function()
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if hasattr(profiler, "enable"):  # cProfile's, which is no function
            profiler.enable()
        if collects:
            gc.enable()
    if found:
        raise NeedsNumbersError
    return result


def _may_meet_stand_ins(frame: FrameType) -> bool:
    """True in the user's code, and in a library's function that was given one."""
    package = _module(frame).partition(".")[0]
    if package == "gcrun":
        return False
    if _holds_stand_in(frame):
        return True
    while frame.f_back and not _module(frame).startswith("gcrun."):
        frame = frame.f_back
    return package not in _LIBRARIES and _module(frame).startswith(_CALLERS_OF_USERS_CODE)


def _holds_stand_in(frame: FrameType) -> bool:
    return TracedNumber in map(type, frame.f_locals.values())


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@functools.lru_cache(maxsize=1024)
def _inspects(code: CodeType) -> bool:
    return not _INSPECTING.isdisjoint(code.co_names) or any(
        step.opname == "PUSH_EXC_INFO" or (step.opname == "IS_OP" and before.argrepr != "None")
        for before, step in itertools.pairwise(dis.get_instructions(code))
    )
