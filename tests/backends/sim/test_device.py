"""The simulator as a device: how it is chosen, and what it refuses."""

import numpy as np
import pytest

import gcrun
from gcrun import bench


def test_it_is_only_ever_chosen_by_name(monkeypatch):
    monkeypatch.delenv("GCRUN_DEVICE", raising=False)
    plain = gcrun.device("sim")
    assert gcrun.device(" SIM ") is plain
    assert gcrun.device("Sim:NVIDIA").info.id == "sim:nvidia"
    assert not any(info.is_simulated for info in (*gcrun.devices(), gcrun.device().info))
    if not any(info.is_gpu for info in gcrun.devices()):
        with pytest.raises(gcrun.UnsupportedError):
            gcrun.device("gpu")


def test_timing_is_refused(increment_source):
    kernel, x = gcrun.Kernel(increment_source, device="sim"), gcrun.zeros(4, "u32", device="sim")
    with gcrun.device("sim").record() as commands:
        kernel[4](x=x)
    for time in (
        commands.time,
        lambda: bench.measure(commands),
        lambda: bench.tune_gemm(["8x8x8"], device="sim"),
    ):
        with pytest.raises(gcrun.UnsupportedError, match="is a simulator"):
            time()
    commands.run()
    assert x.numpy().tolist() == [1] * 4


def test_what_it_cannot_run_is_refused_by_name():
    source = """#version 450
        #extension GL_NV_shader_subgroup_partitioned : require
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer Y { uvec4 y[]; };
        void main() { y[0] = subgroupPartitionNV(gl_LocalInvocationIndex); }"""
    with pytest.raises(gcrun.UnsupportedError, match="uses OpGroupNonUniformPartition"):
        gcrun.Kernel(source, device="sim")


@pytest.mark.parametrize("size", [4, 32, 128])
def test_the_last_subgroup_may_be_partly_filled(size):
    source = """#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 7, local_size_y = 10) in;
        layout(binding = 0) buffer Y { uvec2 y[]; };
        void main() {
            uint i = gl_LocalInvocationIndex;
            y[70 * gl_WorkGroupID.x + i] = uvec2(subgroupAdd(1), subgroupExclusiveAdd(1));
        }"""
    y = np.zeros((2, 70, 2), "u4")
    gcrun.Kernel(source, device="sim", subgroup_size=size)[2](y=y)
    wanted = [[min(size, 70 - i // size * size), i % size] for i in range(70)]
    assert y.tolist() == [wanted, wanted]


@pytest.mark.parametrize(
    ("name", "wanted"), [("sim:nvidia", [2049, 9e4]), ("sim:mali", [2048, np.inf])]
)
def test_mediump_has_16_bits_on_a_phone(name, wanted):
    source = """#version 310 es
        layout(local_size_x = 1) in;
        layout(std430, binding = 0) buffer Y { float y[]; };
        void main() { mediump float a = y[0], b = y[1]; y[0] = a + 1.0; y[1] = b * b; }"""
    y = np.float32([2048, 300])
    gcrun.Kernel(source, device=name)[1](y=y)
    assert y.tolist() == wanted
