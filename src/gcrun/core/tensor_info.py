"""What a tensor is and where its elements lie, apart from any memory."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.dtypes import Array, DataType, DataTypeLike, QuantizationInfo, as_data_type
from gcrun.core.errors import GCError

MAX_RANK = 6


class Padding(NamedTuple):
    """Unused elements around every plane, which is the last two dimensions."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0


_NO_PADDING = Padding()


class ValidRegion(NamedTuple):
    """The box of a tensor that holds meaningful values."""

    anchor: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(a, a + n) for a, n in zip(self.anchor, self.shape, strict=True))


class TensorInfo:
    """Shape (in NumPy order), type, quantization and memory layout of a tensor.

    `TensorInfo()` is blank: an operator's `configure` fills it in when it describes the output.
    """

    def __init__(
        self,
        shape: int | Iterable[int] | None = None,
        data_type: DataTypeLike = DataType.F32,
        *,
        qinfo: QuantizationInfo | None = None,
        padding: int | Sequence[int] = 0,
    ) -> None:
        if qinfo is not None and not isinstance(qinfo, QuantizationInfo):
            raise GCError(f"qinfo must be a gcrun.QuantizationInfo, not {qinfo!r}")
        self._blank = shape is None
        self._shape = () if shape is None else as_shape(shape)
        self._data_type = as_data_type(data_type, quantized=qinfo is not None)
        self._dtype: np.dtype[Any] = (
            data_type.newbyteorder("=")
            if self._data_type is DataType.STRUCT and isinstance(data_type, np.dtype)
            else self._data_type.dtype
        )
        if self._data_type is DataType.QSYMM16 and qinfo is not None and qinfo.offset:
            raise GCError(f"qsymm16 is symmetric: its offset must be 0, not {qinfo.offset}")
        self._qinfo = (qinfo or QuantizationInfo(1.0)) if self._data_type.is_quantized else None
        self._padding = _as_padding(padding)
        self._valid_region: ValidRegion | None = None
        self._resizable = True
        self._settle()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def data_type(self) -> DataType:
        return self._data_type

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the stored elements."""
        return self._dtype

    @property
    def qinfo(self) -> QuantizationInfo | None:
        """Set for quantized types, and only for them."""
        return self._qinfo

    @property
    def padding(self) -> Padding:
        return self._padding

    @property
    def is_blank(self) -> bool:
        return self._blank

    @property
    def is_resizable(self) -> bool:
        """True until the tensor is allocated, and again once it is freed."""
        return self._resizable

    @property
    def is_dense(self) -> bool:
        return self._padding == _NO_PADDING

    @property
    def size(self) -> int:
        """The number of elements, without padding."""
        return self._size

    @property
    def element_size(self) -> int:
        return self._dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """Bytes from one index to the next, for each dimension."""
        extents = self._padded_shape()
        steps = [self.element_size * math.prod(extents[i + 1 :]) for i in range(len(extents))]
        return tuple(steps[len(steps) - len(self._shape) :])

    @property
    def offset(self) -> int:
        """Bytes before the first element."""
        row = self._padded_shape()[-1]
        return (self._padding.top * row + self._padding.left) * self.element_size

    @property
    def total_size(self) -> int:
        """Bytes of memory, with padding."""
        return self._total_size

    @property
    def valid_region(self) -> ValidRegion:
        return self._valid_region or ValidRegion((0,) * len(self._shape), self._shape)

    @valid_region.setter
    def valid_region(self, region: tuple[Sequence[int], Sequence[int]]) -> None:
        if not isinstance(region, Sequence) or len(region) != 2:
            raise GCError(f"a valid region is (anchor, shape), not {region!r}")
        anchor, shape = as_shape(region[0]), as_shape(region[1])
        if not len(anchor) == len(shape) == len(self._shape) or any(
            a + n > extent for a, n, extent in zip(anchor, shape, self._shape, strict=True)
        ):
            raise GCError(f"a region of {shape} at {anchor} does not lie within {self._shape}")
        self._valid_region = ValidRegion(anchor, shape)

    def extend_padding(self, padding: int | Sequence[int]) -> None:
        """Grow each side (top, right, bottom, left) to at least the given number of elements."""
        if not self._resizable:
            raise GCError("an allocated tensor's padding cannot change; free() the tensor first")
        self._padding = Padding(*map(max, self._padding, _as_padding(padding)))
        self._settle()

    def copy(self) -> TensorInfo:
        """An equal info that belongs to no tensor, and so is resizable."""
        twin = object.__new__(TensorInfo)
        twin.__dict__ = self.__dict__.copy()
        twin._resizable = True
        return twin

    def _fill_from(self, other: TensorInfo) -> None:
        """Take the shape and type of `other`, keeping the padding."""
        self._blank, self._shape, self._qinfo = False, other._shape, other._qinfo
        self._data_type, self._dtype = other._data_type, other._dtype
        self._settle()

    def _with_shape(self, shape: tuple[int, ...]) -> TensorInfo:
        twin = self.copy()
        twin._shape, twin._valid_region = shape, None
        twin._settle()
        return twin

    def _view(self, storage: Array) -> Array:
        """The elements within `storage`, which is `total_size` bytes."""
        if not self.size:
            return np.empty(self._shape, self._dtype)
        return np.ndarray(self._shape, self._dtype, storage, self.offset, self.strides)

    def _padded_shape(self) -> tuple[int, ...]:
        *outer, rows, columns = (1, 1, *self._shape)[-max(2, len(self._shape)) :]
        top, right, bottom, left = self._padding
        return (*outer, top + rows + bottom, left + columns + right)

    def _settle(self) -> None:
        """Work out, after each change, what every call of an operator asks for."""
        self._size = math.prod(self._shape)
        stored = math.prod(self._padded_shape()) if any(self._padding) else self._size
        self._total_size = stored * self._dtype.itemsize
        # Everything that decides how an operator addresses and reads the tensor.
        self._key: Hashable = (self._blank, self._shape, self._dtype, self._qinfo, self._padding)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorInfo):
            return NotImplemented
        return self._key == other._key and self.valid_region == other.valid_region

    def __repr__(self) -> str:
        if self._blank:
            return "TensorInfo()"
        kind = self._dtype if self._data_type is DataType.STRUCT else self._data_type.value
        qinfo = f", qinfo={self._qinfo}" if self._qinfo else ""
        padding = "" if self.is_dense else f", padding={tuple(self._padding)}"
        return f"TensorInfo({self._shape}, {kind!r}{qinfo}{padding})"


def as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """A shape as a tuple of non-negative ints, at most MAX_RANK of them."""
    extents = tuple(shape) if np.iterable(shape) else (shape,)
    if len(extents) > MAX_RANK:
        raise GCError(f"a tensor has at most {MAX_RANK} dimensions, not {len(extents)}: {extents}")
    return tuple([n if type(n) is int and n >= 0 else as_int(n, "an extent", 0) for n in extents])


def broadcast_shape(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    """By NumPy's rule, or None if the two do not broadcast."""
    if first[len(first) - len(second) :] == second:
        return first
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        return None


def _as_padding(padding: int | Sequence[int]) -> Padding:
    if type(padding) is int and padding == 0:
        return _NO_PADDING
    sides = tuple(padding) if np.iterable(padding) else (padding,) * 4
    if len(sides) != 4:
        raise GCError(f"padding is one number or (top, right, bottom, left), not {padding!r}")
    return Padding(*(as_int(side, "padding", 0) for side in sides))
