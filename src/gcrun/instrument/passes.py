"""What a pass is, and running several over a shader."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from gcrun.core.errors import UnsupportedError
from gcrun.instrument.records import BUFFER_NAME, Records
from gcrun.shader.compiled import Shader
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Op

_ES_BUFFER = "\nlayout(std430, binding = {}) buffer gc_Records {{ highp uint {}[]; }};\n"


class Pass:
    """Each method may emit code. Passes take turns in their order, and see only the original."""

    name: ClassVar[str]

    def before(self, position: int, instruction: Instruction) -> Instruction:
        """Ahead of the instruction at `position` of the code. What it returns takes its place."""
        return instruction

    def after(self, instruction: Instruction) -> None:
        """Behind an instruction."""

    def define_functions(self) -> None:
        """Behind the shader's own functions."""

    def enter(self) -> None:
        """When an invocation starts."""

    def leave(self) -> None:
        """When an invocation ends."""

    def edit_es(self, text: str) -> str:
        """The same change in the text for a GLES driver, which ends with the record buffer."""
        raise UnsupportedError(f"the {self.name} pass does not work on GLES")


def apply(records: Records, passes: Sequence[Pass]) -> Shader:
    """The shader of `records` with the passes' code and one more slot, the last, for the buffer."""
    editor = records.editor
    for position, instruction in enumerate(editor.module.code):
        if instruction.op == Op.Line:
            records.line = instruction.line
        for each in passes:
            instruction = each.before(position, instruction)
        editor.code.append(instruction)
        for each in passes:
            each.after(instruction)
    for each in passes:
        each.define_functions()
    with editor.around_entry() as call_entry:
        for each in passes:
            each.enter()
        call_entry()
        for each in passes:
            each.leave()
        records.flush()

    def es_text() -> str:
        text = editor.shader.es_text() + _ES_BUFFER.format(editor.free_binding, BUFFER_NAME)
        for each in passes:
            text = each.edit_es(text)
        return text

    return editor.finish(es_text)
