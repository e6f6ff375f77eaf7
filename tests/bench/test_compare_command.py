import json

import pytest

from gcrun.cli.main import main


def entry(name, time, spread=0.0, **more):
    return {"name": name, "real_time": time, "time_unit": "us", "spread": spread, **more}


@pytest.fixture
def compare(tmp_path):
    def run(old, new, *options):
        for name, run in (("old", old), ("new", new)):
            document = {"benchmarks": run} if isinstance(run, list) else run
            (tmp_path / name).write_text(json.dumps(document))
        files = [str(tmp_path / name) for name in ("old", "new", "report")]
        status = main(["compare", *files[:2], "--json", files[2], *options])
        changes = json.loads((tmp_path / "report").read_text())["changes"] if status < 2 else []
        return status, {change["name"]: change["verdict"] for change in changes}

    return run


def test_only_a_change_beyond_threshold_and_noise_counts(compare, capsys):
    old = [entry(name, 100) for name in ("slow", "[red]slight", "noisy", "fast", "gone")]
    new = [entry("slow", 110), entry("[red]slight", 104), entry("noisy", 120, 0.15)]
    new += [entry("fast", 0.05, time_unit="ms"), entry("added", 1)]
    verdicts = {"slow": "slower", "[red]slight": "same", "noisy": "same", "fast": "faster"}
    assert compare(old, new) == (1, {**verdicts, "gone": "missing", "added": "new"})
    assert "[red]slight" in capsys.readouterr().out
    assert compare(old, new, "--no-fail")[0] == 0
    assert compare(old, new, "--threshold", "15")[0] == 0


def test_a_wrong_result_is_a_regression(compare):
    right, wrong = [entry("a", 1)], [{"name": "a", "error_occurred": True}]
    assert compare(right, wrong) == (1, {"a": "broken"})
    assert compare(wrong, right) == (0, {"a": "fixed"})


def test_google_benchmarks_repetitions_are_pooled(compare):
    def run(*times):
        deviation = entry(
            "a_stddev", 0, run_name="a", run_type="aggregate", aggregate_name="stddev"
        )
        return [*(entry("a", time) for time in times), deviation]

    assert compare(run(80, 100, 120), run(90, 110, 130)) == (0, {"a": "same"})
    assert compare(run(99, 100, 101), run(109, 110, 111)) == (1, {"a": "slower"})


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"tests": []}, "holds no benchmarks"),
        ({"version": 2, "benchmarks": []}, "upgrade gcrun"),
        ([entry("other", 1)], "no benchmark in common"),
        ([entry("a", 1), entry("b", "fast")], "benchmark 2"),
        ([entry("a", float("nan"))], "benchmark 1"),
    ],
)
def test_a_bad_file_is_named(compare, capsys, new, message):
    assert compare([entry("a", 1)], new)[0] == 2
    assert message in capsys.readouterr().err
