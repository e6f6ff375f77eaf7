"""Workgroups that wait for each other go on, and a launch that cannot end is an error."""

import contextlib
import tracemalloc

import numpy as np
import pytest

import gcrun
from gcrun.backends.sim import execution
from gcrun.testing import CheckError, check

FRAME = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = %d) in;
layout(binding = 0) coherent buffer Y { uint y[]; };
shared uint s;
void main() {
    uint g = gl_WorkGroupID.x, n = gl_NumWorkGroups.x, i = gl_LocalInvocationIndex;
    %s
}"""


def run(body, groups, lanes=64):
    y = np.zeros(groups + 1, "u4")
    gcrun.Kernel(FRAME % (lanes, body), device="sim")[groups](y=y)
    return y.tolist()


@pytest.mark.parametrize("counts", ["", "if (++tries == 0) break;"])
def test_a_chain_of_workgroups(counts):
    body = f"""uint tries = 0;
        if (i == 0) {{ s = 0; while (g > 0 && (s = y[g - 1]) == 0) {{ {counts} }} }}
        barrier();
        if (i == 63) y[g] = s + 1;"""
    assert run(body, 20) == [*range(1, 21), 0]


def test_workgroups_wait_for_those_of_later_batches():
    body = """if (i == 0) { atomicAdd(y[n], 1); while (atomicOr(y[n], 0) < n) {} s = y[n]; }
        barrier();
        if (i == 1) y[g] = s;"""
    assert run(body, 40, lanes=1024) == [40] * 41


@pytest.mark.parametrize(("who", "count"), [("i == 0", 9), ("subgroupElect()", 18)])
def test_a_lock(who, count):
    body = f"""if ({who}) {{
        while (atomicCompSwap(y[n], 0, 1) != 0) {{}}
        y[0] += 1; memoryBarrierBuffer(); atomicExchange(y[n], 0); }}"""
    assert run(body, 9)[0] == count


@pytest.mark.parametrize("fault", ["", "if (i >= 32)"])
def test_subgroups_wait_for_each_other_between_barriers(fault):
    body = f"""if (i == 0) s = 0;
        for (uint turn = 0; turn < 2; turn++) {{
            barrier();
            uint mine = 4 * turn + 3 - gl_SubgroupID;
            if (subgroupElect()) {{ while (atomicOr(s, 0) != mine) {{}} atomicAdd(s, 1); }}
        }}
        {fault} barrier();
        if (i == 0) y[g] = s;"""
    kernel = gcrun.Kernel(FRAME % (128, body), device="sim", subgroup_size=32)
    said = pytest.raises(CheckError, match="96 of 128 are at this one")
    with said if fault else contextlib.nullcontext(), check(only="races"):
        kernel[3](y=(y := np.zeros(3, "u4")))
        assert y.tolist() == [8, 8, 8]


def test_atomics_take_turns():
    body = """uint seen = y[0], wanted;
        do { wanted = seen; seen = atomicCompSwap(y[0], wanted, wanted + 2); }
        while (seen != wanted);
        atomicMax(y[1], atomicAdd(y[2], 1)); atomicXor(y[3], 1u << i % 32);"""
    assert run(body, 3) == [384, 191, 192, 0]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("while (y[0] == 0) { i++; } y[1] = i;", "waits for a change of memory that never comes"),
        ("while (atomicExchange(y[0], 1) != 0) {} y[0] = 0;", "never comes"),
        ("while (i < 32 && y[0] == 0) {} barrier(); y[0] = 1;", "never comes"),
        ("for (uint k = 0; k < n;) { y[g] += 1; }", "nothing in it leads to its exit"),
        ("for (uint k = 1; k != 2 * n; k += 2) {}", "has not ended after [0-9]+ rounds"),
    ],
)
def test_a_launch_that_cannot_end(monkeypatch, body, why):
    monkeypatch.setattr(execution, "MAX_ROUNDS", 3000)
    with pytest.raises(gcrun.GCError, match=f":8: the launch cannot end.*{why}"):
        run(body, 2)
    assert run("y[g] = 1;", 2) == [1, 1, 0]


def test_a_long_loop_is_not_taken_for_an_endless_one():
    body = """uint k = 0, slow[2] = {0, 0};
        while (slow[1] < 2) { if (++k % 1500 == 0) slow[1]++; }
        y[g] = k;"""
    assert run(body, 1) == [3000, 0]


def test_the_timeout_holds(monkeypatch):
    monkeypatch.setenv("GCRUN_TIMEOUT", "0.05")
    with pytest.raises(gcrun.GCError, match="GCRUN_TIMEOUT"):
        run("for (uint k = 1; k != 2 * n; k += 2) {}", 1)


def test_memory_does_not_grow_with_the_launch():
    peaks = []
    for groups in (32, 32, 512):
        tracemalloc.start()
        assert run("y[g] = n;", groups, lanes=1024)[-2] == groups
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]
