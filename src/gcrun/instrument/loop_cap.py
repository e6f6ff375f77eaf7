"""The pass that makes a shader tell when a driver has cut its loops short.

Older llvmpipe and lavapipe give all loops of an invocation one budget of iterations. Once it is
spent, every loop runs its body once. So a short loop after all other code shows whether the budget
lasted. Its length comes from the record buffer, where a compiler cannot see it.
"""

from __future__ import annotations

import functools
import re

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.instrument.passes import Pass, apply
from gcrun.instrument.records import BUFFER_NAME, Records
from gcrun.shader.compiled import Shader
from gcrun.spirv.opcodes import Op

# Its words come first in a record buffer, so their places are the same for every shader.
_LENGTH, _VERDICT, WORDS = 1, 2, 4
_ROUNDS = 2
_ES_MAIN = """
void main() {{
    gc_main();
    highp uint gc_rounds = 0u, gc_asked = {words}[{length}];
    while (gc_rounds < gc_asked) ++gc_rounds;
    if (gc_rounds != gc_asked) {words}[{verdict}] = 1u;
}}
"""


class LoopCap(Pass):
    """It goes last, so that the loops which other passes add count too."""

    name = "loops"

    def __init__(self, records: Records) -> None:
        self._records = records
        first = records.reserve(WORDS - _LENGTH)
        assert first == _LENGTH

    def leave(self) -> None:
        records, editor = self._records, self._records.editor
        if not any(each.op == Op.LoopMerge for each in editor.code):
            return
        asked = records.setting(_LENGTH)
        short = records.test(Op.INotEqual, editor.repeat(asked, lambda _: None), asked)
        verdict = editor.word(records.buffer, editor.constant(_VERDICT))
        editor.when(short, lambda: editor.do(Op.Store, verdict, editor.constant(1)))

    def edit_es(self, text: str) -> str:
        return re.sub(r"\bmain(?=\s*\()", "gc_main", text) + _ES_MAIN.format(
            words=BUFFER_NAME, length=_LENGTH, verdict=_VERDICT
        )


def initial_words(count: int = WORDS) -> Array:
    """A record buffer of `count` words, ready for this pass."""
    words = np.zeros(count, np.uint32)
    words[_LENGTH] = _ROUNDS
    return words


def was_reached(words: Array) -> bool:
    return bool(words[_VERDICT])


@functools.lru_cache(maxsize=256)
def with_loop_check(shader: Shader) -> Shader:
    """The shader with this pass alone, which also runs on GLES."""
    records = Records(shader)
    return apply(records, [LoopCap(records)])
