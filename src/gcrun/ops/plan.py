"""Plans: the dispatches that compute an operation, worked out from tensor infos alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from cachetools import LRUCache

from gcrun.backends.info import Limits
from gcrun.backends.protocol import Binding, Buffer, Range
from gcrun.core.errors import UnsupportedError
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.variables import Numbers
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import CompiledKernel
from gcrun.runtime.launch import Dispatch, Work, make_work, with_push
from gcrun.runtime.recent import remember
from gcrun.runtime.temporaries import Scratch, recorded_memory
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.compiler import compile_shader

T = TypeVar("T")

VECTOR_BYTES = 16
_MAX_CACHED = 2048
_MAX_BOUND = 32  # sets of buffers for one plan, as when layers of one shape take turns
_STREAMING_THREADS = 256
NO_NUMBERS: Numbers = {}

Encoder = Callable[[Numbers], bytes]


class VaryingBytes(bytes):
    """Push constants or a uniform block, of which `fill` makes the real ones for each call."""

    fill: Encoder


def varying(data: bytes, encoders: Mapping[int, Encoder]) -> bytes:
    """`data`, in which each call puts a word of its own at the offset of each encoder."""
    if not encoders:
        return data
    offsets = sorted(encoders)
    head, ends = data[: offsets[0]], [*offsets[1:], len(data)]
    pieces = [(encoders[at], data[at + 4 : end]) for at, end in zip(offsets, ends, strict=True)]

    def fill(numbers: Numbers) -> bytes:
        filled = head
        for encode, following in pieces:
            filled += encode(numbers) + following
        return filled

    result = VaryingBytes(data)
    result.fill = fill
    return result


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


def renumbered(step: Step, numbers: Sequence[int] | Mapping[int, int]) -> Step:
    """The step with operand `numbers[i]` in place of each operand i."""
    windows = (
        each if isinstance(each, bytes) else each._replace(operand=numbers[each.operand])
        for each in step.windows
    )
    return Step(step.dispatch, tuple(windows))


@dataclass(eq=False)
class Plan:
    steps: Sequence[Step]
    scratch: Sequence[int] = ()  # the bytes of each temporary buffer
    once: Sequence[Step] = ()  # run before the first run only; the scratch keeps their results
    # Plans the same elementwise work for inputs and an output of other shapes that broadcast.
    for_shapes: Callable[[Sequence[TensorInfo], TensorInfo], Plan] | None = None

    def __post_init__(self) -> None:
        self._bound: dict[tuple[Buffer, ...], tuple[bytes, Work]] = {}
        self._varying: list[VaryingBytes] = []
        for dispatch, windows in self.steps:
            for each in (dispatch.push, *windows):
                if type(each) is VaryingBytes:
                    self._varying.append(each)
        # Then a call with other numbers has only one dispatch to push them with.
        self._only_pushes = len(self.steps) == 1 == len(self._varying) and (
            self._varying[0] is self.steps[0].dispatch.push
        )

    def allocate_scratch(self, device: Device, *, is_kept: bool = False) -> list[GCTensor]:
        """For one run, unless it `is_kept` for later ones."""
        return [
            Scratch(size, device, None if is_kept else recorded_memory(size, device))
            for size in self.scratch
        ]

    def bind(
        self, device: Device, buffers: tuple[Buffer, ...], numbers: Numbers = NO_NUMBERS
    ) -> Work:
        """The steps as work on the operands' buffers."""
        bound = self._bound.get(buffers)
        filled = b""
        for each in self._varying:
            filled += each.fill(numbers)
        if bound and bound[0] == filled:
            return bound[1]
        if bound and self._only_pushes:
            work = with_push(device, bound[1].launches[0], filled)
            self._bound[buffers] = (filled, work)
        else:
            work = bind_steps(device, self.steps, buffers, numbers)
            remember(self._bound, buffers, (filled, work), _MAX_BOUND)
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
    With `numbers`, it also declares a uniform block after the inputs, which takes those bytes.
    """

    source: str
    inputs: tuple[TensorInfo, ...] = field(default=(), compare=False)
    constants: tuple[tuple[str, bool | int | float], ...] = ()
    numbers: bytes = field(default=b"", compare=False)


def bind_steps(
    device: Device, steps: Sequence[Step], buffers: Sequence[Buffer], numbers: Numbers = NO_NUMBERS
) -> Work:
    calls = []
    for dispatch, windows in steps:
        bindings: list[Binding] = []
        for each in windows:
            if isinstance(each, Window):
                bindings.append(Range(buffers[each.operand], each.offset, each.size))
            else:
                bindings.append(each.fill(numbers) if isinstance(each, VaryingBytes) else each)
        if isinstance(dispatch.push, VaryingBytes):
            calls.append((dispatch.changed(dispatch.groups, dispatch.push.fill(numbers)), bindings))
        else:
            calls.append((dispatch, bindings))
    return make_work(device, calls)


def cached(device: Device, key: Hashable, make: Callable[[], T]) -> T:
    """What `make` gives, kept with the device until it is the least recently used."""
    with device.internal.lock:
        if __name__ not in device.internal.cache:
            device.internal.cache[__name__] = LRUCache[Hashable, Any](_MAX_CACHED)
        cache = device.internal.cache[__name__]
        found = cache.get(key)
    if found is None:
        found = make()  # it may compile a shader, which need not hold up other threads
        with device.internal.lock:
            found = cache.setdefault(key, found)
    return cast("T", found)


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
) -> CompiledKernel:
    """The kernel for a built-in shader. A portable one is compiled once for all devices."""

    def make() -> CompiledKernel:
        shader = compile_shader(
            source,
            defines=defines or {},
            includes=includes or {},
            include_dirs=include_dirs,
            name=name,
            target="vulkan1.1" if portable else device.info.spirv_target,
        )
        return CompiledKernel(shader, device, subgroup_size)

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
    if groups <= max_x:
        return (groups, 1, 1)
    rows = ceil_div(groups, max_x)
    if rows > max_y:
        raise UnsupportedError(f"{groups:,} workgroups are too many for {device.info.name}")
    return (ceil_div(groups, rows), rows, 1)
