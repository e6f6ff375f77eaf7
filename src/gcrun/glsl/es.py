"""Making a GLES driver lay a shader's blocks out as its SPIR-V says."""

from __future__ import annotations

import re

from gcrun.core.errors import UnsupportedError
from gcrun.spirv.interface import Interface

# On GLES the default layout is the driver's own choice; Vulkan's defaults are these.
_DEFAULT_LAYOUTS = "layout(std430) buffer; layout(std140) uniform; "
_BLOCK = re.compile(r"\b(?:buffer|uniform)\s+(?:\w+\s+)*?(\w+)\s*\{")


def pin_layouts(text: str, interface: Interface, name: str) -> str:
    """Preprocessed text with default layouts, and a binding for each block that lacks one."""
    if re.search(r"\batomic_uint\b", text):
        raise UnsupportedError(
            f"{name}: atomic counters are not supported on GLES; use atomicAdd on a buffer member"
        )
    bindings = {block.name: slot.binding for slot in interface.slots for block in slot.blocks}

    def bind(match: re.Match[str]) -> str:
        start = max(text.rfind(mark, 0, match.start()) for mark in ";}")
        if match[1] not in bindings or re.search(r"\bbinding\s*=", text[start + 1 : match.end()]):
            return match[0]
        return f"layout(binding = {bindings[match[1]]}) {match[0]}"

    bound = _BLOCK.sub(bind, text)
    return re.sub(r"^[ \t]*(?=[^#\s])", _DEFAULT_LAYOUTS, bound, count=1, flags=re.M)
