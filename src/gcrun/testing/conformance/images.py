"""Convolution, pooling, resizing and the norms of images, against their models in float64."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import gcrun
from gcrun import ops, reference
from gcrun.core.dtypes import QuantizationInfo, as_data_type
from gcrun.testing.conformance.case import Case, CaseContext, for_each
from gcrun.testing.data.dataset import Dataset, concat, make
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.convolution_bound import conv2d_tolerance
from gcrun.testing.validation.tolerances import AbsoluteTolerance, ULPTolerance
from gcrun.testing.validation.validator import validate

Shape = tuple[int, ...]

_LAYERS = Dataset(
    ("image", "weights", "stride", "padding", "dilation", "groups"),
    [
        ((2, 9, 7, 8), (12, 3, 3, 8), 1, 1, 1, 1),
        ((1, 15, 13, 3), (5, 7, 7, 3), 2, 3, 1, 1),
        ((2, 9, 7, 12), (12, 3, 3, 1), 2, 1, 1, 12),
        ((1, 9, 11, 8), (6, 3, 2, 4), 1, 2, 2, 2),
        ((1, 6, 5, 16), (8, 1, 1, 16), 1, 0, 1, 1),
        ((2, 28, 28, 128), (128, 3, 3, 128), 1, 1, 1, 1),
    ],
)


def _first_then_nightly(rows: Dataset, count: int) -> Dataset:
    return concat(rows[:count], rows[count:].with_mode("nightly"))


def cases() -> Iterator[Case]:
    floats = make("type", ["f32", "f16", "bf16"])
    layers = concat(floats[:2] * _first_then_nightly(_LAYERS, 3), floats[2:] * _LAYERS[:1])
    yield from for_each("conv2d", layers, _conv2d)
    variants = (floats * _LAYERS[:2]).with_mode("nightly")
    yield from for_each("conv2d/every_variant", variants, _every_variant)
    types = _first_then_nightly(make("type", ["f32", "u8", "f16", "bf16", "s16", "qasymm8"]), 2)
    moved = {"stride": 2, "padding": 1}
    yield from for_each("max_pool2d", types, _windowed("max_pool2d", size=3, **moved))
    average = _windowed("avg_pool2d", size=(3, 2), ceil_mode=True, **moved)
    yield from for_each("avg_pool2d", types, average)
    yield from for_each("resize", types, _windowed("resize", size=(13, 4)))
    yield from for_each("resize/nearest", types[1:], _windowed("resize", size=5, mode="nearest"))
    yield from for_each("batch_norm", _first_then_nightly(floats, 1), _batch_norm)
    windows = floats * make("norm_type", ["cross_map", "in_map_1d", "in_map_2d"])
    yield from for_each("local_response_norm", _first_then_nightly(windows, 1), _local_response)


def _conv2d(context: CaseContext, type: str, image: Shape, weights: Shape, **options: Any) -> None:
    arrays = [fill(shape, type, seed=context.rng) for shape in (image, weights, weights[:1])]
    expected = reference.conv2d(*arrays, **options)
    out = context.output(expected.astype(arrays[0].dtype))
    ops.conv2d(*map(context.tensor, arrays), out=out, **options)
    validate(out, expected, conv2d_tolerance(*arrays, **options))


def _every_variant(
    context: CaseContext, type: str, image: Shape, weights: Shape, **options: Any
) -> None:
    """Small integers, whose sums are exact in any order."""
    dtype = as_data_type(type).dtype
    x, w = (context.rng.integers(-2, 3, shape).astype(dtype) for shape in (image, weights))
    expected = reference.conv2d(x, w, **options).astype(dtype)
    for variant in gcrun.GCGEMM.variants(context.device, type):
        if variant != "packed":
            out = context.output(expected)
            ops.conv2d(context.tensor(x), context.tensor(w), variant=variant, out=out, **options)
            validate(out, expected, AbsoluteTolerance(0))


def _windowed(op: str, **options: object) -> Any:
    def body(context: CaseContext, type: str) -> None:
        kind = as_data_type(type)
        qinfo = QuantizationInfo(0.5, 7) if kind.is_quantized else None
        x = context.tensor(fill((2, 9, 7, 6), kind, seed=context.rng), qinfo, padded=True)
        expected = getattr(reference, op)(x, **options)
        out = context.output(expected.astype(kind.dtype), qinfo, padded=True)
        getattr(ops, op)(x, out=out, **options)
        if op == "max_pool2d" or options.get("mode") == "nearest":
            validate(out, expected, AbsoluteTolerance(0))
        elif kind.is_float:  # the values are at most 1, and a few roundings in F32 mix them
            validate(out, expected, ULPTolerance(1), absolute_fallback=2.0**-21)
        else:  # a value near a tie may round either way
            validate(out, expected, AbsoluteTolerance(int(op == "resize")))

    return body


def _batch_norm(context: CaseContext, type: str) -> None:
    x = fill((2, 5, 7, 6), type, seed=context.rng)
    mean, weight, bias = fill((3, 6), type, seed=context.rng)
    given = (x, mean, fill(6, type, seed=context.rng, low=0.5, high=2), weight, bias)
    result = ops.batch_norm(*map(context.tensor, given))
    validate(result, reference.batch_norm(*given), ULPTolerance(1), absolute_fallback=2.0**-19)


def _local_response(context: CaseContext, type: str, norm_type: str) -> None:
    x = fill((2, 4, 5, 8), type, seed=context.rng, low=-8, high=8)
    options: dict[str, Any] = {"alpha": 0.5, "k": 2, "norm_type": norm_type}
    result = ops.local_response_norm(context.tensor(x), 3, **options)
    expected = reference.local_response_norm(x, 3, **options)
    validate(result, expected, ULPTolerance(12 if type == "f32" else 1))
