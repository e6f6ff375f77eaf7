import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gcrun
from gcrun.bench import tune_gemm, tuned
from gcrun.bench.tuning import trials
from gcrun.cli.main import main
from gcrun.ops.matmul import stored
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import Kind
from gcrun.runtime import tunings
from gcrun.testing import load_dataset

SAXPY = Path(__file__).parents[2] / "examples" / "saxpy.comp"
LAUNCH = [str(SAXPY), "x=ones:500", "y=ones:500", "alpha=2", "n=500", "--invocations=n"]


@pytest.fixture(autouse=True)
def no_earlier_results(tmp_path, monkeypatch):
    monkeypatch.setenv("GCRUN_TUNINGS", str(tmp_path / "tunings.json"))
    monkeypatch.setattr(trials, "toolchain", SimpleNamespace(cache_dir=lambda: tmp_path))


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


@pytest.mark.slow
def test_each_option_of_a_product_is_tuned_and_stored(tmp_path):
    (tmp_path / "net.csv").write_text("m,n,k,transa,dtype\n8,12,20,T,f32\n8,12,20,N,u8\n")
    options = ["--batch=2", "--transpose-b", "--constant-b", "--precision=split", "--budget=1"]
    assert main(["tune", f"--dataset={tmp_path / 'net.csv'}", *options]) == 0
    for kind, flipped in ((Kind.F32, True), (Kind.I8, False)):
        case = stored.GemmCase(kind, Axes(2, 8, 12, 20), (flipped, True), True, True)
        assert len(list(stored.stored_variants(gcrun.device().info, case))) == 1


@pytest.mark.nightly
def test_check_rejects_a_stray_access(capsys):
    launch = [*LAUNCH[:4], "n=501", "--invocations=n", "--expect=y=3", "-pWG=64"]
    assert main(["tune", *launch, "--check"]) == 1
    assert "[bounds]" in capsys.readouterr().out


@pytest.mark.nightly
def test_every_gemm_candidate_is_right(gc_device):
    for result in tune_gemm(load_dataset("TinyGEMM"), data_type="f16"):
        assert {trial.status for trial in result.trials} == {"ok"}


def test_a_shader_is_tuned_and_found_again_from_python(capsys):
    assert main(["tune", *LAUNCH, "--expect=y=3", "-pWG=0,8,64", "--restrict=WG != 8"]) == 0
    assert "(1 ok, 1 refused)" in capsys.readouterr().out
    ones = np.ones(500, np.float32)
    assert tuned(SAXPY, arguments={"x": ones, "y": ones, "alpha": 2.0, "n": 500}) == {"WG": 64}


@pytest.mark.slow
def test_each_entry_point_is_tuned_and_stored_apart(tmp_path):
    rows = (
        f"[numthreads(N, 1, 1)] void to{n}(uint i : SV_GroupIndex) {{ x[i] = {n}; }}" for n in "12"
    )
    (shader := tmp_path / "fill.hlsl").write_text("\n".join(["RWStructuredBuffer<int> x;", *rows]))
    launch = ["tune", str(shader), "x=zeros:2", "-g1", "--device=vulkan"]
    assert main([*launch, "-pN=1,2", "--entry-point=to2", "--expect=x=2"]) == 0
    assert main([*launch, "-pN=1", "-e", "to1", "--expect=x=1,0"]) == 0
    options = {"arguments": {"x": np.zeros(2, np.int32)}, "device": "vulkan"}
    found = [tuned(shader, entry_point=name, **options) for name in ("to1", "to2")]
    assert found == [{"N": 1}, {"N": 2}]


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
