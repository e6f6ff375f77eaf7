"""The statements within a pipeline."""

from __future__ import annotations

import re
from typing import NamedTuple

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.images import Sampler
from gcrun.spirv.slots import SlotKind
from gcrun.testing.scripts.amber.buffers import Buffer
from gcrun.testing.scripts.amber.reader import Names, Reader, one_of
from gcrun.testing.scripts.amber.types import SCALARS, read_numbers
from gcrun.testing.scripts.model import Descriptor, Pipeline, Place, Script, ScriptShader

MAX_SETTINGS = 1024  # the bindings and constants of one pipeline

_KINDS = {
    "storage": SlotKind.STORAGE,
    "storage_dynamic": SlotKind.STORAGE,
    "uniform": SlotKind.UNIFORM,
    "uniform_dynamic": SlotKind.UNIFORM,
    "storage_texel_buffer": SlotKind.STORAGE_TEXELS,
    "uniform_texel_buffer": SlotKind.UNIFORM_TEXELS,
    "storage_image": SlotKind.STORAGE_IMAGE,
    "sampled_image": SlotKind.SAMPLED_IMAGE,
    "combined_image_sampler": SlotKind.COMBINED_IMAGE,
}
_STATEMENTS = ("ATTACH", "BIND", "SUBGROUP", "SHADER_OPTIMIZATION", "FRAMEBUFFER_SIZE", "END")
# No dot, slash or lone dash: nothing that spirv-opt could take for a file.
_PASS = re.compile(r"-Os?|(--)?[a-z][a-z0-9-]*(=[\w:,-]+)?", re.ASCII)


class PipelineReader(NamedTuple):
    reader: Reader
    script: Script
    shaders: Names[ScriptShader]
    buffers: Names[Buffer]
    samplers: Names[Sampler]

    def read(self, pipeline: Pipeline) -> None:
        reader = self.reader
        for keyword in reader.block():
            match one_of(keyword, *_STATEMENTS):
                case "ATTACH":
                    self._attach(pipeline)
                case "BIND":
                    self._bind(pipeline)
                case "SUBGROUP":
                    self._subgroups(pipeline)
                case "SHADER_OPTIMIZATION":
                    self._passes(pipeline)
                case "FRAMEBUFFER_SIZE":
                    reader.integer("a width"), reader.integer("a height")
            if len(pipeline.bindings) + len(pipeline.constants) > MAX_SETTINGS:
                raise GCError(f"a pipeline may have {MAX_SETTINGS} bindings and constants")
        if pipeline.shader is None:
            raise GCError("the pipeline has no shader; ATTACH one")

    def _attach(self, pipeline: Pipeline) -> None:
        reader = self.reader
        pipeline.shader = self.shaders[reader.word("a shader's name")]
        if reader.accept("TYPE") and (stage := reader.word("a stage")) != "compute":
            raise UnsupportedError(f"only compute shaders are supported, not {stage[:40]!r}")
        if reader.accept("ENTRY_POINT"):
            pipeline.entry_point = reader.word("a name")
        while reader.accept("SPECIALIZE"):
            id_, _ = reader.integer("a constant's id"), reader.choose("AS")
            dtype = SCALARS[reader.choose(*SCALARS)]
            pipeline.constants[id_] = read_numbers([reader.word("a value")], dtype)[0]

    def _check_is_attached(self, pipeline: Pipeline) -> None:
        name = self.reader.word("a shader's name")
        if self.shaders[name] is not pipeline.shader:
            raise GCError(f"{name[:40]!r} is not the shader that is attached")

    def _subgroups(self, pipeline: Pipeline) -> None:
        """VARYING_SIZE only allows a driver to vary the size, so it may be left fixed."""
        reader = self.reader
        self._check_is_attached(pipeline)
        for setting in reader.block():
            match one_of(setting, "FULLY_POPULATED", "VARYING_SIZE", "REQUIRED_SIZE", "END"):
                case "FULLY_POPULATED":
                    pipeline.full_subgroups = reader.choose("on", "off") == "on"
                case "VARYING_SIZE":
                    reader.choose("on", "off")
                case _ if end := reader.accept("MIN", "MAX"):
                    pipeline.subgroup_size = "MIN" if end == "MIN" else "MAX"
                case _:
                    pipeline.subgroup_size = reader.integer("a subgroup size", 1, 1024)

    def _passes(self, pipeline: Pipeline) -> None:
        self._check_is_attached(pipeline)
        pipeline.passes = passes = []
        for first in self.reader.block():
            for word in (first, *self.reader.until()):
                if not _PASS.fullmatch(word):
                    raise GCError(f"{word[:40]!r} is not a pass of spirv-opt")
                passes.append(word if word[0] == "-" else f"--{word}")

    def _bind(self, pipeline: Pipeline) -> None:
        reader = self.reader
        what = reader.choose("BUFFER", "BUFFER_ARRAY", "SAMPLER", "SAMPLER_ARRAY")
        names = [reader.word("a name")]
        names += reader.until("AS", "DESCRIPTOR_SET") if what.endswith("ARRAY") else []
        if what.startswith("SAMPLER"):
            samplers = [Descriptor(sampler=self.samplers[name]) for name in names]
            pipeline.bindings[self._place(SlotKind.SAMPLER)] = samplers
            return
        buffers, _ = [self.buffers[name] for name in names], reader.choose("AS")
        use = reader.choose(*_KINDS, *["push_constant"] * (len(buffers) == 1))
        if use == "push_constant":
            pipeline.push = names[0]
            return
        sampler = None
        if _KINDS[use] is SlotKind.COMBINED_IMAGE:
            reader.choose("SAMPLER")
            sampler = self.samplers[reader.word("a sampler's name")]
        place = self._place(_KINDS[use])
        if "image" in use:
            level = reader.integer("a level") if reader.accept("BASE_MIP_LEVEL") else 0
            bound = [
                Descriptor(self._image(b, level), level=level, sampler=sampler) for b in buffers
            ]
        elif "texel" in use:
            bound = [Descriptor(self._with_format(buffer)) for buffer in buffers]
        else:
            bound = self._ranges(names, is_dynamic=use.endswith("dynamic"))
        pipeline.bindings[place] = bound

    def _place(self, kind: SlotKind) -> Place:
        return Place(kind, self.reader.setting("DESCRIPTOR_SET"), self.reader.setting("BINDING"))

    def _with_format(self, buffer: Buffer) -> str:
        if buffer.name not in self.script.formats:
            raise UnsupportedError(
                f"the type of {buffer} is no format of a texel; give it one, two or four channels"
            )
        return buffer.name

    def _image(self, buffer: Buffer, level: int) -> str:
        image = self.script.images.get(self._with_format(buffer))
        if level >= (image.levels if image else 1):
            raise GCError(f"{buffer} has no mip level {level}")
        return buffer.name

    def _ranges(self, names: list[str], *, is_dynamic: bool) -> list[Descriptor]:
        reader, offsets, sizes = self.reader, [0] * len(names), [-1] * len(names)
        if is_dynamic and reader.choose("OFFSET"):
            offsets = [reader.integer("an OFFSET for each buffer") for _ in names]
        if reader.accept("DESCRIPTOR_OFFSET"):
            offsets = [at + reader.integer("a DESCRIPTOR_OFFSET for each buffer") for at in offsets]
        if reader.accept("DESCRIPTOR_RANGE"):
            sizes = [reader.integer("a DESCRIPTOR_RANGE for each buffer", -1) for _ in names]
        rows = zip(names, offsets, sizes, strict=True)
        return [self._range(*row) for row in rows]

    def _range(self, name: str, offset: int, size: int) -> Descriptor:
        """A size of -1 is all the rest."""
        whole = self.script.sizes[name]
        if not size or ((offset or size > 0) and offset + max(size, 1) > whole):
            asked = f"{size} bytes" if size >= 0 else "the rest"
            raise GCError(
                f"{name[:40]} has {whole} bytes, so {asked} from {offset} cannot be bound"
            )
        return Descriptor(name, offset, None if size < 0 else size)
