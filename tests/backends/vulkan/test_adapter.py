"""What gcrun says of a device, and what it turns on, for drivers that this machine lacks."""

import pytest

from gcrun.backends.vulkan import features
from gcrun.backends.vulkan.adapter import Adapter

EVERY_EXTENSION = sorted(features._EXTENSIONS)


class Driver:
    """The real device's facts with some changed. It has every feature but those `lacking`."""

    def __init__(self, device, lacking=(), **changes):
        real = device.internal.backend._adapter
        self.facts = {**real._facts, "deviceType": "DiscreteGpu", **changes}
        self.lacking = lacking

    def describe(self, _):
        return self.facts

    def features(self, _, wanted):
        members = {each.type: each.members.split() for each in features._FEATURES}
        return [(kind, [name not in self.lacking for name in members[kind]]) for kind, _ in wanted]

    def properties(self, _, kind, count):
        structure = next(each for each in features._PROPERTIES if each.type == kind)
        return [self.facts.get(name, 0) for name in structure.members.split()]

    def matrix_tiles(self, _):
        return []


def turned_on(adapter):
    members = {each.type: each.members.split() for each in features._FEATURES}
    chosen = adapter._features
    names = (zip(members[kind], flags, strict=True) for kind, flags in chosen.enabled)
    return [name for pairs in names for name, on in pairs if on] + chosen.enabled_extensions


@pytest.mark.parametrize("minor", [1, 2, 3, 4])
def test_what_shaders_can_use_is_on_and_what_costs_speed_is_off(vulkan, minor):
    adapter = Adapter(
        Driver(vulkan, extensions=EVERY_EXTENSION, apiVersion=1 << 22 | minor << 12), 0
    )
    on, listed = turned_on(adapter), adapter.info(0).features
    for name in (
        *("shaderFloat16", "storageBuffer16BitAccess", "scalarBlockLayout", "subgroupSizeControl"),
        *("shaderFloat8", "shaderQuadControl", "computeDerivativeGroupLinear", "longVector"),
        *("cooperativeVector", "shaderReplicatedComposites", "VK_EXT_shader_subgroup_vote"),
        *("shaderIntegerDotProduct", "shaderSubgroupRotate", "vulkanMemoryModel", "maintenance4"),
    ):
        assert on.count(name) == 1, name
        assert name in listed
    for name in ("rayQuery", "VK_KHR_ray_query", "bufferDeviceAddressCaptureReplay", "meshShader"):
        assert name in listed
        assert name not in on
    for name in ("robustBufferAccess", "robustBufferAccess2", "robustImageAccess"):
        assert name not in listed
        assert name not in on
    assert not any(map(features._UNWANTED_EXTENSIONS.search, adapter._features.enabled_extensions))


def test_an_extension_in_the_core_is_listed_unless_its_features_are_missing(vulkan):
    lacking = ("shaderFloat16", "shaderInt8")
    driver = Driver(vulkan, lacking, extensions=[], apiVersion=1 << 22 | 2 << 12)
    listed = Adapter(driver, 0).info(0).features
    assert {"VK_KHR_storage_buffer_storage_class", "VK_KHR_8bit_storage"} <= listed
    assert listed.isdisjoint({"VK_KHR_shader_float16_int8", "VK_KHR_maintenance4"})


@pytest.mark.parametrize(
    ("low", "stages", "sizes"), [(32, 0, (32,)), (8, 0, ()), (8, 32, (8, 16, 32))]
)
def test_the_subgroup_sizes_are_those_that_a_kernel_can_count_on(vulkan, low, stages, sizes):
    facts = {"minSubgroupSize": low, "maxSubgroupSize": 32, "requiredSubgroupSizeStages": stages}
    adapter = Adapter(Driver(vulkan, extensions=EVERY_EXTENSION, subgroupSize=32, **facts), 0)
    assert adapter.info(0).subgroup_sizes == sizes
    assert adapter.controls_subgroup_size == bool(stages)


@pytest.mark.parametrize(("bits", "works"), [(256, True), (512, False)])
def test_lavapipe_has_no_matrices_at_widths_where_they_crash(vulkan, bits, works):
    name = f"llvmpipe (LLVM 23.1.1, {bits} bits)"
    info = Adapter(Driver(vulkan, extensions=EVERY_EXTENSION, deviceName=name), 0).info(0)
    assert ("cooperativeMatrix" in info.features) == works


def test_a_driver_that_only_compiles_has_no_memory(vulkan):
    assert Adapter(Driver(vulkan, memoryTypes=[]), 0).info(0).memory_bytes == 0


def test_buffers_with_allocations_of_their_own_cannot_use_them_up(vulkan):
    driver = Driver(vulkan, memoryTypes=[(1, 24 << 30)], maxMemoryAllocationCount=4096)
    assert (24 << 30) // Adapter(driver, 0).dedicated_bytes == 2048
