"""The commands of a script's [test] section."""

from __future__ import annotations

import dataclasses
import re

from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.spirv.slots import SlotKind
from gcrun.testing.scripts.model import (
    Compute,
    Descriptor,
    Pipeline,
    Place,
    ProbeTolerance,
    Script,
    ScriptProbe,
    WriteValues,
)
from gcrun.testing.scripts.values import Values, integer, tolerances
from gcrun.testing.scripts.verifier import COMPARISONS
from gcrun.testing.scripts.vkrunner.types import BlockLayout, parse_values

_KINDS = {"ssbo": SlotKind.STORAGE, "ubo": SlotKind.UNIFORM}
_KNOWN = ("compute", "probe", "push", "ssbo", "tolerance", "ubo", "uniform")
_OPENGL = "{!r} is one of Piglit's commands for OpenGL, which are not supported"
_GRAPHICS = re.compile(
    r"(draw|clear|relative|patch|probe (all|rect|rgba?)|vertex|fragment|geometry|tessellation)\b"
    r"|topology|primitiveRestart|patchControl|depth|rasterizer|polygonMode|cullMode|front|back\."
    r"|lineWidth|logicOp|blendEnable|(src|dst)\w+Factor|(color|alpha)(Blend|Write)|stencil"
    r"|m(in|ax)DepthBounds"
)


class CommandReader:
    """Reads commands in order, with the layouts and tolerance that earlier ones have set."""

    def __init__(self, script: Script, pipeline: Pipeline) -> None:
        self._script = script
        self._pipeline = pipeline
        self._pipelines: dict[str | None, Pipeline] = {}  # by entry point; they share the bindings
        pipeline.push = "push"
        script.grow("push", 0)
        self._is_amber = script.name.lower().endswith((".vkscript", ".amber"))
        self._layouts = {
            "push": BlockLayout(),
            "ssbo": BlockLayout(),
            "ubo": BlockLayout(std140=True, tight=self._is_amber),
        }
        self._tolerance = ProbeTolerance((0.01,) * 4)
        self._sizes: dict[str, int] = {}  # that commands have asked for
        self._entry_point: str | None = None

    def read(self, line: int, words: list[str]) -> None:
        match words:
            case ["push" | "ssbo" | "ubo" as kind, "layout", *options]:
                self._layouts[kind] = self._layout(kind, options)
            case ["uniform", "ubo", binding, type_name, offset, *numbers]:
                self._write(line, self._buffer("ubo", binding), type_name, offset, numbers)
            case ["atomic" | "link", *_] | ["probe", "atomic", *_]:
                raise UnsupportedError(_OPENGL.format(" ".join(words)[:80]))
            case ["uniform", _, name, _, *_] if name[0].isalpha():
                raise UnsupportedError(_OPENGL.format(" ".join(words)[:80]))
            case ["push" | "uniform", type_name, offset, *numbers]:
                self._write(line, "push", type_name, offset, numbers)
            case ["ssbo" | "ubo" as kind, binding, "subdata", type_name, offset, *numbers]:
                self._write(line, self._buffer(kind, binding), type_name, offset, numbers)
            case ["ssbo" | "ubo" as kind, binding, size]:
                buffer = self._buffer(kind, binding)
                self._sizes[buffer] = integer(size, "a size", 0, 2**64)
                self._script.grow(buffer, self._sizes[buffer])
            case ["compute", "entrypoint", name]:
                self._entry_point = name
            case ["compute", *sides] if len(sides) == 3:
                x, y, z = (integer(side, "a workgroup count", 0, 2**32 - 1) for side in sides)
                self._script.commands.append(Compute(line, self._chosen_pipeline(), (x, y, z)))
            case ["tolerance", *amounts]:
                self._tolerance = _tolerance(amounts)
            case ["probe", "ssbo", type_name, binding, offset, comparison, *numbers]:
                if comparison not in COMPARISONS:
                    raise GCError(f"{comparison[:40]!r} is not one of {' '.join(COMPARISONS)}")
                buffer = self._buffer("ssbo", binding)
                values = self._values(buffer, type_name, offset, numbers)
                self._probe(line, buffer, values, comparison)
            case _:
                raise _not_understood(words)

    def _buffer(self, kind: str, word: str) -> str:
        set_, colon, binding = word.rpartition(":")
        number = integer(set_, "a descriptor set", 0, 2**32 - 1) if colon else 0
        place = Place(_KINDS[kind], number, integer(binding, "a binding", 0, 2**32 - 1))
        name = f"{kind} {place.set}:{place.binding}"
        self._pipeline.bindings[place] = [Descriptor(name)]
        return name

    def _chosen_pipeline(self) -> Pipeline:
        name = self._entry_point
        if self._pipeline.shader is None:
            raise GCError("there is no [compute shader] section to run")
        if name not in self._pipelines:
            self._pipelines[name] = dataclasses.replace(self._pipeline, entry_point=name)
            self._script.pipelines.append(self._pipelines[name])
        return self._pipelines[name]

    def _probe(self, line: int, buffer: str, values: Values, comparison: str) -> None:
        # To Amber, a size counts the elements of the type that the buffer is later given.
        as_elements = self._sizes.get(buffer, 0) * values.element.stride
        if self._is_amber and self._script.sizes.get(buffer, 0) < values.end <= as_elements:
            self._script.grow(buffer, as_elements)
        tolerance = self._tolerance if comparison == "~=" else ProbeTolerance()
        self._script.commands.append(ScriptProbe(line, buffer, values, comparison, tolerance))

    def _layout(self, kind: str, options: list[str]) -> BlockLayout:
        for option in options:
            if option not in ("std140", "std430", "row_major", "column_major"):
                raise GCError(f"{option[:40]!r} is not std140, std430, row_major or column_major")
        standards = [option for option in options if option.startswith("std")]
        std140 = standards[-1] == "std140" if standards else kind == "ubo"
        return BlockLayout(std140, "row_major" in options)

    def _values(self, buffer: str, type_name: str, offset: str, numbers: list[str]) -> Values:
        start = integer(offset, "an offset", 0, 2**64)
        layout = self._layouts[buffer.partition(" ")[0]]
        return parse_values(type_name, start, numbers, layout, wraps=self._is_amber)

    def _write(
        self, line: int, buffer: str, type_name: str, offset: str, numbers: list[str]
    ) -> None:
        values = self._values(buffer, type_name, offset, numbers)
        self._script.grow(buffer, values.end)
        self._script.commands.append(WriteValues(line, buffer, values))


def _tolerance(words: list[str]) -> ProbeTolerance:
    amounts, percent = tolerances(words)
    if len(amounts) not in (1, 4):
        raise GCError(f"tolerance takes one value or four, not {len(amounts)}")
    return ProbeTolerance((amounts * 4)[:4], (percent * 4)[:4])


def _not_understood(words: list[str]) -> GCError:
    command = " ".join(words)[:80]
    if _GRAPHICS.match(command):
        return UnsupportedError(f"{command!r} is a graphics command, which is not supported")
    if words[0] in _KNOWN:
        return GCError(f"{command!r} has too few or too many operands for {words[0]}")
    return GCError(f"{words[0][:40]!r} is not a command." + did_you_mean(words[0][:40], _KNOWN))
