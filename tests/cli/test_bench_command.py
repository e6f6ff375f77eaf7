import json

import numpy as np
import pytest

import gcrun
from gcrun import reference
from gcrun.bench.timing import peaks
from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.runs import Benchmark, Prepared, run_benchmarks
from gcrun.bench.workloads import built_in
from gcrun.cli.main import main

SCALE = """#version 310 es
layout(local_size_x = WG) in;
layout(std430, binding = 0) readonly buffer In { vec3 x[]; };
layout(std430, binding = 1) writeonly buffer Out { vec3 y[]; };
uniform uint n;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = 2.0 * x[i];
}
"""


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words):
        status = main(["bench", "--seconds=0", "--no-ceilings", "--json=r.json", *words.split()])
        return status, json.loads((tmp_path / "r.json").read_text()) if status < 2 else None

    return run


def test_gemm_is_reported_in_google_benchmarks_schema(bench, tmp_path, capsys):
    info = gcrun.device().info
    (tmp_path / "net.csv").write_text("Our net\nM;N;K;beta\n8;16;512;0,5\n33;20;9;\n")
    status, report = bench("--shape 33x20x9 --dataset net.csv --dtype f32")
    assert status == 0
    assert report["context"]["device"] == info.name
    first, second = report["benchmarks"]
    assert first["name"] == "gemm/f32/33x20x9"
    assert second["name"] == "gemm/f32/8x16x512:alpha=1:beta=0.5"
    assert first["flops_per_second"] * first["real_time"] / 1e9 == pytest.approx(2 * 33 * 20 * 9)
    assert {"iterations", "cpu_time", "wall_time", "time_unit", "label"} <= first.keys()
    shown = capsys.readouterr().out
    assert all(text in shown for text in (info.driver, first["label"], "GFLOP/s", "ok"))
    assert main(["compare", "r.json", "r.json"]) == 0


def test_a_wrong_product_gets_no_time(bench, monkeypatch, capsys, tmp_path):
    true = reference.gemm
    monkeypatch.setattr(reference, "gemm", lambda a, b, *c, **o: true(a[:, 1:], b[1:], *c, **o))
    status, report = bench("--shape 8x8x8 --dtype f32")
    (entry,) = report["benchmarks"]
    assert (status, entry["error_occurred"]) == (1, True)
    assert entry["real_time"] == entry["cpu_time"] == entry["iterations"] == 0
    assert "elements" in capsys.readouterr().out


def test_a_datasets_columns_decide_the_work(bench, tmp_path, capsys):
    rows = "m,n,k,batch,transa,transb,dtype,layer\n8,12,20,3,T,N,,a\n8,12,20,1,N,T,int8,b\n"
    (tmp_path / "net.csv").write_text(rows)
    status, report = bench("--dataset net.csv --dtype f32")
    first, second = report["benchmarks"]
    assert (status, first["name"]) == (0, "gemm/f32/8x12x20:batch=3:transpose_a")
    assert second["name"] == "gemmlowp/s8/8x12x20:transpose_b"
    assert first["flops_per_second"] * first["real_time"] / 1e9 == pytest.approx(6 * 8 * 12 * 20)
    assert "ignoring the column layer" in capsys.readouterr().err


def test_the_default_report_fits_a_screen(bench, monkeypatch, tmp_path, capsys):
    (tmp_path / "GoogleNetGEMM").write_text(
        "m,n,k\n" + "".join(f"8,8,{8 * k + 8}\n" for k in range(20))
    )
    monkeypatch.setattr(peaks, "ceilings", lambda *_, **__: peaks.Ceilings(1e12, None, None, 1.0))
    _, report = bench("--dtype f32 --ceilings")
    lines = capsys.readouterr().out.splitlines()
    assert len(report["benchmarks"]) == 20
    assert len(lines) <= 24
    assert all(len(line) <= 80 for line in lines if "8x8x" in line)
    assert sum("8x8x" in line for line in lines) == 14
    assert "* Above the bandwidth ceiling" in "".join(lines)
    assert all("cache" in entry["ceiling_note"] for entry in report["benchmarks"])
    bench("--dtype f32 --full")
    assert capsys.readouterr().out.count("8x8x") == 20


def test_two_shaders_or_variants_are_compared_in_one_run(bench, tmp_path):
    (tmp_path / "new.comp").write_text(SCALE)
    (tmp_path / "old.comp").write_text(SCALE.replace("2.0 *", "2.0000002 *"))
    launch = "new.comp -D WG=32 x=ones:9 y=zeros:9 n=9 --groups 1 --against old.comp"
    np.save(tmp_path / "right.npy", np.full((9, 3), 2))
    status, report = bench(f"{launch} --expect y=right.npy")
    assert (status, [entry["verdict"] for entry in report["benchmarks"]]) == (1, ["ok", "wrong"])
    assert "changes" not in report
    status, report = bench(f"{launch} --expect y=right.npy --ulp 1")
    (change,) = report["changes"]
    times = [entry["real_time"] / 1e9 for entry in report["benchmarks"]]
    assert (status, [change["new_seconds"], change["old_seconds"]]) == (0, pytest.approx(times))
    _, report = bench("--shape 8x8x8 --dtype f32 --variant gemv --against tiled")
    assert [entry["label"] for entry in report["benchmarks"]] == ["gemv", "tiled"]
    assert [change["name"] for change in report["changes"]] == ["gemm/f32/8x8x8"]


def test_variants_can_be_forced(bench):
    _, report = bench("--shape 8x8x8 --dtype f32 --variant tiled,gemv")
    assert {entry["label"] for entry in report["benchmarks"]} == {"tiled", "gemv"}
    assert len({entry["name"] for entry in report["benchmarks"]}) == 2


@pytest.mark.parametrize("op", [op for op in built_in.USUAL_TYPES if op != "gemm"])
def test_every_operator_family_reports_bandwidth(bench, op):
    shape = "9x20x16" if op == "gemmlowp" else "24x40"
    status, report = bench(f"--op {op} --shape {shape} --dtype {built_in.USUAL_TYPES[op][0]}")
    assert status == 0
    assert report["benchmarks"][0]["bytes_per_second"] > 0


def test_a_users_shader_is_judged_then_timed(gc_device, bench, tmp_path):
    (tmp_path / "scale.comp").write_text(SCALE)
    np.save(tmp_path / "right.npy", np.full((100, 3), 2))
    launch = "scale.comp -D WG=32 x=ones:100 y=zeros:100 n=100 --flops 3*n"
    status, report = bench(f"{launch} --invocations n --expect y=right.npy")
    (entry,) = report["benchmarks"]
    assert (status, entry["name"], entry["verdict"]) == (0, "scale.comp/100", "ok")
    assert entry["bytes_per_second"] / entry["flops_per_second"] == pytest.approx(3200 / 300)
    assert bench(f"{launch} --groups n//WG --expect y=right.npy")[0] == 1
    assert bench(f"{launch} --groups 2x2")[1]["benchmarks"][0]["verdict"] == "unchecked"


def test_shares_of_the_ceilings_and_a_plot(bench, tmp_path):
    pytest.importorskip("matplotlib")
    _, report = bench("--shape 8x8x8 --dtype f32 --ceilings --plot chart.svg")
    assert report["benchmarks"][0]["ceiling_share"] > 0
    assert "gemm/f32/8x8x8" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--shape 8x8", 2, "MxNxK"),
        ("--shape 8x0x8", 2, "above 0"),
        ("--shape 9999999x9999999x8 --dtype f32", 2, "host memory"),
        ("--dtype u8", 2, "f32, f16 or bf16"),
        ("--dataset SmallShapes", 2, "no value for m"),
        ("--dataset resnet", 2, "neither a file nor"),
        ("--variant fastest", 2, "no such variant"),
        ("--against fastest", 2, "no such variant"),
        ("--op add --against tiled", 2, "--against cannot be used"),
        ("--precision half", 2, "not a known precision"),
        ("--op fourier", 2, "not a benchmark"),
        ("--op add --variant tiled", 2, "--variant cannot be used"),
        ("--groups 4", 2, "name a shader"),
        ("absent.comp --groups 4", 2, "absent.comp"),
        ("--plot chart.gif", 2, ".png"),
        ("--json /proc/version/r.json", 2, "cannot write"),
        ("--device metal", 3, "no device"),
    ],
)
def test_bad_usage_is_named(bench, capsys, words, status, message):
    assert bench(words)[0] == status
    assert message in capsys.readouterr().err


def test_a_cpu_is_timed_again_when_opened_anew(gc_device):
    def prepare(device):
        x = gcrun.tensor(np.ones(2**18, np.float32), device=device)
        with device.record() as commands:
            for _ in range(8 if device is gc_device else 1):
                gcrun.ops.add(x, x, out=x)
        return Prepared(BenchResult("add", "", "", variant=str(len(commands))), commands)

    benchmarks = [Benchmark(BenchResult("add", "", ""), prepare)]
    (result,) = run_benchmarks(gc_device, benchmarks, 0.001, 0.05, lambda *_: None).results
    assert result.variant == ("8" if gc_device.info.is_gpu else "1")
    assert gcrun.tensor(np.ones(1, np.float32), device=gc_device).numpy() == 1
