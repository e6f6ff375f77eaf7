"""What lies behind a Kernel: its specializations, and the way from arguments to a launch."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import GridSize, Program
from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, GCWarning
from gcrun.core.sizes import ceil_div
from gcrun.core.variables import exact
from gcrun.instrument.loop_cap import with_loop_check
from gcrun.runtime import requirements
from gcrun.runtime.arguments import binding
from gcrun.runtime.arguments.marshallers import Marshaller, marshaller_for
from gcrun.runtime.arguments.references import References, may_be_written
from gcrun.runtime.arguments.repeats import IDENTIFIED, Repeat, identity
from gcrun.runtime.contents import Contents, Referenced
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch, Work, hook
from gcrun.runtime.loop_check import LoopCheckBuffer, cap_notice
from gcrun.runtime.printing import PrintBuffer
from gcrun.runtime.recent import remember
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.runtime.tracing import tracing
from gcrun.shader import packing
from gcrun.shader.compiled import Shader
from gcrun.shader.signature import Signature
from gcrun.spirv.evaluate import Constants
from gcrun.spirv.slots import Slot, SlotKind
from gcrun.spirv.types import Reference

Groups = int | Sequence[int]
_REMEMBERED_TENSOR_SETS = 64
_BY_NAME = "arguments go by their names in the GLSL, as in kernel[groups](x=x)"


class Specialization:
    """The shader with its specialization constants fixed."""

    def __init__(self, shader: Shader, constants: Constants) -> None:
        self.constants = constants
        self.interface = shader.interface.specialized(constants)
        self.pack_push = packing.packer(self.interface.push.type) if self.interface.push else None
        self.local_size = self.interface.local_size(constants)
        self.programs: dict[Shader, Program] = {}
        self.checked_for: DeviceInfo | None = None
        self._name = shader.name
        self._marshallers: dict[tuple[str, ...], list[Marshaller | None]] = {}

    def marshallers(self, names: tuple[str, ...]) -> list[Marshaller | None]:
        """For each slot, and then for the push constants."""
        if names not in self._marshallers:
            signature = Signature(self.interface, self._name)
            blocks = zip((*self.interface.slots, None), signature.resolve(names), strict=True)
            self._marshallers[names] = [
                marshaller_for(slot, given, signature) for slot, given in blocks
            ]
        return self._marshallers[names]


_row = functools.lru_cache(256)(GridSize)


def as_groups(groups: Any, unit: str = "workgroups") -> GridSize:
    if type(groups) is int and groups >= 0:
        return _row(groups)
    if type(groups) is GridSize:
        return groups
    is_many = isinstance(groups, tuple | list) or np.ndim(groups) > 0
    sides = tuple(groups) if is_many else (groups,)
    if not 1 <= len(sides) <= 3:
        raise GCError(f"{unit} are an int or (x, y, z), not {groups!r}")
    return GridSize(*(as_int(side, f"a number of {unit}", 0) for side in sides))


def _constants_key(constants: Mapping[str, object]) -> Hashable | None:
    """Equal for equal constants, if they are all numbers."""
    if all(isinstance(value, int | float | np.number) for value in constants.values()):
        return (*constants, *map(exact, constants.values()))
    return None


class KernelState:
    def __init__(self, shader: Shader, device: Device, subgroup_size: int | None) -> None:
        self.shader = shader
        self.device = device
        self._given_subgroup_size = subgroup_size
        self._variants: dict[Hashable, Specialization] = {}
        self._repeats: dict[Hashable, Repeat] = {}
        self._stand_ins: dict[int, GCTensor] = {}

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self.shader.interface, self.shader.name)

    @functools.cached_property
    def _subgroup_size(self) -> int | None:
        """The caller's, else one that the shader asks for and, if possible, the device offers."""
        allowed, offered = self.shader.subgroup_sizes, self.device.info.subgroup_sizes
        if self._given_subgroup_size or not allowed:
            return self._given_subgroup_size
        if not offered and self.device.info.subgroup_size in allowed:
            return None
        return next((size for size in allowed if size in offered), allowed[0])

    def writes(self, name: str) -> bool:
        """Whether a launch may change what is given for an argument."""
        parameter = self.signature.lookup(name)
        kind, _ = packing.descend((parameter.only or parameter.block).type, packing.Grid())
        if isinstance(kind, Reference) and may_be_written(kind, self.shader.interface):
            return True
        return parameter.is_written

    def launch(self, groups: GridSize, /, *unnamed: Any, **arguments: Any) -> None:
        if unnamed:
            raise GCError(_BY_NAME)
        if (trace := tracing.get()) is not None:
            trace.launch(self, groups, arguments)
            return
        device = self.device
        variant = self.variant(arguments) if self.shader.interface.constants else None
        # Buffers and layouts decide the bindings, whichever tensors they belong to now.
        key: tuple[Hashable, ...] = (variant, device.internal.info, hook.get() is None, *arguments)
        tensors = []
        for value in arguments.values():
            if isinstance(value, GCTensor):
                tensors.append(value)
                state = value.internal
                key += (state.memory and state.memory.buffer, state.info.internal.key)
            else:
                key += (identity(value, tensors) if type(value) in IDENTIFIED else None,)
        repeat = self._repeats.get(key)
        if repeat is None or device.internal.mapped:
            self._launch_afresh(groups, arguments, key)
        else:
            repeat.run(groups, arguments, tensors)

    def launch_indirect(self, grid: GCTensor, /, *unnamed: Any, **arguments: Any) -> None:
        if unnamed:
            raise GCError(_BY_NAME)
        if grid.info.size != 3 or grid.dtype not in (np.uint32, np.int32):
            raise GCError(f"a grid on the device is three u32, not {grid.dtype} {grid.shape}")
        if (trace := tracing.get()) is not None:
            trace.launch(self, grid, arguments)
        else:
            self._launch_afresh(grid, arguments, None)

    def _launch_afresh(
        self, groups: GridSize | GCTensor, arguments: Mapping[str, Any], key: Hashable
    ) -> None:
        variant = self.variant(arguments)
        marshallers, slots = variant.marshallers(tuple(arguments)), variant.interface.slots
        referenced: list[Referenced] = []
        if variant.interface.references:
            values = variant.interface.evaluator(variant.constants)
            references = References(self.device, variant.interface, values)
            arguments = references.resolve(self.signature, arguments)
            referenced += references.arrays.values()
        contents = [
            marshal.contents(arguments) if marshal else self.stand_in(slot)
            for slot, marshal in zip(slots, marshallers, strict=False)
        ]
        push = marshallers[-1].contents(arguments) if marshallers[-1] else b""
        assert isinstance(push, bytes)
        work = self.run(groups, variant, contents, push, referenced)
        if work is None:
            return
        own = [*self._stand_ins.values()]
        if len(work.launches[0].bindings) > len(slots) and self._loop_check is not None:
            own.append(self._loop_check)
        repeat = Repeat(self.device, work, marshallers, [*contents, push], own)
        remember(self._repeats, key, repeat, _REMEMBERED_TENSOR_SETS)

    def run(
        self,
        groups: Groups | GCTensor,
        variant: Specialization,
        contents: list[Contents],
        push: bytes,
        referenced: Sequence[Referenced] = (),
    ) -> Work | None:
        """Launch with the contents of each slot, watching the loops where the driver caps them."""
        shader = self.shader
        size = variant.interface.push.size if variant.interface.push else 0
        on_device, groups = (groups, 1) if isinstance(groups, GCTensor) else (None, groups)
        grid, push = as_groups(groups), push[:size].ljust(size, b"\0")
        if shader.module.prints:
            buffer = PrintBuffer(shader, self.device)
            dispatch = self._build(buffer.internal.shader, variant, grid, push)
            dispatch.silent = self._build(shader, variant, grid, push)
            binding.run(self.device, dispatch, [*contents, buffer], on_device, referenced)
            return None  # so that the next launch gets a buffer of its own
        # The hook of the shader checks watches the loops itself.
        if shader.interface.has_loops and hook.get() is None and self._loop_check is not None:
            shader, contents = with_loop_check(shader), [*contents, self._loop_check]
        dispatch = self._build(shader, variant, grid, push)
        return binding.run(self.device, dispatch, contents, on_device, referenced)

    @functools.cached_property
    def _loop_check(self) -> LoopCheckBuffer | None:
        device, name = self.device, self.shader.name
        if device.internal.loop_cap is None:
            return None
        if requirements.has_free_binding(self.shader, device.internal.backend.info):
            return LoopCheckBuffer(name, device)
        message = f"{name} leaves no binding free to watch its loops, and {cap_notice(device)}"
        warnings.warn(message, GCWarning, stacklevel=6)
        return None

    def stand_in(self, slot: Slot) -> Contents:
        """Zeros for a block that the code never uses and the caller left out."""
        if not slot.is_bound:
            return []
        size = max(16, *(block.size for block in slot.blocks))
        if slot.kind is SlotKind.UNIFORM:
            return bytes(size)
        if size not in self._stand_ins:
            self._stand_ins[size] = tensor(np.zeros(size, np.uint8), device=self.device)
        return self._stand_ins[size]

    def variant(self, values: Mapping[str, object]) -> Specialization:
        """For the constants among `values`, checked against the device as it is now."""
        shader, info = self.shader, self.device.info
        given = {name: values[name] for name in shader.interface.constants if name in values}
        key = _constants_key(given)
        variant = self._variants.get(key)
        if variant is None:
            constants = {name: each.default for name, each in shader.interface.constants.items()}
            for name, value in given.items():
                number = packing.convert(value, shader.interface.constants[name].dtype, repr(name))
                if number.size != 1:
                    raise GCError(f"{name!r} is a specialization constant, so it takes one number")
                constants[name] = number.item()
            settled = _constants_key(constants)
            variant = self._variants.get(settled) or Specialization(shader, constants)
            self._variants[settled] = self._variants[settled if key is None else key] = variant
        if variant.checked_for is not info:
            requirements.check_program(shader, variant.constants, self._subgroup_size, info)
            variant.checked_for = info
        return variant

    def covering(self, invocations: Groups, values: Mapping[str, object]) -> GridSize:
        """The workgroups that hold so many invocations, with the constants among `values`."""
        return GridSize(*map(ceil_div, as_groups(invocations), self.variant(values).local_size))

    def _build(
        self, shader: Shader, variant: Specialization, groups: GridSize, push: bytes
    ) -> Dispatch:
        requirements.check_grid(shader, groups, self.device.info)
        constants, subgroup_size = variant.constants, self._subgroup_size
        if shader not in variant.programs:
            with self.device.internal.driver as backend:
                variant.programs[shader] = backend.program(shader, constants, subgroup_size)
        return Dispatch(shader, constants, subgroup_size, variant.programs[shader], groups, push)

    def dispatch(
        self, groups: Groups, values: Mapping[str, object], push: bytes | None = None
    ) -> Dispatch:
        """A launch less its buffers, from push and specialization constants by name.

        Other names are ignored, and a constant that is not named keeps its default. `push` gives
        the push constants as bytes instead.
        """
        grid, variant = as_groups(groups), self.variant(values)
        try:
            if push is None:
                push = variant.pack_push(values) if variant.pack_push else b""
        except KeyError as missing:
            raise GCError(f"{self.shader.name} lacks the argument {missing}") from None
        return self._build(self.shader, variant, grid, push)
