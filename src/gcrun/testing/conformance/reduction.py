"""Cases for reductions, softmax and norms: along rows, down columns, and on a line that is cut."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from gcrun import ops, reference
from gcrun.core.dtypes import as_data_type
from gcrun.testing.conformance.case import Case, CaseContext, for_each
from gcrun.testing.data.dataset import Dataset, make
from gcrun.testing.data.fills import fill
from gcrun.testing.validation.reduction_bounds import operator_tolerance
from gcrun.testing.validation.validator import validate

_ROWS = make("shape", [(5, 67)]) * make("axis", -1)
_COLUMNS = make("shape", [(3, 41, 12), (1, 37, 5)]) * make("axis", 1)
_LONG = make("shape", [(70_001,)]) * make("axis", -1)
_F32, _F16 = make("type", "f32"), make("type", "f16")
_PRECOMMIT = {
    "sum": _F32 * (_ROWS + _COLUMNS + _LONG),
    "mean": _F16 * _ROWS,
    "max": _F32 * _ROWS,
    "min": make("type", "s32") * _COLUMNS,
    "argmax": _F32 * (_LONG + _COLUMNS),
    "argmin": make("type", "s32") * _ROWS,
    "softmax": _F32 * _LONG + _F16 * _ROWS,
    "layer_norm": _F32 * _ROWS,
    "rms_norm": _F32 * _ROWS,
}


def cases() -> Iterator[Case]:
    for op, precommit in _PRECOMMIT.items():
        types = ["f32", "f16", "bf16"] + ["u8"] * (op != "softmax" and not op.endswith("norm"))
        lines: Dataset = _ROWS + _LONG if op.endswith("norm") else _ROWS + _COLUMNS + _LONG
        rows = (make("type", types) * lines).with_mode("nightly") + precommit
        yield from for_each(op, rows, _reduce(op))


def _reduce(op: str) -> Callable[..., None]:
    def body(context: CaseContext, type: str, shape: tuple[int, ...], axis: int) -> None:
        span = {"low": -2, "high": 3} if as_data_type(type).is_float else {}
        shapes = [shape] + [shape[-1:]] * {"layer_norm": 2, "rms_norm": 1}.get(op, 0)
        arrays = [fill(each, type, seed=context.rng, **span) for each in shapes]
        options: dict[str, Any] = {} if op.endswith("norm") else {"axis": axis}
        result = getattr(ops, op)(*map(context.tensor, arrays), **options)
        expected = getattr(reference, op)(*arrays, **options)
        validate(result, expected, operator_tolerance(op, *arrays, **options))

    return body
