import pytest

from gcrun import GCError
from gcrun.bench.workloads.expressions import Expression


def test_expressions_are_arithmetic_only():
    known = {"A": 6, "T": "vec4"}
    assert Expression("1 < A % 4 <= 2 && (T == 'vec4' || 1 / 0) and not -A > 0")(known)
    assert Expression("ceil(A / 4), max(A // 4, 0)")(known) == (2, 1)
    assert Expression("64 * (A or 0)")(known) == 64
    for text in (
        "open('x')",
        "A.real",
        "T * 9",
        "9 ** 9",
        "[A]",
        "A +",
        "A / 0",
        "A if A else 1",
        "int(A)",
    ):
        with pytest.raises(GCError):
            Expression(text)(known)
