"""The text that a GLES driver gets: a shader's ES text with the prelude's blanks filled in."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gcrun.backends.gles.numbering import with_bindings
from gcrun.core.errors import UnsupportedError
from gcrun.spirv.interface import Interface
from gcrun.spirv.slots import SlotKind
from gcrun.spirv.types import Scalar, Vector

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

_VERSION = re.compile(r"^[ \t]*#[ \t]*version[ \t]+(\d+)[ \t]*(\w*).*", re.M)
_LAYOUT = re.compile(r"\blayout\s*\(([^;{]*)")
_VULKAN_ONLY = re.compile(r"\b(push_constant\b|(?:constant_id|local_size_[xyz]_id|set)(?=\s*=))")
_CONSTANT = re.compile(r"\bgc_constant_(\w+)")


class DriverSource(NamedTuple):
    text: str
    interface: Interface
    bindings: dict[int, int]  # the first of each block and storage image, by its slot's position
    params_binding: int | None  # of the uniform block that stands in for push constants


def driver_source(shader: Shader, constants: Constants) -> DriverSource:
    """Lines keep their numbers."""
    text, interface = shader.es_text(), shader.interface.specialized(constants)
    _refuse_other_dialects(text, shader.name)

    def fill(match: re.Match[str]) -> str:
        constant = interface.constants.get(match[1])
        if constant is None:
            raise UnsupportedError(f"{shader.name}: {match[1]!r} is not a constant under Vulkan")
        return literal(constants.get(match[1], constant.default), constant.dtype)

    filled = _CONSTANT.sub(fill, text)
    for name, value in constants.items():
        if value != interface.constants[name].default and name not in _CONSTANT.findall(text):
            raise UnsupportedError(
                f"{shader.name}: GLES can set the constant {name!r} only if it is declared with "
                "CONSTANT from prelude.glsl"
            )
    _refuse_vulkan_descriptors(interface, shader.name)
    bound, bindings, params_binding = with_bindings(filled, interface)
    if params_binding is not None:
        _check_params(interface, shader.name)
    return DriverSource(bound, interface, bindings, params_binding)


def literal(value: bool | int | float, dtype: np.dtype[Any]) -> str:
    """A constant expression of GLSL ES with exactly the value's bits."""
    if dtype.kind == "b":
        return "true" if value else "false"
    bits = int(np.array(value, dtype).view(np.uint32))
    if dtype.kind == "u":
        return f"{bits}u"
    if dtype.kind == "i":
        return str(bits) if value >= 0 else f"int({bits}u)"
    is_normal = 0 < bits >> 23 & 0xFF < 0xFF
    return f"({np.float32(value):.9e})" if is_normal or not bits else f"uintBitsToFloat({bits}u)"


def _refuse_other_dialects(text: str, name: str) -> None:
    used = {word for layout in _LAYOUT.findall(text) for word in _VULKAN_ONLY.findall(layout)}
    if used:
        raise UnsupportedError(
            f"{name} uses {', '.join(sorted(used))}, which only Vulkan has. Use a Vulkan device, "
            "or uniforms and defines, or PARAMS, CONSTANT and LOCAL_SIZE from prelude.glsl"
        )
    version = _VERSION.search(text)
    if version is None or version[2] != "es":
        found = f"#version {version[1]}" if version else "no #version"
        raise UnsupportedError(
            f"{name} has {found}, and GLES takes only #version 310 es or 320 es. "
            "Change it, or use a Vulkan device"
        )


def _refuse_vulkan_descriptors(interface: Interface, name: str) -> None:
    for slot in interface.slots:
        if slot.kind in (SlotKind.SAMPLER, SlotKind.SAMPLED_IMAGE):
            raise UnsupportedError(
                f"{name}: {slot.name!r} is a {slot.handle}, and GLES has no separate images and "
                "samplers. Declare the two as one, as in sampler2D, or use a Vulkan device"
            )
        if not slot.count:
            raise UnsupportedError(
                f"{name}: {slot.name!r} is an array of descriptors with no length, which GLES "
                "lacks. Give it one, or use a Vulkan device"
            )


def _check_params(interface: Interface, name: str) -> None:
    """Other types lie differently in a push block (std430) and a uniform block (std140)."""
    for member in interface.push.type.members if interface.push else ():
        if not isinstance(member.type, Scalar | Vector):
            raise UnsupportedError(
                f"{name}: on GLES, PARAMS can hold only scalars and vectors, and "
                f"{member.name!r} is {member.type}; move it to a uniform block"
            )
