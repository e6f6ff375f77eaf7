"""Reading a SPIR-V binary into instructions, and writing them back."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gcrun.core.errors import GCError
from gcrun.shader.opcodes import Op

MAGIC = 0x07230203
_HEADER_WORDS = 5
_MAX_BOUND = 0x3FFFFF  # the specification's universal limit

_TYPES = frozenset({*range(Op.TypeVoid, Op.TypeFunction + 1), Op.TypeCooperativeMatrixKHR})
_VALUES = frozenset({Op.Undef, Op.Variable, *range(Op.ConstantTrue, Op.SpecConstantOp + 1)})
_SOURCE_NOTES = frozenset(
    {Op.Source, Op.SourceContinued, Op.SourceExtension, Op.ModuleProcessed, Op.Line, Op.NoLine}
)


class Instruction(NamedTuple):
    op: int
    args: tuple[int, ...]


Decorations = dict[int, tuple[int, ...]]


def is_spirv(data: bytes) -> bool:
    return data[:4] in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big"))


def damaged(name: str, why: str) -> GCError:
    return GCError(f"{name} is damaged SPIR-V: {why}. Compile it again, or pass the GLSL")


def text_of(words: Sequence[int]) -> str:
    """The string literal that `words` start with."""
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode(errors="replace")


def words_of(text: str) -> tuple[int, ...]:
    data = text.encode()
    count = len(data) // 4 + 1
    return struct.unpack(f"<{count}I", data.ljust(4 * count, b"\0"))


class Module:
    """A module's instructions, with its names, decorations and declarations indexed by id."""

    def __init__(self, data: bytes, name: str) -> None:
        if not is_spirv(data):
            raise damaged(name, "it does not start with the magic number")
        if len(data) % 4 or len(data) <= 4 * _HEADER_WORDS:
            raise damaged(name, f"it is cut short at {len(data)} bytes")
        order = "<" if data[0] == MAGIC & 0xFF else ">"
        words = struct.unpack(f"{order}{len(data) // 4}I", data)
        self.name = name
        self.version = (words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF)
        self.bound = words[3]
        if self.version[0] != 1 or words[1] & 0xFF0000FF or not 0 < self.bound <= _MAX_BOUND:
            raise damaged(name, "its header is not valid")
        self._header = words[:_HEADER_WORDS]
        self.instructions = self._split(words)
        self.names: dict[int, str] = {}
        self.member_names: dict[tuple[int, int], str] = {}
        self.decorations: dict[int, Decorations] = defaultdict(dict)
        self.member_decorations: dict[tuple[int, int], Decorations] = defaultdict(dict)
        self.declared: dict[int, Instruction] = {}  # types, constants and global variables
        self.code_start = len(self.instructions)
        try:
            self._index()
        except IndexError:
            raise damaged(name, "an instruction lacks its operands") from None

    def _split(self, words: tuple[int, ...]) -> list[Instruction]:
        instructions = []
        at = _HEADER_WORDS
        while at < len(words):
            end = at + (words[at] >> 16)
            if end == at or end > len(words):
                raise damaged(self.name, f"the instruction at byte {4 * at} is cut short")
            instructions.append(Instruction(words[at] & 0xFFFF, words[at + 1 : end]))
            at = end
        last = next((op for op, _ in reversed(instructions) if op not in _SOURCE_NOTES), None)
        if last not in (Op.FunctionEnd, Op.ExtInst):
            raise damaged(self.name, "it ends before its code does")
        return instructions

    def _index(self) -> None:
        for position, instruction in enumerate(self.instructions):
            op, args = instruction
            if op == Op.Function:
                self.code_start = position
                return
            if op == Op.Name:
                self.names[args[0]] = text_of(args[1:])
            elif op == Op.MemberName:
                self.member_names[args[0], args[1]] = text_of(args[2:])
            elif op == Op.Decorate:
                self.decorations[args[0]][args[1]] = args[2:]
            elif op == Op.MemberDecorate:
                self.member_decorations[args[0], args[1]][args[2]] = args[3:]
            elif op == Op.GroupDecorate:
                for target in args[1:]:
                    self.decorations[target].update(self.decorations[args[0]])
            elif op == Op.GroupMemberDecorate:
                for member in zip(args[1::2], args[2::2], strict=False):
                    self.member_decorations[member].update(self.decorations[args[0]])
            elif op in _TYPES:
                self.declared[args[0]] = instruction
            elif op in _VALUES:
                self.declared[args[1]] = instruction

    @property
    def code(self) -> list[Instruction]:
        """The instructions of all functions."""
        return self.instructions[self.code_start :]

    def code_with_lines(self) -> Iterator[tuple[int, Instruction]]:
        """Each instruction of `code` after the number of its source line, or 0."""
        line = 0
        for instruction in self.code:
            line = instruction.args[1] if instruction.op == Op.Line else line
            yield line, instruction

    def is_type(self, id_: int) -> bool:
        return id_ in self.declared and self.declared[id_].op in _TYPES

    def operands(self, op: Op) -> list[tuple[int, ...]]:
        """The operands of each `op` that stands before the code."""
        return [args for found, args in self.instructions[: self.code_start] if found == op]

    def assemble(self, instructions: Iterable[Instruction], bound: int | None = None) -> bytes:
        """A binary with this module's header and the given instructions."""
        words = list(self._header)
        words[3] = bound or self.bound
        for op, args in instructions:
            words.append((len(args) + 1) << 16 | op)
            words.extend(args)
        return struct.pack(f"<{len(words)}I", *words)

    def without_source(self) -> list[Instruction]:
        """The instructions less source text and line numbers. Names stay."""
        return [each for each in self.instructions if each.op not in _SOURCE_NOTES]
