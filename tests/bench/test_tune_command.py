import json
from pathlib import Path

import numpy as np
import pytest

import gcrun
from gcrun.bench import tune_gemm, tuned
from gcrun.cli.main import main
from gcrun.runtime import tunings
from gcrun.testing import load_dataset

SAXPY = Path(__file__).parents[2] / "examples" / "saxpy.comp"
LAUNCH = [str(SAXPY), "x=ones:500", "y=ones:500", "alpha=2", "n=500", "--invocations=n"]


def test_gemm_uses_what_was_stored(tmp_path):
    def chosen():
        tensors = [gcrun.GCTensor(gcrun.TensorInfo(shape)) for shape in ((40, 8), (8, 24), None)]
        gemm = gcrun.GCGEMM()
        gemm.configure(*tensors[:2], None, tensors[2])
        return {"variant": gemm.variant.name, **gemm.variant.params}

    default, report = chosen(), tmp_path / "report.json"
    assert main(["tune", "--shape=40x24x8", "--dtype=f32", "--budget=2", f"--json={report}"]) == 0
    (result,) = json.loads(report.read_text())["results"]
    tried = [trial["params"] for trial in result["trials"] if trial["status"] == "ok"]
    assert len(tried) == 2
    assert default in tried
    assert chosen() == result["best"]
    (key,) = tunings.read(tunings.path())
    for params in tried:
        tunings.store(key, params, 1.0)
        assert chosen() == params


@pytest.mark.nightly
def test_every_gemm_candidate_is_right(gc_device):
    for result in tune_gemm(load_dataset("TinyGEMM"), data_type="f16"):
        assert {trial.status for trial in result.trials} == {"ok"}


def test_a_shader_is_tuned_and_found_again_from_python(capsys):
    assert main(["tune", *LAUNCH, "--expect=y=3", "-pWG=0,8,64", "--restrict=WG != 8"]) == 0
    assert "(1 ok, 1 refused)" in capsys.readouterr().out
    ones = np.ones(500, np.float32)
    assert tuned(SAXPY, arguments={"x": ones, "y": ones, "alpha": 2.0, "n": 500}) == {"WG": 64}


def test_with_no_right_candidate_nothing_is_stored(capsys):
    assert main(["tune", *LAUNCH, "--expect=y=4", "-pWG=64"]) == 1
    assert "wrong: y: 500 of 500 elements" in capsys.readouterr().out
    assert not tunings.path().exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "say what to tune"),
        (["-pWG=1"], "name a shader"),
        ([*LAUNCH, "-pWG=64"], "--expect"),
        ([*LAUNCH, "-pWG", "--expect=y=3"], "WG=32,64"),
        (["--shape=8x8x8", "--timeout=0"], "timeout must be above 0"),
    ],
)
def test_bad_usage_is_named(capsys, words, message):
    assert main(["tune", *words]) == 2
    assert message in capsys.readouterr().err
