"""The size of a launch, which may depend on a shader's parameters and scalar arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gcrun.bench.workloads.expressions import Expression
from gcrun.core.errors import GCError
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.kernel_state import as_groups
from gcrun.runtime.tensor import GCTensor

Params: TypeAlias = Mapping[str, Any]
# A rule is an expression, or a function of a dictionary: the parameters and the scalar arguments.
Rule: TypeAlias = str | Callable[[dict[str, Any]], Any]
Grid: TypeAlias = Rule | int | Sequence[int] | GCTensor
Task: TypeAlias = dict[str, Any]  # "params", and "groups" or "invocations"
Sizer: TypeAlias = Callable[[Params, dict[str, Any]], Task]


def as_function(rule: Any) -> Callable[[dict[str, Any]], Any]:
    if not (isinstance(rule, str) or callable(rule)):
        raise GCError(f"a restriction is an expression or a function, not {rule!r}")
    return Expression(rule) if isinstance(rule, str) else rule


def launch_size(groups: Grid | None, invocations: Grid | None) -> Sizer:
    """Fractions round up, so that "n / WG" covers n."""
    if (groups is None) == (invocations is None):
        raise GCError("give the size of the launch as either groups or invocations")
    unit, size = ("invocations", invocations) if groups is None else ("groups", groups)
    if isinstance(size, GCTensor | np.ndarray):  # a grid on the device is read once
        size = np.asarray(size).ravel().tolist()
    rule = as_function(size) if isinstance(size, str) or callable(size) else lambda _: size

    def task(params: Params, known: dict[str, Any]) -> Task:
        value: Any = rule({**known, **params})
        sides = value if isinstance(value, tuple | list) else [value]
        whole = [math.ceil(s) if isinstance(s, float) and math.isfinite(s) else s for s in sides]
        return {"params": params, unit: list(as_groups(whole))}

    return task


def workgroups(kernel: Kernel, task: Task, arguments: Mapping[str, Any]) -> Sequence[int]:
    return task.get("groups") or kernel.internal.covering(task["invocations"], arguments)
