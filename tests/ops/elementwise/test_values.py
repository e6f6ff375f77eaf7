"""Every operator and type on edge values. Operators share a shader here, to save compiles."""

import functools

import ml_dtypes
import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.core.dtypes import as_data_type
from gcrun.testing import fill

INTEGERS = ("u8", "s8", "u16", "s16", "u32", "s32")
TYPES = ("f32", "f16", "bf16", *INTEGERS, "qasymm8", "qasymm8_signed", "qsymm16")


def each_type(types, *, quick):
    """All but the `quick` types are nightly: each is a shader to compile."""
    marked = [pytest.param(t, marks=() if t in quick else pytest.mark.nightly) for t in types]
    return pytest.mark.parametrize("data_type", marked)


def edges(data_type, rng):
    """No F32 value here makes a subnormal with another, because GPUs may flush those."""
    kind = as_data_type(data_type)
    if kind.is_float:
        top = float(ml_dtypes.finfo(kind.dtype).max)
        tiny = [6e-8, 6.1e-5] if data_type == "f16" else [2.0**31, 2.0**32, 16777217]
        sizes = [0, 0.5, 1, 1.5, 2.5, 3, 0.1, 127.5, 255, 256, 2049, 65504, np.inf, *tiny]
        sizes += [top] if data_type == "f16" else [65519.996, 65520, 1e30]
        values = [*sizes, *(-size for size in sizes), np.nan]
        return np.array([*values, *rng.uniform(-100, 100, 20)], kind.dtype)
    low, high = np.iinfo(kind.dtype).min, np.iinfo(kind.dtype).max
    values = [low, low + 1, -255, -7, -2, -1, 0, 1, 2, 3, 5, 7, 255, high // 2 + 1, high - 1, high]
    inside = np.array([value for value in values if low <= value <= high], kind.dtype)
    return np.concatenate([inside, fill(20, kind, seed=rng)])


def all_pairs(rig, data_type):
    values = edges(data_type, rig.rng)
    return [rig.tensor(grid, rig.qinfo(data_type)) for grid in np.meshgrid(values, values)]


def check_all(rig, calls, *tensors):
    """`calls` are (operator's name, extra arguments, options)."""

    def results(module, *operands):
        return [getattr(module, name)(*operands, *args, **options) for name, args, options in calls]

    found = gcrun.fuse(functools.partial(results, ops))(*tensors)
    for call, result, expected in zip(calls, found, results(reference, *tensors), strict=True):
        rig.assert_same(result, expected, str(call))


@each_type(TYPES, quick=("f32", "u8", "s32"))
def test_binary_operators(rig, data_type):
    qinfo = {"out_qinfo": rig.qinfo(data_type)}
    calls = [(name, (), qinfo) for name in ("div", "minimum", "maximum", "squared_diff", "prelu")]
    for name in ("add", "sub", "mul"):
        calls += [(name, (), {"policy": policy, **qinfo}) for policy in ("saturate", "wrap")]
    check_all(rig, calls, *all_pairs(rig, data_type))


@each_type(INTEGERS, quick=("s32",))
def test_scaled_integer_products_are_exact(rig, data_type):
    tensors = all_pairs(rig, data_type)
    for scale in (0, 0.5, 1 / 255, 2.0**-15, 0.3 * 2.0**-31, 2.0**-40, 3.5, 1e9):
        calls = [
            ("mul", (), {"scale": scale, "rounding": rounding, "policy": policy})
            for rounding in gcrun.RoundingPolicy
            for policy in gcrun.ConvertPolicy
        ]
        check_all(rig, calls, *tensors)


@each_type(TYPES, quick=("f32", "s32"))
def test_casts(rig, data_type):
    calls = [("cast", (name,), {"out_qinfo": rig.qinfo(name)}) for name in rig.TYPES]
    calls += [("cast", (name,), {"policy": "wrap"}) for name in ("u8", "s16", "u32")]
    check_all(rig, calls, rig.tensor(edges(data_type, rig.rng), rig.qinfo(data_type)))


def test_rounding_to_f16_at_every_boundary(rig):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    x = np.concatenate([x, -x])
    result = ops.cast(rig.tensor(x), "f16").numpy()
    rig.assert_same(result.view(np.uint16), reference.cast(x, "f16").view(np.uint16))


def test_rounding_to_bf16_at_every_boundary(rig):
    bits = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | np.uint32(
        [0, 0x7FFF, 0x8000, 0x8001]
    )
    x = bits.view(np.float32)
    rig.assert_same(ops.cast(rig.tensor(x), "bf16"), reference.cast(x, "bf16"))


@each_type(("qasymm8_signed", "qsymm16"), quick=("qsymm16",))
def test_quantization_on_and_beside_ties(rig, data_type):
    limit = np.iinfo(as_data_type(data_type).dtype).max
    for scale in (1, 0.1, 5 / 255, 3, 7e-5, *rig.rng.uniform(0.001, 10, 5)):
        qinfo = gcrun.QuantizationInfo(scale)
        ties = ((np.arange(-limit - 2, limit + 2) + 0.5) * qinfo.scale).astype(np.float32)
        x = (ties.view(np.int32) + np.arange(-2, 3, dtype=np.int32)[:, None]).view(np.float32)
        result = ops.cast(rig.tensor(x), data_type, out_qinfo=qinfo)
        rig.assert_same(result, reference.quantize(x, qinfo, data_type))


def test_linear_is_not_contracted(rig):
    x, linear = rig.random(4000), gcrun.Activation("linear", 0.3, -0.7)
    rig.assert_same(ops.activation(x, linear), x.numpy() * np.float32(0.3) + np.float32(-0.7))


def test_plain_integers_take_the_clamping_activations(rig):
    x = rig.tensor(np.int32([-(2**31), -3, 0, 5, 2**31 - 1]))
    assert ops.activation(x, "relu").numpy().tolist() == [0, 0, 0, 5, 2**31 - 1]
    bounded = gcrun.Activation("lu_bounded_relu", 4, -2)
    assert ops.activation(x, bounded).numpy().tolist() == [-2, -2, 0, 4, 4]
