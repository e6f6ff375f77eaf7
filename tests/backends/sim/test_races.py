"""The memory model, case by case. In {wrong|right}, the first races and the second does not."""

import re

import numpy as np
import pytest

import gcrun
from gcrun.testing import CheckError, check

FRAME = """#version 450
#extension GL_KHR_shader_subgroup_basic : enable
#extension GL_KHR_memory_scope_semantics : enable
#extension GL_EXT_shader_8bit_storage : enable
%s
layout(local_size_x = 16) in;
layout(binding = 0) %s buffer Y { uint y[]; };
layout(binding = 1) buffer F { uint flag[]; };
layout(binding = 2) writeonly buffer Z { uint z[]; };
shared uint s[16];
shared uvec4 quad;
void main() {
    uint i = gl_LocalInvocationIndex, g = gl_WorkGroupID.x, at = gl_GlobalInvocationID.x;
    %s
}"""
MODEL = "#pragma use_vulkan_memory_model"
FENCE = "memoryBarrierBuffer();"
WAIT = "while (atomicOr(flag[g - 1], 0) == 0) ;"
BUFFER = "gl_StorageSemanticsBuffer"

# name: what comes before the declarations, the qualifier of y, the body, and the diagnosis
CASES = {
    "a swizzle reads its own components": (
        "",
        "",
        "if (i == 0) quad = uvec4(1); barrier(); if (i == 1) quad.z = 2; z[at] = quad.{yz|xy}.y"
        " + quad.{yz|xy}.x;",
        "shared memory",
    ),
    "a write waits for all readers": (
        "",
        "",
        "s[i] = i; barrier(); z[at] = s[0]; {|barrier();} if (i == 15) s[0] = 1;",
        r"\(15, 0, 0\) writes s\[0\] and invocation \(0, 0, 0\) reads",
    ),
    "a fence is no barrier": (
        "",
        "",
        "s[i] = i; {memoryBarrierShared|barrier}(); z[at] = s[i ^ 1];",
        "no barrier",
    ),
    "a subgroup's barrier holds only its own lanes": (
        "",
        "",
        "s[i] = i; subgroupBarrier(); z[at] = s[i ^ {8|1}];",
        r"with subgroups of (4 or )?8 \[",
    ),
    "lanes that miss a subgroup's barrier": (
        "",
        "",
        "s[i] = i; if (i % 2 == 0) subgroupBarrier(); if (i % 2 == 0) z[at] = s[i ^ {1|2}];",
        "same subgroup",
    ),
    "equal stores are let pass": ("", "", "y[0] = {i|7};", "race on a buffer"),
    "equal stores from several lines": (
        "",
        "",
        "if (at == 0) y[0] = 7; if (at == 20) y[0] = {8|7};",
        "another workgroup",
    ),
    "coherent is not atomic": (
        "",
        "coherent",
        "{y[0] += 1|atomicAdd(y[0], 1)};",
        "race on a buffer",
    ),
    "a plain read beside an atomic": (
        "",
        "coherent",
        "atomicAdd(y[0], 1); z[at] = {y[0]|atomicOr(y[0], 0)};",
        "atomically changes",
    ),
    "the first guess of a compare-and-exchange": (
        "",
        "",
        "uint old = y[0], seen; {z[at] = y[0];|} "
        "while ((seen = atomicCompSwap(y[0], old, old + 1)) != old) old = seen;",
        "reads it",
    ),
    "an atomic's scope": (
        "",
        "",
        "atomicAdd(y[0], 1, gl_Scope{Workgroup|Device}, 0, 0);",
        "scope of the atomics",
    ),
    "a barrier alone orders a read before a write": (
        "",
        "",
        "s[i] = y[at ^ 1]; {|barrier();} y[at] = s[i] + at;",
        "no barrier",
    ),
    "the fence goes before the barrier": (
        "",
        "coherent",
        f"y[at] = i; {{barrier(); {FENCE}|{FENCE} barrier();}} z[at] = y[at ^ 1];",
        "no memoryBarrierBuffer",
    ),
    "a fence for other memory": (
        "",
        "coherent",
        "y[at] = i; memoryBarrier{Shared|Buffer}(); barrier(); z[at] = y[at ^ 1];",
        "no memoryBarrierBuffer",
    ),
    "a barrier does not reach other workgroups": (
        "",
        "coherent",
        "y[at] = at; memoryBarrier(); barrier(); z[at] = y[at ^ {16|1}];",
        "another workgroup",
    ),
    "private accesses in the Vulkan model": (
        MODEL,
        "{|workgroupcoherent}",
        f"y[at] = i; {FENCE} barrier(); z[at] = y[at ^ 1];",
        "not coherent",
    ),
    "a chain needs its acquire": (
        "",
        "coherent",
        f"if (i > 0) return; uint v = 1; if (g > 0) [ {WAIT} {{|{FENCE}}} v += y[g - 1]; ]"
        f"y[g] = v; {FENCE} atomicExchange(flag[g], 1);",
        "another workgroup",
    ),
    "a chain needs coherent data": (
        "",
        "{|coherent}",
        f"if (i > 0) return; uint v = 1; if (g > 0) [ {WAIT} {FENCE} v += y[0]; ]"
        f"y[g] = v; {FENCE} atomicExchange(flag[g], 1);",
        "not coherent",
    ),
    "a fence for the workgroup does not release to others": (
        "",
        "coherent",
        f"if (i > 0) return; if (g > 0) [ {WAIT} {FENCE} z[g] = y[g - 1]; ]"
        "y[g] = g; {groupMemoryBarrier|memoryBarrier}(); atomicExchange(flag[g], 1);",
        "another workgroup",
    ),
    "a write after the release": (
        "",
        "coherent",
        f"if (i > 0) return; if (g > 0) [ {WAIT} {FENCE} z[g] = y[g - 1]; ]"
        f"{{|y[g] = g;}} {FENCE} {{y[g] = g;|}} atomicExchange(flag[g], 1);",
        "another workgroup",
    ),
    "the last workgroup reads what all wrote": (
        "",
        "coherent",
        f"y[at] = at; {FENCE} {{|barrier();}} if (i == 0) s[0] = atomicAdd(flag[0], 1); barrier();"
        f"if (s[0] < 3) return; {FENCE} z[i] = y[i] + y[16 + i] + y[32 + i];",
        "another workgroup",
    ),
    "the last workgroup needs coherent data, though its own is among it": (
        "",
        "{|coherent}",
        f"if (i == 0) [ y[g] = g; {FENCE} s[0] = atomicAdd(flag[0], 1); ] barrier();"
        f"if (s[0] < 3) return; {FENCE} z[i] = y[i % 4];",
        "not coherent between workgroups",
    ),
    "release and acquire on the atomics": (
        MODEL,
        "devicecoherent",
        "if (i > 0) return; if (g > 0) [ while (atomicLoad(flag[g - 1], gl_ScopeDevice, "
        f"{{0, 0|{BUFFER}, gl_SemanticsAcquire}}) == 0) ; z[g] = y[g - 1]; ] y[g] = g;"
        f"atomicStore(flag[g], 1u, gl_ScopeDevice, {BUFFER}, gl_SemanticsRelease);",
        "another workgroup",
    ),
    "a lock": (
        "",
        "coherent",
        "for (bool done = false; !done;) if (atomicCompSwap(flag[0], 0, 1) == 0) "
        f"[ {FENCE} y[0] += 1; {{|{FENCE}}} atomicExchange(flag[0], 0); done = true; ]",
        "race on a buffer",
    ),
    "bytes beside a word": (
        "layout(binding = 0) buffer B { uint8_t bytes[]; };",
        "",
        "if (at == 0) y[0] = 0; if (at == 1) bytes[{3|4}] = uint8_t(1);",
        r"writes bytes\[3\]",
    ),
}


def launch(name, side):
    source = FRAME % CASES[name][:3]
    source = re.sub(r"\{([^{}|]*)\|([^{}|]*)\}", lambda found: found[side], source)
    kernel = gcrun.Kernel(source.replace("[ ", "{ ").replace(" ]", " }"), device="sim")
    with check(only="races") as report:
        kernel[4](**{name: np.zeros(64, np.uint32) for name in ("y", "flag", "z")})
    return report


@pytest.mark.parametrize("name", CASES)
def test_the_race_is_found_and_its_twin_passes(name):
    with pytest.raises(CheckError, match=CASES[name][3]):
        launch(name, 1)
    assert launch(name, 2).passed


def test_data_that_is_not_coherent_within_a_workgroup_is_a_note():
    kernel = gcrun.Kernel(FRAME % ("", "", f"y[at] = i; {FENCE} barrier(); z[at] = y[at ^ 1];"))
    with check() as report:
        kernel[1](**{name: np.zeros(16, np.uint32) for name in ("y", "flag", "z")})
    assert ["declared coherent" in note for note in report.notes] == [True]
