"""Buffer references: each tensor or array that is given for one becomes an address."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.runtime.arguments.host_memory import check_receives
from gcrun.runtime.contents import Referenced
from gcrun.runtime.device import Device
from gcrun.runtime.temporaries import Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.memory_layout import element_dtype, lies_as
from gcrun.shader.signature import Signature
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.interface import Interface
from gcrun.spirv.opcodes import Decoration, Op
from gcrun.spirv.slots import SlotKind
from gcrun.spirv.types import ArrayOf, Reference, Scalar, Struct, Type, Vector

_ADDRESS = Scalar(np.dtype(np.uint64))
_SPLIT_ADDRESS = Vector(Scalar(np.dtype(np.uint32)), 2)  # GL_EXT_buffer_reference_uvec2


def target_of(reference: Reference, values: Evaluator) -> Type:
    """What a reference leads to: its block, or the array that is all of the block."""
    kind = values.type(reference.pointee)
    members = kind.members if isinstance(kind, Struct) else ()
    return members[0].type if len(members) == 1 and isinstance(members[0].type, ArrayOf) else kind


def may_be_written(reference: Reference, interface: Interface) -> bool:
    module, slot = interface.module, interface.references
    block = module.declared[reference.pointee]
    members = range(len(block.members) if block.op == Op.TypeStruct else 1)
    return bool(slot and slot.writable) and any(
        Decoration.NonWritable not in module.member_decorations[block.result, at] for at in members
    )


class References:
    """Of one launch. `arrays` are the caller's, each with its copy on the device."""

    def __init__(self, device: Device, interface: Interface, values: Evaluator) -> None:
        self._device, self._interface, self._values = device, interface, values
        self.arrays: dict[int, Referenced] = {}

    def resolve(self, signature: Signature, arguments: Mapping[str, Any]) -> dict[str, Any]:
        resolved = dict(arguments)
        for name in arguments.keys() & signature.parameters.keys():
            slot, block, member = signature.parameters[name]
            if slot is None or not slot.handle:
                kind = member.type if member else block.type
                kind = ArrayOf(kind, None, 0) if slot and slot.is_array else kind
                is_all = bool(
                    slot and slot.kind is SlotKind.STORAGE and len(block.type.members) == 1
                )
                resolved[name] = self._replace(kind, arguments[name], name, is_all)
        return resolved

    def _replace(self, kind: Type, value: Any, path: str, is_all: bool = False) -> Any:
        """A tensor for a number stands for its address, unless that number `is_all` of a buffer."""
        if isinstance(kind, Struct) and isinstance(value, Mapping):
            kinds = {member.name: member.type for member in kind.members}
            return {
                name: self._replace(kinds[name], each, f"{path}.{name}") if name in kinds else each
                for name, each in value.items()
            }
        if isinstance(kind, ArrayOf) and isinstance(value, list | tuple):
            return [self._replace(kind.element, v, f"{path}[{i}]") for i, v in enumerate(value)]
        if isinstance(value, GCTensor) and kind == _SPLIT_ADDRESS and not is_all:
            high, low = divmod(self._replace(_ADDRESS, value, path), 2**32)
            return low, high
        if isinstance(value, GCTensor) and (
            isinstance(kind, Reference) or (kind == _ADDRESS and not is_all)
        ):
            if value.device is not self._device:
                raise GCError(
                    f"{path!r} is on {value.device.info.id}, but the kernel is on "
                    f"{self._device.info.id}; move it with gcrun.tensor(t, device=kernel.device)"
                )
            if isinstance(kind, Reference):
                self._check_layout(kind, value.dtype, value.shape, path)
            return value.internal.address(repr(path))
        if not isinstance(kind, Reference):
            return value
        if isinstance(value, np.ndarray) and value.ndim + bool(value.dtype.names):
            return self._upload(kind, value, path)
        if isinstance(value, numbers.Integral) and value and not self._is_address(int(value)):
            raise GCError(
                f"{path!r} is {int(value):#x}, which lies in no tensor. Pass a tensor, or keep "
                "the tensor whose address this was"
            )
        return 0 if value is None else value

    def _is_address(self, address: int) -> bool:
        known = self._device.internal.addressed.values()
        return any(start <= address <= start + size for start, size in known)

    def _check_layout(
        self, reference: Reference, dtype: np.dtype[Any], shape: tuple[int, ...], path: str
    ) -> None:
        """Unsigned words fit anything, since they are how tables of addresses are made."""
        kind = target_of(reference, self._values)
        if dtype.kind != "u" and not lies_as(kind, dtype, shape):
            raise GCError(
                f"{path!r} leads to {kind} in the shader, and {dtype} {shape} does not lie in "
                f"memory like that. Make it from an array of {element_dtype(kind)}"
            )

    def _upload(self, reference: Reference, array: Array, path: str) -> int:
        self._check_layout(reference, array.dtype, array.shape, path)
        is_written = may_be_written(reference, self._interface)
        if is_written:
            check_receives(array, f"the shader may write {path!r}")
        if (same := self.arrays.get(id(array))) is None:
            copy: GCTensor = Upload(array.nbytes, self._device)
            copy.internal.write_storage(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        else:
            copy, is_written = same.copy, is_written or same.is_written
        self.arrays[id(array)] = Referenced(path, array, copy, is_written)
        return copy.internal.address(repr(path))
