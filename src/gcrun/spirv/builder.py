"""Adding declarations and instructions to a SPIR-V module."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from gcrun.spirv.instruction import Instruction, words_of
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Capability, Decoration, Op

_UNIQUE_TYPES = frozenset(
    {Op.TypeVoid, Op.TypeBool, Op.TypeInt, Op.TypeFloat, Op.TypeVector, Op.TypeFunction}
)
_BEFORE_NAMES = frozenset(
    {
        Op.Capability,
        Op.Extension,
        Op.ExtInstImport,
        Op.MemoryModel,
        Op.EntryPoint,
        Op.ExecutionMode,
        Op.ExecutionModeId,
        Op.String,
        Op.Source,
        Op.SourceContinued,
        Op.SourceExtension,
    }
)
_BEFORE_DECORATIONS = _BEFORE_NAMES | {Op.Name, Op.MemberName, Op.ModuleProcessed}


class Builder:
    """Methods return result ids. `emit` appends to `code`, which starts empty."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.code: list[Instruction] = []
        self._ids: Iterator[int] = itertools.count(module.bound)
        self._needs: set[Instruction] = set()
        self._names: list[Instruction] = []
        self._decorations: list[Instruction] = []
        self._globals: list[Instruction] = []
        self._types: dict[tuple[int, tuple[int, ...]], int] = {
            (each.op, each.args[1:]): each.result for each in module.all(*_UNIQUE_TYPES)
        }
        self._constants: dict[tuple[int, int], int] = {}
        self.uint = self.type(Op.TypeInt, 32, 0)

    def new_id(self) -> int:
        return next(self._ids)

    def type(self, op: Op, *operands: int) -> int:
        if (op, operands) not in self._types:
            self._types[op, operands] = self._declare(op, *operands)
        return self._types[op, operands]

    def _declare(self, op: Op, *operands: int) -> int:
        result = self.new_id()
        self._globals.append(Instruction(op, (result, *operands)))
        return result

    def global_value(self, op: Op, type_id: int, *operands: int) -> int:
        result = self.new_id()
        self._globals.append(Instruction(op, (type_id, result, *operands)))
        return result

    def constant(self, bits: int, type_id: int = 0) -> int:
        """A 32-bit constant, a uint unless told otherwise."""
        key = (type_id or self.uint, bits)
        if key not in self._constants:
            self._constants[key] = self.global_value(Op.Constant, *key)
        return self._constants[key]

    def decorate(self, target: int, decoration: Decoration, *operands: int) -> None:
        self._decorations.append(Instruction(Op.Decorate, (target, decoration, *operands)))

    def decorate_member(
        self, struct: int, member: int, decoration: Decoration, *operands: int
    ) -> None:
        self._decorations.append(
            Instruction(Op.MemberDecorate, (struct, member, decoration, *operands))
        )

    def emit(self, op: int, type_id: int, *operands: int) -> int:
        result = self.new_id()
        self.code.append(Instruction(op, (type_id, result, *operands)))
        return result

    def do(self, op: int, *operands: int) -> None:
        """Append an instruction as it is given."""
        self.code.append(Instruction(op, operands))

    def require(self, capability: Capability, extension: str = "") -> None:
        self._needs.add(Instruction(Op.Capability, (capability,)))
        if extension:
            self._needs.add(Instruction(Op.Extension, words_of(extension)))

    def redeclare(self, declaration: Instruction) -> None:
        """Put it after what has been declared so far. `build` must be given a head without it."""
        self._globals.append(declaration)

    def build(self, head: Iterable[Instruction] | None = None) -> Module:
        """The module with `code` as its code, and `head`, by default its own, before that."""
        module = self.module
        head = list(module.instructions[: module.code_start] if head is None else head)
        needs_at, names_at, decorations_at = (
            next(i for i, (op, _) in enumerate(head) if op not in before)
            for before in ({Op.Capability}, _BEFORE_NAMES, _BEFORE_DECORATIONS)
        )
        needs = self._needs.difference(module.all(Op.Capability, Op.Extension))
        head[decorations_at:decorations_at] = self._decorations
        head[names_at:names_at] = self._names
        head[needs_at:needs_at] = sorted(needs, reverse=True)  # capabilities come first
        data = module.assemble([*head, *self._globals, *self.code], self.new_id())
        return Module(data, module.name)
