"""Arithmetic, activations, casts and fusion on ACL's shapes, against the NumPy references."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import gcrun
from gcrun import ops, reference
from gcrun.core.dtypes import Array, QuantizationInfo, as_data_type, is_float
from gcrun.core.options import Activation, ActivationFunction
from gcrun.testing.conformance.case import Case, CaseContext, for_each, small_and_large
from gcrun.testing.data.dataset import Dataset, make, mode_of
from gcrun.testing.data.dataset_files import load_dataset
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.tolerances import BoundTolerance, Tolerance, ULPTolerance
from gcrun.testing.validation.validator import validate

Shape = tuple[int, ...]

_FLOATS = make("type", ["f32", "f16"])
_POLICIES = make("policy", ["saturate", "wrap"])
_FLOAT_RANGE = {"f32": 1000, "f16": 100, "bf16": 1000}
# Steps allowed from the reference in F32, where Vulkan lets a division be 2.5 off. The rest is
# exact. In F16 each of these may round the other way.
_ULPS = {"div": 3, "pow": 8, "activation": 16}
_ROUNDED_UNARY = ("exp", "log", "rsqrt", "sin", "cos", "erf", "sigmoid", "silu")
_ULPS |= dict.fromkeys(_ROUNDED_UNARY, 4)
_EXACT_UNARY = ("abs", "neg", "floor", "sqrt")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_TINY = 1e-7  # an activation's tail need not be accurate relative to itself


def cases() -> Iterator[Case]:
    shapes = small_and_large("Shapes")
    pairs = _same(shapes) + small_and_large("ShapesBroadcast")
    rare = pairs.with_mode("nightly")
    integers = make("type", ["u8", "s8", "s16", "s32"])
    fused = make("activation", [Activation(*row) for row in load_dataset("FusedActivations")])
    tiny = _same(load_dataset("TinyShapes"))
    for op, quantized in (("add", "Addition"), ("sub", "Subtraction")):
        body = functools.partial(_binary, op)
        yield from for_each(op, _FLOATS * pairs, body)
        yield from for_each(op, integers * _POLICIES * (pairs if op == "add" else rare), body)
        yield from for_each(op, _FLOATS * tiny * fused, body)
        yield from for_each(op, (_FLOATS + integers[:1]) * tiny * make("padded", True), body)
        in_place = load_dataset("TinyShapesBroadcastInplace") * make("in_place", True)
        yield from for_each(op, _FLOATS * in_place, body)
        sets = load_dataset(f"{quantized}QuantizationInfo")
        yield from for_each(op, sets * shapes, functools.partial(_quantized, op))

    scales = Dataset(("scale", "rounding"), [(1.0, "to_zero"), (1 / 255, "to_nearest_up")])
    yield from for_each("mul", _FLOATS * pairs, functools.partial(_binary, "mul"))
    small = pairs.select("precommit").with_mode("nightly")
    scaled = integers * _POLICIES * scales * small
    yield from for_each("mul", scaled, functools.partial(_binary, "mul"))
    for op in ("div", "minimum", "maximum", "squared_diff", "pow", "prelu"):
        types = _FLOATS if op == "pow" else _FLOATS + make("type", "s32")
        yield from for_each(op, types * rare, functools.partial(_binary, op))

    brain, one = make("type", "bf16"), tiny[:1]
    yield from for_each("add", brain * one, functools.partial(_binary, "add"))
    for op in ("sub", "mul", "div", "minimum", "maximum", "squared_diff", "pow", "prelu"):
        yield from for_each(op, brain * one.with_mode("nightly"), functools.partial(_binary, op))
    every = make("type", "f32") + make("type", ["f16", "bf16"]).with_mode("nightly")
    whole = make("type", ["u8", "s32"]).with_mode("nightly")
    distances = make("type", "u8") + (every + whole[1:]).with_mode("nightly")
    yield from for_each(
        "absolute_diff", distances * one, functools.partial(_binary, "absolute_diff")
    )
    for op in (*_EXACT_UNARY, *_ROUNDED_UNARY):
        types = every + whole if op in ("abs", "neg") else every
        yield from for_each(op, types, functools.partial(_unary, op))
    for op in _COMPARISONS:
        types = every + whole if op == "less" else (every + whole).with_mode("nightly")
        yield from for_each(op, types, functools.partial(_comparison, op))
    yield from for_each("where", every + whole, _where)

    functions = make("function", list(ActivationFunction))
    some = shapes[2:3] + shapes[-1:]
    yield from for_each("activation", _FLOATS * functions * some, _activation)
    yield from for_each(
        "activation", brain * functions * some[:1].with_mode("nightly"), _activation
    )
    plain = ("f32", "f16", "bf16", "u8", "s8", "u16", "s16", "u32", "s32")
    common = [("f32", "f16"), ("f16", "f32"), ("f32", "u8"), ("u8", "f32"), ("s32", "s16")]
    common += [("f32", "bf16")]
    others = [(one, other) for one in plain for other in plain if (one, other) not in common]
    casts = Dataset(("type", "to"), common) + Dataset(("type", "to"), others).with_mode("nightly")
    yield from for_each("cast", casts * some[:1], _cast)
    yield from for_each("fusion", _FLOATS * some, _fusion)


def _same(shapes: Dataset) -> Dataset:
    """Each shape paired with itself."""
    pairs = [Dataset(("shape0", "shape1"), [row * 2]).with_mode(mode_of(row)) for row in shapes]
    return functools.reduce(Dataset.__add__, pairs)


def _operand(context: CaseContext, op: str, type: str, shape: Shape) -> Array:
    if type not in _FLOAT_RANGE:
        return fill(shape, type, seed=context.rng)
    low, high = (0, 5) if op == "pow" else (-_FLOAT_RANGE[type], _FLOAT_RANGE[type])
    return fill(shape, type, seed=context.rng, low=low, high=high)


def _validate(op: str, result: object, expected: Array) -> None:
    steps = _ULPS.get(op, 0) if is_float(expected.dtype) else 0
    rule = ULPTolerance(min(steps, 1) if expected.itemsize == 2 else steps)
    validate(result, expected, rule, absolute_fallback=_TINY if op == "activation" else 0)


def _binary(
    op: str,
    context: CaseContext,
    type: str,
    shape0: Shape,
    shape1: Shape,
    padded: bool = False,
    in_place: bool = False,
    **options: object,
) -> None:
    arrays = [_operand(context, op, type, shape) for shape in (shape0, shape1)]
    expected = getattr(reference, op)(*arrays, **options)
    inputs = [context.tensor(array, padded=padded) for array in arrays]
    if in_place:
        out = next(tensor for tensor in inputs if tensor.shape == expected.shape)
    else:
        out = context.output(expected, padded=padded)
    getattr(ops, op)(*inputs, **options, out=out)
    _validate("activation" if "activation" in options else op, out, expected)


def _quantized(
    op: str,
    context: CaseContext,
    data_type: str,
    shape: Shape,
    in_place: bool,
    **sets: Mapping[str, Any],
) -> None:
    first, second, result = (QuantizationInfo(**sets[name]) for name in ("in0", "in1", "out"))
    a, b = (fill(shape, data_type, seed=context.rng) for _ in range(2))
    model = getattr(reference, op)
    expected = model(a, b, a_qinfo=first, b_qinfo=second, out_qinfo=result)
    inputs = context.tensor(a, first), context.tensor(b, second)
    out = inputs[0] if in_place else context.output(expected, result)
    getattr(ops, op)(*inputs, out_qinfo=result, out=out)
    real = model(reference.dequantize(a, first), reference.dequantize(b, second))
    validate(out, expected, _but_for_near_ties(real, result))


def _but_for_near_ties(real: Array, qinfo: QuantizationInfo) -> Tolerance:
    """Exact, except by 1 where a result lies a hair from a rounding boundary, yet not on it."""
    steps = np.abs(real.astype(np.float64) / qinfo.scale)
    gap = np.abs(steps % 1 - 0.5)
    return BoundTolerance((gap > 0) & (gap <= np.maximum(1e-4, 1e-6 * steps)))


def _activation(
    context: CaseContext, type: str, function: ActivationFunction, shape: Shape
) -> None:
    source = fill(shape, type, seed=context.rng, low=-8, high=8)
    source.flat[::3] *= 30
    chosen = Activation(function, 0.5, 0.5 if function is not function.LU_BOUNDED_RELU else -1)
    expected = reference.activation(source, chosen)
    result = ops.activation(context.tensor(source), chosen, out=context.output(expected))
    _validate("activation", result, expected)


def _unary(op: str, context: CaseContext, type: str) -> None:
    source = _operand(context, op, type, (7, 37))
    if is_float(source.dtype):
        source[1:] = fill((6, 37), type, seed=context.rng, low=-9, high=9)
        source[0] = np.abs(source[0]) if op in ("exp", "sigmoid", "silu") else source[0]  # or tiny
        source[0, :5] = 0, 1, np.inf, -np.inf, np.nan
    expected = getattr(reference, op)(source)
    _validate(op, getattr(ops, op)(context.tensor(source), out=context.output(expected)), expected)


def _comparison(op: str, context: CaseContext, type: str) -> None:
    row = _operand(context, op, type, (37,))
    if is_float(row.dtype):
        row[:4] = 0, -0.0, np.inf, np.nan
    expected, x = getattr(reference, op)(row[:, None], row), context.tensor(row)
    _validate(op, getattr(ops, op)(x[:, None], x, out=context.output(expected)), expected)


def _where(context: CaseContext, type: str) -> None:
    a, b = (_operand(context, "where", type, shape) for shape in ((3, 5, 33), (33,)))
    mask = fill((5, 33), "u8", seed=context.rng, high=2)
    expected = reference.where(mask, a, b)
    result = ops.where(*map(context.tensor, (mask, a, b)), out=context.output(expected))
    _validate("where", result, expected)


def _cast(context: CaseContext, type: str, to: str, shape: Shape) -> None:
    source = _operand(context, "cast", type, shape)
    expected = reference.cast(source, to)
    result = ops.cast(context.tensor(source), to, out=context.output(expected))
    inexact = as_data_type(to).is_float and type in ("u32", "s32")  # may round either way
    validate(result, expected, ULPTolerance(int(inexact)))


def _fusion(context: CaseContext, type: str, shape: Shape) -> None:
    def gate(library: Any, a: object, b: object, c: object) -> Any:
        return library.activation(library.mul(library.add(a, b), c), "logistic")

    def on_device(a: object, b: object, c: object) -> Any:
        return gate(ops, a, b, c)

    arrays = [fill(extents, type, seed=context.rng) for extents in (shape, shape[-1:], shape)]
    result = gcrun.fuse(on_device)(*map(context.tensor, arrays))
    _validate("activation", result, gate(reference, *arrays))
