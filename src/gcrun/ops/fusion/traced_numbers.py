"""Stand-ins for the numbers that a fused function is called with.

Arithmetic on one goes on a tape, which every call replays with its own numbers. Whatever else the
function learns of a number, as in `if s > 0` or `range(n)`, goes there with its outcome. A trace
serves a call only if all those outcomes are the same again.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gcrun.core.variables import Numbers, Variable, exact

NUMBER_TYPES = frozenset({int, float, np.float16, np.float32, np.float64, np.int32, np.int64})
_PLAIN_OPERANDS = (numbers.Number, np.bool_, str)


class _TapeEntry(NamedTuple):
    function: Callable[..., Any]
    operands: Sequence[int]  # positions among the arguments and the earlier entries
    aspect: Callable[[Any], Hashable]  # what the trace knows of the result: its type or its value
    outcome: Hashable


class Tape:
    def __init__(self, arguments: Sequence[Any]) -> None:
        self.values = list(arguments)  # as in the call that was traced
        self.is_open = True
        self.stand_ins = [TracedNumber(self, position) for position in range(len(arguments))]
        self._entries: list[_TapeEntry] = []

    def replay(self, arguments: Sequence[Any]) -> Numbers | None:
        """The numbers of a call with these arguments, or None if it would take another course."""
        values = list(arguments)
        for function, operands, aspect, outcome in self._entries:
            try:
                values.append(function(*[values[position] for position in operands]))
            except Exception:  # a new trace raises it again, from the user's own line
                return None
            if aspect(values[-1]) != outcome:
                return None
        return {self: values}

    def observe(self, function: Callable[..., Any], *operands: Any) -> Any:
        """The plain result of `function`, on which the trace depends from now on."""
        return self._enter(function, operands, function(*map(_plain, operands)), exact)

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A stand-in for the result of `function`, if that is a number like the arguments."""
        result = function(*map(_plain, operands))
        if not self.is_open or type(result) not in NUMBER_TYPES:
            return self._enter(function, operands, result, exact)
        self._enter(function, operands, result, type)
        return TracedNumber(self, len(self.values) - 1)

    def _enter(
        self, function: Callable[..., Any], operands: Sequence[Any], result: Any, aspect: Any
    ) -> Any:
        if self.is_open:
            positions = [*map(self._position, operands)]
            self._entries.append(_TapeEntry(function, positions, aspect, aspect(result)))
            self.values.append(result)
        return result

    def _position(self, operand: Any) -> int:
        if type(operand) is TracedNumber and operand.tape is self:
            return operand.position
        constant = _plain(operand)
        self._enter(lambda: constant, (), constant, type)
        return len(self.values) - 1


def _plain(value: Any) -> Any:
    return value.tape.values[value.position] if type(value) is TracedNumber else value


class TracedNumber(Variable):
    """To `isinstance` it is the number's own type, and after the trace it is just that number."""

    __array_ufunc__ = None

    def __init__(self, tape: Tape, position: int) -> None:
        super().__init__(lambda given: given.get(tape, tape.values)[position])
        self.tape, self.position = tape, position

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(_plain(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.tape.observe(exact, self)
        return getattr(_plain(self), name)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("NumPy needs the number itself")


def _method(function: Callable[..., Any], *, observes: bool, reflected: bool = False) -> Any:
    def method(self: TracedNumber, *others: Any) -> Any:
        if any(isinstance(each, np.ndarray) for each in others):
            self.__array__()
        if not all(isinstance(_plain(each), _PLAIN_OPERANDS) for each in others):
            return NotImplemented
        enter = self.tape.observe if observes else self.tape.compute
        return enter(function, *others, self) if reflected else enter(function, self, *others)

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs"):
    _function = getattr(operator, _name)
    setattr(TracedNumber, f"__{_name}__", _method(_function, observes=False))
    setattr(TracedNumber, f"__r{_name}__", _method(_function, observes=False, reflected=True))
for _function in (
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne, operator.index),
    *(bool, int, float, round, hash, str, repr, format, math.floor, math.ceil, math.trunc),
):
    setattr(TracedNumber, f"__{_function.__name__}__", _method(_function, observes=True))
