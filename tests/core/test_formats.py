"""The bits of image formats, against values worked out from Vulkan's specification."""

import numpy as np
import pytest

from gcrun import GCError
from gcrun.core import pixels
from gcrun.core.formats import as_format, formats


@pytest.mark.parametrize(
    ("name", "word", "values"),
    [
        ("rgba8", 0xFF003366, (0.4, 0.2, 0, 1)),
        ("bgra8", 0xFF003366, (0, 0.2, 0.4, 1)),
        ("rg8_snorm", 0x817F, (1, -1, 0, 1)),
        ("rgba8_srgb", 0x3300FFBC, (0.5028865, 1, 0, 0.2)),
        ("rgb565", 0xF800, (1, 0, 0, 1)),
        ("rgb10_a2ui", 3 << 30 | 5 << 20 | 1023 << 10 | 7, (7, 1023, 5, 3)),
        ("a2r10g10b10_sint", 2 << 30 | 1 << 20 | 1023, (1, 0, -1, -2)),
        ("r11f_g11f_b10f", 0x1C0 << 22 | 0x400 << 11 | 0x3C0, (1, 2, 0.5, 1)),
        ("rgb9_e5", 16 << 27 | 64 << 18 | 128 << 9 | 256, (1, 0.5, 0.25, 1)),
        ("rg16f", 0xC0003C00, (1, -2, 0, 1)),
        ("a8", 0x33, (0, 0, 0, 0.2)),
        ("r64i", 2**64 - 2**60 - 1, (-(2**60) - 1, 0, 0, 1)),
    ],
)
def test_a_texel_means_what_the_specification_says(name, word, values):
    format = as_format(name)
    data = np.frombuffer(word.to_bytes(format.size, "little"), np.uint8)
    np.testing.assert_allclose(format.decode(data), values, rtol=1e-6)
    assert format.encode(np.array(values)).tobytes() == data.tobytes()


def test_every_format_keeps_the_values_that_it_can_hold():
    rng = np.random.default_rng(0)
    for format in formats().values():
        values = format.decode(rng.integers(0, 256, (500, format.size), np.uint8))
        np.testing.assert_array_equal(format.decode(format.encode(values)), values, str(format))


def test_a_format_answers_to_each_of_its_names():
    names = ("r11f_g11f_b10f", "R11fG11fB10f", "VK_FORMAT_B10G11R11_UFLOAT_PACK32")
    assert len({as_format(name) for name in names}) == 1
    assert as_format("srgb8_alpha8") is as_format("R8G8B8A8_SRGB")
    with pytest.raises(GCError, match=r"'rgba9' is not.*Did you mean"):
        as_format("rgba9")


@pytest.mark.parametrize(
    ("values", "name", "message"),
    [
        (np.float32([[255]]), "r8", "holds 255.*range is 0 to 1"),
        (np.float32([[np.nan]]), "r8", "holds nan"),
        (np.float32([[1e6]]), "r16f", r"holds 1e\+06"),
        (np.int32([[256]]), "r8ui", "holds 256"),
        (np.int32([[-1]]), "r32ui", "holds -1"),
        (np.float32([[1]]), "r32ui", "float32, which does not convert"),
        (np.complex64([[1]]), "r32f", "complex64, which does not convert"),
        (np.uint8([[1, 2]]), "rgba8", "2 channels, and the format rgba8 has 4"),
    ],
)
def test_pixels_that_a_format_would_change_are_refused(values, name, message):
    with pytest.raises(GCError, match=message):
        pixels.to_bytes(values, as_format(name), "the array")
