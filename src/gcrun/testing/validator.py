"""Comparing a result with its reference, a block at a time so that it takes little memory."""

from __future__ import annotations

import itertools
import math
import numbers
import os
from collections.abc import Mapping, Sequence

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.tensor_info import TensorInfo
from gcrun.testing.arrays import Index, blocks, numeric
from gcrun.testing.report import Report, ShapeError, ValidationError
from gcrun.testing.tolerances import AbsoluteTolerance, Tolerance, WrapTolerance, non_negative

_SCRATCH_PER_ELEMENT = 64  # bytes, at most, that a rule needs while it judges a block


def compare(
    target: object,
    reference: object,
    tolerance: Tolerance | None = None,
    *,
    tolerance_number: float = 0.0,
    absolute_fallback: float = 0.0,
    valid_region: tuple[Sequence[int], Sequence[int]] | None = None,
    mask: object = None,
) -> Report:
    """Compare a tensor or array with its reference, element by element.

    `tolerance` defaults to the epsilon of a float type and to equality for integers.
    `tolerance_number` is the fraction of elements that may mismatch. An element within
    `absolute_fallback` of its reference always matches. Only `valid_region`, an (anchor, shape)
    pair that defaults to a tensor's own, is compared, and in it only where `mask` is true.
    """
    __tracebackhide__ = True
    rule = AbsoluteTolerance() if tolerance is None else tolerance
    if not isinstance(rule, Tolerance):
        raise GCError(
            f"{tolerance!r} is not a tolerance; pass AbsoluteTolerance(value), "
            "RelativeTolerance(value), ULPTolerance(value) or gemm_tolerance(a, b)"
        )
    if non_negative(tolerance_number, "tolerance_number") > 1:
        raise GCError(f"tolerance_number is a fraction from 0 to 1, not {tolerance_number}")
    fallback = AbsoluteTolerance(
        non_negative(absolute_fallback, "absolute_fallback"), data_type="f32"
    )
    got = np.atleast_1d(numeric(target, "the target"))
    expected = _shaped_like(got, reference, "the reference")
    wanted = None if mask is None else _shaped_like(got, mask, "the mask")
    region = _region(target, got.shape, valid_region)
    fitted = rule._for_shape(got.shape)

    mismatches = np.zeros(got.shape, bool)
    extents = tuple(part.stop - part.start for part in region)
    limit = min(2**16, max(2**10, got.nbytes // (2 * _SCRATCH_PER_ELEMENT)))
    with np.errstate(all="ignore"):
        for block in blocks(extents, limit):
            index = tuple(map(_within_region, block, region))
            matches = fitted._matches(got[index], expected[index], index)
            if absolute_fallback and not matches.all():
                near = fallback._converted(got[index], expected[index])
                matches |= fallback._within(*near, index)
            mismatches[index] = ~matches if wanted is None else ~matches & (wanted[index] != 0)
    compared = math.prod(extents)
    allowed = math.floor(np.float32(tolerance_number) * np.float32(compared))
    return Report(got, expected, mismatches, repr(rule), compared, allowed, limit)


def validate(
    target: object,
    reference: object,
    tolerance: Tolerance | None = None,
    *,
    tolerance_number: float = 0.0,
    absolute_fallback: float = 0.0,
    valid_region: tuple[Sequence[int], Sequence[int]] | None = None,
    mask: object = None,
    save: str | os.PathLike[str] | None = None,
    inputs: Mapping[str, object] | None = None,
) -> Report:
    """`compare`, but a failure raises ValidationError, which is an AssertionError.

    With `save`, a failure also writes both results and `inputs` to that path plus ".npz", and a
    heat map of the errors to that path plus ".png".
    """
    __tracebackhide__ = True
    report = compare(
        target,
        reference,
        tolerance,
        tolerance_number=tolerance_number,
        absolute_fallback=absolute_fallback,
        valid_region=valid_region,
        mask=mask,
    )
    if report.passed:
        return report
    error = ValidationError(str(report))
    error.report, error._inputs = report, inputs
    if save is not None:
        from gcrun.testing.artifacts import save_and_describe

        error.args = (f"{report}\n{save_and_describe(report, save, inputs)}",)
    raise error


def validate_wrap(
    target: object,
    reference: object,
    tolerance: float | AbsoluteTolerance = 0,
    *,
    tolerance_number: float = 0.0,
) -> Report:
    """`validate` for integers that may have wrapped around: 255 is 1 away from 0."""
    __tracebackhide__ = True
    value = tolerance.value or 0 if isinstance(tolerance, AbsoluteTolerance) else tolerance
    return validate(target, reference, WrapTolerance(value), tolerance_number=tolerance_number)


def _shaped_like(target: Array, value: object, what: str) -> Array:
    """`value` in the target's shape. One number stands for all; leading 1s do not count."""
    __tracebackhide__ = True
    array = numeric(value, what)
    if isinstance(value, numbers.Real):
        return np.broadcast_to(array, target.shape)
    if _trimmed(array.shape) != _trimmed(target.shape):
        raise ShapeError(f"the target has the shape {target.shape} but {what} has {array.shape}")
    return array.reshape(target.shape)


def _trimmed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(itertools.dropwhile(lambda extent: extent == 1, shape))


def _region(
    target: object, shape: tuple[int, ...], region: tuple[Sequence[int], Sequence[int]] | None
) -> Index:
    own = getattr(target, "info", None)
    if region is None and isinstance(own, TensorInfo) and own.shape == shape:
        return own.valid_region.slices
    if region is None:
        return tuple(slice(0, extent) for extent in shape)
    info = TensorInfo(shape)
    info.valid_region = region
    return info.valid_region.slices


def _within_region(part: slice, region: slice) -> slice:
    return slice(region.start + part.start, min(region.stop, region.start + part.stop))
