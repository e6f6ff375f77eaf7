"""The golden vectors as cases: gcrun's operators against ACL's own answers."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gcrun import ops, reference
from gcrun.core.dtypes import Array
from gcrun.runtime.tensor import GCTensor
from gcrun.testing.conformance.case import Case, CaseContext
from gcrun.testing.data.golden import GoldenCase, golden_cases
from gcrun.testing.validation.gemm_bound import gemm_tolerance
from gcrun.testing.validation.report import ValidationError
from gcrun.testing.validation.tolerances import AbsoluteTolerance
from gcrun.testing.validation.validator import compare, validate

_FUNCTIONS = {"min": "minimum", "max": "maximum", "gemm_mixed_precision": "gemm"}
_PLAIN_OPTIONS = (
    *("policy", "scale", "rounding", "alpha", "beta"),
    *("a_offset", "b_offset", "int_by", "block", "transposed"),
)


def cases() -> Iterator[Case]:
    for case in golden_cases():
        if case.op != "compare":
            name = f"{_FUNCTIONS.get(case.op, case.op)}/golden/{case.id}"
            yield Case(name, "precommit", functools.partial(_run, case))


def _options(case: GoldenCase) -> dict[str, Any]:
    options = {name: case.fields.get(name) for name in _PLAIN_OPTIONS}
    options |= {"activation": case.activation, "output_stage": case.output_stage}
    if case.op != "gemmlowp":
        options["out_qinfo"] = case.qinfo("out")
    if case.op == "interleave_blocked":
        options["crop"] = True
    if case.op == "reshape":
        options["shape"] = tuple(case.fields["out_shape"])
    return {name: value for name, value in options.items() if value is not None}


def _run(case: GoldenCase, context: CaseContext) -> None:
    function, options = _FUNCTIONS.get(case.op, case.op), _options(case)
    inputs = [context.tensor(array, case.qinfo(f"in{i}")) for i, array in enumerate(case.inputs)]
    third = {"c" if function == "gemm" else "bias": inputs.pop()} if len(inputs) == 3 else {}
    out = context.output(case.expected, options.get("out_qinfo"))
    getattr(ops, function)(*inputs, **third, **options, out=out)
    if function == "gemm":
        _judge_product(case, out, options)
    elif case.data_type.is_float:
        validate(out, _with_overflow(case, options), **case.tolerance)
    else:
        _judge_integers(case, out)


def _judge_product(case: GoldenCase, result: GCTensor, options: dict[str, Any]) -> None:
    """ACL sums F16 in F16, so its answer binds only where the true product would pass too."""
    exact = reference.gemm(*case.inputs, **options)
    validate(result, exact, gemm_tolerance(*case.inputs, **options))
    rounded = exact.astype(result.dtype)
    if result.dtype != np.float16 or compare(rounded, case.expected, **case.tolerance):
        validate(result, case.expected, **case.tolerance)


def _with_overflow(case: GoldenCase, options: dict[str, Any]) -> Array:
    """ACL's answer, but a float sum overflows to infinity even when told to saturate."""
    if case.op not in ("add", "sub") or not case.fields.get("reference_only"):
        return case.expected
    ieee = getattr(reference, case.op)(*case.inputs, **options)
    return np.where(np.isinf(ieee), ieee, case.expected)


def _judge_integers(case: GoldenCase, result: GCTensor) -> None:
    """Exact, except by 1 on as many elements as lie next to a rounding boundary."""
    near_ties = case.fields.get("near_ties", 0)
    validate(result, case.expected, AbsoluteTolerance(1 if near_ties else 0))
    if near_ties and (report := compare(result, case.expected)).count > near_ties:
        raise ValidationError(f"only {near_ties} near ties may move, but {report}")
