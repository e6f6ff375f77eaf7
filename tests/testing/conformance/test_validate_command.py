import json
from xml.etree import ElementTree

import pytest

from gcrun import GCError, UnsupportedError, ops
from gcrun.cli.main import main
from gcrun.testing.conformance import all_cases
from gcrun.testing.data.golden import golden_cases


def test_the_suite_has_every_golden_case_and_unique_names():
    names = [case.name for case in all_cases()]
    assert len(set(names)) == len(names)
    assert (
        sum("/golden/" in name for name in names)
        == len(golden_cases()) - len(golden_cases("compare"))
        == 495
    )


def test_list_goes_by_mode_and_filter(capsys):
    assert main(["validate", "--list", "--mode=nightly", "--filter=gemm/large.*f16"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 5


def test_failures_are_reported_and_stop_nothing(tmp_path, monkeypatch, capsys):
    def refuse(*_, **__):
        raise GCError("<no> \x1b")

    monkeypatch.setattr(ops, "add", ops.sub)
    monkeypatch.setattr(ops, "mul", refuse)
    options = [f"--json={tmp_path}/r.json", f"--junit={tmp_path}/r.xml", "--seed=7"]
    assert main(["validate", "--filter=^(add|sub|mul)/type=f32:shape0=11x3:", *options]) == 1
    assert "1 passed, 2 failed" in capsys.readouterr().out
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["context"]["seed"] == 7
    assert [test["status"] for test in report["tests"]] == ["failed", "passed", "error"]
    suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "<no>" in suite.find("testcase/error").text


def test_a_full_name_selects_its_case_whatever_it_holds(capsys):
    name = next(case.name for case in all_cases() if "(" in case.name)
    assert main(["validate", f"--filter={name}", "--profile=gles3.1", "--check"]) == 0
    assert "1 passed, 0 failed" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::gcrun.GCWarning")
def test_a_case_whose_check_could_not_run_does_not_pass(monkeypatch, capsys, without_simulator):
    def refuse(*_):
        raise UnsupportedError("there is no device 'vulkan'")

    monkeypatch.setattr("gcrun.testing.checks.probing.Probing._prepare", refuse)
    assert main(["validate", "--filter=^sub/type=f32:shape0=11x3:", "--check"]) == 1
    assert "check could not run in full" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--filter=gemm/large", "--mode all"),
        ("--filter=(", "not a regular expression"),
        ("--mode=weekly", "not a mode"),
        ("--profile=toaster", "gles3.1"),
    ],
)
def test_bad_usage_is_named(capsys, option, message):
    assert main(["validate", option]) == 2
    assert message in capsys.readouterr().err
