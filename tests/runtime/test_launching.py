"""Launching over invocations, building ahead, and choosing an entry point."""

import json

import numpy as np
import pytest

import gcrun
from gcrun import GCError
from gcrun.cli.main import main
from gcrun.glsl import tools

COUNT = """#version 310 es
#include "prelude.glsl"
LOCAL_SIZE(4);
layout(binding = 0) buffer X { uint seen[2]; };
void main() { atomicMax(seen[0], gl_GlobalInvocationID.x + 1u); seen[1] = gl_NumWorkGroups.y; }
"""


def entry(name, size, variable, value):
    head = f'OpEntryPoint GLCompute %{name} "{name}"\n'
    mode = f"OpExecutionMode %{name} LocalSize {size} 1 1\n"
    body = f"""%{name} = OpFunction %void None %function
        %{name}_start = OpLabel
        %{name}_at = OpAccessChain %to_uint %{variable} %zero %zero
        OpStore %{name}_at %{value}
        OpReturn
        OpFunctionEnd\n"""
    return head, mode, body


@pytest.fixture
def two_entries(tmp_path):
    heads, modes, bodies = map(
        "".join, zip(entry("main", 1, "a", "one"), entry("other", 2, "b", "two"), strict=True)
    )
    text = f"""OpCapability Shader
        OpMemoryModel Logical GLSL450
        {heads}{modes}
        OpName %a "a"
        OpName %b "b"
        OpName %main_at "at"
        OpDecorate %array ArrayStride 4
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %place DescriptorSet 0
        OpDecorate %place Binding 0
        %place = OpDecorationGroup
        OpGroupDecorate %place %a %b
        %void = OpTypeVoid
        %function = OpTypeFunction %void
        %uint = OpTypeInt 32 0
        %array = OpTypeRuntimeArray %uint
        %block = OpTypeStruct %array
        %to_block = OpTypePointer StorageBuffer %block
        %to_uint = OpTypePointer StorageBuffer %uint
        %zero = OpConstant %uint 0
        %one = OpConstant %uint 1
        %two = OpConstant %uint 2
        %a = OpVariable %to_block StorageBuffer
        %b = OpVariable %to_block StorageBuffer
        {bodies}"""
    path = tmp_path / "pair.spv"
    path.write_bytes(tools.assemble(text, "pair"))
    return path


@pytest.mark.parametrize(
    ("size", "constants", "expected"),
    [
        ((9,), {}, [12, 1]),
        ((8, 3), {}, [8, 3]),
        (((9, 2),), {"THREADS": 8}, [16, 2]),
        ((0,), {}, [0, 0]),
    ],
)
def test_over_rounds_up_to_whole_workgroups(gc_device, size, constants, expected):
    seen = np.zeros(2, np.uint32)
    gcrun.Kernel(COUNT, device=gc_device).over(*size)(seen=seen, **constants)
    assert seen.tolist() == expected


@pytest.mark.parametrize("size", [(), (-1,), (1.5,), (1, 1, 1, 1)])
def test_over_refuses_what_is_no_size(size):
    with pytest.raises(GCError, match="invocations"):
        gcrun.Kernel(COUNT).over(*size)


def test_build_makes_the_pipeline_that_a_launch_uses(gc_device, monkeypatch):
    kernel, seen = gcrun.Kernel(COUNT, device=gc_device), np.zeros(2, np.uint32)
    backend = type(gc_device.internal.backend)
    monkeypatch.setattr(backend, "statistics", lambda *_: {"Register Count": 7})
    assert kernel.build(THREADS=8).statistics == {"Register Count": 7}
    with pytest.raises(GCError, match=r"no specialization constant 'THREAD'.*THREADS"):
        kernel.build(THREAD=8)
    with pytest.raises(gcrun.UnsupportedError, match="local size"):
        kernel.build(THREADS=1 << 20)
    monkeypatch.delattr(backend, "program")
    kernel[1](seen=seen, THREADS=8)
    assert seen[0] == 8


def test_an_entry_point_needs_only_its_own_arguments(two_entries):
    for name, size, argument, value in [("main", 1, "a", 1), ("other", 2, "b", 2)]:
        kernel = gcrun.Kernel(two_entries, entry_point=name, device="vulkan")
        out = np.zeros(1, np.uint32)
        kernel[1](**{argument: out})
        assert (kernel.local_size[0], out[0]) == (size, value)
        both = {"a": np.zeros(1, np.uint32), "b": np.zeros(1, np.uint32)}
        kernel[1](**both)
        assert (both[argument][0], both["a"][0] + both["b"][0]) == (value, value)
        with pytest.raises(GCError, match=r"pair\.spv has no argument 'c'; it takes a, b\."):
            kernel[1](c=out)


def test_an_entry_point_must_be_chosen_and_be_there(two_entries):
    with pytest.raises(GCError, match=r"pair\.spv has several entry points: main, other"):
        gcrun.Kernel(two_entries, device="vulkan")
    with pytest.raises(GCError, match="no entry point 'othr', only main, other"):
        gcrun.Kernel(two_entries, entry_point="othr", device="vulkan")
    with pytest.raises(GCError, match="no entry point 'other', only main"):
        gcrun.Kernel(COUNT, entry_point="other")


def test_the_commands_take_an_entry_point(two_entries, tmp_path):
    chosen = [str(two_entries), "--entry-point", "other", "--device", "vulkan"]
    launch = [*chosen, "b=zeros:1", "-g", "1", "--expect", "b=2"]
    assert main(["run", *launch]) == 0
    assert main(["bench", *launch, "--seconds", "0", "--no-ceilings"]) == 0
    assert main(["compile", *chosen, "--json", str(tmp_path / "report.json")]) == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["entry_point"], type(report["statistics"])) == ("other", dict)
    assert [each["name"] for each in report["arguments"] if each["used"]] == ["b"]
