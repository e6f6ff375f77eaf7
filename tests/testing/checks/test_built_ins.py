"""gcrun's own shaders pass the checks, and give right answers under each profile."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.bench.timing import peaks
from gcrun.ops.matmul.variants import FAMILIES
from gcrun.testing import check
from gcrun.testing.checks import PROFILES

nightly = pytest.mark.nightly


def small(rng, shape, dtype):
    return rng.integers(1, 6, shape).astype(dtype)


@gcrun.fuse
def gate(a, b):
    return ops.activation(ops.mul(ops.add(a, b), a), "relu")


# name: the operator and what it should give, on a of (3, 5, 7) and b of (7,)
OPERATORS = {
    "add": (ops.add, np.add),
    "mul": (ops.mul, np.multiply),
    "maximum": (ops.maximum, np.maximum),
    "cast": (lambda a, _: ops.cast(a, "s32"), lambda a, _: a),
    "transpose": (lambda a, _: ops.transpose(a), lambda a, _: reference.transpose(a)),
    "interleave": (lambda a, _: ops.interleave4x4(a), lambda a, _: reference.interleave4x4(a)),
    "transpose1xw": (lambda a, _: ops.transpose1xw(a), lambda a, _: reference.transpose1xw(a)),
    "reshape": (lambda a, _: ops.reshape(a, (15, 7), copy=True), lambda a, _: a.reshape(15, 7)),
    "view": (
        lambda a, b: ops.add(ops.permute(a)[:, ::-2], b[:3]),
        lambda a, b: a.T[:, ::-2] + b[:3],
    ),
    "where": (lambda a, b: ops.where(ops.less(a, b), a, b), np.minimum),
    "take": (lambda a, _: ops.take(a, [4, 0, 4], 1), lambda a, _: a[:, [4, 0, 4]]),
    "concat": (lambda a, _: ops.concat([a, a], 2), lambda a, _: np.concatenate([a, a], 2)),
    "pad": (lambda a, _: ops.pad(a, 1), lambda a, _: np.pad(a, 1)),
    "fused": (gate, lambda a, b: (a + b) * a),
}
QUICK = {("add", "f2"), ("transpose", "u1")}
REFUSED = {("fused", "u1"), ("maximum", "u1")}


def padded(array, device):
    tensor = gcrun.GCTensor(gcrun.TensorInfo(array.shape, array.dtype, padding=1), device=device)
    tensor.allocate()
    tensor.write(array)
    return tensor


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        pytest.param(name, dtype, marks=() if (name, dtype) in QUICK else nightly)
        for name in OPERATORS
        for dtype in ("f4", "f2", "u1")
        if (name, dtype) not in REFUSED
    ],
)
def test_operators_pass(gc_device, gc_rng, name, dtype):
    operator, model = OPERATORS[name]
    a, b = small(gc_rng, (3, 5, 7), dtype), small(gc_rng, 7, dtype)
    with check() as report:
        for first in (a, padded(a, gc_device)):
            np.testing.assert_array_equal(operator(first, b).numpy(), model(a, b))
    assert report.passed
    assert report.launches >= 2


@pytest.mark.parametrize(
    "variant", [pytest.param(name, marks=() if name == "gemv" else nightly) for name in FAMILIES]
)
@pytest.mark.parametrize(
    "kind", ["f32", pytest.param("f16", marks=nightly), pytest.param("u8", marks=nightly)]
)
def test_gemm_variants_pass(gc_device, gc_rng, variant, kind):
    is_lowp = kind == "u8"
    offered = (
        gcrun.GCGEMMLowp.variants(gc_device) if is_lowp else gcrun.GCGEMM.variants(gc_device, kind)
    )
    if variant not in offered:
        pytest.skip(f"the device has no {variant} for {kind}")
    dtype = gcrun.DataType(kind).dtype
    a, b, c = (small(gc_rng, shape, dtype) for shape in ((37, 45), (45, 19), (37, 19)))
    product = a.astype(np.float32) @ b
    with check() as report:
        if is_lowp:
            result, expected = ops.gemmlowp(a, b, a_offset=1, variant=variant), product + b.sum(0)
        else:
            result, expected = ops.gemm(a, b, c, variant=variant), product + c
        np.testing.assert_array_equal(result.numpy(), expected)
    assert report.passed


@nightly
def test_split_sums_epilogues_and_split_precision_pass(gc_device, gc_rng):
    a, b, bias = (small(gc_rng, shape, "f4") for shape in ((3, 5, 70), (70, 9), (3, 1, 9)))
    halves, same = gcrun.GemmVariant("direct", splits=2), np.testing.assert_array_equal
    left, right = a.astype("u1"), b.astype("u1")
    stage = {"output_stage": gcrun.FixedPointStage(1 << 30, 2, 3)}
    with check() as report:
        same(ops.gemm(a, b, variant=halves, activation="relu").numpy(), a @ b)
        same(gcrun.fuse(lambda a, b, bias: a @ b + bias)(a, b, bias).numpy(), a @ b + bias)
        same(ops.gemmlowp(left, right, **stage).numpy(), reference.gemmlowp(left, right, **stage))
        if "packed" in gcrun.GCGEMM.variants(gc_device, "f32", precision="split"):
            same(ops.gemm(a, b, variant="packed", precision="split").numpy(), a @ b)
    assert report.passed


@nightly
def test_the_ceiling_shaders_pass(gc_device, monkeypatch):
    def once(launch, *_):
        launch()
        return 1.0

    monkeypatch.setattr(peaks, "_best_time", once)
    with check() as report:
        assert peaks._arithmetic(gc_device, 0) > 0 < peaks._bandwidth(gc_device, 0)
        peaks._matrix(gcrun.DataType.F16, gcrun.DataType.F32, gc_device, 0)
    assert report.passed
    assert report.launches >= 2


@nightly
def test_a_constant_b_that_was_packed_once_passes(gc_device, gc_rng):
    a, b = (gcrun.tensor(small(gc_rng, shape, "f2")) for shape in ((37, 45), (45, 19)))
    for variant in gcrun.GCGEMM.variants(gc_device, "f16"):
        result, gemm = gcrun.GCTensor(), gcrun.GCGEMM()
        gemm.configure(a, b, None, result, constant_b=True, variant=variant)
        result.allocate()
        with check():
            gemm.run()
            gemm.run()
        np.testing.assert_array_equal(result.numpy(), a.numpy() @ b.numpy())


@pytest.mark.parametrize(
    "dtype", ["f4", pytest.param("f2", marks=nightly), pytest.param("u1", marks=nightly)]
)
@pytest.mark.parametrize("profile", PROFILES)
def test_operators_are_right_under_a_profile(gc_device, gc_rng, profile, dtype):
    a, b, c = (small(gc_rng, shape, dtype) for shape in ((65, 17), (17, 33), (33,)))
    with check(profile=profile, only=()):
        np.testing.assert_array_equal(ops.transpose(a).numpy(), a.T)
        if dtype == "u1":
            np.testing.assert_array_equal(ops.gemmlowp(a, b).numpy(), a.astype(np.int32) @ b)
        else:
            np.testing.assert_array_equal(ops.gemm(a, b, c).numpy(), a @ b + c)
            np.testing.assert_array_equal(gate(b, c).numpy(), (b + c) * b)
