"""A SPIR-V instruction, whose operands have the names and kinds that the grammar gives them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gcrun.spirv.opcodes import OPERANDS, PARAMETERS, Op


class Operand(NamedTuple):
    """A row of the grammar; see OPERANDS."""

    name: str
    form: str
    is_optional: bool
    is_repeated: bool


@functools.cache
def _parse(row: str) -> tuple[Operand, ...]:
    pairs = (each.rpartition(":") for each in row.split())
    return tuple(Operand(name, f.rstrip("?*"), "?" in f, "*" in f) for name, _, f in pairs)


def operands_of(op: int) -> tuple[Operand, ...]:
    """Any word of an instruction that is newer than the grammar may be an id."""
    return _parse(OPERANDS.get(op, "operands:i*"))


@functools.cache
def least_words(op: int) -> int:
    return sum(not (each.is_optional or each.is_repeated) for each in operands_of(op))


@functools.cache
def _positions(op: int) -> dict[str, int]:
    """Of the operands that are one word, always there and always in the same place."""
    found = {}
    for position, each in enumerate(operands_of(op)):
        if each.form == "s" or each.is_optional or each.is_repeated:
            break
        found[each.name] = position
        if each.form in PARAMETERS:
            break
    return found


def text_of(words: Sequence[int]) -> str:
    """The string literal that `words` start with."""
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


def words_of(text: str) -> tuple[int, ...]:
    data = text.encode()
    count = len(data) // 4 + 1
    return struct.unpack(f"<{count}I", data.ljust(4 * count, b"\0"))


def _split(
    operands: Sequence[Operand], words: Sequence[int], at: int = 0
) -> Iterator[tuple[Operand, int, int]]:
    """Each operand with its first word and its end. What an enumerant brings follows it."""
    for operand in operands:
        end = len(words) if operand.is_repeated else min(at + 1, len(words))
        while operand.form == "s" and end < len(words) and words[end - 1] >> 24:
            end += 1
        yield operand, at, end
        if operand.form in PARAMETERS and at < end:
            is_mask, forms = PARAMETERS[operand.form]
            chosen = [bit for bit in sorted(forms) if bit & words[at]] if is_mask else [words[at]]
            row = " ".join(forms.get(each, "") for each in chosen)
            for parameter, start, end in _split(_parse(row), words, at + 1):
                yield parameter, start, end
        at = end


class Instruction(NamedTuple):
    """Operands are attributes under the grammar's names, as in `load.pointer` or `chain.indexes`.

    A repeated one is a tuple, a string is text, and an optional one that is left out is None.
    """

    op: int
    args: tuple[int, ...]

    def __getattr__(self, name: str) -> Any:
        position = _positions(self.op).get(name)
        if position is not None:
            return self.args[position]
        operand, start, end = self._find(name)
        words = self.args[start:end]
        if operand.is_repeated:
            return words
        if not words:
            return None
        return text_of(words) if operand.form == "s" else words[0]

    def _find(self, name: str) -> tuple[Operand, int, int]:
        for found in _split(operands_of(self.op), self.args):
            if found[0].name == name:
                return found
        raise AttributeError(f"SPIR-V instruction {self.op} has no operand {name!r}")

    @property
    def result(self) -> int:
        """The id that it defines, or 0."""
        position = _positions(self.op).get("result")
        return 0 if position is None else self.args[position]

    @property
    def result_type(self) -> int:
        """The type of the value that it defines, or 0."""
        return self.args[0] if "result_type" in _positions(self.op) else 0

    @property
    def parameters(self) -> tuple[int, ...]:
        """The words after a decoration, an execution mode or an OpSpecConstantOp's opcode."""
        return self.args[len(operands_of(self.op)) :]

    @property
    def embedded(self) -> Instruction:
        """The instruction that an OpSpecConstantOp stands for."""
        return Instruction(self.opcode, (self.result_type, self.result, *self.parameters))

    @property
    def inputs(self) -> list[int]:
        """The ids that it uses, apart from the type of its result. Never a literal."""
        op, args = self.embedded if self.op == Op.SpecConstantOp else self
        return [
            word
            for operand, start, end in _split(operands_of(op), args)
            if operand.form in ("i", "ii", "il") and operand.name not in ("result", "result_type")
            for word in args[start : end : 2 if operand.form == "il" else 1]
        ]

    def with_operand(self, name: str, *words: int) -> Instruction:
        _, start, end = self._find(name)
        return Instruction(self.op, (*self.args[:start], *words, *self.args[end:]))
