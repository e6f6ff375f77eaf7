"""Turning the arguments for one block into what a descriptor is bound to."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.errors import GCError
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import packing
from gcrun.shader.interface import Slot
from gcrun.shader.memory_layout import element_dtype, lies_as
from gcrun.shader.packing import Grid, Piece
from gcrun.shader.signature import Feed, Parameter, Signature
from gcrun.shader.types import ArrayOf, Scalar, Struct, Type

_RAW = (bytes, bytearray, memoryview)
_SCALARS = frozenset({int, float, bool})
_REMEMBERED_LAYOUTS = 256


class HostData(NamedTuple):
    """Contents to upload, and the pieces of them that go back to the caller afterwards."""

    size: int
    pieces: list[Piece]
    outputs: list[Piece]


Contents = GCTensor | HostData | bytes


class Filler:
    """Fills one block from the arguments that a feed names. Push constants have no slot."""

    def __init__(self, slot: Slot | None, feed: Feed, signature: Signature) -> None:
        self._slot = slot
        self._feed = feed
        self._block = block = feed.block
        self._signature = signature
        self._is_storage = slot is not None and slot.kind == "storage"
        self._pack = packing.packer(block.type)
        members = block.type.members
        self._only = members[0] if len(members) == 1 else None
        self._written = {each.name for each in members if Parameter(slot, block, each).is_written}
        # Converting these would copy a large array, or change it on the way back.
        unsized = block.type.unsized
        self._exact = frozenset(self._written | ({unsized.name} if unsized else set()))
        blocks = [each for each in slot.blocks if each.used] if slot else []
        self._least = max(each.type.size for each in (block, *blocks))
        self._suitable: set[Hashable] = set()
        # The argument that stands for all of the block, if one does.
        self.name = feed.whole or (feed.members[self._only.name] if self._only else None)

    def __call__(self, arguments: Mapping[str, Any]) -> Contents:
        value = arguments[self.name] if self.name else None
        if self.name and isinstance(value, GCTensor) and self._slot:
            return self._tensor(self.name, value)
        if self.name and (raw := self._as_it_lies(self.name, value)):
            self._check_size(self.name, raw.values.nbytes)
            return self._host(raw.values.nbytes, [raw], [raw] if self._written else [])
        values = self._members(arguments)
        if not self._is_storage:
            return self._pack(values)
        size, pieces = packing.lay_out(self._block.type, values, self._exact)
        self._check_size(self.name or self._block.name, size)
        outputs = [each for each in pieces if _member_of(each.path) in self._written]
        return self._host(size, pieces, outputs)

    def _members(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        whole = self._feed.whole
        if whole is None:
            values = {member: arguments[name] for member, name in self._feed.members.items()}
        elif self._only and packing.field_names(arguments[whole]) != [self._only.name]:
            values = {self._only.name: arguments[whole]}
        else:
            values = dict(packing.fields(self._block.type, arguments[whole], whole))
        for name, value in values.items():
            if type(value) not in _SCALARS and isinstance(value, GCTensor):
                raise GCError(f"{name!r} cannot be a GCTensor: {self._why_no_tensor()}")
        return values

    def _why_no_tensor(self) -> str:
        if self._slot is None or self._slot.loose:
            return "it is not in a buffer; pass a number or an array"
        name = self._signature.name_of(self._block, None)
        return f"it shares a buffer with other members. Pass one tensor for them all, as {name}="

    def _host(self, size: int, pieces: list[Piece], outputs: list[Piece]) -> Contents:
        if not self._is_storage:
            return packing.fill(size, pieces).tobytes() + bytes(-size % 4)
        for piece in outputs:
            if isinstance(piece.given, np.ndarray) and not piece.given.flags.writeable:
                raise GCError(f"the shader writes {piece.path!r}, but it is read-only; pass a copy")
            if not isinstance(piece.given, np.ndarray) and piece.grid.shape:
                raise GCError(
                    f"the shader writes {piece.path!r}, so it must be a NumPy array or a GCTensor, "
                    f"not a {type(piece.given).__name__}"
                )
        return HostData(size, pieces, [p for p in outputs if isinstance(p.given, np.ndarray)])

    @property
    def _kind(self) -> Type:
        return self._only.type if self._only else self._block.type

    def _is_raw(self, name: str, dtype: np.dtype[Any]) -> bool:
        """Under the block's own name, bytes fit anything and narrow numbers fit uint words."""
        if name != self._block.name or dtype.kind not in "iuf" or dtype.itemsize > 2:
            return False
        inner, _ = packing.descend(self._kind, Grid())
        return dtype == np.uint8 or inner == Scalar(np.dtype(np.uint32))

    def _as_it_lies(self, name: str, value: Any) -> Piece | None:
        """The value as one piece, if it is memory that has the block's layout already."""
        if isinstance(value, _RAW):
            value = np.frombuffer(
                bytes(value) if isinstance(value, memoryview) else value, np.uint8
            )
        elif (
            type(value) is not np.ndarray
            or not value.dtype.isnative
            or (not self._is_raw(name, value.dtype) and not self._needs_no_packing(value))
        ):
            return None
        grid = Grid(0, (value.size,), (value.itemsize,))
        return Piece(name, grid, value.dtype, value, value)

    def _needs_no_packing(self, value: Any) -> bool:
        kind = self._kind
        if self._only and self._only.offset:
            return False
        if not isinstance(kind, ArrayOf):
            is_whole = isinstance(kind, Struct) and not kind.unsized and value.size == 1
            return is_whole and value.dtype == element_dtype(kind)
        inner, grid = packing.descend(kind.element, Grid())
        if not isinstance(inner, Struct) and packing.fits_elements(value.shape, grid.shape):
            return False
        if kind.length is not None and value.nbytes != kind.length * kind.stride:
            return False
        strides = tuple(
            value.itemsize * int(np.prod(value.shape[i + 1 :])) for i in range(value.ndim)
        )
        return lies_as(kind, value.dtype, value.shape, strides)

    def _tensor(self, name: str, tensor: GCTensor) -> GCTensor:
        info = tensor.info
        tensor._ready(repr(name))
        if info._key in self._suitable:
            return tensor
        if self._slot and self._slot.loose:
            raise GCError(f"{name!r} cannot be a GCTensor: {self._why_no_tensor()}")
        kind = self._kind
        if not self._is_raw(name, info.dtype):
            if self._only and self._only.offset:
                kind = self._block.type
            if not lies_as(kind, info.dtype, info.shape, info.strides):
                raise GCError(
                    f"{name!r} is {kind} in the shader, and a tensor of {info.dtype} {info.shape} "
                    f"does not lie in memory like that. Make it from an array of "
                    f"{element_dtype(kind)}, which is kernel.dtype({name!r})"
                )
        self._check_size(name, info.total_size)
        if len(self._suitable) >= _REMEMBERED_LAYOUTS:
            self._suitable.clear()
        self._suitable.add(info._key)
        return tensor

    def _check_size(self, name: str, size: int) -> None:
        if size < self._least:
            raise GCError(
                f"{name!r} is too short: it has {size} bytes, and its block needs {self._least}"
            )


def _member_of(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]
