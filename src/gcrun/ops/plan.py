"""Plans: the dispatches that compute an operation, worked out from tensor infos alone."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from gcrun.backends.info import Limits
from gcrun.backends.protocol import Binding, Buffer, Range
from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.launch import Dispatch, Work, make_work
from gcrun.runtime.temporaries import Scratch
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.compiler import compile_shader

T = TypeVar("T")

VECTOR_BYTES = 16
_MAX_CACHED = 2048
_MAX_BOUND = 32  # sets of buffers for one plan, as when layers of one shape take turns
_STREAMING_THREADS = 256
_clock = itertools.count()


class Window(NamedTuple):
    """Bytes of one of a plan's operands: its inputs, then its outputs, then its scratch."""

    operand: int
    offset: int
    size: int


class Step(NamedTuple):
    """A dispatch with a window, or the bytes of a uniform block, for each of its shader's slots."""

    dispatch: Dispatch
    windows: tuple[Window | bytes, ...]

    @property
    def operands(self) -> set[int]:
        return {each.operand for each in self.windows if isinstance(each, Window)}


@dataclass(eq=False)
class Plan:
    steps: Sequence[Step]
    scratch: Sequence[int] = ()  # the bytes of each temporary buffer
    once: Sequence[Step] = ()  # run before the first run only; the scratch keeps their results
    _bound: dict[tuple[Buffer, ...], Work] = field(default_factory=dict, init=False, repr=False)

    def allocate_scratch(self, device: Device) -> list[GCTensor]:
        return [Scratch(size, device) for size in self.scratch]

    def bind(self, device: Device, buffers: tuple[Buffer, ...]) -> Work:
        """The steps as work on the operands' buffers."""
        work = self._bound.get(buffers)
        if work is None:
            if len(self._bound) >= _MAX_BOUND:
                self._bound.clear()
            work = self._bound[buffers] = bind_steps(device, self.steps, buffers)
        return work


@dataclass(frozen=True)
class Epilogue:
    """Elementwise work that a GEMM does on each result before it stores it.

    `source` is GLSL for a `#version 310 es` or later shader that defines

        float epilogue(float value, uint batch, uint row, uint column)

    `value` is already rounded to the GEMM's type, and the result is rounded to it again. The
    position counts in the whole output, with its leading dimensions flattened into `batch`.
    Input i is bound whole, and the source declares it at binding EPILOGUE_BINDING + i, a macro of
    at most 4. It may declare CONSTANTs with ids from 64 up; `constants` has their values.
    """

    source: str
    inputs: tuple[TensorInfo, ...] = field(default=(), compare=False)
    constants: tuple[tuple[str, bool | int | float], ...] = ()


def bind_steps(device: Device, steps: Sequence[Step], buffers: Sequence[Buffer]) -> Work:
    def bound(each: Window | bytes) -> Binding:
        if isinstance(each, bytes):
            return each
        return Range(buffers[each.operand], each.offset, each.size)

    return make_work(device, [(step.dispatch, [*map(bound, step.windows)]) for step in steps])


@dataclass(slots=True)
class _Entry(Generic[T]):
    value: T
    used: int


def cached(device: Device, key: Hashable, make: Callable[[], T]) -> T:
    """What `make` gives, kept with the device until it is among the least recently used."""
    cache = device._cache.setdefault(__name__, {})
    entry: _Entry[T] | None = cache.get(key)
    if entry is None:
        made = _Entry(make(), next(_clock))
        with device._lock:
            if len(cache) >= _MAX_CACHED:
                by_age = sorted(cache.items(), key=lambda item: item[1].used)
                for old, _ in by_age[: _MAX_CACHED // 4]:
                    del cache[old]
            entry = cache.setdefault(key, made)
    entry.used = next(_clock)
    return entry.value


def builtin(
    device: Device,
    source: Path | str,
    *,
    defines: Mapping[str, int | str] | None = None,
    includes: Mapping[str, str] | None = None,
    include_dirs: Sequence[Path] = (),
    name: str | None = None,
    subgroup_size: int | None = None,
    portable: bool = True,
) -> Kernel:
    """The kernel for a built-in shader. A portable one is compiled once for all devices."""

    def make() -> Kernel:
        shader = compile_shader(
            source,
            defines=defines or {},
            includes=includes or {},
            include_dirs=include_dirs,
            name=name,
            target="vulkan1.1" if portable else device.info.spirv_target,
        )
        return Kernel._from_shader(shader, device, subgroup_size)

    options = (tuple((defines or {}).items()), tuple((includes or {}).items()), subgroup_size)
    return cached(device, (source, options), make)


def streaming_constants(device: Device) -> dict[str, int]:
    """The workgroup size and unrolling (ops/unroll.glsl) for a shader that memory bounds."""
    limits = device.info.limits
    widest = min(limits.max_workgroup_invocations, limits.max_workgroup_size[0])
    threads = min(_STREAMING_THREADS, 1 << (widest.bit_length() - 1))
    return {"THREADS": threads, "UNROLL": device.info.is_gpu}


def pack_rounds(device: Device) -> dict[str, bool]:
    """The constant that says whether packHalf2x16 rounds to nearest even. It may truncate."""
    return {"PACK_ROUNDS": device.info.vendor == "nvidia"}


def binding_bytes(limits: Limits) -> int:
    """The most that a window may hold. Byte offsets then fit a signed 32-bit integer."""
    return min(limits.max_storage_bytes, 1 << 31)


def window(device: Device, operand: int, start: int, stop: int) -> Window:
    """The smallest window of whole 16-byte vectors that can be bound and holds [start, stop)."""
    alignment = max(device.info.limits.binding_alignment, VECTOR_BYTES)
    offset = start // alignment * alignment
    return Window(operand, offset, max(round_up(stop - offset, VECTOR_BYTES), VECTOR_BYTES))


def fold_grid(device: Device, groups: int) -> tuple[int, int, int]:
    """A grid of at least `groups` workgroups within the limits, for the prelude's flat_group()."""
    max_x, max_y, _ = device.info.limits.max_workgroup_count
    rows = max(1, ceil_div(groups, max_x))
    if rows > max_y:
        raise UnsupportedError(f"{groups:,} workgroups are too many for {device.info.name}")
    return (ceil_div(groups, rows), rows, 1)
