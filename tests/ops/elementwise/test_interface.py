"""The function and class forms: numbers, outputs, the lifecycle and refusals."""

import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import GCError, GCTensor, QuantizationInfo, TensorInfo, ops, reference
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.operator import call

CLASSES = {
    "add": gcrun.GCArithmeticAddition,
    "sub": gcrun.GCArithmeticSubtraction,
    "mul": gcrun.GCPixelWiseMultiplication,
    "div": gcrun.GCArithmeticDivision,
    "minimum": gcrun.GCElementwiseMin,
    "maximum": gcrun.GCElementwiseMax,
    "squared_diff": gcrun.GCElementwiseSquaredDiff,
    "pow": gcrun.GCElementwisePower,
    "prelu": gcrun.GCPReluLayer,
}


@pytest.mark.parametrize("name", CLASSES)
def test_class_and_function_agree_with_the_reference(rig, name):
    x, y = np.float32([-3, 2, 4, 0.5]), np.float32([2, -1, 0.5, 3])
    a, b = (GCTensor(TensorInfo(4), device=rig.device) for _ in range(2))
    dst, operator = GCTensor(device=rig.device), CLASSES[name]()
    assert operator.validate(a.info, b.info, dst.info)
    operator.configure(a, b, dst)
    assert dst.info == TensorInfo(4) and dst.info.is_resizable
    for tensor in (a, b, dst):
        tensor.allocate()
    for first, second in ((x, y), (y, x)):
        a.write(first)
        b.write(second)
        operator.run()
        np.testing.assert_allclose(dst, getattr(reference, name)(first, second), rtol=3e-7)
    rig.assert_same(getattr(ops, name)(y, x), dst)


def test_padding_added_after_configure_is_honoured(rig):
    a, b = rig.random((3, 5)), rig.random((3, 5))
    dst, add = GCTensor(device=rig.device), gcrun.GCArithmeticAddition()
    add.configure(a, b, dst, activation="relu")
    dst.info.extend_padding((0, 3, 0, 2))
    dst.allocate()
    add.run()
    rig.assert_same(dst, np.maximum(a.numpy() + b.numpy(), 0))


def test_python_operators_take_numbers_and_arrays_on_either_side(rig):
    x = np.float32([1, 2, 4])
    t = rig.tensor(x)
    rig.assert_same(3 - t, 3 - x)
    rig.assert_same(t - 3, x - 3)
    rig.assert_same(np.float64(0.1) / t, np.float32(0.1) / x)
    assert isinstance(x[::-1] + t, GCTensor)
    rig.assert_same(x[::-1] + t, x[::-1] + x)
    for zero in (0.0, -0.0):
        assert np.signbit((t * zero).numpy()).all() == np.signbit(zero)


def test_a_number_takes_the_tensors_type(rig):
    rig.assert_same(rig.tensor(np.float16([3])) * 0.1, np.float16([3]) * np.float16(0.1))
    rig.assert_same(rig.tensor(np.uint32([1])) + (2**32 - 3), np.uint32([2**32 - 2]))
    quantized = rig.tensor(np.uint8([10]), QuantizationInfo(0.5, 4))
    rig.assert_same(quantized + 1.25, np.uint8([13]))


def test_the_results_quantization(rig):
    first, second, third = (QuantizationInfo(scale, 3) for scale in (0.5, 0.25, 2))
    a, b = rig.tensor(np.uint8([7]), first), rig.tensor(np.uint8([11]), second)
    assert ops.add(a, b).qinfo == first
    assert ops.add(a, b, out_qinfo=third).numpy().tolist() == [5]
    assert ops.add(a, b, out=rig.empty(1, "qasymm8", third)).numpy().tolist() == [5]
    with pytest.raises(GCError, match="must have qinfo"):
        ops.add(a, b, out_qinfo=third, out=a)


def test_a_product_of_bytes_widens_into_s16(rig):
    a, b = rig.tensor(np.uint8([200, 255, 3])), rig.tensor(np.uint8([100, 255, 0]))
    assert ops.mul(a, b, out=rig.empty(3, "s16")).numpy().tolist() == [20000, 32767, 0]


def test_a_product_of_qsymm16_widens_into_s32(rig):
    a, b = (
        rig.tensor(np.int16(values), gcrun.QuantizationInfo(scale))
        for values, scale in (([-32768, 32767, -3], 0.5), ([-32768, -32768, 7], 0.125))
    )
    result = ops.mul(a, b, out=rig.empty(3, "s32"))
    assert (result.numpy().tolist(), result.qinfo) == ([2**30, -32767 * 32768, -21], None)


def test_activation_layer_in_place_and_cast_layer(rig):
    x, dst = rig.tensor(np.float32([-1, 2.7, 300])), rig.empty(3, "u8")
    relu, cast = gcrun.GCActivationLayer(), gcrun.GCCast()
    assert relu.validate(x.info, None, "relu") and cast.validate(x.info, dst.info)
    relu.configure(x, None, "relu")
    cast.configure(x, dst)
    relu.run()
    cast.run()
    rig.assert_same(x, np.float32([0, 2.7, 300]))
    assert dst.numpy().tolist() == [0, 2, 255]


def test_an_array_as_out(rig):
    out = np.zeros(2, np.float32)
    ops.add(np.float32([1, 2]), np.float32([3, 4]), out=out)
    assert out.tolist() == [4, 6]


def test_empty_tensors_dispatch_nothing(rig):
    a, b = rig.empty((0, 3), "f32"), rig.random(3)
    assert ops.add(a, b).shape == (0, 3)
    assert rig.dispatches(lambda: ops.add(a, b)) == 0


F, U = np.ones((2, 3), np.float32), np.ones(3, np.uint8)


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda: ops.add(F, U), "one type, not f32 and u8.*ops.cast"),
        (lambda: ops.add(F, F.T), r"\(2, 3\) and \(3, 2\) of add do not broadcast"),
        (lambda: ops.add(F, [1.0, 2.0, 3.0]), r"astype\(np.float32\)"),
        (lambda: ops.add(1, 2), "two plain numbers"),
        (lambda: ops.add(F, None), "cannot hold object"),
        (lambda: ops.add(F, 1j), "cannot hold complex"),
        (lambda: ops.add(U, 256), "u8 cannot hold 256"),
        (lambda: ops.add(U, 10**400), "u8 cannot hold"),
        (lambda: ops.mul(U, 0.5), "u8 cannot hold 0.5"),
        (lambda: ops.sub(U, np.nan), "u8 cannot hold nan"),
        (lambda: ops.add(F, F, policy="clamp"), "choose from wrap, saturate"),
        (lambda: ops.add(F, F, activation="rellu"), "Did you mean 'relu'"),
        (lambda: ops.add(F, F, out_qinfo=QuantizationInfo(1)), "is for quantized tensors"),
        (lambda: ops.add(F, F, out_qinfo=(1, 0)), "must be a gcrun.QuantizationInfo"),
        (lambda: ops.add(F, F, out=gcrun.tensor(F[0])), r"must have shape \(2, 3\)"),
        (lambda: ops.add(U, U, out=gcrun.tensor(F[0])), "must have data type u8"),
        (lambda: ops.add(GCTensor(TensorInfo(3)), F), "input 1 of add is not allocated"),
        (lambda: ops.mul(F, F, scale=-1), "not negative"),
        (lambda: ops.mul(U, U, scale=1e-20), "2\\^-40"),
        (lambda: ops.pow(U, U), "float and quantized"),
        (lambda: ops.activation(U, "tanh"), "tanh needs a float or quantized"),
        (lambda: ops.add(U, U, activation=gcrun.Activation("bounded_relu", 0.5)), "whole numbers"),
        (lambda: ops.cast(F, "qasymm8"), "needs out_qinfo"),
        (lambda: ops.cast(F, "f64"), "does not take float64"),
        (lambda: ops.cast(F, "f16", out_qinfo=QuantizationInfo(1)), "cannot be quantized"),
        (lambda: ops.cast(F, "qsymm16", out_qinfo=QuantizationInfo(1, 2)), "offset must be 0"),
    ],
)
def test_refusals(gc_device, attempt, reason):
    with pytest.raises(GCError, match=reason):
        attempt()


def test_validate_gives_a_status_and_changes_nothing():
    a, blank = TensorInfo((2, 3)), TensorInfo()
    add = gcrun.GCArithmeticAddition
    assert add.validate(a, TensorInfo(3), blank) and blank.is_blank
    assert "do not broadcast" in add.validate(a, TensorInfo(2), blank).reason
    assert "must have shape" in add.validate(a, a, TensorInfo(3)).reason
    assert "policy" in add.validate(a, a, a, policy="round").reason
    assert "blank" in add.validate(blank, a, a).reason
    assert "blank" in gcrun.GCCast.validate(a, blank).reason


def test_an_operation_may_return_its_padded_inputs_info(rig):
    @dataclasses.dataclass(frozen=True)
    class Same(Pointwise):
        name = "same"

        def infer(self, inputs, output):
            return inputs[0]

        def glsl(self, scope, values, inputs, output):
            return values[0]

    x = rig.random((2, 3), padding=2)
    rig.assert_same(call(Same(), [x], rig.empty((2, 3), "f32")), x)
