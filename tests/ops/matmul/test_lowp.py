"""GEMMLowp against its reference."""

import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import FixedPointStage, GCError, QuantizationInfo, ops, reference
from gcrun.backends.info import FAST_DOTS, MatrixTile
from gcrun.core.dtypes import DataType
from gcrun.ops.matmul import selection
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind
from gcrun.testing import fill


@pytest.mark.parametrize(
    ("a_type", "b_type"), [("u8", "s8"), pytest.param("s8", "u8", marks=pytest.mark.nightly)]
)
def test_the_whole_range_with_any_offsets(products, rig, a_type, b_type):
    a, b = fill((19, 203), a_type, seed=rig.rng), fill((203, 21), b_type, seed=rig.rng)
    for name in {None, *products.variants("u8")} & {None, "packed", "dots"}:
        for a_offset, b_offset in [(0, 0), (-255, 128), (70_000, -90_001)]:
            options = {"a_offset": a_offset, "b_offset": b_offset}
            expected = reference.gemmlowp(a, b, **options)
            rig.assert_same(ops.gemmlowp(a, b, variant=name, **options), expected)


@pytest.mark.gc_requires("shaderIntegerDotProduct")
def test_dot_products_serve_a_gpu_that_accelerates_them(products):
    info = products.device.info
    gpu = dataclasses.replace(info, kind="integrated", compute_units=2, matrix_tiles=())
    fast = dataclasses.replace(gpu, features=info.features | {FAST_DOTS})

    def chosen(pretended, side=512):
        with products.device.internal.held_to(pretended):
            case = GemmCase(Kind.I8, Axes(1, side, side, side))
            return selection.choose(products.device, case, None).name

    assert chosen(fast) == "dots"
    assert chosen(dataclasses.replace(gpu, features=info.features - {FAST_DOTS})) == "tiled"
    if "packed" in products.variants("u8"):  # only a large product repays the packing
        units = (MatrixTile(16, 16, 32, DataType.S8, DataType.S8, DataType.S32),)
        large = dataclasses.replace(fast, kind="discrete", compute_units=132, matrix_tiles=units)
        large = dataclasses.replace(large, subgroup_sizes=(32,))
        assert (chosen(large), chosen(large, 4096)) == ("dots", "packed")


@pytest.mark.gc_requires("shaderIntegerDotProduct")
@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"tile_k": 6}, "multiples of 4"),
        ({"tile_m": 20, "thread_m": 8}, "multiple of thread_m"),
        ({"tile_k": 4}, "same number"),
        ({"tile_m": 8, "tile_n": 4, "tile_k": 16, "thread_m": 8}, "every four lines"),
    ],
)
def test_a_tile_that_dots_cannot_take_is_refused(gc_device, params, reason):
    ones = np.ones((8, 8), np.uint8)
    with pytest.raises(gcrun.UnsupportedError, match=reason):
        ops.gemmlowp(ones, ones, variant=gcrun.GemmVariant("dots", **params))


def test_offsets_default_to_minus_the_zero_points(gc_device):
    a = gcrun.tensor(np.uint8([[10, 12]]), qinfo=QuantizationInfo(0.5, 10))
    b = gcrun.tensor(np.uint8([[7], [9]]), qinfo=QuantizationInfo(0.25, 4))
    assert ops.gemmlowp(a, b).numpy().tolist() == [[10]]
    result = ops.gemmlowp(a, b, output_stage=FixedPointStage(1 << 30, 0, 3))
    assert (result.numpy().tolist(), result.qinfo) == ([[8]], QuantizationInfo(0.25, 3))


@pytest.mark.parametrize("bindings", [4, 8])
def test_the_output_stage_per_column_at_its_extremes(rig, bindings):
    edges = [-(2**31), -(2**31) + 1, -3, -1, 0, 1, 3, 2**30, 2**31 - 1]
    n = 401
    multipliers = rig.rng.choice([*edges, 1_518_500_250], n).tolist()
    bias = rig.rng.choice([*edges, 300, -300], (9, n)).astype(np.int32)
    shifts = rig.rng.choice([-31, -4, 0, 1, 2, 24, 31], n).tolist()
    a, b = np.zeros((9, 3), np.int8), np.zeros((3, n), np.int8)
    for offset, bounds in [(0, None), (-7, (-100, 90)), (2**30, None)]:
        options = {
            "bias": bias,
            "output_stage": FixedPointStage(multipliers, shifts, offset, bounds),
        }
        out = rig.empty((9, n), "s8", padding=1)
        with rig.limited(max_storage_bindings=bindings):
            ops.gemmlowp(a, b, out=out, **options)
        rig.assert_same(out, reference.gemmlowp(a, b, **options))


@pytest.mark.nightly_on_gles
def test_the_class_form_with_a_constant_b(rig):
    a, b = fill((9, 31), "u8", seed=rig.rng), fill((31, 14), "u8", seed=rig.rng)
    options = {"a_offset": -120, "b_offset": -130, "output_stage": FixedPointStage(1 << 30, 8, 128)}
    left, right, out = gcrun.tensor(a), gcrun.tensor(b), gcrun.GCTensor()
    assert gcrun.GCGEMMLowp.validate(left.info, right.info, None, out.info, **options)
    operator = gcrun.GCGEMMLowp()
    operator.configure(left, right, None, out, constant_b=True, **options)
    out.allocate()
    operator.prepare()
    right.free()
    operator.run()
    rig.assert_same(out, reference.gemmlowp(a, b, **options))


@pytest.mark.parametrize(
    ("b_type", "options", "reason"),
    [
        (np.float32, {}, "B is f32"),
        (np.uint8, {"bias": np.zeros(3, np.float32)}, "bias must be s32"),
        (np.uint8, {"bias": np.zeros(4, np.int32)}, r"bias has shape \(4,\)"),
        (np.uint8, {"output_stage": FixedPointStage([1, 2], 0, 0)}, "2 multipliers for 3 columns"),
        (np.uint8, {"output_stage": (1, 2, 3)}, "FixedPointStage"),
        (np.uint8, {"a_offset": 0.5}, "a_offset must be an integer"),
    ],
)
def test_refusals_name_the_cause(gc_device, b_type, options, reason):
    with pytest.raises(GCError, match=reason):
        ops.gemmlowp(np.zeros((2, 3), np.uint8), np.zeros((3, 3), b_type), **options)
