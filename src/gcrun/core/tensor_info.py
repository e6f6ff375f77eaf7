"""What a tensor is and where its elements lie, apart from any memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.dtypes import DataType, DataTypeLike, QuantizationInfo, as_data_type
from gcrun.core.errors import GCError
from gcrun.core.layout import NO_PADDING, Padding
from gcrun.core.tensor_spec import TensorSpec

MAX_RANK = 6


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

    _valid_region: ValidRegion | None = None
    _resizable = True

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
        extents = None if shape is None else as_shape(shape)
        kind = as_data_type(data_type, quantized=qinfo is not None)
        if kind is DataType.STRUCT and isinstance(data_type, np.dtype):
            dtype = data_type.newbyteorder("=")
        else:
            dtype = kind.dtype
        if kind is DataType.QSYMM16 and qinfo is not None and qinfo.offset:
            raise GCError(f"qsymm16 is symmetric: its offset must be 0, not {qinfo.offset}")
        qinfo = (qinfo or QuantizationInfo(1.0)) if kind.is_quantized else None
        self.internal = TensorSpec(extents, kind, dtype, qinfo, _as_padding(padding))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.internal.shape

    @property
    def data_type(self) -> DataType:
        return self.internal.data_type

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the stored elements."""
        return self.internal.dtype

    @property
    def qinfo(self) -> QuantizationInfo | None:
        """Set for quantized types, and only for them."""
        return self.internal.qinfo

    @property
    def padding(self) -> Padding:
        return self.internal.padding

    @property
    def is_blank(self) -> bool:
        return self.internal.is_blank

    @property
    def is_resizable(self) -> bool:
        """True until the tensor is allocated, and again once it is freed."""
        return self._resizable

    @property
    def is_dense(self) -> bool:
        return self.internal.is_dense

    @property
    def size(self) -> int:
        """The number of elements, without padding."""
        return self.internal.size

    @property
    def element_size(self) -> int:
        return self.internal.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """Bytes from one index to the next, for each dimension."""
        return tuple(stride * self.element_size for stride in self.internal.layout.strides)

    @property
    def offset(self) -> int:
        """Bytes before the first element."""
        return self.internal.layout.offset * self.element_size

    @property
    def total_size(self) -> int:
        """Bytes of memory, with padding. A view counts all of the memory that it lies in."""
        return self.internal.total_size

    @property
    def valid_region(self) -> ValidRegion:
        return self._valid_region or ValidRegion((0,) * len(self.shape), self.shape)

    @valid_region.setter
    def valid_region(self, region: tuple[Sequence[int], Sequence[int]]) -> None:
        if not isinstance(region, Sequence) or len(region) != 2:
            raise GCError(f"a valid region is (anchor, shape), not {region!r}")
        anchor, shape = as_shape(region[0]), as_shape(region[1])
        if not len(anchor) == len(shape) == len(self.shape) or any(
            a + n > extent for a, n, extent in zip(anchor, shape, self.shape, strict=True)
        ):
            raise GCError(f"a region of {shape} at {anchor} does not lie within {self.shape}")
        self._valid_region = ValidRegion(anchor, shape)

    def extend_padding(self, padding: int | Sequence[int]) -> None:
        """Grow each side (top, right, bottom, left) to at least the given number of elements."""
        if not self._resizable:
            raise GCError("an allocated tensor's padding cannot change; free() the tensor first")
        sides = map(max, self.padding, _as_padding(padding))
        self.internal = self.internal.with_padding(Padding(*sides))

    def copy(self) -> TensorInfo:
        """An equal info that belongs to no tensor, and so is resizable."""
        twin = object.__new__(TensorInfo)
        twin.internal, twin._valid_region = self.internal, self._valid_region
        return twin

    def _padded_shape(self) -> tuple[int, ...]:
        """Operations that follow the example of gcrun 0.1 call this."""
        return self.padding.around(self.shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorInfo):
            return NotImplemented
        return self.internal.key == other.internal.key and self.valid_region == other.valid_region

    def __repr__(self) -> str:
        if self.is_blank:
            return "TensorInfo()"
        kind = self.dtype if self.data_type is DataType.STRUCT else self.data_type.value
        qinfo = f", qinfo={self.qinfo}" if self.qinfo else ""
        padding = "" if self.is_dense else f", padding={tuple(self.padding)}"
        if self.internal.is_view:
            padding = f", strides={self.strides}, offset={self.offset}"
        return f"TensorInfo({self.shape}, {kind!r}{qinfo}{padding})"


def info_with(spec: TensorSpec) -> TensorInfo:
    info = object.__new__(TensorInfo)
    info.internal = spec
    return info


def dense_info(like: TensorInfo, shape: tuple[int, ...]) -> TensorInfo:
    """Of a dense tensor of that shape, with the type and quantization of `like`."""
    return info_with(TensorSpec(shape, like.data_type, like.dtype, like.qinfo, NO_PADDING))


def fill_blank(info: TensorInfo, like: TensorInfo) -> None:
    """Give `info` the shape and type of `like`, keeping its padding."""
    info.internal = like.internal.with_padding(info.padding)


def check_not_repeated(what: str, info: TensorInfo) -> None:
    """Refuse to write to a broadcast."""
    if info.internal.is_view and info.internal.layout.repeats:
        raise GCError(
            f"{what} is a broadcast, in which several elements share one place, so it is read-only"
        )


def as_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """A shape as a tuple of non-negative ints, at most MAX_RANK of them."""
    extents = tuple(shape) if np.iterable(shape) else (shape,)
    if len(extents) > MAX_RANK:
        raise GCError(f"a tensor has at most {MAX_RANK} dimensions, not {len(extents)}: {extents}")
    return tuple([n if type(n) is int and n >= 0 else as_int(n, "an extent", 0) for n in extents])


def _as_padding(padding: int | Sequence[int]) -> Padding:
    if type(padding) is int and padding == 0:
        return NO_PADDING
    sides = tuple(padding) if np.iterable(padding) else (padding,) * 4
    if len(sides) != 4:
        raise GCError(f"padding is one number or (top, right, bottom, left), not {padding!r}")
    return Padding(*(as_int(side, "padding", 0) for side in sides))
