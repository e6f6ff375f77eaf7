"""examples/minilm.py, with the model's real weights."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "minilm.py"


@pytest.mark.nightly
def test_the_embedding_survives_every_precision(gc_device):
    errors = pytest.importorskip("huggingface_hub.errors")
    pytest.importorskip("safetensors")
    try:
        cosines = runpy.run_path(str(EXAMPLE))["main"]()
    except errors.LocalEntryNotFoundError:
        pytest.skip("the model hub cannot be reached, and the model is not in its cache")
    assert cosines["F32"] > 1 - 1e-9
    assert cosines["F16"] > 1 - 1e-5
    assert cosines["8-bit"] > 0.99
