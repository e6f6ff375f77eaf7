"""The backend protocol over the interpreter. Work runs when it is submitted."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gcrun.backends.protocol import Binding, Grid, GridBuffer, GridSize
from gcrun.backends.sim.batch import GARBAGE
from gcrun.backends.sim.describe import SimInfo
from gcrun.backends.sim.launch import Launch
from gcrun.backends.sim.memory import Memory
from gcrun.backends.sim.program import Program
from gcrun.backends.sim.scheduler import simulate
from gcrun.backends.statistics import Statistics
from gcrun.core.dtypes import Array
from gcrun.core.errors import OutOfMemoryError, UnsupportedError
from gcrun.core.formats import Format, FormatUse
from gcrun.core.images import ImageSpec

if TYPE_CHECKING:
    from gcrun.backends.info import DeviceInfo
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

_ADDRESS_STEP = 1 << 36  # far more than a buffer's size, so that no stray access meets another
_IMAGE_LIMITS = {"width": 32768, "height": 32768, "depth": 16384, "layers": 2048}
_ATOMICS = FormatUse.IMAGE_ATOMICS | FormatUse.TEXEL_BUFFER_ATOMICS


class _Pipeline(NamedTuple):
    program: Program
    subgroup_size: int


class _Dispatch(NamedTuple):
    pipeline: _Pipeline
    bindings: Sequence[Binding]
    push: bytes
    grid: Grid


class SimBackend:
    def __init__(self, info: DeviceInfo) -> None:
        assert isinstance(info, SimInfo)
        self.info: DeviceInfo = info
        self._mediump_bits = info.mediump_bits
        self._addresses = itertools.count(_ADDRESS_STEP, _ADDRESS_STEP)
        self._addressed: dict[int, Memory] = {}

    def allocate(self, size: int) -> Memory:
        try:
            return Memory(np.full(size, GARBAGE, np.uint8))
        except MemoryError:
            raise OutOfMemoryError(f"the host has no {size} bytes for {self.info.id}") from None

    def allocate_image(self, spec: ImageSpec) -> Memory:
        if not self.format_uses(spec.format):
            raise UnsupportedError(f"{self.info.name} has no images of the format {spec.format}")
        for side, limit in _IMAGE_LIMITS.items():
            if getattr(spec, side) > limit:
                raise UnsupportedError(
                    f"a {spec} is over the limit of {limit} ({side}) on {self.info.name}"
                )
        return self.allocate(spec.size)

    def format_uses(self, format: Format) -> FormatUse:
        if format.shader_dtype.itemsize == 8 and len(format.fields) > 1:  # as on every GPU
            return FormatUse.NONE
        uses = ~FormatUse.NONE
        if format.shader_dtype.kind != "f":
            uses &= ~FormatUse.LINEAR_FILTERING
        is_one_word = len(format.fields) == 1 and format.dtype == format.shader_dtype
        return uses if is_one_word else uses & ~_ATOMICS

    def address(self, buffer: Memory) -> int:
        buffer.address = buffer.address or next(self._addresses)
        self._addressed[buffer.address] = buffer
        return buffer.address

    def release(self, buffer: Memory) -> None:
        self._addressed.pop(buffer.address, None)

    def write(self, buffer: Memory, offset: int, data: Array) -> None:
        buffer.data[offset : offset + len(data)] = data

    def read(self, buffer: Memory, offset: int, out: Array) -> None:
        out[:] = buffer.data[offset : offset + len(out)]

    def program(self, shader: Shader, constants: Constants, subgroup_size: int | None) -> _Pipeline:
        program = Program(shader, constants, mediump_bits=self._mediump_bits)
        return _Pipeline(program, subgroup_size or self.info.subgroup_size)

    def statistics(self, program: _Pipeline) -> Statistics:
        return {}

    def dispatch(
        self, program: _Pipeline, bindings: Sequence[Binding], push: bytes, groups: Grid
    ) -> _Dispatch:
        return _Dispatch(program, tuple(bindings), bytes(push), groups)

    def commands(self, commands: Sequence[_Dispatch]) -> tuple[_Dispatch, ...]:
        return tuple(commands)

    def submit(self, commands: tuple[_Dispatch, ...]) -> None:
        for (program, subgroup_size), bindings, push, grid in commands:
            size = self._read_grid(program, grid) if isinstance(grid, GridBuffer) else grid
            addressed = [*self._addressed.values()] if program.interface.references else []
            simulate(program, Launch(bindings, push, size, subgroup_size, addressed=addressed))

    def _read_grid(self, program: Program, grid: GridBuffer) -> GridSize:
        memory, offset, _ = grid.range
        size = GridSize(*memory.data[offset : offset + 12].view(np.uint32).tolist())
        limit = self.info.limits.max_workgroup_count
        if any(count > most for count, most in zip(size, limit, strict=True)):
            raise UnsupportedError(
                f"the tensor gives {program.shader.name} a grid of {tuple(size)} workgroups, over "
                f"the limit of {limit} (max_workgroup_count) on {self.info.name}"
            )
        return size

    def time(self, commands: tuple[_Dispatch, ...], repeats: int) -> float:
        raise UnsupportedError(f"{self.info.id} has no timer")

    def sync(self) -> None:
        pass

    def messages(self) -> list[str]:
        return []

    def close(self) -> None:
        self._addressed.clear()
