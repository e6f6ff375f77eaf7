"""`gcrun run --trace`, and the options that refine `--check`."""

import json
import shlex

import pytest

from gcrun.cli.main import main

SHADER = """#version 310 es
layout(local_size_x = 2, local_size_y = 2) in;
layout(binding = 0) buffer Y { float y[]; };
shared float tile[2][2];
void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    tile[at.y][at.x % 2u] = y[4u * at.y + at.x];
    barrier();
    float sum;
    if (at.x > 0u) sum = 0.0;
    switch (at.y) {
        case 1u: sum += exp(tile[1][0] - 6.0); break;
        default: sum += exp(100.0 + tile[0][0]);
    }
    y[4u * at.y + at.x] = sum; COMMENT
}"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(options, status=0, comment=""):
        text = SHADER.replace("COMMENT", comment)
        (tmp_path / "s.comp").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        returned = main(shlex.split(f"run s.comp y=arange:8 -g 2 {options}"))
        output = "".join(capsys.readouterr())
        assert returned == status, output
        return output

    return run


def test_a_trace_has_the_lines_and_values_of_one_invocation(run, gc_device):
    rows = run(f"--trace 3,1 --device {gc_device.info.id}").splitlines()
    assert rows[0] == "invocation (3, 1, 0) of s.comp, in workgroup (1, 0, 0):"
    lines = [row.split()[0].removeprefix("s.comp:") for row in rows if row.startswith("s.comp:")]
    assert lines[:7] == ["6", "7", "8", "10", "11", "12", "15"]
    assert [row.removeprefix("    -> ") for row in rows if "->" in row] == [
        "at = (3, 1)",
        "y[7] is 7.0, tile[1][1] = 7.0",
        "true, sum = 0.0",
        "tile[1][0] is 6.0, sum = 1.0",
        "y[7] = 1.0",
    ]
    assert "y[4] = undefined" in run("--trace 0,1,0")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--trace 4", "no invocation (4, 0, 0) to trace: the launch of s.comp has 4 x 2 x 1"),
        ("--trace 1,-1", "such as 17 or 3,2,0"),
        ("--trace 1,1,1,1", "such as 17 or 3,2,0"),
        ("--ignore races=y", "--ignore needs --check"),
        ("--check --ignore races", "CHECK=BUFFER or CHECK=LINE"),
        ("--check --also-check nan", "'nan' is not a check"),
    ],
)
def test_bad_options_are_refused(run, options, said):
    assert said in " ".join(run(options, 2).split())


def test_findings_can_be_waived_and_added(run, tmp_path):
    assert "depends on sum" in run("--check", 1)
    assert "findings were waived" in run("--check --ignore uninitialized=sum --json r.json")
    (result,) = json.loads((tmp_path / "r.json").read_text())["results"]
    assert ({each["buffer"] for each in result["waived"]}, result["simulated_share"]) == (
        {"sum"},
        1,
    )
    assert "waived" in run("--check", 0, "// GCRUN: Ignore[ Uninitialized ]")
    assert "[nonfinite]" in run("--check --skip-check uninitialized --also-check nonfinite", 1)
