import numpy as np
import pytest

from gcrun import GCAccessor, GCError, GCTensor, TensorInfo
from gcrun.testing import (
    compare,
    required_padding,
    validate_border,
    validate_padding,
    validate_valid_region,
)


def test_padding_and_valid_region_are_exact():
    info = TensorInfo((4, 5), padding=(0, 3, 0, 0))
    info.valid_region = (1, 1), (2, 3)
    validate_padding(info, required_padding(5, 8))
    validate_valid_region(info, (1, 1), (2, 3))
    with pytest.raises(AssertionError, match="right is 3, not 0"):
        validate_padding(info, 0)
    with pytest.raises(AssertionError, match=r"\(2, 3\) at \(1, 1\)"):
        validate_valid_region(info, (0, 0), (4, 5))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (0, 5, 0, 0)),
        ({"accessed": 16, "offset": -1, "border": 1}, (0, 13, 0, 0)),
        ({"accessed": 16, "offset": -1, "border": 1, "border_defined": True}, (1, 12, 1, 1)),
        ({"border": 2, "border_defined": True, "include_border": True}, (2, 5, 2, 2)),
        ({"accessed": 1}, (0, 0, 0, 0)),
    ],
)
def test_required_padding(options, expected):
    assert required_padding(27, 8, **options) == expected


def test_borders_and_the_tensors_own_valid_region(gc_device):
    tensor = GCTensor(TensorInfo((2, 2, 3), "u8", padding=2), device=gc_device)
    tensor.allocate()
    inner = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    rim = ((0, 0), (1, 1), (1, 1))
    with GCAccessor(tensor, padding=True) as planes:
        planes[...] = np.pad(np.pad(inner, rim, "edge"), rim, constant_values=99)
    validate_border(tensor, "replicate", size=1)
    with pytest.raises(AssertionError, match="border differs"):
        validate_border(tensor, 99)
    with pytest.raises(GCError, match="does not fit"):
        validate_border(tensor, 99, size=3)
    tensor.info.valid_region = (1, 0, 1), (1, 2, 2)
    assert compare(tensor, inner + 1).count == 4
