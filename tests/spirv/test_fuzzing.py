"""Damaged SPIR-V gets a GCError: no other exception, no signal, no hang and no heap of memory."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("seed", "count", "flags"),
    [
        (0, 500, []),
        pytest.param(1_000, 20_000, [], marks=pytest.mark.nightly),
        pytest.param(100_000, 2_000, ["--device"], marks=pytest.mark.nightly),
    ],
    ids=["quick", "long", "through the driver"],
)
def test_the_reader_survives(seed, count, flags):
    command = [sys.executable, Path(__file__).with_name("fuzzer.py"), str(seed), str(count), *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout.splitlines()[-1:]}\n{done.stderr[-3000:]}"
    assert count / 100 < int(done.stdout.split()[-1]) < count  # some pass, and so go all the way
