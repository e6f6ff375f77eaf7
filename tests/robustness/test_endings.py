"""Exits, Ctrl-C, timeouts and forks."""

import signal
import time

import pytest

EXITS = {"return": 0, "exception": 1, "exit": 7, "thread": 0, "close": 0}


@pytest.mark.parametrize("waves", [1, pytest.param(10, marks=pytest.mark.nightly)])
@pytest.mark.slow
def test_processes_exit_with_live_tensors_and_never_by_signal(start, waves):
    for _ in range(waves):
        processes = {how: start("exit_with_live_objects", how) for how in EXITS}
        for how, process in processes.items():
            errors = process.communicate(timeout=300)[1]
            assert process.returncode == EXITS[how], f"{how}: {errors}"
            assert errors.splitlines()[-1:] == ["ValueError: on purpose"] * (how == "exception")


def interrupt(process):
    assert process.stdout.readline() == "running\n", process.communicate()[1]
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    return time.monotonic()


@pytest.mark.slow
def test_ctrl_c_is_heard_during_a_long_dispatch_and_the_device_goes_on(start, finish):
    process = start("interrupted", "continue")
    sent = interrupt(process)
    figures = finish(process)
    print(f"heard after {figures['heard_at'] - sent:.4f} s")
    assert figures["heard_at"] - sent < figures["finished_at"] - figures["heard_at"]


@pytest.mark.nightly
def test_ctrl_c_ends_the_program_in_the_usual_way(start):
    process = start("interrupted", "exit")
    interrupt(process)
    errors = process.communicate(timeout=300)[1]
    assert (process.returncode, errors.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


# The longer dispatch is still running when the process exits.
@pytest.mark.parametrize(
    ("seconds", "then"), [(1, "reopen"), pytest.param(15, "exit", marks=pytest.mark.nightly)]
)
@pytest.mark.slow
def test_work_that_outlasts_the_timeout_is_an_error(start, finish, seconds, then):
    first, later = finish(start("timed_out", seconds, then))["messages"]
    assert "GCRUN_TIMEOUT" in first
    assert "was lost earlier" in later


@pytest.mark.slow
def test_a_forked_child_is_refused_and_a_spawned_one_works(start, finish, tmp_path):
    figures = finish(start("forked", tmp_path / "marker"))
    assert not (tmp_path / "marker").exists()
    assert ["'spawn'" in message for message in figures["messages"]] == [True] * 5
    assert figures["statuses"] == [5, 0]
