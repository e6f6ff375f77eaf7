"""The arithmetic in which restrictions and grid sizes are written. It runs no other Python."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from gcrun.core.errors import GCError, did_you_mean

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"ceil": math.ceil, "min": min, "max": max}


class Expression:
    """Numbers, names, + - * / // %, comparisons, and, or, not, ceil, min, max and commas."""

    def __init__(self, text: str) -> None:
        self._text = text
        spelled = re.sub(r"\|\|", " or ", text.replace("&&", " and "))
        try:
            self._tree = ast.parse(spelled.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise GCError(f"{text!r} is not an expression, such as 'WG * TILE <= 256'") from None

    def __call__(self, values: Mapping[str, Any]) -> Any:
        try:
            return _evaluate(self._tree, values)
        except (GCError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
            raise GCError(f"cannot work out {self._text!r}: {error}") from None


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    def number(child: ast.expr) -> Any:
        if isinstance(value := _evaluate(child, values), str | tuple):
            raise GCError(f"{value!r} is not a number")
        return value

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            if name not in values:
                raise GCError(f"{name} has no value.{did_you_mean(name, values)}")
            return values[name]
        case ast.Tuple(items):
            return tuple(map(number, items))
        case ast.UnaryOp(ast.Not(), operand):
            return not _evaluate(operand, values)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](number(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](number(left), number(right))
        case ast.BoolOp(op, operands):
            combined = all if isinstance(op, ast.And) else any
            return combined(_evaluate(operand, values) for operand in operands)
        case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
            sides = [_evaluate(side, values) for side in (left, *rest)]
            return all(_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*map(number, arguments))
    raise GCError(
        f"{ast.unparse(node)} is more than numbers, names, + - * / // %, comparisons, and, or, "
        f"not, {', '.join(_FUNCTIONS)}"
    )
