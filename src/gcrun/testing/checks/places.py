"""Naming a place in a buffer or in the source."""

from __future__ import annotations

from typing import NamedTuple, TypedDict

import numpy as np

from gcrun.backends.protocol import ImageView, TexelView
from gcrun.core.dtypes import Array
from gcrun.shader.compiled import Shader
from gcrun.shader.packing import Grid, leaves
from gcrun.spirv.opcodes import Op
from gcrun.spirv.slots import Block, Slot
from gcrun.spirv.types import ArrayOf, Member, member_at, path_within
from gcrun.spirv.usage import LOADS, STORES
from gcrun.testing.checks.waivers import COMMENT

_CODE_LENGTH = 200
_IMAGE_QUERIES = {op for op in Op if op.name.startswith("ImageQuery")}


class Where(TypedDict, total=False):
    line: str
    code: str


class OtherLine(TypedDict, total=False):
    other_line: str
    other_code: str


class Place(NamedTuple):
    """A member's or a variable's name, the whole path to a byte of it, and the first index."""

    name: str
    path: str
    element: int | None


class Target(NamedTuple):
    """What one descriptor of a slot is bound to. `view` is that of an image or of texels."""

    slot: Slot
    element: int = 0
    view: ImageView | TexelView | None = None

    def at(self, offset: int, variable: int = 0) -> Place:
        """For a byte of the binding, as the block `variable` has it, or else the main one."""
        slot, view = self.slot, self.view
        index = f"[{self.element}]" * slot.is_array
        if isinstance(view, TexelView):
            texel = offset // view.format.size
            return Place(slot.name, f"{slot.name}{index}[{texel}]", texel)
        if view:
            spec, offset = view.spec, offset + view.range.offset
            level = max(each for each in range(spec.levels) if spec.offset(each) <= max(offset, 0))
            texel = (offset - spec.offset(level)) // spec.format.size
            where = ", ".join(map(str, np.unravel_index(texel, spec.shape(level))[::-1]))
            return Place(slot.name, f"{slot.name}{index}({where})", texel)
        block = next((b for b in slot.blocks if b.variable == variable), main_block(slot))
        if not block.type.members:
            return Place(slot.name, f"byte {offset} behind {slot.name}", None)
        path, element = path_within(block.type, offset)
        name = f"{block.instance}.{member_at(block.type, offset).name}".lstrip(".")
        return Place(name, (block.instance + index + path).lstrip("."), element)


def source_line(shader: Shader, number: int) -> Where:
    """The `line` and `code` of a finding, where the shader has source."""
    if shader.source is None or not number:
        return {}
    line = shader.source.line(number)
    code = line.text.strip()
    waiver = COMMENT.search(code)
    kept = f" // gcrun: ignore[{waiver[1]}]" if waiver and waiver.end() > _CODE_LENGTH else ""
    return {"line": str(line), "code": code[:_CODE_LENGTH] + kept}


def other_line(shader: Shader, number: int) -> OtherLine:
    where = source_line(shader, number)
    return {"other_line": where["line"], "other_code": where["code"]} if where else {}


def access_lines(shader: Shader, slot: Slot, *, store: bool) -> set[int]:
    """The lines that store to a slot, or load from it. Atomic changes count as neither."""
    variables, roots = {block.variable for block in slot.blocks}, shader.interface.usage.roots
    lines, handles = set(), set()
    for line, each in shader.module.code_with_lines():
        if each.op in LOADS | STORES and roots.get(each.pointer, (0,))[0] in variables:
            if slot.handle:
                handles.add(each.result)
            elif (each.op in STORES) == store:
                lines.add(line)
        elif handles and each.op not in _IMAGE_QUERIES and not handles.isdisjoint(each.inputs):
            lines |= {line} if (each.op == Op.ImageWrite) == store else set()
    return lines


def only_access(shader: Shader, slot: Slot, *, store: bool) -> int:
    """The line of `access_lines` if there is just one; else 0."""
    lines = access_lines(shader, slot, store=store)
    return lines.pop() if len(lines) == 1 else 0


def main_block(slot: Slot) -> Block:
    """Of the blocks on a binding, the one that the code writes, or else uses."""
    return max(slot.blocks, key=lambda block: (bool(block.written), block.used))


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
