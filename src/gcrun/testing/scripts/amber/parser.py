"""The statements at the top level of a script."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from typing import Literal

from gcrun.core.errors import GCError
from gcrun.core.images import Sampler
from gcrun.shader.compiler import TARGETS
from gcrun.testing.scripts.amber.buffers import BufferReader
from gcrun.testing.scripts.amber.expectations import read_expectation
from gcrun.testing.scripts.amber.pipelines import PipelineReader
from gcrun.testing.scripts.amber.reader import Names, Reader, Text, one_of
from gcrun.testing.scripts.amber.samplers import read_sampler
from gcrun.testing.scripts.amber.types import Struct, read_struct
from gcrun.testing.scripts.model import (
    Command,
    Compute,
    Pipeline,
    Repeat,
    Script,
    ScriptShader,
    placed,
)
from gcrun.testing.scripts.requirements import feature_requirement
from gcrun.testing.scripts.values import integer

MAX_COMMANDS = 1_000_000  # RUN, COPY and EXPECT, counting each repetition

_COMMANDS = ("RUN", "EXPECT", "COPY")
_REQUIREMENTS = ("DEVICE_FEATURE", "DEVICE_PROPERTY", "DEVICE_EXTENSION", "INSTANCE_EXTENSION")
_STATEMENTS = (
    *("SHADER", "VIRTUAL_FILE", "STRUCT", "BUFFER", "IMAGE", "SAMPLER"),
    *("PIPELINE", "DERIVE_PIPELINE", "REPEAT", "SET", *_COMMANDS, *_REQUIREMENTS),
)
_LANGUAGES: dict[str, Literal["glsl", "hlsl", "assembly", "binary"]] = {
    "GLSL": "glsl",
    "HLSL": "hlsl",
    "SPIRV-ASM": "assembly",
    "SPIRV-HEX": "binary",
}
_VERSIONS = {f"spv1.{minor}": (1, minor) for minor in range(7)} | TARGETS
_VERSIONS["vulkan1.1spv1.4"] = (1, 4)
_FIRST_WORD = re.compile(r"^[^\S\n]*(#![^\S\n]*amber|[^#\s]+)", re.M | re.I)


def is_amber_script(text: str) -> bool:
    """It starts with #!amber or, if that line is lost, with one of its statements."""
    first = _FIRST_WORD.search(text)
    return first is not None and (first[1].startswith("#!") or first[1] in _STATEMENTS)


def parse(text: str, name: str) -> Script:
    reader, script = Reader(text), Script(name)
    parser = _Parser(reader, script)
    try:
        for keyword in reader.script():
            parser.read(keyword)
    except GCError as error:
        raise placed(error, name, reader.line) from error
    if not parser.commands:
        raise GCError(f"{name} has no RUN and no EXPECT; is the file complete?")
    script.check()
    return script


class _Parser:
    def __init__(self, reader: Reader, script: Script) -> None:
        self.commands = 0
        self._reader = reader
        self._script = script
        self._files = Names[Text]("virtual file")
        self._shaders = Names[ScriptShader]("shader")
        self._structs = Names[Struct]("struct")
        self._samplers = Names[Sampler]("sampler")
        self._pipelines = Names[Pipeline]("pipeline")
        self._buffers = BufferReader(reader, script, self._structs)

    def read(self, keyword: str) -> None:
        reader, script = self._reader, self._script
        match one_of(keyword, *_STATEMENTS):
            case "SHADER":
                self._shader()
            case "VIRTUAL_FILE":
                path = self._path()
                self._files.add(path, reader.text)
                script.files[path] = reader.text.text
            case "STRUCT":
                read_struct(reader, self._structs)
            case "BUFFER" | "IMAGE":
                self._buffers.declare(keyword)
            case "SAMPLER":
                self._samplers.add(reader.word("a name"), read_sampler(reader))
            case "PIPELINE":
                reader.choose("compute")
                self._pipeline(reader.word("a name"), Pipeline(reader.line))
            case "DERIVE_PIPELINE":
                name, _ = reader.word("a name"), reader.choose("FROM")
                self._pipeline(name, self._pipelines[reader.word("a pipeline's name")])
            case "REPEAT":
                times = reader.integer("a count", 1)
                commands = [self._command(each, times) for each in reader.block()]
                script.commands += [Repeat(times, commands)] if commands else []
            case "SET":  # GCRUN_TIMEOUT bounds the wait instead
                reader.choose("ENGINE_DATA")
                reader.setting("fence_timeout_ms")
            case _ if keyword in _REQUIREMENTS:
                script.requirements.append(feature_requirement(reader.line, reader.word("a name")))
            case _:
                script.commands.append(self._command(keyword, 1))

    def _path(self) -> str:
        return posixpath.normpath(self._reader.word("a path").replace("\\", "/"))

    def _shader(self) -> None:
        reader = self._reader
        reader.choose("compute", "multi")
        name, language = reader.word("a name"), _LANGUAGES[reader.choose(*_LANGUAGES)]
        version = _VERSIONS[reader.choose(*_VERSIONS)] if reader.accept("TARGET_ENV") else None
        path = self._path() if reader.accept("VIRTUAL_FILE") else ""
        line, text = self._files[path] if path else reader.text
        if not text.strip():
            raise GCError(f"the shader {name[:40]!r} is empty")
        body = _hexadecimal(text) if language == "binary" else text
        self._shaders.add(name, ScriptShader(language, body, line, version, path))

    def _pipeline(self, name: str, like: Pipeline) -> None:
        pipeline = dataclasses.replace(
            like, line=self._reader.line, constants={**like.constants}, bindings={**like.bindings}
        )
        self._pipelines.add(name, pipeline)
        self._script.pipelines.append(pipeline)
        names = self._shaders, self._buffers.buffers, self._samplers
        PipelineReader(self._reader, self._script, *names).read(pipeline)

    def _command(self, keyword: str, times: int) -> Command:
        reader = self._reader
        self.commands += times
        if self.commands > MAX_COMMANDS:
            raise GCError(f"a script may carry out {MAX_COMMANDS} commands, with repetitions")
        match one_of(keyword, *_COMMANDS):
            case "COPY":
                return self._buffers.copy()
            case "EXPECT":
                return read_expectation(reader, self._script, self._buffers)
        reader.accept("TIMED_EXECUTION")
        pipeline = self._pipelines[reader.word("a pipeline's name")]
        x, y, z = (reader.integer(f"a workgroup count in {axis}") for axis in "xyz")
        return Compute(reader.line, pipeline, (x, y, z))


def _hexadecimal(text: str) -> bytes:
    words = (f"0x{word.lower().removeprefix('0x')}" for word in text.split())
    return bytes(integer(word, "a byte of SPIRV-HEX", 0, 255) for word in words)
