import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun.backends import disk_cache
from gcrun.backends.protocol import Range
from gcrun.backends.vulkan import _native, programs
from gcrun.shader.compiler import compile_shader

SIZE = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { uint x; };
void main() { x = gl_SubgroupSize; }"""

ADD = """#version 450
layout(constant_id = 0) const uint FACTOR = 1;
layout(push_constant) uniform P { uint term; };
layout(binding = 0) buffer X { uint x; };
void main() { x += FACTOR * term; }"""


def test_a_dispatch_passes_through_kompute(open_private):
    device = open_private()
    x = gcrun.tensor(np.uint32([1]), device=device)
    device.sync()
    _native.trace_kompute(True)
    try:
        gcrun.Kernel(ADD, device=device)[1](x=x, term=2)
        device.sync()
    finally:
        calls = iter(_native.trace_kompute(False))
    for step in (
        "kp::Algorithm::createPipeline(",
        "kp::Sequence::record(std::shared_ptr<kp::OpBase>",
        "kp::Algorithm::recordBindCore(",
        "kp::Algorithm::recordBindPush(",
        "kp::Algorithm::recordDispatch(",
        "kp::Sequence::evalAsync(",
        "kp::OpBase::~OpBase(",
    ):
        assert any(step in call for call in calls), f"{step} did not run, or ran out of order"
    assert x.numpy().tolist() == [3]


def test_dispatches_share_descriptors_only_on_the_same_ranges(open_private):
    backend = open_private().internal.backend
    program, out = backend.program(compile_shader(ADD), {}, None), np.empty(1536, np.uint8)
    for _ in range(3):  # a new buffer may get the handle of the one before
        buffer = backend.allocate(out.size)
        backend.write(buffer, 0, np.zeros_like(out))
        places = [0, 0, 1, 0, 2, 3, 4, 5, 0, 5]
        commands = [
            backend.dispatch(program, [Range(buffer, 256 * at, 4)], bytes([term]), (1, 1, 1))
            for term, at in enumerate(places)
        ]
        backend.submit(backend.commands(commands))
        backend.read(buffer, 0, out)
        assert out[::256].tolist() == [12, 2, 4, 5, 6, 16]
        backend.release(buffer)


def test_the_drivers_data_goes_to_disk_and_comes_back(open_private, monkeypatch):
    """Software drivers keep nothing, so the data is padded and then checked on its way back."""
    stored, given = {}, []
    monkeypatch.setattr(disk_cache, "load", lambda key: stored.get(key, b""))
    monkeypatch.setattr(disk_cache, "store", stored.__setitem__)

    class Padded(programs.VulkanProgram):
        def __init__(self, *arguments):
            given.append(arguments[-2])
            super().__init__(*arguments[:-2], b"", False)

        def cache_data(self):
            return super().cache_data() + bytes(8)

    monkeypatch.setattr(programs, "VulkanProgram", Padded)
    for factor in (2, 3, 2):
        open_private().internal.backend.program(compile_shader(ADD), {"FACTOR": factor}, None)
    assert len(stored) == 2
    assert [bool(data) for data in given] == [False, False, True]


def test_statistics_are_numbers_where_the_driver_gives_any(vulkan):
    backend = vulkan.internal.backend
    statistics = backend.statistics(backend.program(compile_shader(ADD), {}, None))
    assert all(isinstance(value, int | float) for value in statistics.values())
    assert "pipelineExecutableInfo" in vulkan.info.features or not statistics


def test_a_shader_sees_the_subgroup_size_that_info_gives_or_that_it_asks_for(vulkan):
    for size in (None, *vulkan.info.subgroup_sizes):
        x = np.zeros(1, np.uint32)
        gcrun.Kernel(SIZE, device=vulkan, subgroup_size=size)[1](x=x)
        assert x[0] == (size or vulkan.info.subgroup_size)


@pytest.mark.parametrize(
    ("source", "target", "subgroups", "required"),
    [
        (SIZE, "vulkan1.3", 2, 32),
        (SIZE, "vulkan1.2", 2, 0),
        (SIZE, "vulkan1.3", 1, 0),
        (ADD, "vulkan1.3", 2, 0),
    ],
    ids=["pinned", "fixed by the version", "too many subgroups", "no subgroup operations"],
)
def test_a_size_that_may_vary_is_pinned(vulkan, monkeypatch, source, target, subgroups, required):
    backend = vulkan.internal.backend
    limits = dataclasses.replace(vulkan.info.limits, max_workgroup_subgroups=subgroups)
    info = dataclasses.replace(
        vulkan.info, limits=limits, subgroup_size=32, subgroup_sizes=(16, 32)
    )
    monkeypatch.setattr(backend._adapter, "controls_subgroup_size", True)
    builder = programs.Programs(backend._adapter, backend._context, info)
    description = builder._describe(compile_shader(source, target=target), {}, None)
    assert description.required_subgroup_size == required
