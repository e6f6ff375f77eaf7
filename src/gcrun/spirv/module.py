"""Reading a SPIR-V binary into instructions, and writing them back."""

from __future__ import annotations

import contextlib
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from gcrun.core.errors import GCError
from gcrun.spirv.instruction import Instruction, least_words
from gcrun.spirv.opcodes import Op, StorageClass

MAGIC = 0x07230203
_HEADER_WORDS = 5
MAX_BOUND = 0x3FFFFF  # the specification's universal limit

_TYPES = frozenset(op for op in Op if op.name.startswith("Type"))
_SOURCE_NOTES = frozenset(
    {Op.Source, Op.SourceContinued, Op.SourceExtension, Op.ModuleProcessed, Op.Line, Op.NoLine}
)
_MISREADINGS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)

Decorations = dict[int, tuple[int, ...]]


def is_spirv(data: bytes) -> bool:
    return data[:4] in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big"))


def damaged(name: str, why: str) -> GCError:
    return GCError(f"{name} is damaged SPIR-V: {why}. Compile it again, or pass the GLSL")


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
        _, version, generator, self.bound, reserved = words[:_HEADER_WORDS]
        self._header = (MAGIC, version, generator)
        self.version = (version >> 16 & 0xFF, version >> 8 & 0xFF)
        if self.version[0] != 1 or version & 0xFF0000FF or reserved or not self.bound:
            raise damaged(name, "its header is not valid")
        if self.bound > MAX_BOUND:
            raise damaged(name, f"its ids go up to {self.bound}, over the limit of {MAX_BOUND}")
        self.instructions = self._split(words)
        self._by_op: dict[int, list[Instruction]] = defaultdict(list)
        for each in self.instructions:
            self._by_op[each.op].append(each)
        for op, same in self._by_op.items():
            if min(len(args) for _, args in same) < least_words(op):
                raise damaged(name, "an instruction lacks its operands")
        self.names: dict[int, str] = {}
        self.member_names: dict[tuple[int, int], str] = {}
        self.decorations: dict[int, Decorations] = defaultdict(dict)
        self.member_decorations: dict[tuple[int, int], Decorations] = defaultdict(dict)
        self.declared: dict[int, Instruction] = {}  # all that has an id and precedes the code
        self.code_start = len(self.instructions)
        self._index()
        self.code = self.instructions[self.code_start :]  # the instructions of all functions
        self.types = [each for each in self.declared.values() if each.op in _TYPES]
        self.variables = {
            id_: each
            for id_, each in self.declared.items()
            if each.op in (Op.Variable, Op.UntypedVariableKHR)
        }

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
        for position, each in enumerate(self.instructions):
            if each.result:
                if each.op == Op.Function:
                    self.code_start = position
                    return
                self.declared[each.result] = each
            elif each.op == Op.Name:
                self.names[each.target] = each.name
            elif each.op == Op.MemberName:
                self.member_names[each.type, each.member] = each.name
            elif each.op == Op.Decorate:
                self.decorations[each.target][each.decoration] = each.parameters
            elif each.op == Op.MemberDecorate:
                member = (each.structure_type, each.member)
                self.member_decorations[member][each.decoration] = each.parameters
            elif each.op == Op.GroupDecorate:
                for target in each.targets:
                    self.decorations[target].update(self.decorations[each.decoration_group])
            elif each.op == Op.GroupMemberDecorate:
                for member in zip(each.targets[::2], each.targets[1::2], strict=False):
                    self.member_decorations[member].update(self.decorations[each.decoration_group])

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Within it, a reference that leads nowhere or to the wrong thing is damage."""
        try:
            yield
        except _MISREADINGS as error:
            raise damaged(self.name, "its declarations do not fit together") from error

    def all(self, *ops: int) -> list[Instruction]:
        """The instructions with any of these opcodes, opcode by opcode."""
        return [each for op in ops for each in self._by_op.get(op, ())]

    def code_with_lines(self) -> Iterator[tuple[int, Instruction]]:
        """Each instruction of `code` after the number of its source line, or 0."""
        line = 0
        for instruction in self.code:
            line = instruction.line if instruction.op == Op.Line else line
            yield line, instruction

    def pointee(self, variable: Instruction) -> int:
        """The type of what a variable holds."""
        is_typed = variable.op == Op.Variable
        held: int = self.declared[variable.result_type].type if is_typed else variable.data_type
        return held

    @cached_property
    def value_types(self) -> dict[int, int]:
        """The type of each value, by id."""
        typed = (same for same in self._by_op.values() if same[0].result_type)
        return {each.result: each.result_type for same in typed for each in same}

    @cached_property
    def prints(self) -> list[Instruction]:
        """The calls of debugPrintfEXT."""
        imports = self.all(Op.ExtInstImport)
        sets = {each.result for each in imports if each.name == "NonSemantic.DebugPrintf"}
        return (
            [each for each in self.code if each.op == Op.ExtInst and each.set in sets]
            if sets
            else []
        )

    @cached_property
    def private_types(self) -> Counter[int]:
        """How many variables of each type an invocation has; 0 for the type of a mere value."""
        own = (StorageClass.Private, StorageClass.Function)
        variables = self.all(Op.Variable, Op.UntypedVariableKHR)
        held = Counter[int]()
        for each in variables:
            if each.storage_class in own:
                # glslang declares one of these for each look-up in a constant table.
                held[self.pointee(each)] += self.names.get(each.result) != "indexable"
        values = self.all(Op.Load, Op.ConstantNull, Op.Undef, Op.ConstantCompositeReplicateEXT)
        held.update({each.result_type: 0 for each in values})
        return held

    def assemble(self, instructions: Iterable[Instruction], bound: int | None = None) -> bytes:
        """A binary with this module's header and the given instructions."""
        words = [*self._header, bound or self.bound, 0]
        for op, args in instructions:
            words.append((len(args) + 1) << 16 | op)
            words.extend(args)
        return struct.pack(f"<{len(words)}I", *words)

    def without_source(self) -> list[Instruction]:
        """The instructions less source text and line numbers. Names stay."""
        return [each for each in self.instructions if each.op not in _SOURCE_NOTES]
