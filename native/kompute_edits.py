"""Every change that gcrun makes to Kompute's source at build time, each with its reason."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple


class Edit(NamedTuple):
    file: str
    pattern: str
    replacement: str
    matches: int  # how often the pattern must match


def _checked(file: str, calls: str, count: int) -> Edit:
    return Edit(file, rf"(this->m\w+->({calls})\([^;]*\));", r'checkResult(\1, "\2");', count)


EDITS = [
    # Kompute drops these results, so running out of memory or losing the device ends in a crash.
    Edit(
        "include/kompute/Core.hpp",
        r"namespace kp \{",
        """\\g<0>
inline void checkResult(vk::Result result, const char* call)
{
    if (result != vk::Result::eSuccess) throw vk::SystemError(vk::make_error_code(result), call);
}""",
        1,
    ),
    _checked("Tensor.cpp", "createBuffer|allocateMemory", 2),
    _checked("Algorithm.cpp", "createShaderModule|createPipelineLayout|createPipelineCache", 3),
    _checked("Sequence.cpp", "submit|createCommandPool|allocateCommandBuffers", 3),
    # Subclasses choose a tensor's memory type and usage (no staging twin, uniform blocks), bind
    # one pipeline to any ranges of any buffers, and wait on a sequence's fence in slices.
    *(
        Edit(f"include/kompute/{name}.hpp", "private:", "protected:", 1)
        for name in ("Algorithm", "Sequence")
    ),
    Edit("include/kompute/Tensor.hpp", "private:", "Tensor() = default;", 1),
    # Sizes in bytes are 32-bit, and wrap at 4 GiB.
    Edit("include/kompute/Tensor.hpp", r"uint32_t(?= memorySize\(\);)", "uint64_t", 1),
    Edit(
        "Tensor.cpp",
        r"uint32_t(\s+Tensor::memorySize\(\)\s+\{\s+return )",
        r"uint64_t\1(uint64_t)",
        1,
    ),
    # A subclass sets the entry point, sparse specialization constants and the subgroup size.
    Edit(
        "include/kompute/Algorithm.hpp",
        r"void createPipeline\(\);",
        r"\g<0> virtual void amendStage(vk::PipelineShaderStageCreateInfo&) {}",
        1,
    ),
    Edit("include/kompute/Algorithm.hpp", r"~Algorithm\(\);", r"virtual \g<0>", 1),
    Edit("Algorithm.cpp", r"vk::ComputePipelineCreateInfo ", r"amendStage(shaderStage); \g<0>", 1),
    # A fence per submit costs 400 us on NVIDIA's driver. The subclass owns one, which is reused.
    Edit(
        "Sequence.cpp",
        r"this->mFence = this->mDevice->createFence[^;]*;",
        "this->mDevice->resetFences(this->mFence);",
        1,
    ),
    Edit("Sequence.cpp", r"this->mDevice->destroy\(\s+this->mFence,[^;]*;", "", 1),
    # Recording a sequence again is invalid unless its pool allows it.
    Edit(
        "Sequence.cpp",
        r"vk::CommandPoolCreateFlags\(\)",
        "vk::CommandPoolCreateFlagBits::eResetCommandBuffer",
        1,
    ),
]


def apply(source: Path) -> None:
    """Edit Kompute's `src` folder in place."""
    for edit in EDITS:
        path = source / edit.file
        text, count = re.subn(edit.pattern, edit.replacement, path.read_text("utf-8"))
        if count != edit.matches:
            raise SystemExit(f"{path} is not Kompute 0.9.0: {edit.pattern} matched {count} times")
        path.write_text(text, "utf-8")
    for name in {edit.file for edit in EDITS}:
        path = source / name
        path.write_text(f"// Changed by gcrun's build.\n{path.read_text('utf-8')}", "utf-8")
