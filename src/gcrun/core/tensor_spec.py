"""All that decides how a tensor's memory is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from gcrun.core.dtypes import Array, DataType, QuantizationInfo
from gcrun.core.layout import NO_PADDING, Layout, Padding


class TensorSpec:
    """It never changes, so infos share it. Without a shape it is blank.

    The memory has room for `shape` and its padding. A `layout` picks other elements of that memory
    than those within the padding, and then the tensor has the layout's shape.
    """

    __slots__ = (
        *("data_type", "dtype", "is_blank", "is_dense", "key", "layout", "padding", "qinfo"),
        *("shape", "size", "total_size"),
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
        self.is_dense: Final = layout is None and padding == NO_PADDING
        stored = shape = shape or ()
        if not self.is_dense:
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

    def with_type(self, data_type: DataType) -> TensorSpec:
        """The same memory, read as a plain type of the same size."""
        shape, _, _, padding, layout = self.key
        return TensorSpec(shape, data_type, data_type.dtype, None, padding, layout)

    def view(self, storage: Array, part: Sequence[slice] = ()) -> Array:
        """The elements within `storage`, which is `total_size` bytes, or a part of them."""
        shape, strides, offset = self.layout.sliced(part) if part else self.layout
        if 0 in shape:
            return np.empty(shape, self.dtype)
        size = self.dtype.itemsize
        return np.ndarray(shape, self.dtype, storage, offset * size, [s * size for s in strides])
