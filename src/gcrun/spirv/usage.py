"""Which global variables a module's code reads and writes."""

from __future__ import annotations

from gcrun.spirv.instruction import operands_of
from gcrun.spirv.module import Module
from gcrun.spirv.notes import note_sets
from gcrun.spirv.opcodes import Op, StorageClass


def _through_pointer(word: str) -> frozenset[int]:
    named = (op for op in Op if word in op.name)
    return frozenset(op for op in named if any(each.name == "pointer" for each in operands_of(op)))


LOADS = _through_pointer("Load")
STORES = _through_pointer("Store")
ATOMICS = _through_pointer("Atomic") - LOADS - STORES  # those that both read and write
INDEXING = frozenset({Op.AccessChain, Op.InBoundsAccessChain})
WHOLE = -1
_DESCRIPTORS = -2  # all of an array of blocks, whose first index is not that of a member


def _start(module: Module, id_: int) -> int:
    variable = module.variables[id_]
    if variable.storage_class not in (StorageClass.Uniform, StorageClass.StorageBuffer):
        return WHOLE
    held = module.declared[module.pointee(variable)].op
    return _DESCRIPTORS if held in (Op.TypeArray, Op.TypeRuntimeArray) else WHOLE


class Usage:
    """Sets of variable ids. A pointer that goes anywhere unknown counts as read and written.

    `read` and `written` say which members are: by the id of the constant index, or WHOLE.
    `roots` has the variable and the member that each known pointer leads to.
    """

    def __init__(self, module: Module) -> None:
        self.used: set[int] = set()
        self.read: dict[int, set[int]] = {}
        self.written: dict[int, set[int]] = {}
        self.roots = {id_: (id_, _start(module, id_)) for id_ in module.variables}
        known = self.roots.keys()
        notes = note_sets(module)
        for each in module.code:
            if known.isdisjoint(each.args):
                continue
            if each.op in INDEXING or each.op in (Op.PtrAccessChain, Op.CopyObject):
                base, *indexes = each.inputs
                if base in known:
                    variable, member = self.roots[base]
                    for index in indexes[:2] if each.op in INDEXING else ():
                        member = {_DESCRIPTORS: WHOLE, WHOLE: index}.get(member, member)
                    self.roots[each.result] = (variable, member)
                    self.used.add(variable)
            elif each.op == Op.ArrayLength:
                self._note(each.structure)
            elif each.op in LOADS:
                self._note(each.pointer, read=True)
            elif each.op in STORES:
                self._note(each.pointer, written=True)
                self._escape(*each.inputs[1:])
            elif each.op == Op.CopyMemory:
                self._note(each.target, written=True)
                self._note(each.source, read=True)
            elif each.op != Op.ExtInst or each.set not in notes:
                self._escape(*each.inputs)
        for phi in module.all(Op.Phi):  # it may name a pointer that is defined after it
            self._escape(*phi.inputs)

    def _escape(self, *ids: int) -> None:
        for id_ in ids:
            self._note(id_, read=True, written=True)

    def _note(self, pointer: int, *, read: bool = False, written: bool = False) -> None:
        if pointer not in self.roots:
            return
        variable, member = self.roots[pointer]
        self.used.add(variable)
        if read:
            self.read.setdefault(variable, set()).add(max(member, WHOLE))
        if written:
            self.written.setdefault(variable, set()).add(max(member, WHOLE))
