"""Keeping `length()` right on NVIDIA, whose driver gives 0 for a buffer that no code accesses."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gcrun.spirv.interface import Interface
from gcrun.spirv.slots import SlotKind

_MAIN = re.compile(r"(\bvoid\s+)main\b")
_STATEMENT_OR_BLOCK = re.compile(r"[^;{}]*(?:\{[^{}]*\})?")


def with_measured_buffers_read(text: str, interface: Interface) -> str:
    """Preprocessed GLSL whose `main` first reads them, behind a condition that never holds.

    The driver drops dead code before it looks for accesses, so those in the source prove nothing.
    """
    reads = [f"{array}[0] == {array}[1]" for array in _measured_arrays(text, interface)]
    if not reads:
        return text
    text = _MAIN.sub(r"\1gc_main", _STATEMENT_OR_BLOCK.sub(_readable, text))
    never = " && ".join(["gl_NumWorkGroups.x == 0u", *reads])
    return f"{text}\nvoid main() {{ if ({never}) return; gc_main(); }}\n"


def _measured_arrays(text: str, interface: Interface) -> Iterator[str]:
    measured = set(re.findall(r"\b(\w+)[\s)]*\.\s*length\b", text))
    for slot in (each for each in interface.slots if each.kind is SlotKind.STORAGE):
        for block in slot.blocks:
            if block.used and (array := block.type.unsized) and array.name in measured:
                for index in range(slot.count):
                    instance = block.instance + f"[{index}]" * slot.is_array
                    yield f"{instance}.{array.name}".lstrip(".")


def _readable(match: re.Match[str]) -> str:
    is_buffer = re.search(r"\bbuffer\b", match[0])
    return re.sub(r"\bwriteonly\b", "", match[0]) if is_buffer else match[0]
