"""A module's images and samplers: their types, and what the code does with each."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gcrun.core.formats import Format, as_format
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Dim, ImageFormat, Op, StorageClass
from gcrun.spirv.types import Scalar

HANDLE_TYPES = (Op.TypeImage, Op.TypeSampledImage, Op.TypeSampler)
_DIMS = {Dim.Dim1D: "1d", Dim.Dim2D: "2d", Dim.Dim3D: "3d", Dim.Cube: "cube", Dim.Buffer: "buffer"}
_STORAGE = 2  # the `sampled` operand of an image that is used without a sampler
_PASSES_ON = (
    *(Op.Load, Op.AccessChain, Op.InBoundsAccessChain, Op.CopyObject, Op.Phi, Op.Select),
    *(Op.SampledImage, Op.Image, Op.CompositeConstruct, Op.CompositeExtract),
)
_WORDS: dict[int, str] = {
    op: op.name for op in Op if op.name.startswith("Image") and op != Op.Image
}


@dataclass(frozen=True)
class Handle(Scalar):
    """The type of an image, a sampler, or both in one. `dtype` is that of a texel's numbers."""

    dim: str = ""  # a key of DIMS, or "buffer"; empty for a sampler alone
    has_sampler: bool = True
    is_storage: bool = False
    is_shadow: bool = False
    is_multisampled: bool = False
    format: Format | None = None  # where the shader declares one
    in_hlsl: bool = False

    def __str__(self) -> str:
        if self.in_hlsl:
            return self._hlsl_name()
        word = "image" if self.is_storage else "sampler" if self.has_sampler else "texture"
        prefix = {"f": "", "i": "i", "u": "u"}[self.dtype.kind] + "64" * (self.dtype.itemsize == 8)
        dim, _, array = self.dim.title().partition("_")
        declared = f"{self.format} " if self.format else ""
        shadow = "Shadow" * (self.is_shadow and self.has_sampler)
        return f"{declared}{prefix}{word}{dim}{'MS' * self.is_multisampled}{array}{shadow}"

    def _hlsl_name(self) -> str:
        if not self.dim:
            return "SamplerState"
        word = "Buffer" if self.dim == "buffer" else "Texture" + self.dim.title().replace("_", "")
        declared = f"{self.format} " if self.format else ""
        numbers = f" of {Scalar(self.dtype)}" * (self.dtype.kind != "f")
        return f"{declared}{'RW' * self.is_storage}{word}{numbers}"


def handle_type(module: Module, id_: int) -> Handle:
    kind = module.declared[id_]
    if kind.op == Op.TypeSampler:
        return Handle(np.dtype(np.float32))
    image = module.declared[kind.image_type] if kind.op == Op.TypeSampledImage else kind
    number = module.declared[image.sampled_type]
    letter = "f" if number.op == Op.TypeFloat else "i" if number.signedness else "u"
    declared = as_format(ImageFormat(image.image_format).name) if image.image_format else None
    dim = _DIMS.get(image.dim) or Dim(image.dim).name.lower()
    return Handle(
        np.dtype(f"{letter}{max(number.width // 8, 4)}"),
        dim + "_array" * image.arrayed,
        has_sampler=image is not kind,
        is_storage=image.sampled == _STORAGE,
        is_shadow=image.depth == 1,
        is_multisampled=bool(image.ms),
        format=declared if image.sampled == _STORAGE else None,
    )


class HandleUsage:
    """Sets of variable ids, found by following each handle through the code and its calls.

    The last three have a set for each instruction: an image with its sampler, or the variable
    that is both.
    """

    def __init__(self, module: Module) -> None:
        self.read: set[int] = set()
        self.written: set[int] = set()
        self.atomic: set[int] = set()
        self.sampled: set[frozenset[int]] = set()
        self.filtered: set[frozenset[int]] = set()  # sampled, but not just gathered
        self.compared: set[frozenset[int]] = set()
        origins = _origins(module)
        for each in module.all(*_WORDS) if origins else ():
            word, variables = _WORDS[each.op], frozenset(origins.get(each.inputs[0], ()))
            if each.op in (Op.ImageWrite, Op.ImageTexelPointer):
                self.written |= variables
            if each.op != Op.ImageWrite and "Query" not in word:
                self.read |= variables
            if each.op == Op.ImageTexelPointer:
                self.atomic |= variables
            if "Gather" in word or ("Sample" in word and "Query" not in word):
                self.sampled.add(variables)
                if "Gather" not in word:
                    self.filtered.add(variables)
                if "Dref" in word:
                    self.compared.add(variables)


def _origins(module: Module) -> dict[int, set[int]]:
    """By id, the variables that a value may have come from."""
    variables = [
        id_
        for id_, each in module.variables.items()
        if each.storage_class == StorageClass.UniformConstant
    ]
    if not variables:
        return {}
    flows = defaultdict[int, list[int]](list)
    parameters = defaultdict[int, list[int]](list)
    function = 0
    for each in module.code:
        if each.op == Op.Function:
            function = each.result
        elif each.op == Op.FunctionParameter:
            parameters[function].append(each.result)
        elif each.op in _PASSES_ON:
            for source in each.inputs:
                flows[source].append(each.result)
        elif each.op == Op.Store:
            flows[each.object].append(each.pointer)
        elif each.op == Op.ReturnValue:
            flows[each.value].append(function)
    for call in module.all(Op.FunctionCall):
        flows[call.function].append(call.result)
        for argument, parameter in zip(call.inputs[1:], parameters[call.function], strict=False):
            flows[argument].append(parameter)
    origins = defaultdict[int, set[int]](set)
    for variable in variables:
        waiting = [variable]
        while waiting:
            if variable not in origins[id_ := waiting.pop()]:
                origins[id_].add(variable)
                waiting += flows.get(id_, ())
    return origins
