"""All that decides how a tensor's memory is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from gcrun.core.dtypes import Array, DataType, QuantizationInfo, as_data_type
from gcrun.core.layout import NO_PADDING, Layout, Padding


class TensorSpec:
    """It never changes, so infos share it. Without a shape it is blank.

    The memory has room for `shape` and its padding. A `layout` picks other elements of that memory
    than those within the padding. The tensor is then a view, and has the layout's shape.
    """

    __slots__ = (
        *("data_type", "dtype", "is_blank", "is_dense", "is_view", "key", "layout", "padding"),
        *("qinfo", "shape", "size", "total_size"),
    )

    def __init__(
        self,
        shape: tuple[int, ...] | None,
        data_type: DataType,
        dtype: np.dtype[Any],
        qinfo: QuantizationInfo | None,
        padding: Padding,
        layout: Layout | None = None,
    ) -> None:
        self.is_blank: Final = shape is None
        self.is_view: Final = layout is not None
        self.is_dense: Final = layout is None and padding == NO_PADDING
        stored = shape = shape or ()
        if padding != NO_PADDING:
            stored, layout = padding.around(shape), layout or Layout.padded(shape, padding)
        self.layout: Final = layout or Layout.dense(shape)
        self.shape: Final = self.layout.shape
        self.data_type: Final = data_type
        self.dtype: Final = dtype
        self.qinfo: Final = qinfo
        self.padding: Final = padding
        self.size: Final = math.prod(self.shape)
        self.total_size: Final = math.prod(stored) * dtype.itemsize
        self.key: Final = (None if self.is_blank else shape, dtype, qinfo, padding, layout)

    def with_shape(self, shape: tuple[int, ...]) -> TensorSpec:
        return TensorSpec(shape, self.data_type, self.dtype, self.qinfo, self.padding)

    def with_padding(self, padding: Padding) -> TensorSpec:
        shape = None if self.is_blank else self.shape
        return TensorSpec(shape, self.data_type, self.dtype, self.qinfo, padding)

    def with_layout(self, layout: Layout) -> TensorSpec:
        """Other elements of the same memory. All of them in their order make a dense tensor."""
        return _laid_out(layout, self.total_size, self.data_type, self.dtype, self.qinfo)

    def as_bits(self) -> TensorSpec:
        """The same memory as unsigned integers. A wide element becomes a last dimension of them."""
        width = math.gcd(self.dtype.itemsize, 4)
        bits, count = as_data_type(f"u{8 * width}"), self.dtype.itemsize // width
        shape, strides, offset = layout = self.layout
        if count > 1:
            layout = Layout((*shape, count), (*[s * count for s in strides], 1), offset * count)
        return _laid_out(layout, self.total_size, bits, bits.dtype, None)

    def compact(self) -> TensorSpec:
        """For a tensor with memory of its own: a view's is dense, and any other's is the same."""
        return self.with_padding(NO_PADDING) if self.is_view else self

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements follow one another in NumPy's order, from any offset."""
        return not self.size or self.layout.merged().strides in ((), (1,))

    def byte_span(self) -> tuple[int, int]:
        """The start and the stop of the bytes that hold the elements."""
        if not self.size:
            return 0, 0
        low, high = self.layout.span()
        return low * self.dtype.itemsize, (high + 1) * self.dtype.itemsize

    def view(self, storage: Array, part: Sequence[slice] = ()) -> Array:
        """The elements within `storage`, which is `total_size` bytes, or a part of them."""
        shape, strides, offset = self.layout.sliced(part) if part else self.layout
        if 0 in shape:
            return np.empty(shape, self.dtype)
        size = self.dtype.itemsize
        return np.ndarray(shape, self.dtype, storage, offset * size, [s * size for s in strides])


def _laid_out(
    layout: Layout,
    total_size: int,
    data_type: DataType,
    dtype: np.dtype[Any],
    qinfo: QuantizationInfo | None,
) -> TensorSpec:
    stored, size = total_size // dtype.itemsize, math.prod(layout.shape)
    if not size:
        layout = Layout.dense(layout.shape)
    if size == stored and not layout.offset and layout.merged().strides in ((), (1,)):
        return TensorSpec(layout.shape, data_type, dtype, qinfo, NO_PADDING)
    return TensorSpec((stored,), data_type, dtype, qinfo, NO_PADDING, layout)
