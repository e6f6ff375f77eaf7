"""Turning the arguments for one block into what a descriptor is bound to."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from gcrun.core.dtypes import in_shaders
from gcrun.core.errors import GCError
from gcrun.core.images import Sampler
from gcrun.core.sizes import round_up
from gcrun.core.tensor_info import TensorInfo, dense_info
from gcrun.runtime.arguments.host_memory import check_receives
from gcrun.runtime.arguments.images import image_contents
from gcrun.runtime.contents import Contents, Element, ExtendedTensor, HostData
from gcrun.runtime.image import GCImage
from gcrun.runtime.recent import remember
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import packing
from gcrun.shader.memory_layout import element_dtype, lies_as, unsized_length
from gcrun.shader.packing import Grid, Piece
from gcrun.shader.signature import BlockArguments, Parameter, Signature, optional_members
from gcrun.spirv.hlsl import RAW_BUFFER
from gcrun.spirv.slots import Slot, SlotKind
from gcrun.spirv.types import ArrayOf, Scalar, Struct, Type

_REMEMBERED_LAYOUTS = 256
_SPARE_BYTES = 16  # every buffer is a multiple of this


class BlockMarshaller:
    """Knows one block and the arguments that fill it. Push constants have no slot."""

    def __init__(self, slot: Slot | None, names: BlockArguments, signature: Signature) -> None:
        self._slot, self._names, self._signature = slot, names, signature
        self._block = block = names.block
        self._is_storage = slot is not None and slot.kind is SlotKind.STORAGE
        members = block.type.members
        self._only = members[0] if len(members) == 1 else None
        self._kind: Type = self._only.type if self._only else block.type
        self._written = {each.name for each in members if Parameter(slot, block, each).is_written}
        # Aliases of an array of blocks may each be meant for other elements.
        blocks = [each for each in slot.blocks if each.used] if slot and not slot.is_array else []
        self._least = max(each.type.size for each in (block, *blocks))
        # The argument that stands for all of the block, if one does.
        self._name = names.whole or (names.members[self._only.name] if self._only else "")
        # Converting these would copy a large array, or change it on the way back.
        unsized = block.type.unsized
        self._exact = frozenset(self._written | ({unsized.name} if unsized else set()))
        self._sizes: dict[Hashable, int] = {}  # to bind, by a tensor's layout
        self._pack_numbers = None
        if not self._is_storage and (names.members or self._only):
            given = block.type if self._only else self._part(names.members)
            given_as = [names.members.get(member.name, self._name) for member in given.members]
            self._pack_numbers = packing.number_packer(given, given_as, self._least)

    def _part(self, given: Collection[str]) -> Struct:
        """The block without the members that may be left out, and are."""
        spare, kind = optional_members(self._slot, self._block), self._block.type
        kept = (each for each in kind.members if each.name in given or each.name not in spare)
        return Struct(kind.name, tuple(kept))

    def contents(self, arguments: Mapping[str, Any]) -> Element:
        if self._pack_numbers and (data := self._pack_numbers(arguments)) is not None:
            return data
        if self._name:
            value = arguments[self._name]
            if isinstance(value, GCTensor):
                return self._from_tensor(value)
            if isinstance(value, GCImage | Sampler):
                raise GCError(
                    f"{self._name!r} is {self._kind} in the shader, so it cannot be a "
                    f"{type(value).__name__}"
                )
            if (contents := self._from_memory(value)) is not None:
                return contents
        values = self._members(arguments)
        size, pieces = packing.lay_out(given := self._part(values), values, self._exact)
        size = size if given == self._block.type else self._block.size
        written = (piece for piece in pieces if self._member_at(piece.path) in self._written)
        return self._host(size, pieces, [piece for piece in written if not _is_start_value(piece)])

    def _member_at(self, path: str) -> str:
        """The name of a block's only member may hold dots, as those that Slang makes do."""
        return self._only.name if self._only else path.partition(".")[0].partition("[")[0]

    def _is_raw(self, dtype: np.dtype[Any]) -> bool:
        """Under the block's own name, bytes fit anything and narrow numbers fit uint words."""
        dtype = in_shaders(dtype)
        if self._block.name == RAW_BUFFER:
            return dtype.kind in "iufV"
        if self._name != self._block.name or dtype.kind not in "iuf" or dtype.itemsize > 2:
            return False
        inner, _ = packing.descend(self._kind, Grid())
        return dtype == np.uint8 or inner == Scalar(np.dtype(np.uint32))

    def _bound_size(self, size: int) -> int:
        """The bytes to bind for data of that size: up to the end of its last element."""
        if size < self._least:
            raise GCError(
                f"{self._name or self._block.name!r} is too short: it has {size} bytes, and its "
                f"block needs {self._least}"
            )
        last = self._block.type.unsized
        if last is None or not isinstance(last.type, ArrayOf):
            return size
        return last.offset + round_up(size - last.offset, last.type.stride)

    def _no_tensor(self, name: str) -> GCError:
        why = "it is not in a buffer; pass a number or an array"
        if self._slot and not self._slot.loose:
            whole = self._signature.name_of(self._block, None)
            why = f"it shares a buffer with other members. Pass one tensor for all, as {whole}="
        return GCError(f"{name!r} cannot be a GCTensor: {why}")

    def _host(self, size: int, pieces: list[Piece], outputs: list[Piece]) -> Element:
        size = self._bound_size(size)
        if not self._is_storage:
            return packing.fill(size, pieces).tobytes() + bytes(-size % 4)
        for piece in outputs:
            if not isinstance(piece.given, np.ndarray):
                raise GCError(
                    f"the shader writes {piece.path!r}, so it must be a NumPy array, a GCTensor, a "
                    "bytearray, a memoryview or an array.array of the shader's type, not a "
                    f"{type(piece.given).__name__}. A scalar member also takes a number, which "
                    "only sets the value that it starts with"
                )
            check_receives(piece.given, f"the shader writes {piece.path!r}")
        return HostData(size, pieces, outputs)

    def _from_tensor(self, tensor: GCTensor) -> Element:
        """A tensor is bound as it lies."""
        info = tensor.info
        if info.internal.is_view:
            info = dense_info(info, info.shape)
        tensor.internal.ready(repr(self._name))
        size = self._sizes.get(info.internal.key)
        if size is None:
            size = remember(
                self._sizes, info.internal.key, self._checked_size(info), _REMEMBERED_LAYOUTS
            )
        return tensor if size == info.total_size else ExtendedTensor(tensor, size)

    def _checked_size(self, info: TensorInfo) -> int:
        if self._slot is None or self._slot.loose:
            raise self._no_tensor(self._name)
        name = self._name
        kind = self._block.type if self._only and self._only.offset else self._kind
        if not self._is_raw(info.dtype) and not lies_as(
            kind, in_shaders(info.dtype), info.shape, info.strides
        ):
            raise GCError(
                f"{name!r} is {kind} in the shader, and a tensor of {info.dtype} {info.shape} "
                f"does not lie in memory like that. Make it from an array of "
                f"{element_dtype(kind)}, which is kernel.dtype({name!r})"
            )
        size = self._bound_size(info.total_size)
        if size > round_up(info.total_size, _SPARE_BYTES):
            raise GCError(
                f"{name!r} has {info.total_size} bytes and so ends within an element, which the "
                f"shader would not see; make it {size} bytes long"
            )
        return size

    def _from_memory(self, value: Any) -> Element | None:
        """Bytes, and arrays that have the block's layout already, are copied as they lie."""
        if isinstance(value, bytes | bytearray | memoryview):
            view = memoryview(value)
            value = np.frombuffer(view, np.uint8) if view.c_contiguous else np.asarray(view)
        elif (
            type(value) is not np.ndarray
            or not value.dtype.isnative
            or not (self._is_raw(value.dtype) or self._needs_no_packing(value))
        ):
            return None
        grid = Grid(0, (value.size,), (value.itemsize,))
        piece = Piece(self._name, grid, value.dtype, value, value)
        return self._host(value.nbytes, [piece], [piece] if self._written else [])

    def _needs_no_packing(self, value: Any) -> bool:
        kind = self._kind
        if self._only and self._only.offset:
            return False
        if not isinstance(kind, ArrayOf):
            length = unsized_length(kind, value.dtype)
            is_whole = isinstance(kind, Struct) and (length or not kind.unsized) and value.size == 1
            return bool(is_whole) and value.dtype == element_dtype(kind, length)
        inner, grid = packing.descend(kind.element, Grid())
        if not isinstance(inner, Struct) and packing.fits_elements(value.shape, grid.shape):
            return False
        if kind.length is not None and value.nbytes != kind.length * kind.stride:
            return False
        return lies_as(kind, value.dtype, value.shape)

    def _members(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        whole = self._names.whole
        if whole is None:
            values = {member: arguments[name] for member, name in self._names.members.items()}
        elif self._only and packing.field_names(arguments[whole]) != [self._only.name]:
            values = {self._only.name: arguments[whole]}
        else:
            given = self._part(packing.field_names(arguments[whole]))
            values = dict(packing.fields(given, arguments[whole], whole))
        for name, value in values.items():
            if isinstance(value, GCTensor):
                raise self._no_tensor(name)
        return values


class SlotMarshaller:
    """Knows a slot of images or samplers, or an array of blocks."""

    def __init__(self, slot: Slot, names: BlockArguments, signature: Signature) -> None:
        self._slot = slot
        self._name = names.whole or next(iter(names.members.values()))
        aliases = [each for each in slot.blocks if each.used and each is not names.block]
        given = [names, *(BlockArguments(each, self._name, {}) for each in aliases)]
        self._blocks = [BlockMarshaller(slot, each, signature) for each in given if not slot.handle]

    def contents(self, arguments: Mapping[str, Any]) -> Contents:
        slot, name, given = self._slot, self._name, arguments[self._name]
        if not slot.is_array:
            return self._element(name, given)
        if not isinstance(given, list | tuple):
            raise GCError(f"{name!r} is an array of descriptors, so it takes a list")
        if len(given) != (slot.count or len(given) or 1):
            raise GCError(
                f"{name!r} is an array of {slot.count or 'one or more'} descriptors, but the list "
                f"has {len(given)}"
            )
        return [self._element(f"{name}[{index}]", each) for index, each in enumerate(given)]

    def _element(self, name: str, value: Any) -> Element:
        """An element of an array of blocks may fit any block that is declared at its binding."""
        if not self._blocks:
            return image_contents(self._slot, name, value)
        errors = []
        for block in self._blocks:
            try:
                return block.contents({self._name: value})
            except GCError as error:
                errors.append(error)
        raise type(errors[0])(f"in {name}: {errors[0]}")


Marshaller = BlockMarshaller | SlotMarshaller


def marshaller_for(
    slot: Slot | None, names: BlockArguments | None, signature: Signature
) -> Marshaller | None:
    """None where nothing is given, or where what is given is never used."""
    if names is None or (slot and not slot.is_bound):
        return None
    if slot and (slot.handle or slot.is_array):
        return SlotMarshaller(slot, names, signature)
    return BlockMarshaller(slot, names, signature)


def _is_start_value(piece: Piece) -> bool:
    """Whether it is a plain number outside any array, which nobody expects to change."""
    is_single = not piece.grid.shape and "[" not in piece.path
    return is_single and isinstance(piece.given, numbers.Number | np.bool_)
