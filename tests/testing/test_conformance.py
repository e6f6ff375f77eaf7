"""The suite of `gcrun validate`, a test for each case."""

import pytest

from gcrun.testing.conformance import all_cases

CASES = [
    pytest.param(case, id=case.name, marks=getattr(pytest.mark, case.mode)) for case in all_cases()
]


@pytest.mark.parametrize("case", CASES)
def test_case(gc_device, gc_seed, case):
    case.run(gc_device, gc_seed)
