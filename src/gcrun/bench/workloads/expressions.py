"""The arithmetic in which restrictions and grid sizes are written. It runs no other Python."""

from __future__ import annotations

import ast
import math
import numbers
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from simpleeval import EvalWithCompoundTypes, InvalidExpression, NameNotDefined

from gcrun.core.errors import GCError, did_you_mean


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*values: Any) -> Any:
        for value in values:
            if isinstance(value, str | tuple):
                raise GCError(f"{value!r} is not a number")
        return function(*values)

    return checked


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _on_numbers(operator.add),
    ast.Sub: _on_numbers(operator.sub),
    ast.Mult: _on_numbers(operator.mul),
    ast.Div: _on_numbers(operator.truediv),
    ast.FloorDiv: _on_numbers(operator.floordiv),
    ast.Mod: _on_numbers(operator.mod),
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = {function.__name__: _on_numbers(function) for function in (math.ceil, min, max)}
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Load, ast.Tuple, ast.Call, ast.UnaryOp, ast.BinOp, ast.Compare),
    *(ast.BoolOp, ast.And, ast.Or, *_OPERATORS),
)


class Expression:
    """Numbers, names, + - * / // %, comparisons, and, or, not, ceil, min, max and commas."""

    def __init__(self, text: str) -> None:
        self._text = text
        spelled = text.replace("&&", " and ").replace("||", " or ")
        try:
            self._tree = ast.parse(spelled.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise GCError(f"{text!r} is not an expression, such as 'WG * TILE <= 256'") from None
        if not all(isinstance(node, _SYNTAX) for node in ast.walk(self._tree)):
            raise GCError(
                f"{text!r} is more than numbers, names, + - * / // %, comparisons, and, or, not, "
                f"{', '.join(_FUNCTIONS)}"
            )
        self._evaluator = EvalWithCompoundTypes(_OPERATORS)
        self._evaluator.functions = _FUNCTIONS
        # Python's `a and b` is one of its operands; here, as in GLSL, it is true or false.
        either = self._evaluator.nodes[ast.BoolOp]
        self._evaluator.nodes[ast.BoolOp] = lambda node: bool(either(node))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        self._evaluator.names = values
        try:
            return self._evaluator.eval(self._text, self._tree)
        except NameNotDefined as error:
            why = f"{error.name} has no value.{did_you_mean(error.name, values)}"
        except (InvalidExpression, GCError, ArithmeticError, TypeError, ValueError) as error:
            why = str(error)
        except RecursionError:
            why = "it is nested too deeply"
        raise GCError(f"cannot work out {self._text!r}: {why}")


def number_or_text(text: str) -> int | float | str:
    word = text.strip()
    if re.fullmatch(r"-?(0|[1-9][0-9]*)", word):
        return int(word)
    return float(word) if re.fullmatch(r"-?[0-9]+\.[0-9]*", word) else word


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers and words among arguments and defines, for expressions to use."""
    items = {name: plain(value) for name, value in values.items()}
    return {
        name: number_or_text(value) if isinstance(value, str) else value
        for name, value in items.items()
        if isinstance(value, numbers.Real | str)
    }
