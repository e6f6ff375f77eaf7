import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gcrun
from gcrun.testing import ULPTolerance, validate


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("norm_type", "axes", "data_type"),
    [("cross_map", (3,), "f32"), ("IN_MAP_1D", (2,), "f16"), ("in_map_2d", (1, 2), "f32")],
)
def test_each_element_is_scaled_by_its_window(rig, norm_type, axes, data_type):
    src, dst, layer = (
        rig.random((2, 4, 5, 8), data_type, 1),
        gcrun.GCTensor(),
        gcrun.GCNormalizationLayer(),
    )
    layer.configure(src, dst, norm_type=norm_type, size=3, alpha=0.5, beta=0.75, kappa=2)
    dst.allocate()
    layer.run()
    x = src.numpy().astype(np.float64)
    squares = np.pad(x * x, [(int(axis in axes),) * 2 for axis in range(4)])
    means = sliding_window_view(squares, (3,) * len(axes), axes).reshape(*x.shape, -1).mean(-1)
    expected = gcrun.reference.local_response_norm(x, 3, alpha=0.5, k=2, norm_type=norm_type)
    np.testing.assert_allclose(expected, x / (2 + 0.5 * means) ** 0.75)
    validate(dst, expected, ULPTolerance(12 if data_type == "f32" else 1))


def test_bad_options_are_named():
    src, dst = gcrun.TensorInfo((4, 8)), gcrun.TensorInfo()
    assert gcrun.GCNormalizationLayer.validate(src, dst)
    assert "odd" in gcrun.GCNormalizationLayer.validate(src, dst, size=4).reason
    assert "NHWC" in gcrun.GCNormalizationLayer.validate(src, dst, norm_type="in_map_2d").reason
