"""The pass that makes debugPrintfEXT write to the record buffer, and reading what it wrote.

Each call takes the next row of a table that fills the rest of the buffer. A row holds the
invocation, the number of the call in the code, and the words of its values.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.glsl import prints
from gcrun.instrument.loop_cap import LoopCap
from gcrun.instrument.passes import Pass, apply
from gcrun.instrument.printf_format import formatted
from gcrun.instrument.records import BUFFER_NAME, Records
from gcrun.shader.compiled import Shader
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import BuiltIn, Op
from gcrun.spirv.types import Matrix, Scalar, Vector

BUFFER_WORDS = 1 << 20
MAX_LINES = 10_000
MAX_WORDS = 250  # of one call's values; a function has at most 255 parameters

_SITE, _VALUES = 3, 4  # places in a row
_PRINTABLE = (Op.TypeBool, Op.TypeInt, Op.TypeFloat, Op.TypeVector, Op.TypeMatrix)
_WIDENING = {"f": Op.FConvert, "i": Op.SConvert, "u": Op.UConvert}
_ES_FUNCTION = """{head} {{
    highp uint gc_row = atomicAdd({buffer}[{count}], 1u);
    if (gc_row >= {rows}u) return;
    highp uint gc_at = {start}u + gc_row * {width}u;
    {stores}
}}
"""

Printable = Scalar | Vector | Matrix


class _Site(NamedTuple):
    """A call in the code."""

    line: int
    text: str
    types: tuple[Printable, ...]


def _paths(kind: Printable) -> list[tuple[int, ...]]:
    """The indexes of each number in a value."""
    if isinstance(kind, Matrix):
        return list(np.ndindex(kind.columns, kind.rows))
    return list(np.ndindex(kind.count)) if isinstance(kind, Vector) else [()]


def _scalar(kind: Printable) -> Scalar:
    return kind if isinstance(kind, Scalar) else kind.scalar


def _stored_as(kind: Printable) -> np.dtype[np.generic]:
    scalar = _scalar(kind)
    return np.dtype(f"{scalar.dtype.kind.replace('b', 'u')}{max(scalar.size, 4)}")


def _words(kind: Printable) -> int:
    return len(_paths(kind)) * _stored_as(kind).itemsize // 4


class Printf(Pass):
    """No pass may reserve words after it."""

    name = "printf"

    def __init__(self, records: Records) -> None:
        self._records, self._editor = records, records.editor
        module = records.editor.module
        lines = {each.result: line for line, each in module.code_with_lines()}
        self._numbers = {call.result: number for number, call in enumerate(module.prints)}
        with module.reading():
            self._sites = [self._site(call, lines[call.result]) for call in module.prints]
        self._width = _VALUES + max(sum(map(_words, site.types)) for site in self._sites)
        self._count = records.reserve()
        self.start = records.words  # of the table
        self._rows = (BUFFER_WORDS - self.start) // self._width
        self._function = self._editor.new_id()

    def _site(self, call: Instruction, line: int) -> _Site:
        module, (_, text, *values) = self._editor.module, call.inputs
        ids = [module.value_types.get(value, value) for value in values]
        kinds = [Evaluator(module).type(i) for i in ids if module.declared[i].op in _PRINTABLE]
        types = tuple(each for each in kinds if isinstance(each, Printable))
        if len(types) < len(values) or sum(map(_words, types)) > MAX_WORDS:
            raise GCError(
                f"{self._place(line)}: printf takes numbers, vectors and matrices, up to the limit "
                f"of {4 * MAX_WORDS} bytes; print the parts of anything else one by one"
            )
        return _Site(line, module.declared[text].string, types)

    def _place(self, number: int) -> str:
        shader = self._editor.shader
        if shader.source is None:
            return PurePath(shader.name).name
        line = shader.source.line(number)
        return str(line._replace(file=PurePath(line.file).name))

    def before(self, position: int, instruction: Instruction) -> Instruction:
        if instruction.op != Op.ExtInst or instruction.result not in self._numbers:
            return instruction
        editor, number = self._editor, self._numbers[instruction.result]
        words = [editor.constant(number)]
        for value, kind in zip(instruction.inputs[2:], self._sites[number].types, strict=True):
            for path in _paths(kind):
                words += self._as_words(value, path, _scalar(kind))
        words += [editor.constant(0)] * (self._width - _SITE - len(words))
        call = (editor.void, instruction.result, self._function, *words)
        return Instruction(Op.FunctionCall, call)

    def _as_words(self, value: int, path: tuple[int, ...], scalar: Scalar) -> list[int]:
        editor, math, kind = self._editor, self._records.math, scalar.dtype.kind
        if path:
            value = editor.emit(Op.CompositeExtract, self._type(kind, scalar.size), value, *path)
        if kind == "b":
            return [math(Op.Select, value, editor.constant(1), editor.constant(0))]
        if scalar.size == 8:
            pair = editor.emit(Op.Bitcast, editor.type(Op.TypeVector, editor.uint, 2), value)
            return [math(Op.CompositeExtract, pair, half) for half in range(2)]
        if scalar.size < 4:
            value = editor.emit(_WIDENING[kind], self._type(kind, 4), value)
        return [value if kind == "u" else math(Op.Bitcast, value)]

    def _type(self, kind: str, size: int) -> int:
        if kind == "f":
            return self._editor.type(Op.TypeFloat, 8 * size)
        integer = (Op.TypeInt, 8 * size, int(kind == "i"))
        return self._editor.bool if kind == "b" else self._editor.type(*integer)

    def define_functions(self) -> None:
        editor, records, constant = self._editor, self._records, self._editor.constant
        with editor.function(self._function, *[editor.uint] * (self._width - _SITE)) as given:
            row = records.atomic(Op.AtomicIAdd, constant(self._count), 0, constant(1))

            def write() -> None:
                triple = editor.type(Op.TypeVector, editor.uint, 3)
                invocation = editor.built_in(BuiltIn.GlobalInvocationId, triple)
                sides = [records.math(Op.CompositeExtract, invocation, axis) for axis in range(3)]
                first = records.math(Op.IMul, row, constant(self._width))
                for at, word in enumerate([*sides, *given], self.start):
                    index = records.math(Op.IAdd, first, constant(at))
                    editor.do(Op.Store, editor.word(records.buffer, index), word)

            editor.when(records.test(Op.ULessThan, row, constant(self._rows)), write)

    def edit_es(self, text: str) -> str:
        """A function for each line that prints, with an overload for each list of types."""
        names = [prints.format_name(site.text) for site in self._sites]
        heads = {}
        for number, site in enumerate(self._sites):
            types = [f"{'highp ' * (_scalar(t).dtype.kind != 'b')}{t}" for t in site.types]
            parameters = "".join(f", {each} gc_{at}" for at, each in enumerate(types))
            heads[f"void {names[number]}_{site.line}(highp int gc_zero{parameters})"] = number

        def function(name: str, line: int) -> str:
            lines = [s.line for s, each in zip(self._sites, names, strict=True) if each == name]
            return f"{name}_{min(lines, key=lambda each: abs(each - line))}" if lines else ""

        declared = "".join(f"{head}; " for head in heads)
        text = prints.with_calls(text, function)
        text = re.sub(r"^[ \t]*(?=[^#\s])", declared, text, count=1, flags=re.M)
        return text + "".join(self._es_function(*each) for each in heads.items())

    def _es_function(self, head: str, number: int) -> str:
        words = [*(f"gl_GlobalInvocationID.{axis}" for axis in "xyz"), f"{number}u"]
        for at, kind in enumerate(self._sites[number].types):
            cast = "floatBitsToUint" if _scalar(kind).dtype.kind == "f" else "uint"
            words += [f"{cast}(gc_{at}{''.join(f'[{i}]' for i in path)})" for path in _paths(kind)]
        stores = (f"{BUFFER_NAME}[gc_at + {at}u] = {word};" for at, word in enumerate(words))
        places = {"count": self._count, "start": self.start, "rows": self._rows}
        return _ES_FUNCTION.format(
            head=head, buffer=BUFFER_NAME, width=self._width, stores=" ".join(stores), **places
        )

    def table_words(self, head: Array) -> int:
        """How much of the table is filled, going by the words before it."""
        return min(int(head[self._count]), self._rows) * self._width

    def lines(self, head: Array, table: Array) -> Iterator[str]:
        """By invocation, with x changing fastest, and for each in the order of its calls."""
        rows = table.reshape(-1, self._width)
        known = rows[rows[:, _SITE] < len(self._sites)]  # a stray write may have hit the table
        places = [self._place(site.line) for site in self._sites]
        for row in known[np.lexsort(known[:, :_SITE].T)[:MAX_LINES]]:
            site, at, values = self._sites[row[_SITE]], _VALUES, []
            for kind in site.types:
                values.append(row[at : (at := at + _words(kind))].view(_stored_as(kind)))
            text = formatted(site.text, values).removesuffix("\n")
            yield f"{places[row[_SITE]]} {tuple(row[:_SITE].tolist())}: {text}"
        count, shown = int(head[self._count]), min(len(rows), MAX_LINES)
        if count > shown:
            yield (
                f"{self._editor.shader.name}: the output is cut at the limit of {shown} lines for "
                f"a launch; {count - shown} more were printed. Print from fewer invocations"
                + ". Which lines are kept may vary"
                * (count > len(rows))
            )


@functools.lru_cache(maxsize=256)
def with_printf(shader: Shader, *, check_loops: bool) -> tuple[Shader, Printf]:
    records = Records(shader)
    loop_cap, printf = LoopCap(records), Printf(records)
    return apply(records, [printf, loop_cap] if check_loops else [printf]), printf
