"""A benchmark for each family of operators other than the matrix products."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import gcrun
from gcrun import ops, reference
from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.runs import Prepared
from gcrun.bench.workloads.products import check_host_memory
from gcrun.core.dtypes import Array, QuantizationInfo, as_data_type
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import tensor
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.convolution_bound import conv2d_tolerance
from gcrun.testing.validation.reduction_bounds import operator_tolerance
from gcrun.testing.validation.tolerances import BoundTolerance, Tolerance, ULPTolerance
from gcrun.testing.validation.validator import validate

Shape = tuple[int, ...]
_QUANTIZED = QuantizationInfo(1 / 64)


class Family(NamedTuple):
    """`apply` takes `gcrun.ops` or `gcrun.reference`, then inputs of the shapes of `inputs`."""

    apply: Callable[..., Any]
    inputs: Callable[[Shape], Sequence[Shape]] = lambda shape: [shape]
    types: tuple[str, ...] = ("f32", "f16")
    ulps: int = 0  # allowed in F32; at most 1 in the other types
    integers: Callable[[Shape], Array] | None = None  # makes a last input, such as a mask
    tolerance: Callable[..., Tolerance] | None = None  # of the inputs, in place of `ulps`
    takes_images: bool = False
    operations: Callable[..., int] = lambda *inputs: 0  # where arithmetic bounds the time


def _two(shape: Shape) -> list[Shape]:
    return [shape, shape]


def _chain(library: Any, *inputs: object) -> Any:
    def tanh_of_scaled_sum(a: object, b: object, c: object) -> Any:
        return library.activation(library.mul(library.add(a, b), c), "tanh")

    return (gcrun.fuse(tanh_of_scaled_sum) if library is ops else tanh_of_scaled_sum)(*inputs)


def _cast(library: Any, x: Any) -> Any:
    return library.cast(x, "f16" if x.dtype == np.float32 else "f32")


def _reshape(library: Any, x: Any) -> Any:
    return library.reshape(x, (math.prod(x.shape),), **({"copy": True} if library is ops else {}))


def _named(name: str, *arguments: object) -> Callable[..., Any]:
    return lambda library, *inputs: getattr(library, name)(*inputs, *arguments)


def _copied(apply: Callable[..., Any]) -> Callable[..., Any]:
    """A view costs nothing, so what is timed is a dense copy of it."""
    return lambda library, x: _reshape(library, apply(library, x))


def _reduction(name: str, parameters: int = 0, **options: object) -> Family:
    """`parameters` counts the rows that it takes too, such as a weight."""
    return Family(
        lambda library, *inputs: getattr(library, name)(*inputs, **options),
        lambda shape: [shape] + [shape[-1:]] * parameters,
        tolerance=functools.partial(operator_tolerance, name, **options),
    )


def _image(shape: Shape) -> Shape:
    """A height and a width alone get a few channels."""
    return (1, *shape, 16) if len(shape) == 2 else shape


def _convolution(*, is_depthwise: bool) -> Family:
    """3x3 with a bias, into as many channels."""

    def inputs(shape: Shape) -> list[Shape]:
        channels = _image(shape)[-1]
        return [_image(shape), (channels, 3, 3, 1 if is_depthwise else channels), (channels,)]

    def apply(function: Callable[..., Any], x: Any, *others: Any) -> Any:
        return function(x, *others, padding=1, groups=x.shape[-1] if is_depthwise else 1)

    return Family(
        lambda library, *given: apply(library.conv2d, *given),
        inputs,
        tolerance=functools.partial(apply, conv2d_tolerance),
        takes_images=True,
        operations=lambda x, w, bias: 2 * math.prod(x.shape[:-1]) * w.size,
    )


def _on_image(apply: Callable[..., Any], parameters: int = 0) -> Family:
    """`parameters` counts what it takes for each channel. All values are within 1 of zero."""
    return Family(
        apply,
        lambda shape: [_image(shape)] + [_image(shape)[-1:]] * parameters,
        tolerance=lambda x, *_: BoundTolerance(np.full(1, 2.0**-20), ulps=1),
        takes_images=True,
    )


def _mask(shape: Shape) -> Array:
    return fill(shape, "u8", high=1)


def _row_indices(shape: Shape) -> Array:
    return fill(shape[:1], "s32", low=0, high=shape[0] - 1)


_PAIRWISE = ("minimum", "maximum", "squared_diff", "prelu")
_EXACT = ("abs", "neg", "floor", "sqrt")
_ROUNDED = ("exp", "log", "rsqrt", "sin", "cos", "erf", "sigmoid", "silu")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_ALONG_ROWS = ("sum", "mean", "max", "min", "argmax", "argmin", "softmax")
FAMILIES = {
    "add": Family(lambda lib, a, b: lib.add(a, b), _two, ("f32", "f16", "bf16", "u8", "qasymm8")),
    "add_row": Family(lambda lib, a, b: lib.add(a, b), lambda shape: [shape, shape[-1:]]),
    "sub": Family(lambda lib, a, b: lib.sub(a, b), _two),
    "mul": Family(lambda lib, a, b: lib.mul(a, b), _two),
    "div": Family(lambda lib, a, b: lib.div(a, b), _two, ulps=3),
    "pow": Family(_named("pow"), _two, ulps=6),
    **{name: Family(_named(name), _two) for name in _PAIRWISE},
    "relu": Family(lambda lib, x: lib.activation(x, "relu")),
    "gelu": Family(lambda lib, x: lib.activation(x, "gelu"), ulps=16),
    "cast": Family(_cast),
    "fused": Family(_chain, lambda shape: [shape] * 3, ulps=16),
    "transpose": Family(lambda lib, x: lib.transpose(x), types=("f32", "f16", "u8")),
    "interleave4x4": Family(lambda lib, x: lib.interleave4x4(x)),
    "transpose1xw": Family(lambda lib, x: lib.transpose1xw(x)),
    "interleave_blocked": Family(lambda lib, x: lib.interleave_blocked(x, 12, 4), types=("u8",)),
    "reshape": Family(_reshape, types=("f32",)),
    **{name: Family(_named(name), ulps=4 * (name in _ROUNDED)) for name in _EXACT + _ROUNDED},
    **{name: Family(_named(name), _two, ("f32",)) for name in _COMPARISONS},
    "absolute_diff": Family(_named("absolute_diff"), _two, ("u8",)),
    "where": Family(lambda lib, a, b, mask: lib.where(mask, a, b), _two, integers=_mask),
    "slice": Family(_copied(lambda lib, x: x[..., ::2])),
    "permute": Family(_copied(_named("permute"))),
    "broadcast_to": Family(_copied(lambda lib, x: lib.broadcast_to(x, (2, *x.shape)))),
    "concat": Family(lambda lib, a, b: lib.concat([a, b], -1), _two),
    "pad": Family(_named("pad", 1)),
    "take": Family(_named("take"), integers=_row_indices),
    **{name: _reduction(name, axis=-1) for name in _ALONG_ROWS},
    "sum_columns": _reduction("sum", axis=0),
    "sum_all": _reduction("sum"),
    "layer_norm": _reduction("layer_norm", 2),
    "rms_norm": _reduction("rms_norm", 1),
    "conv2d": _convolution(is_depthwise=False),
    "depthwise": _convolution(is_depthwise=True),
    "max_pool2d": _on_image(lambda lib, x: lib.max_pool2d(x, 3, stride=2, padding=1)),
    "avg_pool2d": _on_image(_named("avg_pool2d", 2)),
    "resize": _on_image(lambda lib, x: lib.resize(x, [2 * side for side in x.shape[-3:-1]])),
    "local_response_norm": _on_image(_named("local_response_norm", 5)),
    # A random variance may be as low as -1.
    "batch_norm": _on_image(lambda lib, *given: lib.batch_norm(*given, eps=2), 4),
}


def default_shape(device: Device, op: str) -> Shape:
    """Large enough to outgrow a GPU's caches, and small enough for a CPU driver's patience."""
    if FAMILIES[op].takes_images:
        is_large = device.info.is_gpu and device.info.memory_bytes >= 2**32
        return (32, 56, 56, 128) if is_large else (1, 56, 56, 64)
    if not device.info.is_gpu:
        return 1024, 1024
    return (8192 if device.info.memory_bytes >= 2**32 else 2048), 4096


def prepare(op: str, shape: Shape, data_type: str, device: Device) -> Prepared:
    """Validate an operator against its reference."""
    family, kind = FAMILIES[op], as_data_type(data_type)
    label, shapes = "x".join(map(str, shape)), family.inputs(shape)
    check_host_memory(sum(map(math.prod, shapes)), f"{op} on {label}")
    rng, qinfo = np.random.default_rng(0), _QUANTIZED if kind.is_quantized else None
    inputs = [tensor(fill(each, kind, seed=rng), qinfo=qinfo, device=device) for each in shapes]
    if family.integers:
        inputs.append(tensor(family.integers(shape), device=device))
    with device.record() as commands:
        out = family.apply(ops, *inputs)
    moved = sum(each.info.total_size for each in (*inputs, out))
    result = BenchResult(op, kind.value, label, family.operations(*inputs), moved)
    out.write(fill(out.shape, out.info.data_type, seed=rng))  # pooled memory may hold the answer
    commands.run()
    expected = family.apply(reference, *inputs)
    rule: Tolerance = ULPTolerance(family.ulps if data_type == "f32" else min(family.ulps, 1))
    if family.tolerance:
        rule = family.tolerance(*inputs)
    try:
        validate(out, expected, rule, absolute_fallback=1e-7 if family.ulps else 0)
    except AssertionError as error:
        return Prepared(dataclasses.replace(result, verdict="wrong", message=str(error)))
    return Prepared(result, commands)
