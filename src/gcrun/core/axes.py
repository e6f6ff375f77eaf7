"""The `axis` argument of a reduction."""

from __future__ import annotations

from typing import TypeAlias

from gcrun.core.errors import GCError
from gcrun.core.views import as_axis

Axes: TypeAlias = int | tuple[int, ...] | list[int] | None


def as_axes(axis: object, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The dimensions that `axis` names, as in NumPy, in rising order. None names them all."""
    if axis is None or (not shape and axis in (0, -1)):
        return tuple(range(len(shape)))
    given = axis if isinstance(axis, tuple | list) else [axis]
    axes = sorted({as_axis(each, shape, "a reduction") for each in given})
    if len(axes) < len(given):
        raise GCError(f"axis={axis} names a dimension twice")
    return tuple(axes)


def normalized_axes(shape: tuple[int, ...], *parameters: tuple[int, ...]) -> tuple[int, ...]:
    """The last dimensions of `shape`: those that a norm's weight and bias have, else one."""
    rank = len(parameters[0]) if parameters else 1
    for each in parameters:
        if not rank or each != shape[-rank:]:
            raise GCError(
                "the weight and the bias of a norm must both have the shape of the last "
                f"dimensions of x, but x has {shape} and one of them has {each}"
            )
    return as_axes(tuple(range(-rank, 0)), shape)
