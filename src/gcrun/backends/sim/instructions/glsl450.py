"""The extended instructions of GLSL.std.450, by their numbers."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.conversions import recut, reinterpreted
from gcrun.backends.sim.instructions.formulas import (
    Function,
    Hazards,
    bits_of,
    dot,
    forbidden_wraps,
    formula,
    fused,
    product,
)
from gcrun.backends.sim.instructions.pointers import storer
from gcrun.backends.sim.instructions.promises import keeps_nonfinite
from gcrun.backends.sim.kinds import Kind, refusal
from gcrun.backends.sim.operation import Builder, Operation, Run, builds
from gcrun.backends.sim.values import Value, as_signed, as_unsigned, stacked
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op

_INTERPOLATIONS = {
    76: "InterpolateAtCentroid",
    77: "InterpolateAtSample",
    78: "InterpolateAtOffset",
}


def _clamp(x: Array, low: Array | int, high: Array | int) -> Any:
    return np.fmin(np.fmax(x, low), high)


def _smoothstep(first: Array, second: Array, x: Array) -> Any:
    t = np.clip((x - first) / (second - first), 0, 1)
    return t * t * (3 - 2 * t)


def _minor(matrix: Array, column: int, row: int) -> Array:
    return np.delete(np.delete(matrix, column, 0), row, 1)


def _determinant(matrix: Array) -> Any:
    matrix = matrix.astype(np.float64)
    if len(matrix) == 1:
        return matrix[0, 0]
    return sum(matrix[0, row] * _cofactor(matrix, 0, row) for row in range(len(matrix)))


def _cofactor(matrix: Array, column: int, row: int) -> Any:
    return (-1) ** (column + row) * _determinant(_minor(matrix, column, row))


def _inverse(matrix: Array) -> Any:
    sides = range(len(matrix))
    adjugate = np.array([[_cofactor(matrix, row, column) for row in sides] for column in sides])
    return adjugate / _determinant(matrix)


def _permanent(matrix: Array) -> Any:
    """The determinant's terms, all added."""
    if len(matrix) == 1:
        return matrix[0, 0]
    return sum(matrix[0, row] * _permanent(_minor(matrix, 0, row)) for row in range(len(matrix)))


def _is_singular(matrix: Array) -> Any:
    """Or so nearly that rounding the determinant's terms could make it 0."""
    noise = float(np.finfo(matrix.dtype).eps) / 2 * _permanent(abs(matrix).astype(np.float64))
    return np.isfinite(noise) & (abs(_determinant(matrix)) <= noise)


def _length(x: Array) -> Any:
    return abs(x) if x.ndim == 1 else np.sqrt(dot(x, x))


def _inner(a: Array, b: Array) -> Any:
    return a * b if a.ndim == 1 else dot(a, b)


def _cross(a: Array, b: Array) -> Array:
    return stacked(*(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)))


def _refract(incident: Array, normal: Array, eta: Array) -> Any:
    eta, cosine = eta.astype(incident.dtype), _inner(normal, incident)
    k = 1 - eta * eta * (1 - cosine * cosine)
    return np.where(k < 0, 0, eta * incident - (eta * cosine + np.sqrt(k)) * normal)


def _ldexp(x: Array, exponent: Array) -> Any:
    return np.ldexp(x, np.clip(as_signed(exponent).astype(np.int64), -9999, 9999).astype(np.int32))


def _ldexp_overflows(x: Array, exponent: Array) -> Any:
    is_large = as_signed(exponent).astype(np.int64) > (1024 if x.itemsize == 8 else 128)
    return is_large | (np.isinf(_ldexp(x, exponent)) & np.isfinite(x))


def highest_bit(x: Array) -> Array:
    """Of unsigned integers, or -1 for 0."""
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | x >> shift
    return np.bitwise_count(x).astype(np.int32) - 1


def _packing(dtype: str, narrowed: Function, hazards: Hazards | None = None) -> Builder:
    """Each component becomes a number of this type, and fills its own part of a word."""

    def build(operation: Operation) -> Run:
        parts = formula(narrowed, hazards, kind=Kind(np.dtype(dtype)))(operation)
        word = operation.kind
        return lambda batch, vector: reinterpreted(parts(batch, vector), word)

    return build


def _unpacking(dtype: str, widened: Function) -> Builder:
    def build(operation: Operation) -> Run:
        vector, parts = formula(widened)(operation), Kind(np.dtype(dtype), operation.kind.shape)
        return lambda batch, word: vector(batch, reinterpreted(word, parts))

    return build


def _pack(dtype: str) -> Builder:
    most, least = np.iinfo(dtype).max, -1 if dtype[0] == "i" else 0
    hazards = {"packing a NaN": np.isnan}
    return _packing(dtype, lambda v: np.rint(_clamp(v, least, 1) * most), hazards)


def _unpack(dtype: str) -> Builder:
    most = np.float32(np.iinfo(dtype).max)
    return _unpacking(dtype, lambda parts: np.maximum(parts / most, -1))


def _pack_double(v: Array) -> Any:
    return recut(v, np.dtype("f8"))[0]


def _through_pointer(function: Function, hazards: Hazards | None = None) -> Builder:
    """For the older form of an instruction, which stores its second result."""

    def build(operation: Operation) -> Run:
        context, pointer = operation.context, operation.inputs[1]
        second = context.type_of(pointer).type
        kinds: tuple[Kind, Kind] = (operation.kind, context.kinds.of(second))
        both = formula(function, hazards, kind=kinds)(operation)
        store = storer(operation, pointer, second)

        def run(batch: Batch, x: Value, target: Any) -> Any:
            first, rest = both(batch, x)
            store(batch, target, rest)
            return first

        return run

    return build


def _with_domain(function: Function, hazards: Hazards, always: Hazards | None = None) -> Builder:
    """For cases that give a NaN or an infinity, if the module asks the device to keep those."""

    def build(operation: Operation) -> Run:
        return formula(function, always if keeps_nonfinite(operation) else hazards)(operation)

    return build


def _absolute(operation: Operation) -> Run:
    return formula(np.abs, forbidden_wraps(operation, np.abs), reads=as_signed)(operation)


def _with_nan(name: str) -> Hazards:
    def test(*arrays: Array) -> Any:
        is_nan = [np.isnan(each) for each in arrays]
        return functools.reduce(operator.or_, is_nan) & ~functools.reduce(operator.and_, is_nan)

    return {f"{name} of a NaN and a number, which may give either": test}


_CROSSED = {"clamp with its lower bound above its upper": lambda x, low, high: low > high}
_LOG = {"the logarithm of zero or of a negative number": lambda x: x <= 0}
_SINGULAR = {"the inverse of a singular or nearly singular matrix": _is_singular}
_FREXP = {"frexp of an infinity or a NaN": lambda x: ~np.isfinite(x)}
_POW = {
    "pow of a negative base": lambda x, y: x < 0,
    "pow of zero with an exponent that is not positive": lambda x, y: (x == 0) & (y <= 0),
}

_BUILDERS: dict[int, Builder] = {
    1: formula(np.rint),
    2: formula(np.rint),
    3: formula(np.trunc),
    4: formula(np.abs),
    5: _absolute,
    6: formula(lambda x: np.sign(np.nan_to_num(x)), {"the sign of a NaN": np.isnan}),
    7: formula(np.sign, reads=as_signed),
    8: formula(np.floor),
    9: formula(np.ceil),
    10: formula(lambda x: x - np.floor(x)),
    11: formula(np.radians),
    12: formula(np.degrees),
    13: formula(np.sin),
    14: formula(np.cos),
    15: formula(np.tan),
    16: _with_domain(np.arcsin, {"asin of a number outside -1 to 1": lambda x: abs(x) > 1}),
    17: _with_domain(np.arccos, {"acos of a number outside -1 to 1": lambda x: abs(x) > 1}),
    18: formula(np.arctan),
    19: formula(np.sinh),
    20: formula(np.cosh),
    21: formula(np.tanh),
    22: formula(np.arcsinh),
    23: _with_domain(np.arccosh, {"acosh of a number below 1": lambda x: x < 1}),
    24: _with_domain(
        np.arctanh,
        {"atanh of a number not between -1 and 1": lambda x: abs(x) >= 1},
        {"atanh of -1 or 1": lambda x: abs(x) == 1},
    ),
    25: formula(np.arctan2, {"atan of two zeros": lambda y, x: (y == 0) & (x == 0)}),
    # GPUs take the logarithm of the base, so they give a NaN where NumPy would find an answer.
    26: formula(lambda x, y: np.where(x < 0, np.nan, np.power(x, y)), _POW),
    27: formula(np.exp),
    28: _with_domain(np.log, _LOG),
    29: formula(np.exp2),
    30: _with_domain(np.log2, _LOG),
    31: _with_domain(np.sqrt, {"sqrt of a negative number": lambda x: x < 0}),
    32: _with_domain(
        lambda x: 1 / np.sqrt(x), {"inversesqrt of zero or of a negative number": lambda x: x <= 0}
    ),
    33: formula(_determinant, mixes=True),
    34: formula(_inverse, _SINGULAR, mixes=True),
    35: _through_pointer(np.modf),
    36: formula(np.modf),
    37: formula(np.fmin, _with_nan("min")),
    38: formula(np.minimum, reads=as_unsigned),
    39: formula(np.minimum, reads=as_signed),
    40: formula(np.fmax, _with_nan("max")),
    41: formula(np.maximum, reads=as_unsigned),
    42: formula(np.maximum, reads=as_signed),
    43: formula(_clamp, {**_CROSSED, **_with_nan("clamp")}),
    44: formula(_clamp, _CROSSED, reads=as_unsigned),
    45: formula(_clamp, _CROSSED, reads=as_signed),
    46: formula(lambda x, y, a: x * (1 - a) + y * a),
    48: formula(lambda edge, x: ~(x < edge)),
    49: formula(
        _smoothstep, {"smoothstep whose first edge is not below its second": lambda a, b, x: a >= b}
    ),
    50: formula(fused),
    51: _through_pointer(np.frexp, _FREXP),
    52: formula(np.frexp, _FREXP),
    53: formula(_ldexp, {"ldexp with an exponent or a result that is too large": _ldexp_overflows}),
    54: _pack("i1"),
    55: _pack("u1"),
    56: _pack("i2"),
    57: _pack("u2"),
    58: _packing("f2", np.asarray),
    59: formula(
        _pack_double,
        {"packDouble2x32 of an infinity or a NaN": lambda v: ~np.isfinite(_pack_double(v))},
        mixes=True,
    ),
    60: _unpack("i2"),
    61: _unpack("u2"),
    62: _unpacking("f2", np.asarray),
    63: _unpack("i1"),
    64: _unpack("u1"),
    65: formula(lambda x: recut(x, np.dtype("u4")), mixes=True),
    66: formula(_length, mixes=True),
    67: formula(lambda a, b: _length(a - b), mixes=True),
    68: product(_cross),
    69: formula(
        lambda x: x / _length(x),
        {"normalize of a vector of length zero": lambda x: _length(x) == 0},
        mixes=True,
    ),
    70: formula(lambda n, i, reference: np.where(_inner(reference, i) < 0, n, -n), mixes=True),
    71: formula(lambda i, n: i - 2 * _inner(n, i) * n, mixes=True),
    72: formula(_refract, mixes=True),
    73: formula(lambda x: highest_bit(x & -x), reads=as_unsigned),
    74: formula(lambda x: highest_bit(as_unsigned(x ^ x >> bits_of(x) - 1)), reads=as_signed),
    75: formula(highest_bit, reads=as_unsigned),
    79: formula(np.fmin),
    80: formula(np.fmax),
    81: formula(_clamp, _CROSSED),
}


@builds(Op.ExtInst)
def _extended(operation: Operation) -> Run:
    module, number = operation.context.module, operation.instruction.instruction
    name = module.declared[operation.instruction.set].name
    if name != "GLSL.std.450" or number not in _BUILDERS:
        known = _INTERPOLATIONS if name == "GLSL.std.450" else {}
        raise refusal(module, f"OpExtInst {known.get(number, number)} of {name}")
    return _BUILDERS[number](operation)
