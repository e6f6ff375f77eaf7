import numpy as np
import pytest

from gcrun.testing import Report, ULPTolerance, ValidationError, compare, fill, validate

S = np.s_


def spoiled(shape, *places, value=None):
    reference = fill(shape)
    target = reference.copy()
    for place in places:
        target[place] = target[place] + 1 if value is None else value
    return compare(target, reference)


@pytest.mark.parametrize(
    ("shape", "places", "expected"),
    [
        ((70, 50), [S[64:]], "only the last 6 rows, from 64 on"),
        ((3, 70, 50), [S[..., 49]], "only the last column"),
        ((70, 50), [S[64:], S[:, 48:]], "only the last 6 rows and the last 2 columns"),
        ((1000,), [S[960:]], "only the last 40 elements"),
        ((70, 50), [S[0]], "only the first row"),
        ((4, 9, 9), [S[3]], "only the last axis-0 slice"),
        ((64, 64), [S[:, 15::16]], "columns at 15 modulo 16: a tile edge"),
        ((64, 64), [S[16::16], S[15::16]], "rows at 0, 15 modulo 16: a tile edge"),
        ((1000,), [S[3::4]], "elements at 3 modulo 4: one lane"),
        ((1000,), [S[5::32]], "elements at 5 modulo 32: one lane"),
        ((8, 8), [S[:]], "every element is wrong"),
    ],
)
def test_places_form_a_pattern(shape, places, expected):
    (pattern,) = spoiled(shape, *places).patterns
    assert expected in pattern


def test_a_lane_is_found_across_rows():
    target = np.zeros(33 * 31)
    target[5::32] = np.arange(32) + 1
    assert "5 modulo 32" in compare(target.reshape(33, 31), 0).patterns[0]


@pytest.mark.parametrize(
    ("value", "expected"), [(np.nan, "are NaN"), (-np.inf, "are infinite"), (0, "never written")]
)
def test_values_form_a_pattern(value, expected):
    assert expected in str(spoiled((300, 300), S[7:290:3, 11], value=value))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0.002, 0.1])
def test_scattered_errors_form_none(seed, share):
    assert not spoiled((100, 90), np.random.default_rng(seed).random((100, 90)) < share).patterns


def test_a_failure_is_saved_with_its_inputs_and_a_heat_map(tmp_path):
    image = pytest.importorskip("matplotlib.image")
    reference = np.zeros((2, 1500), np.float32)
    target = reference.copy()
    target[0, 0], target[0, -1], target[1, 0] = 0.1, 9, np.nan
    with pytest.raises(ValidationError, match=r"saved: .*v1\.5\.npz"):
        validate(target, reference, save=tmp_path / "v1.5", inputs={"file": [1], "target": [2]})
    with np.load(tmp_path / "v1.5.npz") as saved:
        assert set(saved) == {"target", "reference", "mismatches", "file", "input_target"}
        np.testing.assert_array_equal(saved["target"], target)
    pixels = (image.imread(tmp_path / "v1.5.png") * 255).round()
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]].tolist()
    assert corners == [[255, 235, 80], [230, 30, 30], [255, 0, 255], [24, 28, 48]]


def test_trouble_saving_does_not_hide_the_failure(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValidationError, match=r"(?s)1 of 1 elements.*cannot save"):
        validate([1], [2], save=tmp_path / "file" / "failure")


@pytest.mark.parametrize("shape", [(32, 32), (5, 7), (3, 8, 8), (2, 70, 50)])
def test_a_transposed_result_is_recognised(shape):
    right = fill(shape)
    for wrong in (right.mT.reshape(shape), right.reshape(right.mT.shape).mT):
        assert "the result is transposed" in compare(wrong, right).patterns[0]
        assert "transposed" not in str(compare(wrong + 1, right))
    with pytest.raises(ValidationError, match="the result is transposed"):
        validate(right.mT, right)


def test_the_largest_errors_are_given_even_for_a_pass():
    reference = np.float32([1024, 2**-10, np.nan, np.inf, 0, 7])
    target = reference + np.float32([2**-13, 3 * 2**-33, 0, 0, 0, 1])
    report = compare(target, reference, ULPTolerance(3), mask=reference != 7)
    assert report.passed
    assert report.largest_errors == (2**-13, 3 * 2**-23, 3)
    assert "largest errors: absolute 0.000122, relative 3.58e-07, 3 ULP" in str(report)
    assert compare(np.int64([2**62 + 1]), np.int64([2**62])).largest_errors == (1, 2**-62, 1)
    assert compare([np.nan], [1]).largest_errors == (np.inf,) * 3


def test_a_report_can_be_built_from_arrays(tmp_path):
    target, reference = np.float32([[1, 2], [3, 9]]), np.float32([[1, 2], [3, 4]])
    report = Report(target, reference, target != reference, "my rule", 4, 0, block_size=2)
    assert "1 of 4 elements (25%) differ under my rule" in str(report)
    assert (report.worst[0].coordinates, report.largest_errors.absolute) == ((1, 1), 5)
    assert all(path.exists() for path in report.save(tmp_path / "report"))
