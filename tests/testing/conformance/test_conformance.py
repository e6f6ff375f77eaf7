"""The suite of `gcrun validate`, a test for each case."""

import re

import pytest

from gcrun.testing.conformance import all_cases

# Most arithmetic cases have a pipeline of their own, which a software driver is slow to build.
# Precommit runs those that share few, and one in SAMPLE of the other golden cases. Nightly runs
# the rest, and so does .ci/run, through `gcrun validate`.
SAMPLE = 40
CHEAP = re.compile(
    "round_trip|interleave|transpose|reshape|cast|fusion"
    "|add/type=f32|gemm/small|gemm/golden/gemm_f32|gemmlowp/type=u8:staged=False"
)


def mode_of(index, case):
    sampled = "/golden/" in case.name and index % SAMPLE == 0
    return case.mode if sampled or CHEAP.match(case.name) else "nightly"


CASES = [
    pytest.param(case, id=case.name, marks=getattr(pytest.mark, mode_of(index, case)))
    for index, case in enumerate(all_cases())
]


@pytest.mark.parametrize("case", CASES)
def test_case(gc_device, gc_seed, case):
    case.run(gc_device, gc_seed)
