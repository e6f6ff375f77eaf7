"""What real tensors and their stand-ins in a graph have in common: arithmetic and views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar, cast

import numpy as np

from gcrun.core.dtypes import DataType, QuantizationInfo
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo
from gcrun.core.views import indexed

Tensor = TypeVar("Tensor", bound="TensorBase")


class _NoDimensionError(GCError, TypeError):
    """A refusal where NumPy raises a TypeError."""


def _operator(name: str, *, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Any:
        function = getattr(_ops(), name)
        return function(other, self) if reflected else function(self, other)

    return method


@functools.cache
def _ops() -> Any:
    """`gcrun.ops`, which is built on tensors and so is reached late."""
    from gcrun import ops

    return ops


@functools.cache
def _select() -> Any:
    from gcrun.ops.movement.views import select

    return select


def copy(source: Tensor, out: Tensor | None = None) -> Tensor:
    """Queue a copy of a tensor of any type: a new dense one, or into `out`, which may be a view."""
    return cast("Tensor", _ops().reshape(source, source.shape, copy=True, out=out))


class TensorBase:
    """What a tensor has in common with its stand-in in a graph."""

    # Above NumPy's, so that `array + tensor` comes here instead of computing on the host.
    __array_priority__ = 100.0

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("gemm"), _operator("gemm", reflected=True)

    def __neg__(self) -> Self:
        return cast("Self", _ops().neg(self))

    def __abs__(self) -> Self:
        return cast("Self", _ops().abs(self))

    @property
    def info(self) -> TensorInfo:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        return self.info.internal.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.internal.dtype

    @property
    def data_type(self) -> DataType:
        return self.info.internal.data_type

    @property
    def qinfo(self) -> QuantizationInfo | None:
        return self.info.internal.qinfo

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.info.internal.size

    @property
    def T(self) -> Self:
        """A view with the dimensions in reverse order."""
        return cast("Self", _ops().permute(self))

    @property
    def mT(self) -> Self:
        """A view with the last two dimensions swapped."""
        if self.ndim < 2:
            raise GCError(f"mT needs two dimensions or more, not the shape {self.shape}")
        return cast("Self", _ops().permute(self, (*range(self.ndim - 2), -1, -2)))

    def reshape(self, *shape: int | Iterable[int]) -> Self:
        """As `ops.reshape`. The extents may also be given one by one."""
        return cast("Self", _ops().reshape(self, shape[0] if len(shape) == 1 else shape))

    def __getitem__(self, key: Any) -> Self:
        """A view, by NumPy's rules for integers, slices, None and `...`."""
        return cast("Self", _select()(self, indexed(self.shape, key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        """Queue a copy of a tensor, an array or a number, broadcast to the selected elements."""
        from gcrun.ops.movement.assigning import assign

        assign(self[key], value)

    def __len__(self) -> int:
        if not self.shape:
            raise _NoDimensionError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))
