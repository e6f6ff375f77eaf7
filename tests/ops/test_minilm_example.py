"""examples/minilm.py, with the model's real weights."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "minilm.py"
# From PyTorch and transformers in F32: how each embedding starts, and its cosine with the first.
STARTS = [
    [0.018007, 0.138669, 0.060630, 0.058150],
    [0.010968, 0.122319, 0.096740, 0.028603],
    [-0.070741, 0.058794, -0.040784, -0.015723],
]
COSINES = [1, 0.475623, 0.021901]


@pytest.mark.nightly
def test_the_embeddings_agree_with_pytorch(gc_device):
    errors = pytest.importorskip("huggingface_hub.errors")
    pytest.importorskip("safetensors")
    try:
        embeddings = runpy.run_path(str(EXAMPLE))["main"]()
    except errors.LocalEntryNotFoundError:
        pytest.skip("the model hub cannot be reached, and the model is not in its cache")
    for label, bound in (("F32", 3e-6), ("F16", 1e-3)):
        found = embeddings[label]
        np.testing.assert_allclose(found[:, :4], STARTS, rtol=0, atol=bound)
        np.testing.assert_allclose(found @ found[0], COSINES, rtol=0, atol=bound)
