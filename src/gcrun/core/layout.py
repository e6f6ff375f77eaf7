"""Where a tensor's elements lie in its memory, and how they are read."""

from __future__ import annotations

import math
from typing import Any, Final, NamedTuple

import numpy as np

from gcrun.core.dtypes import Array, DataType, QuantizationInfo


class Padding(NamedTuple):
    """Unused elements around every plane, which is the last two dimensions."""

    top: int = 0
    right: int = 0
    bottom: int = 0
    left: int = 0


NO_PADDING = Padding()


class Layout:
    """It never changes, so infos share it. Without a shape it is blank."""

    def __init__(
        self,
        shape: tuple[int, ...] | None,
        data_type: DataType,
        dtype: np.dtype[Any],
        qinfo: QuantizationInfo | None,
        padding: Padding,
    ) -> None:
        self.is_blank: Final = shape is None
        self.shape: Final = shape or ()
        self.data_type: Final = data_type
        self.dtype: Final = dtype
        self.qinfo: Final = qinfo
        self.padding: Final = padding
        self.size: Final = math.prod(self.shape)
        stored = math.prod(self.padded_shape()) if any(padding) else self.size
        self.total_size: Final = stored * dtype.itemsize
        # Everything that decides how an operator addresses and reads the tensor.
        self.key: Final = (shape, dtype, qinfo, padding)

    def with_shape(self, shape: tuple[int, ...]) -> Layout:
        return Layout(shape, self.data_type, self.dtype, self.qinfo, self.padding)

    def with_padding(self, padding: Padding) -> Layout:
        shape = None if self.is_blank else self.shape
        return Layout(shape, self.data_type, self.dtype, self.qinfo, padding)

    def padded_shape(self) -> tuple[int, ...]:
        *outer, rows, columns = (1, 1, *self.shape)[-max(2, len(self.shape)) :]
        top, right, bottom, left = self.padding
        return (*outer, top + rows + bottom, left + columns + right)

    def strides(self) -> tuple[int, ...]:
        extents = self.padded_shape()
        steps = [self.dtype.itemsize * math.prod(extents[i + 1 :]) for i in range(len(extents))]
        return tuple(steps[len(steps) - len(self.shape) :])

    def offset(self) -> int:
        row = self.padded_shape()[-1]
        return (self.padding.top * row + self.padding.left) * self.dtype.itemsize

    def view(self, storage: Array) -> Array:
        """The elements within `storage`, which is `total_size` bytes."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, storage, self.offset(), self.strides())
