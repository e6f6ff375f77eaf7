"""The simulator in the place of real GPUs."""

import json

import numpy as np
import pytest

import gcrun
from gcrun import GCError, UnsupportedError
from gcrun.backends.sim import profiles
from gcrun.cli.main import main
from gcrun.testing import check

PROBE = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(binding = 0) buffer Y { float y[]; };
void main() { mediump float a = y[0], b = y[1]; y[0] = gl_SubgroupSize; y[1] = a + b; }"""


@pytest.mark.parametrize(
    ("name", "lanes", "is_phone"),
    [
        ("nvidia", 32, False),
        ("amd", 64, False),
        ("intel", 32, False),
        ("mali", 16, True),
        ("adreno", 128, True),
        ("apple", 32, True),
    ],
)
def test_a_shader_sees_the_gpus_subgroups_and_mediump(name, lanes, is_phone):
    y = np.float32([2048, 1])
    gcrun.Kernel(PROBE, device=f"sim:{name}")[1](y=y)
    assert y.tolist() == [lanes, 2048 if is_phone else 2049]
    assert gcrun.device(f"sim:{name.upper()}").info.id == f"sim:{name}"
    everywhere = {"VK_KHR_spirv_1_4", "shaderStorageBufferArrayDynamicIndexing", "shaderFloat16"}
    assert everywhere <= gcrun.device(f"sim:{name}").info.features


def test_what_the_gpu_lacks_is_refused():
    source = "#version 450\nlayout(binding = 0) buffer Y { %s y[]; };\n%s void main() { %s }"
    shared = source % ("float", "shared float s[9000];", "s[0] = 1; y[0] = s[0];")
    gcrun.Kernel(shared, device="sim:nvidia")[1](y=np.zeros(1, np.float32))
    with pytest.raises(UnsupportedError, match=r"limit of 32768.*Mali-G715"):
        gcrun.Kernel(shared, device="sim:mali")[1](y=np.zeros(1, np.float32))
    with pytest.raises(UnsupportedError, match="shaderFloat64"):
        gcrun.Kernel(source % ("double", "", "y[0] *= 2;"), device="sim:intel")[1](y=np.zeros(1))


def test_a_real_device_becomes_a_profile(gc_device, tmp_path):
    path = tmp_path / "My GPU.json"
    assert main(["devices", "--device", gc_device.info.id, "--json", str(path)]) == 0
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    real, simulated = gc_device.info, gcrun.device(f"sim:{path}")
    assert (simulated.info.limits, simulated.info.matrix_tiles) == (real.limits, real.matrix_tiles)
    assert simulated.info.features <= real.features
    assert gcrun.ops.add(gcrun.tensor(np.float32([1]), device=simulated), 2).numpy() == 3


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda file, _: file.update(version=2), "upgrade gcrun"),
        (lambda file, _: file.update(devices=[]), "it lists none"),
        (lambda _, gpu: gpu.pop("features"), "it has no 'features'"),
        (lambda _, gpu: gpu.update(subgroup_size=48), "power of two"),
        (lambda _, gpu: gpu["limits"].update(max_shared_bytes="big"), "max_shared_bytes cannot be"),
        (lambda _, gpu: gpu["limits"].update(max_workgroup_size=[1]), "must be 3 numbers"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, change, said):
    document = json.loads((profiles._FOLDER / "amd.json").read_text())
    change(document, document["devices"][0])
    (tmp_path / "gpu.json").write_text(json.dumps(document))
    with pytest.raises(GCError, match=said):
        gcrun.device(f"sim:{tmp_path / 'gpu.json'}")


def test_a_misspelt_profile_is_refused():
    with pytest.raises(UnsupportedError, match="Did you mean 'nvidia'"):
        gcrun.device("sim:nvidea")


def test_the_command_lists_the_simulator_apart(capsys):
    assert main(["devices"]) == 0
    real, simulated = capsys.readouterr().out.split("Simulated, for --device")
    assert "sim:" not in real
    assert all(f"sim:{name}" in simulated for name in profiles.NAMES)


def test_a_simulated_gpu_can_be_held_to_an_api():
    device = gcrun.device("sim:amd")
    with check(profile="vulkan1.1"):
        assert (device.info.id, device.info.limits.max_shared_bytes) == ("sim:amd", 16384)
        gcrun.Kernel(PROBE, device=device)[1](y=np.float32([1, 2]))
