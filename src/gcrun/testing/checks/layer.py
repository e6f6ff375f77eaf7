"""The validation layer's second opinion on a launch's bounds, and its reports as findings."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gcrun.backends.protocol import BufferAccess, Range
from gcrun.core.errors import UnsupportedError
from gcrun.shader.compiled import Shader
from gcrun.spirv.usage import ATOMICS, LOADS, STORES
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.layer_process import LayerLaunch, LayerProgram, client_for
from gcrun.testing.checks.places import Target, source_line
from gcrun.testing.checks.sandbox import Sandbox

_STRAY = re.compile(r"binding = (\d+)\b.*out of bounds.*at \[(\d+)\] bytes")
_INSTRUCTION = re.compile(r"SPIR-V Instruction: (?:%(\d+) = Op|Op\w+ %(\d+))")


def stray_accesses(box: Sandbox) -> list[Finding]:
    """What the layer reports of a launch. Raises UnsupportedError if it cannot watch it."""
    device, dispatch, buffers = box.vulkan_device, box.dispatch, list(box.spans)
    box.check_fit(box.shader, device)
    if dispatch.reachable or any(slot.handle or slot.is_array for slot in box.slots):
        raise UnsupportedError("gcrun runs only shaders with plain buffers under it")

    def moved(access: BufferAccess) -> Range:
        buffer, offset, size = access.range
        return Range(buffers.index(buffer), offset - box.spans[buffer].start, size)

    # The layer sizes cooperative matrices by the constants' defaults, so it gets them set.
    spirv = box.shader.frozen_spirv(dispatch.constants)
    code = LayerProgram(spirv, tuple(dispatch.constants.items()), dispatch.subgroup_size)
    contents = [span.data for span in box.spans.values()]
    run = LayerLaunch(code, contents, box.rebound(moved), dispatch.push, box.grid)
    messages = client_for(device).messages(run, box.shader.name)
    faults = [message for message in messages if message.startswith("VUID-")]
    if messages and not faults:  # about the layer itself, such as a shader that it left as it was
        raise UnsupportedError(f"it says of {box.shader.name}: {messages[0]}")
    return list({(each.line, each.buffer): each for each in _findings(box, faults)}.values())


def _findings(box: Sandbox, messages: list[str]) -> Iterator[Finding]:
    shader = box.shader
    for message in messages:
        if (stray := _STRAY.search(message)) is None:
            yield Finding("layer", shader.name, message)
            continue
        index, last_byte = int(stray[1]), (int(stray[2]) + 2**31) % 2**32 - 2**31
        name, path, element = Target(box.slots[index]).at(last_byte)
        verb, line = _access(shader, message)
        binding = box.launch.bindings[index]
        size = binding.size if isinstance(binding, Range) else len(binding)
        text = f"{verb} {path} out of bounds: the buffer has {size} bytes"
        yield Finding("layer", shader.name, text, name, element, **source_line(shader, line))


def _access(shader: Shader, message: str) -> tuple[str, int]:
    """The verb and the line of the instruction that a message names by its result or pointer."""
    named = _INSTRUCTION.search(message)
    result, pointer = (int(group or 0) for group in named.groups()) if named else (0, 0)
    for line, each in shader.module.code_with_lines():
        if each.op in STORES and each.pointer == pointer:
            return "writes", line
        if each.op in LOADS | ATOMICS and each.result == result:
            return "reads" if each.op in LOADS else "changes", line
    return "uses", 0
