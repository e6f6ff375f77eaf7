"""Choosing the binding of each block and storage image.

GLES numbers each kind apart and has few numbers, and an array takes one for each element.
"""

from __future__ import annotations

import itertools
from collections import defaultdict

from gcrun.glsl import es
from gcrun.spirv.interface import Interface
from gcrun.spirv.slots import Slot, SlotKind

PARAMS_BLOCK = "gc_Params"
IMAGE_KINDS = (SlotKind.STORAGE_IMAGE, SlotKind.STORAGE_TEXELS)
_KINDS = (SlotKind.STORAGE, SlotKind.UNIFORM, *IMAGE_KINDS)


def with_bindings(text: str, interface: Interface) -> tuple[str, dict[int, int], int | None]:
    """The text with every binding in it; those by slot's position; and that of PARAMS, if any.

    The author's numbers stay unless they overlap. The rest take the lowest that are free.
    """
    declared = list(es.declarations(text))
    unbound = {name for each in declared if not each.has_binding for name in each.names}
    taken = defaultdict[SlotKind, set[int]](set)

    def take(kind: SlotKind, count: int, wanted: list[int]) -> int:
        used = taken[SlotKind.STORAGE_IMAGE if kind in IMAGE_KINDS else kind]
        choices = itertools.chain(wanted, itertools.count())
        first = next(each for each in choices if used.isdisjoint(range(each, each + count)))
        used.update(range(first, first + count))
        return first

    slots = [
        (not unbound.isdisjoint(_names(slot)), position, slot)
        for position, slot in enumerate(interface.slots)
        if slot.kind in _KINDS and not slot.loose and es.counter_binding(slot) is None
    ]
    by_position, by_name = dict[int, int](), dict[str, int]()
    for is_unbound, position, slot in sorted(slots):
        by_position[position] = take(slot.kind, slot.count, [] if is_unbound else [slot.binding])
        by_name |= dict.fromkeys(_names(slot), by_position[position])
    if any(PARAMS_BLOCK in each.names for each in declared):
        by_name[PARAMS_BLOCK] = take(SlotKind.UNIFORM, 1, [])
    parts, at = [], 0
    for each in declared:
        if each.names.keys() <= by_name.keys():
            parts += [text[at : each.span.start], each.rewritten(by_name)]
            at = each.span.stop
    return "".join(parts) + text[at:], by_position, by_name.get(PARAMS_BLOCK)


def _names(slot: Slot) -> list[str]:
    return [slot.name] if slot.handle else [block.name for block in slot.blocks]
