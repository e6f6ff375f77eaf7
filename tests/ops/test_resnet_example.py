"""examples/resnet.py, with the model's real weights."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "resnet.py"
# PyTorch 2.13's five highest scores for the example's spiral. The first class is "coil".
CLASSES = [506, 646, 522, 644, 691]
SCORES = [1.99996, -2.85052, -4.19256, -4.72993, -5.93308]


@pytest.mark.nightly
def test_the_scores_are_pytorch_s(gc_device):
    errors = pytest.importorskip("huggingface_hub.errors")
    pytest.importorskip("safetensors")
    try:
        scores = runpy.run_path(str(EXAMPLE))["main"]()
    except errors.LocalEntryNotFoundError:
        pytest.skip("the model hub cannot be reached, and the model is not in its cache")
    for data_type, error in (("f32", 1e-4), ("f16", 0.03)):
        assert np.argsort(-scores[data_type][0])[:5].tolist() == CLASSES
        np.testing.assert_allclose(scores[data_type][0, CLASSES], SCORES, rtol=0, atol=error)
