"""Values over all lanes, each with a record of where it is undefined."""

from __future__ import annotations

from gcrun.core.dtypes import Array


class Value:
    """A number, vector or matrix. Structs and arrays are tuples of values.

    The last axis of `data` is the lanes, or has length 1 where all agree. A vector has the shape
    (components, lanes), and a matrix (columns, rows, lanes). `undefined` is None, or has the same
    axes and is not 0 where the value is undefined.
    """

    __slots__ = ("data", "undefined")

    def __init__(self, data: Array, undefined: Array | None = None) -> None:
        self.data = data
        self.undefined = undefined
