"""`gcrun run` and `gcrun compile`."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from gcrun.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
SAXPY = "run saxpy.comp -D WG=64 alpha=2 n=100"
X = np.arange(100, dtype=np.float32)


@pytest.fixture
def gcrun(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "saxpy.comp", ".")
    np.save("x.npy", X)

    def run(line, status=0):
        returned = main(shlex.split(line))
        output = "".join(capsys.readouterr())
        assert returned == status, output
        assert "--debug" not in output
        return output

    return run


def test_files_in_and_out(gcrun, gc_device):
    np.save("y.npy", np.ones(100, np.float32))
    gcrun(
        f"{SAXPY} x=x.npy y=y.npy -g 2 -o y='é 1/out.npy' -o all.npz --device {gc_device.info.id}"
    )
    np.testing.assert_array_equal(np.load("é 1/out.npy"), 2 * X + 1)
    np.testing.assert_array_equal(np.load("all.npz")["y"], 2 * X + 1)
    np.testing.assert_array_equal(np.load("y.npy"), 1)


def test_an_archive_of_arguments_and_expectations(gcrun):
    np.savez_compressed("in.npz", x=X, y=X, alpha=3.0, n=100)
    np.savez("want.npz", y=4.001 * X.astype(np.float64), other=3 * X)
    line = "run saxpy.comp -D WG=64 in.npz --invocations 100"
    assert "99 of 100" in gcrun(f"{line} --expect y=want.npz --json r.json", 1)
    report = json.loads(Path("r.json").read_text())
    assert (report["version"], report["results"][0]["verdict"]) == (1, "fail")
    gcrun(f"{line} --expect y=want.npz --rtol 1e-3")
    gcrun(f"{line} --expect y=want.npz --atol 0.11")
    gcrun(f"{line} --expect y=want.npz --atol 0.05", 1)
    gcrun(f"{line} alpha=2 --expect y=want.npz:other")


def test_a_relative_tolerance_allows_nothing_more_near_zero(gcrun):
    line = "run saxpy.comp -DWG=64 x=0.005,1e-6 y=zeros:2 alpha=1 n=2 -g 1 --expect y=0,2e-6"
    assert "2 of 2" in gcrun(f"{line} --rtol 1e-3", 1)
    gcrun(f"{line} --rtol 1e-3 --atol 0.006")


def test_an_element_may_be_within_any_of_the_three_tolerances(gcrun):
    line = "run saxpy.comp -DWG=64 x=1.0000002,1e-9 y=zeros:2 alpha=1 n=2 -g 1 --expect y=1,0"
    assert "2 of 2" in gcrun(f"{line} --ulp 1", 1)
    assert "1 of 2" in gcrun(f"{line} --ulp 2 --rtol 1e-9", 1)
    gcrun(f"{line} --ulp 2 --atol 2e-9")


def test_a_pass_shows_its_errors_and_warns_if_zeros_would_pass(gcrun):
    line = "run saxpy.comp -DWG=64 x=1.0000002,2 y=zeros:2 alpha=1 n=2 -g 1 --expect y=1,2"
    assert "absolute 2.38e-07, relative 2.38e-07, 2 ULP" in gcrun(f"{line} --ulp 2 --json r.json")
    (comparison,) = json.loads(Path("r.json").read_text())["results"][0]["comparisons"]
    assert comparison["largest_errors"] == {"absolute": 2**-22, "relative": 2**-22, "ulp": 2}
    assert "warning: y: a result of all zeros" in gcrun(f"{line} --atol 2")
    gcrun(f"{line} --ulp 2 --expect y=1,0 --expect y=1,2 --json r.json", 1)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("uint", 4_000_000_100, 4_000_000_000),
        ("int64_t", 2**62 + 2, 2**62),
        ("double", 1e9, 1e9 + 2),
    ],
)
def test_tolerances_keep_the_precision_of_the_data(gcrun, kind, value, expected):
    Path("s.comp").write_text(
        "#version 450\n#extension GL_ARB_gpu_shader_int64: require\n"
        f"layout(binding = 0) buffer B {{ {kind} v; }};\nvoid main() {{ v += 1; }}"
    )
    line = f"run s.comp v={value - 1} -g 1 --device vulkan --expect v={expected}"
    gcrun(f"{line} --atol 1 --rtol 1e-20 --ulp 1", 1)
    gcrun(f"{line} --atol 100")


def test_expectations_that_are_empty_or_transposed(gcrun):
    np.savez("none.npz")
    np.save("t.npy", 2 * X.reshape(20, 5).T)
    np.save("rows.npy", np.zeros((20, 5), np.float32))
    for word, y in (("none.npz", 100), ("y=none.npz", 100), ("y=[]", 0), ("y=zeros:0", 0)):
        line = f"{SAXPY} n=0 x=x.npy y=zeros:{y} -g 2 --expect {word}"
        assert "nothing would be compared" in gcrun(line, 2)
    line = f"{SAXPY} x=x.npy -g 2 --expect y=t.npy"
    assert "is transposed" in gcrun(f"{line} y=zeros:100", 1)
    assert "is transposed" in gcrun(f"{line} y=rows.npy", 2)


def test_literals_and_fills(gcrun):
    assert "[21. 41.]" in gcrun("run saxpy.comp -DWG=64 x=10,20 y=ones:2 alpha=2.0f n=0x2 -g 1")
    gcrun("run saxpy.comp -DWG=64 x=arange:2 'y=[5, 5]' alpha=-1 n=2 -g 1x1 --expect y=5,4")
    Path("s.comp").write_text(
        """#version 450
        struct P { vec3 at; int hits; };
        layout(binding = 0) buffer B { P ps[]; };
        void main() { ps[1].hits += 2; }"""
    )
    gcrun("run s.comp ps=zeros:2 -g 1 -o ps=ps.npz")
    assert np.load("ps.npz")["at"].shape == (2, 3)
    wanted = json.dumps([{"at": [0, 0, 0], "hits": hits} for hits in (0, 4)])
    gcrun(f"run s.comp ps=ps.npz -g 1 --expect 'ps={wanted}'")


def test_checks_and_profiles(gcrun):
    gcrun(f"{SAXPY} x=random:100 y=zeros:100 -g 2 --check --profile gles3.1")
    short = f"{SAXPY} x=random:99 y=zeros:100 -g 2"
    assert "saxpy.comp:12: reads x[99] out of bounds" in gcrun(f"{short} --check --json r.json", 1)
    (finding,) = json.loads(Path("r.json").read_text())["results"][0]["findings"]
    assert (finding["check"], finding["buffer"], finding["element"]) == ("bounds", "x", 99)
    wide = f"{SAXPY} -D WG=256 x=x.npy y=x.npy -g 1"
    assert "held to vulkan1.1" in gcrun(f"{wide} --profile vulkan1.1", 3)
    gcrun(wide)


def npy(array, **options):
    data = io.BytesIO()
    np.save(data, array, **options)
    return data.getvalue()


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a .npy"),
        (b"1,2,3\n", "not a .npy"),
        (npy(X)[:20], "damaged or cut short"),
        (npy(X)[:-1], "damaged or cut short"),
        (npy(X).replace(b"(100,), }      ", b"(99999999999,)}"), "damaged or cut short"),
        (npy(X).replace(b"descr", b"d'((("), "damaged or cut short"),
        (npy(X) * 2, "goes on after its array"),
        (b"PK\3\4" + bytes(50), "damaged or cut short"),
        (npy(np.array([Trap()]), allow_pickle=True), "never loaded"),
        (npy(X.astype(np.float64)), "astype(np.float32)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(gcrun, data, message):
    Path("bad.npy").write_bytes(data)
    assert message in gcrun(f"{SAXPY} x=bad.npy y=x.npy -g 2", 2)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("x=x.npy y=x.npy", "--groups or --invocations"),
        ("x=x.npy y=x.npy -g 1.5", "whole numbers"),
        ("x=x.npy y=x.npy -g '1 000'", "whole numbers"),
        ("x=x.npy y=zeros:0x10 -g 1", "one number or several"),
        ("x=x.npy y=zeros:1,000 -g 1", "one number or several"),
        ("x=1,024 y=x.npy -g 1", "one number or a list"),
        ("x=1e999 y=x.npy -g 1", "outside the range"),
        ("x=[1e999] y=x.npy -g 1", "outside the range"),
        ("x=x.npy -g 1", "lacks the argument 'y'"),
        ("x=x.npy y=x.npy alpah=1 -g 1", "Did you mean 'alpha'"),
        ("x=x.npy y=gone.npy -g 1", "cannot read gone.npy"),
        ("x=x.npy y=lots -g 1", "y=lots is not a number"),
        ("x.npy -g 1", "must be NAME=VALUE"),
        ("x=x.npy y=x.npy -g 1 -o x=out.npy", "'x' is not an output; the shader writes y"),
        ("x=x.npy y=x.npy -g 1 -o y=out.txt", "cannot save"),
        ("x=x.npy y=x.npy -g 1 --expect y=1,2", "has the shape (100,)"),
        ("x=x.npy y=x.npy -g 1 --profile phone", "not a known profile"),
        ("x=x.npy y=x.npy -g 1 --check --skip-check race", "Did you mean 'races'"),
    ],
)
def test_bad_usage(gcrun, rest, message):
    assert message in gcrun(f"{SAXPY} {rest}", 2)


def test_scripts_get_a_verdict_each(gcrun):
    for name, text in {
        "good.shader_test": "[test]\nssbo 0 4\nprobe ssbo int 0 0 == ZERO",
        "wrong.vkscript": "[test]\nssbo 0 4\nprobe ssbo int 0 0 == 1",
        "[red].vk_shader_test": "[test]\nclear",
        "broken.shader_test": "[test]\nssbo",
    }.items():
        Path(name).write_text(text)
    gcrun("run good.shader_test -D ZERO=0")
    assert "UNSUPPORTED [red].vk_shader_test" in gcrun("run [red].vk_shader_test", 3)
    gcrun("run [red].vk_shader_test wrong.vkscript", 1)
    gcrun(
        "run broken.shader_test wrong.vkscript gone.vkscript good.shader_test "
        "-DZERO=0 --json r.json",
        2,
    )
    results = json.loads(Path("r.json").read_text())["results"]
    assert [each["verdict"] for each in results] == ["error", "fail", "error", "pass"]


def test_compile_writes_spirv_that_runs(gcrun):
    output = gcrun("compile saxpy.comp -D WG=64 --json r.json")
    assert "local size 64 x 1 x 1" in output
    assert "storage block Y, set 0, binding 1" in output
    arguments = json.loads(Path("r.json").read_text())["arguments"]
    assert [(each["name"], each["type"], each["written"]) for each in arguments] == [
        ("x", "float[]", False),
        ("y", "float[]", True),
        ("alpha", "float", False),
        ("n", "uint", False),
    ]
    gcrun("run saxpy.spv x=1 y=1 alpha=2 n=1 -g 1 --expect y=3 --check --device vulkan")
    assert "wrote" not in gcrun("compile saxpy.spv")
    assert "the shader itself" in gcrun("compile saxpy.comp -D WG=64 -o ./saxpy.comp", 2)
    good = Path("saxpy.spv").read_bytes()
    assert "saxpy.comp:3: 'WG' : undeclared" in gcrun("compile saxpy.comp", 2)
    assert Path("saxpy.spv").read_bytes() == good


@pytest.mark.parametrize("size", ["--invocations 'n*1'", "-g 'n / WG, 1'", "-g 2x1", "-g 0x02"])
def test_the_size_may_be_a_formula(gcrun, size):
    gcrun(f"{SAXPY} x=x.npy y=zeros:100 {size} -o y=y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


def test_an_amber_file_holds_either_format(gcrun):
    Path("a.amber").write_text("#!amber\nBUFFER b DATA_TYPE int8 DATA 1 END\nEXPECT b IDX 0 EQ 1")
    Path("b.amber").write_text("[test]\nssbo 0 4\nprobe ssbo int 0 0 == 0\n")
    assert "2 pass" in gcrun("run a.amber b.amber")
