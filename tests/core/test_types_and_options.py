import numpy as np
import pytest

import gcrun
from gcrun import Activation, ActivationFunction, DataType, FixedPointStage, GCError
from gcrun.core.dtypes import QuantizationInfo, as_data_type
from gcrun.core.errors import status_of


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("F16", DataType.F16),
        ("u8", DataType.U8),  # not NumPy's 8-byte "u8"
        ("float32", DataType.F32),
        (np.int16, DataType.S16),
        (np.dtype(">u4"), DataType.U32),
        (float, DataType.F64),
        (np.dtype([("a", "f4")]), DataType.STRUCT),
    ],
)
def test_a_type_comes_in_many_forms(given, expected):
    assert as_data_type(given) is expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("qasym8", "Did you mean 'qasymm8'"),
        (bool, r"astype\(np.uint8\)"),
        (np.complex64, "cannot hold complex64"),
        (np.dtype([("a", object)]), "cannot hold"),
        (str, "cannot hold"),
        (None, "not a known data type"),
    ],
)
def test_other_types_are_refused(given, message):
    with pytest.raises(GCError, match=message):
        as_data_type(given)


def test_quantized_types_are_stored_as_integers():
    stored = {kind.value: kind.dtype for kind in DataType if kind.is_quantized}
    assert stored == {"qasymm8": np.uint8, "qasymm8_signed": np.int8, "qsymm16": np.int16}


def test_a_scale_is_rounded_to_float32():
    assert QuantizationInfo(0.1, np.uint8(3)) == QuantizationInfo(float(np.float32(0.1)), 3)


@pytest.mark.parametrize(
    "scale", [0, -1, np.nan, np.inf, 1e39, 1e-50, 10**400, "1", None], ids=type
)
def test_a_scale_must_be_a_positive_float32(scale):
    with pytest.raises(GCError, match="scale"):
        QuantizationInfo(scale)


@pytest.mark.parametrize("offset", [0.5, True, 2**23 + 1])
def test_an_offset_must_be_a_small_integer(offset):
    with pytest.raises(GCError, match="offset"):
        QuantizationInfo(1, offset)


def test_an_activation_defaults_to_its_textbook_form():
    assert Activation("TANH") == Activation(ActivationFunction.TANH, a=1, b=1)
    assert Activation("bounded_relu").a == 6
    assert Activation("bounded_relu", a=0).a == 0
    with pytest.raises(GCError, match="Did you mean 'gelu'"):
        Activation("geluu")


def test_a_stage_is_hashable_whatever_it_was_made_from():
    stage = FixedPointStage(np.int32([1, 2]), np.array(3), 4, bounds=[0, 9])
    assert {stage} == {FixedPointStage((1, 2), 3, 4, (0, 9))}
    assert FixedPointStage(1, 0, 0, (7, 7)).bounds is None


@pytest.mark.parametrize(
    "change",
    [{"multiplier": 2**31}, {"shift": [0, 32]}, {"offset": 0.5}, {"bounds": (1, 0)}, {"bounds": 3}],
)
def test_a_bad_stage_is_refused(change):
    with pytest.raises(GCError, match=next(iter(change))):
        FixedPointStage(**{"multiplier": 1, "shift": 0, "offset": 0, **change})


def test_a_status_carries_a_refusal_but_not_a_bug():
    assert str(status_of(lambda: None)) == "ok"
    status = status_of(lambda: Activation("none"))
    assert not status
    assert "not a known activation" in status.reason
    with pytest.raises(ZeroDivisionError):
        status_of(lambda: 1 / 0)


def test_every_error_is_a_gc_error():
    errors = [getattr(gcrun, name) for name in gcrun.__all__ if name.endswith("Error")]
    assert len(errors) == 5
    assert all(issubclass(error, GCError) for error in errors)
