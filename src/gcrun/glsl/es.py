"""What GLSL ES needs in order to mean the same to glslang and to a GLES driver."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gcrun.spirv.slots import Slot

# On GLES the default layout is the driver's own choice; Vulkan's defaults are these.
_DEFAULT_LAYOUTS = "layout(std430) buffer; layout(std140) uniform; "
# glslang makes atomic counters members of a buffer, but its own calls on those are not valid.
COUNTER_MACROS = (
    "-DatomicCounterIncrement(c)=atomicAdd(c, 1u)",
    "-DatomicCounterDecrement(c)=(atomicAdd(c, 0xFFFFFFFFu) - 1u)",
)
COUNTER_PARAMETER = re.compile(r"[(,][\s\w]*\batomic_uint\b")
_COUNTER_BLOCK = re.compile(r"gl_AtomicCounterBlock_(\d+)")
# glslang does not know this extension, and has its formats only in desktop GLSL.
IMAGE_FORMATS = re.compile(r"^([ \t]*#[ \t]*)extension(?=[ \t]+GL_NV_image_formats\b)", re.M)
HIDDEN_EXTENSION = "pragma gc_extension"

_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.M)
_STATEMENT = re.compile(r"([^;{}]*)([;{}]|\Z)")
_BLOCK = re.compile(r"(.*\b(?:buffer|uniform)\b[\w\s]*?\s)(\w+)\s*", re.S)
_IMAGES = re.compile(
    r"(.*\buniform\b.*?\b[iu]?image(?:2D|3D|Cube|Buffer)(?:Array)?\b\s*(?:\[[^\]]*\])?)(.+)", re.S
)
_DECLARATOR = re.compile(r"\s*(\w+)\s*(?:\[[^\]]*\]\s*)*")
_BINDING = re.compile(r"\bbinding\s*=\s*\w+")


def with_default_layouts(text: str) -> str:
    """Preprocessed text whose blocks lie as its SPIR-V says."""
    return re.sub(r"^[ \t]*(?=[^#\s])", _DEFAULT_LAYOUTS, text, count=1, flags=re.M)


def for_image_formats(text: str) -> str:
    """Preprocessed text, made desktop GLSL if it asks for GL_NV_image_formats."""
    text, count = IMAGE_FORMATS.subn(rf"\1{HIDDEN_EXTENSION}", text)
    return re.sub(r"\A.*", "#version 450", text) if count else text


def counter_binding(slot: Slot) -> int | None:
    """The binding that the author gave, if the slot is glslang's block of atomic counters."""
    match = _COUNTER_BLOCK.fullmatch(slot.blocks[0].name)
    return int(match[1]) if match else None


class Declaration(NamedTuple):
    """Of a block up to its brace, or of images up to the semicolon."""

    span: slice
    head: str  # the qualifiers, with the type of an image
    names: dict[str, str]  # each with its text, which for an image includes any length

    @property
    def has_binding(self) -> bool:
        return bool(_BINDING.search(self.head))

    def rewritten(self, bindings: dict[str, int]) -> str:
        """Each image gets a statement of its own. There are as many lines as before."""
        parts, head = [], self.head if self.has_binding else f"layout(binding = 0) {self.head}"
        for name, text in self.names.items():
            bound = _BINDING.sub(f"binding = {bindings[name]}", head)
            parts.append(f"{bound} {text}")
            head = head.replace("\n", " ")
        return "; ".join(parts)


def declarations(text: str) -> Iterator[Declaration]:
    """The blocks and the storage images of preprocessed text."""
    code = _DIRECTIVE.sub(lambda line: ";".rjust(len(line[0])), text)
    for statement in _STATEMENT.finditer(code):
        body, end = statement[1].lstrip(), statement.end(1)
        if "uniform" not in body and "buffer" not in body:
            continue
        span = slice(end - len(body), end)
        if statement[2] == "{" and (block := _BLOCK.fullmatch(body)):
            yield Declaration(span, block[1], {block[2]: body[block.start(2) :]})
        elif statement[2] == ";" and (images := _IMAGES.fullmatch(body)):
            names = {each[1]: each[0] for each in _DECLARATOR.finditer(images[2])}
            yield Declaration(span, images[1], names)
