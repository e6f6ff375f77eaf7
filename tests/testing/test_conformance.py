"""The suite of `gcrun validate`, a test for each case."""

import pytest

from gcrun.testing.conformance import all_cases

# Nearly every elementwise case has a pipeline of its own, which a software driver takes 0.2 s to
# build. Of those, precommit runs F32 addition and one golden case in SAMPLE; nightly runs the rest.
SAMPLE = 5
ELEMENTWISE = {
    *("add", "sub", "mul", "div", "minimum", "maximum"),
    *("squared_diff", "pow", "prelu", "activation"),
}


def mode_of(index, case):
    family, _, rest = case.name.partition("/")
    if family not in ELEMENTWISE or case.name.startswith("add/type=f32"):
        return case.mode
    return case.mode if rest.startswith("golden/") and index % SAMPLE == 0 else "nightly"


CASES = [
    pytest.param(case, id=case.name, marks=getattr(pytest.mark, mode_of(index, case)))
    for index, case in enumerate(all_cases())
]


@pytest.mark.parametrize("case", CASES)
def test_case(gc_device, gc_seed, case):
    case.run(gc_device, gc_seed)
