"""What the runtime needs to know while a function is traced into a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gcrun.core.errors import GCError
from gcrun.runtime.memory import Memory

if TYPE_CHECKING:
    from gcrun.runtime.device import Device


@dataclass
class Trace:
    device: Device
    add: Callable[[Any, Sequence[Any], Any], Any]  # takes each operation, its inputs and its out=
    launch: Callable[[Any, Any, dict[str, Any]], None]  # takes a kernel, a grid and arguments
    copy: Callable[[Any, Any], None]  # takes a tensor, and one of its shape and type to write
    depends_on: Callable[[Callable[[], bytes]], object]  # takes a reader of what the host has read
    written: set[Memory]  # by its kernels and assignments
    allocated: set[Memory] = field(default_factory=set)  # by the traced function itself


tracing: ContextVar[Trace | None] = ContextVar("gcrun tracing", default=None)


def refuse_in_trace(what: str) -> None:
    if tracing.get() is not None:
        raise GCError(
            f"{what} cannot be part of a fused function or a Sketch: it would happen once, while "
            "the graph is traced, and not in each call. Do it outside, or use gcrun.ops"
        )
