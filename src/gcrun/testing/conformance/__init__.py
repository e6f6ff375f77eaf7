"""The conformance suite: every built-in operator against ACL's answers and the NumPy references."""

from __future__ import annotations

from gcrun.testing.conformance import elementwise, golden, images, matmul, movement, reduction
from gcrun.testing.conformance.case import Case


def all_cases() -> list[Case]:
    """Every case of every mode, the most basic first."""
    return [
        *movement.cases(),
        *elementwise.cases(),
        *reduction.cases(),
        *matmul.cases(),
        *images.cases(),
        *golden.cases(),
    ]
