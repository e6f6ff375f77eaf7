"""The references against the answers of Arm Compute Library's own."""

import numpy as np
import pytest

from gcrun import reference
from gcrun.testing import gemm_tolerance, validate
from gcrun.testing.data.golden import golden_cases

BINARY = {"min": "minimum", "max": "maximum"} | {
    name: name for name in ("add", "sub", "mul", "div", "squared_diff", "pow", "prelu")
}


def each(*ops):
    return pytest.mark.parametrize("case", golden_cases(*ops), ids=lambda case: case.id)


def assert_agrees(result, case):
    """Bit for bit, except where ACL's float32 math library rounds a function differently."""
    expected = case.expected
    if result.dtype == np.float32 and case.activation is not None:
        np.testing.assert_allclose(result, expected, rtol=2.5e-7, atol=1.2e-7, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, strict=True)


@each(*BINARY)
def test_binary(case):
    options = {key: case.fields.get(key) for key in ("policy", "scale", "rounding")}
    options |= {"activation": case.activation, "out_qinfo": case.qinfo("out")}
    options |= {"a_qinfo": case.qinfo("in0"), "b_qinfo": case.qinfo("in1")}
    given = {key: value for key, value in options.items() if value is not None}
    result = getattr(reference, BINARY[case.op])(*case.inputs, **given)
    if "saturate_overflow" in case.id:  # ACL's reference clamps; its kernels, and gcrun, overflow
        assert np.isinf(result).any()
        result = np.nan_to_num(result)
    assert_agrees(result, case)


@each("activation")
def test_activation(case):
    qinfos = {"qinfo": case.qinfo("in0"), "out_qinfo": case.qinfo("out")}
    assert_agrees(reference.activation(*case.inputs, case.activation, **qinfos), case)


@each("interleave_blocked")
def test_interleave_blocked(case):
    tile, transposed = (case.fields["int_by"], case.fields["block"]), case.fields["transposed"]
    result = reference.interleave_blocked(*case.inputs, *tile, transposed=transposed, crop=True)
    assert_agrees(result, case)


@each("interleave4x4", "transpose1xw", "reshape")
def test_other_layouts(case):
    shape = [case.fields["out_shape"]] if case.op == "reshape" else []
    assert_agrees(getattr(reference, case.op)(*case.inputs, *shape), case)


@each("gemm", "gemm_mixed_precision")
def test_gemm(case):
    scales = {"alpha": case.fields["alpha"], "beta": case.fields["beta"]}
    result = reference.gemm(*case.inputs, **scales)
    assert result.dtype == np.float64
    if case.op == "gemm" and case.expected.dtype == np.float16:  # ACL sums these in F16
        a = case.inputs[0]
        bound = (a.shape[-1] + 2) * 2.0**-11 * (reference.gemm(*map(np.abs, case.inputs)) + 1)
        assert (np.abs(result - case.expected) <= bound).all()
    else:
        validate(case.expected, result, gemm_tolerance(*case.inputs, **scales))


@each("gemmlowp")
def test_gemmlowp(case):
    a, b, *bias = case.inputs
    offsets = {key: case.fields[key] for key in ("a_offset", "b_offset")}
    result = reference.gemmlowp(
        a, b, bias=bias[0] if bias else None, output_stage=case.output_stage, **offsets
    )
    assert_agrees(result, case)
