"""Which global variables a module's code reads and writes."""

from __future__ import annotations

from collections.abc import Collection

from gcrun.shader.opcodes import Op
from gcrun.shader.spirv import Module

CHAINS = frozenset({Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain, Op.CopyObject})
LOADS = frozenset(
    {
        Op.Load,
        Op.AtomicLoad,
        Op.CooperativeMatrixLoadKHR,
        Op.CooperativeMatrixLoadNV,
        Op.CooperativeMatrixLoadTensorNV,
    }
)
STORES = frozenset(
    {
        Op.Store,
        Op.AtomicStore,
        Op.CooperativeMatrixStoreKHR,
        Op.CooperativeMatrixStoreNV,
        Op.CooperativeMatrixStoreTensorNV,
    }
)
# Those that read and write. The last three are min, max and add of floats.
ATOMICS = frozenset({*range(Op.AtomicExchange, Op.AtomicXor + 1), 5614, 5615, 6035})
# These have literal operands, which could be mistaken for ids, and take no pointer.
_LITERALS = frozenset(
    {
        Op.Line,
        Op.Function,
        Op.Variable,
        Op.CompositeExtract,
        Op.CompositeInsert,
        Op.VectorShuffle,
        Op.LoopMerge,
        Op.SelectionMerge,
        Op.BranchConditional,
        Op.Switch,
    }
)
WHOLE = -1


class Usage:
    """Sets of variable ids. A pointer that goes anywhere unknown counts as read and written.

    `written` also says which members are: by the id of the constant that indexes them, or WHOLE.
    """

    def __init__(self, module: Module, variables: Collection[int]) -> None:
        self.used: set[int] = set()
        self.read: set[int] = set()
        self.written: dict[int, set[int]] = {}
        self._roots = {variable: (variable, WHOLE) for variable in variables}
        for op, args in module.code:
            if op in CHAINS:
                if args[2] in self._roots:
                    variable, member = self._roots[args[2]]
                    if member == WHOLE and len(args) > 3 and op != Op.PtrAccessChain:
                        member = args[3]
                    self._roots[args[1]] = (variable, member)
                    self.used.add(variable)
            elif op == Op.ArrayLength:
                self._note(args[2])
            elif op in LOADS:
                self._note(args[2], read=True)
            elif op in STORES:
                self._note(args[0], written=True)
                self._note(args[1], read=True, written=True)
            elif op not in _LITERALS:
                for word in args[4:] if op == Op.ExtInst else args:
                    if word in self._roots:
                        self._note(word, read=True, written=True)

    def _note(self, pointer: int, *, read: bool = False, written: bool = False) -> None:
        if pointer not in self._roots:
            return
        variable, member = self._roots[pointer]
        self.used.add(variable)
        if read:
            self.read.add(variable)
        if written:
            self.written.setdefault(variable, set()).add(member)
