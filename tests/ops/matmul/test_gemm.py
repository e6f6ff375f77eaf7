"""ops.gemm and GCGEMM as a caller sees them."""

import numpy as np
import pytest

import gcrun
from gcrun import GCGEMM, GCError, TensorInfo, ops
from gcrun.ops.matmul import stored
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind
from gcrun.runtime import tunings


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((4, 3, 5), (5, 7)),
        ((4, 1, 5), (5, 7)),
        ((3, 5), (4, 5, 7)),
        ((2, 1, 3, 5), (4, 5, 7)),
        ((2, 1, 3, 1, 3, 5), (1, 2, 1, 2, 5, 7)),
        ((0, 5), (5, 7)),
        ((3, 5), (5, 0)),
        ((3, 0), (0, 7)),
        ((0, 3, 5), (5, 7)),
    ],
)
@pytest.mark.parametrize("padding", [0, 1])
def test_shapes_follow_numpy(products, rig, a_shape, b_shape, padding):
    a, b = products.integers(a_shape, "f32"), products.integers(b_shape, "f32")
    c = products.integers((a @ b).shape[-1:], "f32")
    out = rig.empty((a @ b).shape, "f32", padding=padding)
    ops.gemm(*(products.operand(x, padding) for x in (a, b, c)), out=out)
    rig.assert_same(out, a @ b + c)


def test_c_is_not_read_when_beta_is_zero(products, rig):
    a = products.integers((5, 5), "f32")
    rig.assert_same(ops.gemm(a, a, np.full((5, 5), np.nan, np.float32), beta=0), a @ a)
    unallocated = gcrun.GCTensor(TensorInfo((5, 5), "f32"))
    rig.assert_same(ops.gemm(a, a, unallocated, beta=0), a @ a)


@pytest.mark.parametrize("data_type", ["f32", "f16"])
def test_c_can_be_the_output(products, rig, data_type):
    a, c = products.integers((7, 7), data_type), products.integers((7, 7), data_type)
    out = products.operand(c)
    assert ops.gemm(a, a, out, out=out) is out
    rig.assert_same(out, a @ a + c)


def test_arrays_in_any_layout_just_work(products, rig):
    a, b = products.integers((10, 14), "f32"), products.integers((5, 7), "f32")
    strided, swapped = a[::2, ::-2], b.astype(">f4").T
    strided.flags.writeable = False
    rig.assert_same(gcrun.tensor(strided) @ swapped, strided @ b.T)


def test_f16_is_summed_in_f32_and_rounded_to_nearest_even(gc_device):
    ones = np.ones((1, 4099), np.float16)
    assert ops.gemm(ones, ones.T).numpy().item() == 4100  # an F16 sum stops at 2048
    assert ops.gemm(ones[:, :4098], ones[:, :4098].T).numpy().item() == 4096
    assert ops.gemm(ones, ones.T, alpha=100.0).numpy().item() == np.inf


def test_nan_and_infinity_stay_in_their_rows(products, rig):
    a, b = products.integers((5, 5), "f32"), np.ones((5, 5), np.float32)
    a[1, 4], a[3, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        rig.assert_same(ops.gemm(a, b), a @ b)


def test_an_activation_follows_the_bias(products, rig):
    a, bias = products.integers((5, 5), "f32"), products.integers((5,), "f32")
    rig.assert_same(ops.gemm(a, a, bias, activation="relu"), np.maximum(a @ a + bias, 0))


def test_a_constant_b_is_packed_once(products, rig):
    for name in {None, *products.variants("f16")} & {None, "packed"}:
        a, b = products.integers((2, 9, 21), "f16"), products.integers((21, 13), "f16")
        left, right = products.operand(a), products.operand(b, 1, transposed=True)
        out, gemm = gcrun.GCTensor(), GCGEMM()
        gemm.configure(left, right, None, out, transpose_b=True, constant_b=True, variant=name)
        out.allocate()
        gemm.run()
        right.write(np.zeros((13, 21), np.float16))
        right.free()
        left.write(-a)
        gemm.run()
        rig.assert_same(out, -a @ b)


def test_the_lifecycle(products, rig):
    a, b, d = (gcrun.GCTensor(TensorInfo(s, "f32")) for s in ((3, 5), (5, 7), (3, 7)))
    gemm = GCGEMM()
    with pytest.raises(GCError, match="not configured"):
        gemm.run()
    assert GCGEMM.validate(a.info, b.info, None, d.info)
    gemm.configure(a, b, None, d, beta=0.0)
    with pytest.raises(GCError, match="input 1 of gemm is not allocated"):
        gemm.run()
    for tensor in (a, b, d):
        tensor.info.extend_padding(1)
        tensor.allocate()
    for tensor in (a, b):
        with gcrun.GCAccessor(tensor) as view:
            view[...] = 2
    gemm.run()
    rig.assert_same(d, np.full((3, 7), 20, np.float32))
    d.free()
    with pytest.raises(GCError, match="output of gemm was freed"):
        gemm.run()


def test_a_repeated_call_builds_nothing(products, monkeypatch):
    a = products.operand(products.integers((5, 5), "f32"))
    for _ in range(2):
        ops.gemm(a, a)
    for method in ("allocate", "program", "dispatch"):
        monkeypatch.setattr(products.device.internal.backend, method, None)
    np.testing.assert_array_equal(ops.gemm(a, a), a.numpy() @ a.numpy())


@pytest.mark.parametrize(
    ("infos", "reason"),
    [
        ([((3, 4),), ((5, 6),), None, ((3, 6),)], r"A \(3, 4\) has 4 columns.*has 5 rows"),
        ([((2, 3, 4),), ((3, 4, 6),), None, ()], "batch shapes"),
        ([((3, 4),), ((4, 6), "f16"), None, ()], "A is f32.*B is f16"),
        ([((3, 4),), ((4, 6),), ((6,), "f16"), ()], "C is f16"),
        ([((3, 4),), ((4, 6),), ((3,),), ()], r"C has shape \(3,\)"),
        ([((3, 4),), ((4, 6),), None, ((6, 3),)], r"must have shape \(3, 6\)"),
        ([((3, 4), "u8"), ((4, 6), "u8"), None, ()], "use gemmlowp"),
        ([((3, 4), "f64"), ((4, 6), "f64"), None, ()], "pass float32"),
        ([((),), ((4, 6),), None, ()], "matrices or vectors"),
    ],
)
def test_refusals_name_the_cause(gc_device, infos, reason):
    infos = [None if arguments is None else TensorInfo(*arguments) for arguments in infos]
    status = GCGEMM.validate(*infos, beta=0.0)
    assert not status
    with pytest.raises(GCError, match=reason) as refusal:
        GCGEMM().configure(*(info and gcrun.GCTensor(info) for info in infos), beta=0.0)
    assert str(refusal.value) == status.reason


def test_the_output_may_be_a_factor(products):
    values = products.integers((5, 5), "f32")
    a = products.operand(values)
    assert np.array_equal(ops.gemm(a, values, out=a).numpy(), values @ values)


def test_a_stored_tuning_is_used_unless_it_cannot_run(gc_device, tmp_path, monkeypatch):
    monkeypatch.setenv("GCRUN_TUNINGS", str(tmp_path / "tunings.json"))
    key = stored.key_of(gc_device.info, GemmCase(Kind.F32, Axes(1, 5, 7, 9)))

    def chosen():
        gemm = GCGEMM()
        a, b = (gcrun.GCTensor(TensorInfo(shape)) for shape in ((5, 9), (9, 7)))
        gemm.configure(a, b, None, gcrun.GCTensor())
        return gemm.variant

    default = chosen()
    tunings.store(key, {"variant": "direct", "band": 3}, 1.0)
    assert (chosen().name, chosen().params["band"]) == ("direct", 3)
    tunings.store(key, {"variant": "direct", "slices": 3}, 1.0)
    assert chosen() == default
