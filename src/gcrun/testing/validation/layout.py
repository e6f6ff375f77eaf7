"""Checks of a tensor's padding, border and valid region, and the padding that a kernel needs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, GCWarning
from gcrun.core.layout import Padding
from gcrun.core.sizes import ceil_div
from gcrun.core.tensor_info import TensorInfo, as_shape
from gcrun.runtime.accessor import GCAccessor
from gcrun.runtime.tensor import GCTensor
from gcrun.testing.validation.report import ValidationError
from gcrun.testing.validation.tolerances import AbsoluteTolerance
from gcrun.testing.validation.validator import compare


def _info(tensor: GCTensor | TensorInfo) -> TensorInfo:
    if not isinstance(tensor, GCTensor | TensorInfo):
        raise GCError(f"pass a GCTensor or a TensorInfo, not {type(tensor).__name__}")
    return tensor.info if isinstance(tensor, GCTensor) else tensor


def validate_padding(tensor: GCTensor | TensorInfo, padding: int | Sequence[int]) -> None:
    """Assert that the padding is `padding`: one number, or (top, right, bottom, left)."""
    __tracebackhide__ = True
    actual, expected = _info(tensor).padding, TensorInfo(padding=padding).padding
    if actual != expected:
        sides = zip(Padding._fields, actual, expected, strict=True)
        wrong = [f"{side} is {got}, not {wanted}" for side, got, wanted in sides if got != wanted]
        raise ValidationError(f"the padding differs: {'; '.join(wrong)}")


def validate_valid_region(
    tensor: GCTensor | TensorInfo, anchor: Sequence[int], shape: Sequence[int]
) -> None:
    """Assert that the valid region is the box of `shape` at `anchor`."""
    __tracebackhide__ = True
    actual, expected = _info(tensor).valid_region, (as_shape(anchor), as_shape(shape))
    if actual != expected:
        raise ValidationError(
            f"the valid region is {actual.shape} at {actual.anchor}, "
            f"not {expected[1]} at {expected[0]}"
        )


def validate_border(
    tensor: GCTensor,
    value: float | Literal["replicate"],
    *,
    size: int | Sequence[int] | None = None,
) -> None:
    """Assert that the border of every plane holds `value`, or repeats the nearest element.

    The border is the innermost `size` of the padding, by default all of it.
    """
    __tracebackhide__ = True
    padding = _info(tensor).padding
    border = padding if size is None else TensorInfo(padding=size).padding
    if any(side > room for side, room in zip(border, padding, strict=True)):
        raise GCError(f"a border of {tuple(border)} does not fit the padding {tuple(padding)}")
    if not any(border):
        warnings.warn("nothing was compared: the border is empty", GCWarning, stacklevel=2)
    with GCAccessor(tensor, padding=True) as planes:
        actual = _inside(planes, Padding(*np.subtract(padding, border)))
    widths = [(0, 0)] * (actual.ndim - 2)
    widths += [(border.top, border.bottom), (border.left, border.right)]
    inner = _inside(actual, border)
    if value == "replicate":
        expected = np.pad(inner, widths, mode="edge")
    elif isinstance(value, str):
        raise GCError(f"a border holds a number or is 'replicate', not {value!r}")
    else:
        exact = np.longdouble if inner.itemsize == 8 else np.float64
        with np.errstate(invalid="ignore"):  # the elements may hold any bits
            expected = np.pad(inner.astype(exact), widths, constant_values=exact(value))
    if not (report := compare(actual, expected, AbsoluteTolerance(0))):
        error = ValidationError(f"the border differs, counting from its top left corner: {report}")
        error.report = report
        raise error


def _inside(planes: np.ndarray, rim: Padding) -> np.ndarray:
    rows, columns = planes.shape[-2:]
    return planes[..., rim.top : rows - rim.bottom, rim.left : columns - rim.right]


def required_padding(
    width: int,
    step: int,
    *,
    accessed: int | None = None,
    offset: int = 0,
    border: int = 0,
    border_defined: bool = False,
    include_border: bool | None = None,
) -> Padding:
    """The padding for a kernel that takes rows of `width` elements `step` at a time.

    Each step touches `accessed` elements (default: `step`), starting `offset` from its position.
    Unless `border_defined`, the kernel leaves out `border` elements at each end. A defined border
    is padded on the other three sides too if `include_border`, by default when `offset` < 0.
    """
    width, step = as_int(width, "width", 0), as_int(step, "step", 1)
    accessed = step if accessed is None else as_int(accessed, "accessed", 0)
    offset, border = as_int(offset, "offset"), as_int(border, "border", 0)
    skipped = 0 if border_defined else border
    steps = ceil_div(width - 2 * skipped, step)
    right = skipped + (steps - 1) * step + offset + accessed - width
    included = offset < 0 if include_border is None else include_border
    others = border if border_defined and included else 0
    return Padding(others, max(0, right), others, others)
