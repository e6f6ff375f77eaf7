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
    verdicts = {"slow": "slower", "[red]slight": "same", "noisy": "inconclusive", "fast": "faster"}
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

    assert compare(run(80, 100, 120), run(90, 110, 130)) == (0, {"a": "inconclusive"})
    assert compare(run(99, 100, 101), run(109, 110, 111)) == (1, {"a": "slower"})


def test_noise_above_the_threshold_is_never_the_same(compare):
    old, new = [entry("a", 100, 0.1)], [entry("a", 100, 0.1)]
    assert compare(old, new) == (0, {"a": "inconclusive"})
    assert compare(old, new, "--threshold", "30") == (0, {"a": "same"})


def test_a_slower_machine_is_told_from_slower_code(compare):
    def run(time, machine, driver="1", cores=8, free=8):
        fixed = {
            "version": 1,
            "unit": 1e-3 * machine,
            "fixed": 1e-3,
            "variance": 0,
            "covariance": 0,
        }
        fixed |= {"cores": cores, "free_cores": free}
        entries = [entry("a", time, uncertainty=0.01, calibration=fixed)]
        return {"context": {"driver": driver}, "benchmarks": entries}

    assert compare(run(1000, 1), run(2000, 2), "--threshold=20") == (0, {"a": "same"})
    assert compare(run(1000, 1), run(750, 0.5)) == (1, {"a": "slower"})
    assert compare(run(1000, 1), run(2000, 2, driver="2")) == (1, {"a": "slower"})
    assert compare(run(1000, 1), run(8000, 8, cores=1, free=1))[0] == 0
    assert compare(run(1000, 1), run(8000, 8, cores=1)) == (1, {"a": "slower"})


def test_skipped_entries_are_listed(compare):
    ran, skipped = [entry("a", 1)], [entry("a", 0, skipped=True)]
    assert compare(ran, skipped) == compare(skipped, skipped) == (0, {"a": "skipped"})
    assert compare(skipped, ran) == (0, {"a": "new"})


def test_benchmarks_of_one_name_stay_apart(compare):
    def run(*times):
        return [entry("a", time, family_index=index) for index, time in enumerate(times)]

    verdicts = {"a": "same", "a #2": "same", "a #3": "slower"}
    assert compare(run(1, 1, 9), run(1, 1, 20)) == (1, verdicts)


def test_aggregates_alone_are_read_or_named(compare, capsys):
    def run(**times):
        complexity = {"name": "b_BigO", "run_type": "aggregate", "aggregate_name": "BigO"}
        return [complexity] + [
            entry(f"a_{kind}", time, run_type="aggregate", aggregate_name=kind)
            for kind, time in times.items()
        ]

    assert compare(run(mean=100, stddev=0), run(mean=120, stddev=1)) == (1, {"a": "slower"})
    assert compare(run(median=100, stddev=30), run(median=120)) == (0, {"a": "inconclusive"})
    assert "b is left out" in capsys.readouterr().out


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


def test_a_change_and_its_noise_together_must_be_within_the_threshold(compare):
    for time, verdict in (104.9, "inconclusive"), (95.5, "inconclusive"), (100.5, "same"):
        assert compare([entry("a", 100, 0.015)], [entry("a", time, 0.015)]) == (0, {"a": verdict})


def test_slow_repetitions_neither_vanish_nor_excuse_a_change(compare):
    def run(*times):
        return [entry("a", time) for time in times]

    steady = run(100, 100.5, 101)
    assert compare(steady, run(*[100] * 9, 900))[1] == {"a": "inconclusive"}
    assert compare(run(100, 100.5, 101, 900, 900), steady)[1] == {"a": "inconclusive"}
    assert compare(run(100, 101, 300), run(150, 151, 152))[1] == {"a": "slower"}


def test_the_margin_is_shown_in_the_direction_of_the_change(compare, capsys):
    compare([entry("a", 100), entry("b", 100)], [entry("a", 78), entry("b", 130)], "--threshold=25")
    rows = [line.split()[-3:] for line in capsys.readouterr().out.splitlines()[1:3]]
    assert rows == [["-22.0%", "-20.0%", "faster"], ["+30.0%", "+25.0%", "slower"]]
