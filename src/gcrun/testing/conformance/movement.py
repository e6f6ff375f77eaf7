"""Cases that only move data, and so must be exact: round trips, re-layouts, views and the like."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gcrun import ops, reference
from gcrun.core.dtypes import DataType, QuantizationInfo, as_data_type
from gcrun.core.errors import GCError
from gcrun.testing.conformance.case import Case, CaseContext, for_each, small_and_large
from gcrun.testing.data.dataset import make
from gcrun.testing.data.dataset_files import load_dataset
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.report import ValidationError
from gcrun.testing.validation.tolerances import AbsoluteTolerance
from gcrun.testing.validation.validator import validate

_EXACT = AbsoluteTolerance(0)
_ONE_OF_EACH_SIZE = make("type", ["u8", "f16", "f32"])
_PADDED = make("padded", [False, True])


def cases() -> Iterator[Case]:
    types = make("type", [kind.value for kind in DataType if kind is not DataType.STRUCT])
    shapes = make("shape", [(7,), (3, 5, 33)])
    yield from for_each("round_trip", types * shapes * _PADDED, _round_trip)

    blocked = load_dataset("InterleaveBlocked") + load_dataset("InterleaveBlockedTransposed")
    crops = make("crop", True) + make("crop", False).with_mode("nightly")
    for op, rows in {
        "interleave_blocked": make("type", "u8") * blocked * crops,
        "interleave4x4": _ONE_OF_EACH_SIZE * load_dataset("Interleave4x4"),
        "transpose1xw": _ONE_OF_EACH_SIZE * load_dataset("Transpose1xW"),
        "transpose": _ONE_OF_EACH_SIZE * small_and_large("Shapes") * _PADDED,
    }.items():
        yield from for_each(op, rows, _relayout(op))

    types = make("type", ["f32", "f16", "u8", "s8", "s16"])
    yield from for_each("reshape", types * load_dataset("SmallReshapeLayer") * _PADDED, _reshape)
    yield from for_each("reshape/validate", load_dataset("ReshapeValidate"), _reshape_validity)
    bodies = {"view": _view, "permute": _permute, "broadcast_to": _broadcast}
    for name, body in (bodies | {"concat": _concat, "pad": _pad, "take": _take}).items():
        yield from for_each(name, _ONE_OF_EACH_SIZE, body)


def _round_trip(context: CaseContext, type: str, shape: tuple[int, ...], padded: bool) -> None:
    """Any bits at all, NaNs' payloads included, come back as they went."""
    kind = as_data_type(type)
    bits = fill(shape, f"u{8 * kind.dtype.itemsize}", seed=context.rng)
    qinfo = QuantizationInfo(0.5) if kind.is_quantized else None
    tensor = context.tensor(bits.view(kind.dtype), qinfo, padded=padded)
    validate(tensor.numpy().view(bits.dtype), bits)


def _relayout(op: str) -> Any:
    def body(
        context: CaseContext,
        type: str,
        shape: tuple[int, ...],
        padded: bool = False,
        **options: object,
    ) -> None:
        source = fill(shape, type, seed=context.rng)
        expected = getattr(reference, op)(source, **options)
        out = context.output(expected, padded=padded)
        getattr(ops, op)(context.tensor(source, padded=padded), **options, out=out)
        validate(out, expected, _EXACT)

    return body


def _reshape(
    context: CaseContext, type: str, input: tuple[int, ...], output: tuple[int, ...], padded: bool
) -> None:
    source = fill(input, type, seed=context.rng)
    result = ops.reshape(context.tensor(source, padded=padded), output)
    validate(result, reference.reshape(source, output), _EXACT)


def _view(context: CaseContext, type: str) -> None:
    """Views that overlap, and whose elements share words with others that must not change."""
    expected = fill((9, 37), type, seed=context.rng)
    x = context.tensor(expected, padded=True)
    for each in (x, expected):
        each[1:, 1::2] = each[:0:-1, :18]
        each[:, 3:12] = each[:, 20:29].T
    validate(x, expected, _EXACT)


def _moved(context: CaseContext, op: str, x: Any, *arguments: object) -> None:
    """`x` is an array or a list of them."""
    expected = getattr(reference, op)(x, *arguments)
    given = [*map(context.tensor, x)] if isinstance(x, list) else context.tensor(x)
    out = context.output(expected, padded=True)
    validate(getattr(ops, op)(given, *arguments, out=out), expected, _EXACT)


def _permute(context: CaseContext, type: str) -> None:
    _moved(context, "permute", fill((3, 5, 33), type, seed=context.rng), (2, 0, 1))


def _broadcast(context: CaseContext, type: str) -> None:
    _moved(context, "broadcast_to", fill((3, 1, 33), type, seed=context.rng), (2, 3, 5, 33))


def _concat(context: CaseContext, type: str) -> None:
    _moved(context, "concat", [fill((5, n), type, seed=context.rng) for n in (3, 16, 33)], 1)


def _pad(context: CaseContext, type: str) -> None:
    _moved(context, "pad", fill((3, 5, 33), type, seed=context.rng), [(0, 1), (2, 0), (1, 3)], 7)


def _take(context: CaseContext, type: str) -> None:
    source = fill((9, 32), type, seed=context.rng)
    for axis, extent in enumerate(source.shape):
        indices = context.rng.integers(-extent, extent, (3, 7))
        expected = reference.take(source, indices, axis)
        result = ops.take(context.tensor(source), indices, axis, out=context.output(expected))
        validate(result, expected, _EXACT)


def _reshape_validity(
    context: CaseContext, input: tuple[int, ...], output: tuple[int, ...], valid: bool
) -> None:
    source = context.tensor(np.zeros(input, np.float32))
    try:
        ops.reshape(source, output)
    except GCError:
        if valid:
            raise
    else:
        if not valid:
            raise ValidationError(f"a reshape of {input} to {output} was not refused")
