"""Naming a place in a buffer or in the source."""

from __future__ import annotations

from typing import TypedDict

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.shader.compiler import Shader
from gcrun.shader.packing import Grid, leaves
from gcrun.spirv.slots import Block, Slot
from gcrun.spirv.types import ArrayOf, Member, member_at, path_within
from gcrun.spirv.usage import LOADS, STORES


class Where(TypedDict, total=False):
    line: str
    code: str


def source_line(shader: Shader, number: int) -> Where:
    """The `line` and `code` of a finding, where the shader has source."""
    if shader.source is None or not number:
        return {}
    line = shader.source.line(number)
    return {"line": str(line), "code": line.text.strip()[:200]}


def access_lines(shader: Shader, slot: Slot, *, store: bool) -> set[int]:
    """The lines that store to a slot, or load from it. Atomic changes count as neither."""
    variables, roots = {block.variable for block in slot.blocks}, shader.interface.usage.roots
    return {
        line
        for line, each in shader.module.code_with_lines()
        if each.op in (STORES if store else LOADS) and roots.get(each.pointer, (0,))[0] in variables
    }


def only_access(shader: Shader, slot: Slot, *, store: bool) -> int:
    """The line of `access_lines` if there is just one; else 0."""
    lines = access_lines(shader, slot, store=store)
    return lines.pop() if len(lines) == 1 else 0


def main_block(slot: Slot) -> Block:
    """Of the blocks on a binding, the one that the code writes, or else uses."""
    return max(slot.blocks, key=lambda block: (bool(block.written), block.used))


def element_at(slot: Slot, offset: int) -> tuple[str, str, int | None]:
    """For a byte of a binding: the member's name, the whole path to it, and the index."""
    block = main_block(slot)
    path, index = path_within(block.type, offset)
    name = f"{block.instance}.{member_at(block.type, offset).name}".lstrip(".")
    return name, (block.instance + path).lstrip("."), index


def number_bytes(member: Member, size: int) -> Array:
    """Which of a binding's bytes hold the member's numbers, and are not padding."""
    mask = np.zeros(size, np.uint8)
    kind, count = member.type, 0
    if isinstance(kind, ArrayOf) and kind.length is None:
        count = max(size - member.offset, 0) // kind.stride
    if member.offset + kind.size <= size:
        for _, scalar, grid in leaves(kind, Grid(member.offset), count):
            grid.nested(scalar.size, 1).view(mask, mask.dtype)[...] = 1
    return mask.view(bool)
