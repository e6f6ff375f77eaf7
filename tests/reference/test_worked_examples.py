"""What the golden vectors leave out, against values worked out by hand."""

import inspect

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference


def test_every_operator_has_a_reference_that_takes_its_options():
    for name in ops.__all__:
        only_on_device = {"out", "copy", "variant", "precision"}
        if name == "gemmlowp":
            only_on_device.add("out_qinfo")  # there it only labels the result
        wanted = set(inspect.signature(getattr(ops, name)).parameters) - only_on_device
        assert wanted <= set(inspect.signature(getattr(reference, name)).parameters), name


def test_quantization_rounds_ties_away_from_zero_before_the_offset():
    values = [2.5, -2.5, 0.49999997, 1e30, -np.inf, np.nan]
    raw = reference.quantize(values, gcrun.QuantizationInfo(1, 11), "qasymm8")
    assert raw.tolist() == [14, 8, 11, 255, 0, 11]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("to_zero", [2, -2, 3, -3]),
        ("to_nearest_up", [3, -2, 4, -3]),
        ("to_nearest_even", [2, -2, 4, -4]),
    ],
)
def test_rounding_of_integer_products(rounding, expected):
    assert reference.mul(np.int16([5, -5, 7, -7]), 1, scale=0.5, rounding=rounding).tolist() == (
        expected
    )


def test_wide_integer_products_are_exact():
    big = np.uint32([2**32 - 1])
    assert reference.mul(big, big, scale=2.0**-32).tolist() == [2**32 - 2]
    assert reference.mul(big, big, policy="wrap").tolist() == [1]


def test_integer_division():
    a, b = np.int32([-7, 7, 5, -(2**31)]), np.int32([2, -2, 0, -1])
    assert reference.div(a, b).tolist() == [-4, -4, 0, -(2**31)]


def test_cast():
    assert reference.cast(np.float32([-1.9, 1.9, 300, np.nan]), "s8").tolist() == [-1, 1, 127, 0]
    assert reference.cast(np.int16([-1, 300]), "u8").tolist() == [0, 255]
    assert reference.cast(np.int16([-1, 300]), "u8", policy="wrap").tolist() == [255, 44]
    half = gcrun.QuantizationInfo(0.5, 10)
    assert reference.cast(np.uint8([7]), "f32", qinfo=half).tolist() == [-1.5]


def test_the_lossless_interleave_keeps_the_last_tile():
    x = np.arange(1, 7).reshape(2, 3)
    assert reference.interleave_blocked(x, 2, 2).tolist() == [[1, 2, 4, 5, 3, 0, 6, 0]]
    assert reference.interleave_blocked(x, 2, 2, crop=True).tolist() == [[1, 2, 4, 5, 3, 0]]


def test_gemm_does_not_read_c_when_beta_is_zero():
    a = np.float32([[1, 2]])
    result = reference.gemm(a, a, np.float32([[np.nan]]), beta=0, transpose_b=True)
    assert result.tolist() == [[5]]


def test_gemmlowp_stage_per_column():
    a, b = np.int8([[10]]), np.int8([[5, -5]])
    stage = gcrun.FixedPointStage([2**30, 2**30], [1, -1], offset=3)
    assert reference.gemmlowp(a, b, output_stage=stage).tolist() == [[16, -47]]


def test_refusals():
    with pytest.raises(gcrun.GCError, match="one type"):
        reference.add(np.uint8([1]), np.int8([1]))
    with pytest.raises(gcrun.GCError, match="b_qinfo"):
        reference.add(np.uint8([1]), np.uint8([1]), a_qinfo=gcrun.QuantizationInfo(1))
