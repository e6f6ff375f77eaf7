"""Whether it matters to a shader that two of its buffers are the same memory."""

from __future__ import annotations

from gcrun.shader.compiler import Shader
from gcrun.spirv.interface import Slot
from gcrun.spirv.opcodes import Op
from gcrun.spirv.usage import INDEXING, LOADS


def may_interfere(shader: Shader, first: Slot, second: Slot) -> bool:
    """False where a copy of the one that is only read gives a result that is right for both.

    That is so if each invocation has read all of it before it writes the other, as in
    `y[i] = x[i + 1]`: to see another invocation's write would be a race.
    """
    if first.writable == second.writable:
        return first.writable
    source, target = (second, first) if first.writable else (first, second)
    reads, writes = _accesses(shader, source), _accesses(shader, target, loads=False)
    if not reads or not writes:
        return False
    if reads[-1] > writes[0]:
        return True
    code = shader.module.code
    if any(each.op == Op.Function for each in code[reads[0] : writes[-1]]):
        return True
    start = max(at for at in range(reads[0]) if code[at].op == Op.Function)
    if code[start].result != shader.interface.entry_id:
        return True  # a function may be called twice
    labels = {each.result: at for at, each in enumerate(code) if each.op == Op.Label}
    loops = (each for each in code[start : reads[-1]] if each.op == Op.LoopMerge)
    return any(labels[loop.merge_block] > writes[0] for loop in loops)


def _accesses(shader: Shader, slot: Slot, *, loads: bool = True) -> list[int]:
    """The positions in the code at which the slot's memory is used."""
    variables = {block.variable for block in slot.blocks}
    roots = shader.interface.usage.roots
    pointers = {pointer for pointer, (variable, _) in roots.items() if variable in variables}
    ignored = {*INDEXING, Op.ArrayLength, *(() if loads else LOADS)}
    return [
        at
        for at, each in enumerate(shader.module.code)
        if each.op not in ignored
        and not pointers.isdisjoint(each.args)
        and not pointers.isdisjoint(each.inputs)
    ]
