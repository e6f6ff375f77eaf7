"""Making a shader tell when a driver has cut its loops short.

Older llvmpipe and lavapipe give all loops of an invocation one budget of iterations. Once it is
spent, every loop runs its body once. So a short loop after the shader's own code shows whether
the budget lasted. Word 0 of an added buffer holds that loop's length, and word 1 gets the verdict.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from gcrun.shader.compiler import Shader
from gcrun.shader.editor import Editor
from gcrun.shader.opcodes import Op

CLEAR = (2, 0, 0, 0)
NAME = "gc_canary"

_ES_MAIN = """
layout(std430, binding = %d) buffer gc_Canary { highp uint gc_canary[]; };
void main() {
    gc_main();
    highp uint gc_rounds = 0u, gc_asked = gc_canary[0];
    while (gc_rounds < gc_asked) ++gc_rounds;
    if (gc_rounds != gc_asked) gc_canary[1] = 1u;
}
"""


@functools.lru_cache(maxsize=256)
def with_canary(shader: Shader) -> Shader:
    """The shader with one more slot, the last, for a buffer that starts out as CLEAR."""
    editor = Editor(shader)
    editor.code += shader.module.code
    buffer = editor.word_buffer(NAME)
    binding = editor.free_binding

    def body(call_main: Callable[[], object]) -> None:
        call_main()
        zero, one = editor.constant(0), editor.constant(1)
        asked = editor.emit(Op.Load, editor.uint, editor.word(buffer, zero))
        rounds = editor.repeat(asked, lambda _: None)
        short = editor.emit(Op.INotEqual, editor.bool, rounds, asked)
        editor.when(short, lambda: editor.do(Op.Store, editor.word(buffer, one), one))

    editor.wrap_entry(body)
    return editor.finish(
        lambda: re.sub(r"\bmain(?=\s*\()", "gc_main", shader.es_text()) + _ES_MAIN % binding
    )
