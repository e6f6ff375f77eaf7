"""Seeded random data of any element type."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from ml_dtypes import finfo

from gcrun.core.arguments import as_int
from gcrun.core.dtypes import Array, DataType, DataTypeLike, as_data_type
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import as_shape


def fill(
    shape: int | Iterable[int],
    data_type: DataTypeLike = DataType.F32,
    *,
    seed: int | np.random.Generator = 0,
    low: float | None = None,
    high: float | None = None,
) -> Array:
    """An array of uniform random values from `low` to `high`, both included.

    Floats default to [-1, 1]. Integers, and the raw integers of a quantized type, default to the
    type's whole range. `seed` is a number or a generator, such as the `gc_rng` fixture.
    """
    extents, kind = as_shape(shape), as_data_type(data_type)
    if not isinstance(seed, np.random.Generator):
        seed = np.random.default_rng(as_int(seed, "a seed", 0))
    limits = finfo(kind.dtype) if kind.is_float else np.iinfo(kind.dtype)  # type: ignore[no-untyped-call]
    default = (-1, 1) if kind.is_float else (limits.min, limits.max)
    first, last = default[0] if low is None else low, default[1] if high is None else high
    if not np.array(limits.min).item() <= first <= last <= np.array(limits.max).item():
        raise GCError(f"{first} to {last} is not a range of {kind} values")
    if not kind.is_float:
        ends = as_int(first, "low"), as_int(last, "high")
        return np.asarray(seed.integers(*ends, extents, kind.dtype, endpoint=True))
    share = seed.random(extents, np.float64 if kind is DataType.F64 else np.float32)
    values = np.asarray(share * last + (1 - share) * first)  # last - first may overflow
    return np.asarray(values.clip(first, last)).astype(kind.dtype, copy=False)
