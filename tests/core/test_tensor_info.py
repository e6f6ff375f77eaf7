import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcrun import DataType, GCError, Padding, QuantizationInfo, TensorInfo, ValidRegion


@pytest.mark.parametrize(
    ("shape", "kind", "padding", "strides", "offset", "total"),
    [
        ((2, 3, 5), "f32", 0, (60, 20, 4), 0, 120),
        ((2, 3, 5), "f32", (1, 2, 3, 4), (308, 44, 4), 60, 616),
        ((7, 2, 3, 5), "f16", (1, 0, 0, 0), (80, 40, 10, 2), 10, 560),
        ((10, 10), "u8", (4, 36, 4, 4), (50, 1), 204, 900),
        ((5,), "s16", (0, 3, 0, 1), (2,), 2, 18),
        ((5,), "u8", 1, (1,), 8, 21),
        ((), "f32", 0, (), 0, 4),
        ((), "u8", 1, (), 4, 9),
        ((0, 3), "f32", 0, (12, 4), 0, 0),
    ],
)
def test_layout(shape, kind, padding, strides, offset, total):
    info = TensorInfo(shape, kind, padding=padding)
    assert (info.strides, info.offset, info.total_size) == (strides, offset, total)
    assert info.is_dense == (padding == 0)
    assert info.size == np.empty(shape).size


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(st.integers(1, 4), min_size=2, max_size=6),
    st.tuples(*[st.integers(0, 3)] * 4),
    st.sampled_from(["u8", "f16", "s32", "f64"]),
)
def test_padding_surrounds_every_plane_as_numpy_would_pad_it(shape, padding, kind):
    info = TensorInfo(shape, kind, padding=padding)
    top, right, bottom, left = padding
    values = (np.arange(info.size) % 200 + 1).astype(info.dtype).reshape(shape)
    padded = np.pad(values, [(0, 0)] * (len(shape) - 2) + [(top, bottom), (left, right)])
    assert info.total_size == padded.nbytes
    np.testing.assert_array_equal(info.internal.view(padded.reshape(-1).view(np.uint8)), values)


def test_extending_padding_keeps_each_sides_maximum():
    info = TensorInfo((3, 5), padding=(1, 5, 0, 2))
    info.extend_padding((2, 3, 0, 2))
    info.extend_padding(1)
    assert info.padding == Padding(top=2, right=5, bottom=1, left=2)
    assert info.strides == (48, 4)


def test_the_valid_region_starts_whole_and_can_shrink():
    info = TensorInfo((4, 6))
    assert info.valid_region == ValidRegion((0, 0), (4, 6))
    info.valid_region = ((1, 2), (3, 3))
    assert info.valid_region.slices == (slice(1, 4), slice(2, 5))


@pytest.mark.parametrize(
    "region", [((1, 0), (4, 6)), ((0,), (4,)), ((0, 0), (4,)), ((-1, 0), (1, 1)), 5, (), None]
)
def test_a_region_outside_the_tensor_is_refused(region):
    info = TensorInfo((4, 6))
    with pytest.raises(GCError):
        info.valid_region = region
    assert info.valid_region.shape == (4, 6)


@pytest.mark.parametrize("shape", [5, [5], np.int64(5), np.array([5]), (n for n in [5])])
def test_a_shape_comes_in_many_forms(shape):
    assert TensorInfo(shape).shape == (5,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (1,) * 7}, "at most 6 dimensions"),
        ({"shape": (2, -1)}, "at least 0"),
        ({"shape": (2.0,)}, "must be an integer"),
        ({"shape": (True,)}, "must be an integer"),
        ({"shape": "3x4"}, "must be an integer"),
        ({"shape": np.array(2.5)}, "must be an integer"),
        ({"padding": (1, 2)}, "top, right, bottom, left"),
        ({"padding": -1}, "at least 0"),
        ({"padding": np.array(0.5)}, "must be an integer"),
        ({"qinfo": (0.5, 0)}, "QuantizationInfo"),
        ({"qinfo": QuantizationInfo(0.5)}, "f32 cannot be quantized"),
        ({"data_type": "s16", "qinfo": QuantizationInfo(0.5, 1)}, "symmetric"),
        ({"data_type": "struct"}, "pass the structured dtype"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(GCError, match=message):
        TensorInfo(**{"shape": 3, **arguments})


def test_only_quantized_types_have_a_qinfo():
    assert TensorInfo(1, "u8").qinfo is None
    assert TensorInfo(1, "qasymm8").qinfo == QuantizationInfo(1.0, 0)
    assert TensorInfo(1, "s8", qinfo=QuantizationInfo(2)).data_type is DataType.QASYMM8_SIGNED


def test_infos_that_differ_in_anything_are_unequal():
    shrunk = TensorInfo(2, "u8")
    shrunk.valid_region = ((0,), (1,))
    infos = [
        *(TensorInfo(), TensorInfo(()), TensorInfo(2, "u8"), TensorInfo((1, 2), "u8"), shrunk),
        *(TensorInfo(2, "qasymm8"), TensorInfo(2, "u8", qinfo=QuantizationInfo(2))),
        TensorInfo(2, "u8", padding=1),
    ]
    for i, info in enumerate(infos):
        assert [info.copy() == other for other in infos] == [i == j for j in range(len(infos))]


def test_a_copy_is_independent():
    info = TensorInfo((2, 3), "f16")
    twin = info.copy()
    twin.extend_padding((0, 1, 0, 0))
    assert repr(info) == "TensorInfo((2, 3), 'f16')"
    assert repr(twin) == "TensorInfo((2, 3), 'f16', padding=(0, 1, 0, 0))"
