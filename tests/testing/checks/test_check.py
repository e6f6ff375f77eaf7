"""The `check` block: what it follows across launches, and what it says when it cannot see."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest

import gcrun
from gcrun import GCError, GCWarning, UnsupportedError, toolchain
from gcrun.glsl.tools import validate
from gcrun.instrument.probes import PROBED_CHECKS, probed
from gcrun.instrument.records import BUFFER_NAME
from gcrun.shader.compiler import compile_shader
from gcrun.testing import check
from gcrun.testing.checks import CheckError, layer, probing

GALLERY = Path(__file__).parent / "gallery"
COPY = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
uniform uint start;
void main() { y[start + gl_WorkGroupID.x] = x[start + gl_WorkGroupID.x]; }"""
ONES = np.ones(4, np.float32)


@pytest.fixture
def copy(gc_device):
    return gcrun.Kernel(COPY, device=gc_device)


def blank(device, size=4):
    tensor = gcrun.GCTensor(gcrun.TensorInfo(size), device=device)
    tensor.allocate()
    return tensor


def test_several_launches_may_fill_a_tensor(copy, gc_device):
    y = blank(gc_device)
    with check():
        copy[2](x=ONES, y=y, start=0)
        copy[2](x=ONES, y=y, start=2)
        copy[1](x=2 * ONES, y=y, start=1)
    assert y.numpy().tolist() == [1, 2, 1, 1]
    with (
        pytest.raises(CheckError, match=r"y\[1\] is never written; nor are others up to y\[2\]"),
        check(),
    ):
        copy[1](x=ONES, y=y, start=0)
        copy[1](x=ONES, y=y, start=3)


def test_a_gap_is_followed_into_the_next_launch(copy, gc_device):
    x, middle, y = gcrun.tensor(ONES, device=gc_device), blank(gc_device), blank(gc_device)
    with gc_device.record() as commands:
        copy[3](x=x, y=middle, start=0)
        copy[4](x=middle, y=y, start=0)
    with (
        pytest.raises(CheckError, match=r"y\[3\] depends on .*nobody initialized, from x\[3\]"),
        check(),
    ):
        commands.run()


def test_the_host_may_fill_a_gap(copy, gc_device):
    middle, y = blank(gc_device), np.zeros(4, np.float32)
    with check():
        copy[3](x=ONES, y=middle, start=0)
        middle.write(2 * ONES)
        copy[4](x=middle, y=y, start=0)
    assert y.tolist() == [2, 2, 2, 2]


def test_a_failed_comparison_is_told_of_the_gap(copy, gc_device):
    y = blank(gc_device)
    with pytest.raises(AssertionError, match=r"y\[3\] is never written"), check():
        copy[3](x=ONES, y=y, start=0)
        np.testing.assert_array_equal(y.numpy(), 1)


def test_a_faulty_launch_spoils_nothing(copy, gc_device):
    y = gcrun.tensor(np.zeros(3, np.float32), device=gc_device)
    with check() as report, pytest.raises(CheckError) as caught:
        copy[4](x=ONES, y=y, start=0)
    assert y.numpy().tolist() == [0, 0, 0]
    assert not report.passed
    assert pickle.loads(pickle.dumps(caught.value)).findings == report.findings


def test_checks_can_be_chosen(copy):
    with check(skip="unwritten"), check(only=["bounds", "races"]):
        copy[3](x=ONES, y=ONES.copy(), start=0)
    with pytest.raises(GCError, match="Did you mean 'uninitialized'"):
        check(skip=["uninitialised"])


def test_guards_stand_in_when_nothing_else_can_run(copy, monkeypatch, without_simulator):
    def no_vulkan(*_):
        raise UnsupportedError("there is no device 'vulkan'")

    def guards():
        return check(skip="layer")

    monkeypatch.setattr(probing.Probing, "_prepare", no_vulkan)
    with pytest.warns(GCWarning, match="check could not run in full.*('vulkan'|OpNop)"):
        with check() as report:
            copy[4](x=ONES, y=ONES.copy(), start=0)
        assert not report.passed
        assert report.not_run.keys() == PROBED_CHECKS
        with pytest.raises(CheckError, match=r":6: writes y\[3\] out of bounds"), guards():
            copy[4](x=ONES, y=ONES[:3].copy(), start=0)
        with (
            pytest.raises(CheckError, match=r":6: reads x out of bounds: y\[3\] depends"),
            guards(),
        ):
            copy[4](x=ONES[:3], y=ONES.copy(), start=0)


def test_a_small_launch_needs_no_vulkan_and_no_layer(copy, monkeypatch):
    monkeypatch.delattr(probing.Probing, "_prepare")
    monkeypatch.delattr(layer, "client_for")
    with check() as report:
        copy[4](x=ONES, y=ONES.copy(), start=0)
    assert (report.passed, report.notes, report.share) == (True, [], 1)


def test_padding_in_place_work_and_equal_stores_are_not_faults(gc_device):
    kernel = gcrun.Kernel(
        """#version 310 es
        layout(local_size_x = 4) in;
        struct Item { vec3 at; mat2 turn; };
        layout(binding = 0) writeonly buffer Items { Item items[]; };
        layout(binding = 1) readonly buffer X { float x[]; };
        layout(binding = 2) writeonly buffer Y { float y[]; };
        layout(binding = 3) buffer Flag { uint found; };
        shared Item staged[4];
        void fill(out Item item) { item.at = vec3(1); item.turn = mat2(2); }
        void main() {
            uint i = gl_LocalInvocationIndex;
            fill(staged[i]);
            barrier();
            items[i] = staged[3u - i];
            if (i < 2u) y[i] = x[i] + 1.0;
            found = 1u;
        }""",
        device=gc_device,
    )
    x, items = gcrun.tensor(ONES, device=gc_device), np.zeros(4, kernel.dtype("items"))
    with check() as report:
        kernel[1](items=items, x=x, y=x, found=0)
    assert report.passed
    assert x.numpy().tolist() == [2, 2, 1, 1]
    assert (items["at"] == 1).all()


def test_messages_of_the_validation_layer_are_findings(copy, gc_device, monkeypatch):
    monkeypatch.setattr(gc_device.internal.backend, "messages", lambda: ["VUID-0"])
    with pytest.raises(CheckError, match=r"VUID-0 \[validation\]"), check(only="loops"):
        copy[4](x=ONES, y=ONES.copy(), start=0)


@pytest.mark.parametrize("profile", ["vulkan1.1", "gles3.1"])
def test_a_profile_refuses_what_a_phone_would(copy, gc_device, profile):
    real = gc_device.info
    wide = gcrun.Kernel(COPY.replace("size_x = 1", "size_x = 256"), device=gc_device)
    with check(profile=profile, only=()):
        assert dataclasses.astuple(gc_device.info.limits)[2:5] == (128, 16384, 4)
        assert "shaderFloat16" not in gc_device.info.features
        copy[1](x=ONES, y=ONES.copy(), start=0)
        with pytest.raises(UnsupportedError, match=f"256 in x, over the limit of 128.*{profile}"):
            wide[1](x=ONES, y=ONES.copy(), start=0)
    assert gc_device.info is real


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.3"])
def test_probed_shaders_are_valid_spirv(target):
    for name in ("histogram_read_early", "mediump_square", "shared_not_cleared"):
        shader = compile_shader(GALLERY / f"{name}.comp", defines={"BUG": "true"}, target=target)
        watched = probed(shader, (), PROBED_CHECKS, 8).shader
        validate(watched.flat_spirv, name, watched.module.version)
        assert watched.interface.slots[-1].name == BUFFER_NAME


TENSOR_ADDRESSING = """#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix2 : require
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
float scaled(const in uint row, const in uint column, const in float v) { return v * x[row]; }
void main() {
    coopmat<float, gl_ScopeWorkgroup, 32, 32, gl_MatrixUseAccumulator> tile;
    tensorLayoutNV<2> whole = setTensorLayoutDimensionNV(createTensorLayoutNV(2), 32, 32);
    coopMatLoadTensorNV(tile, x, 0, whole, createTensorViewNV(2, false, 1, 0));
    coopMatPerElementNV(tile, tile, scaled);
    coopMatStoreTensorNV(tile, y, 0, whole);
}"""


@pytest.mark.nightly
def test_a_shader_with_tensor_addressing_can_be_probed():
    if toolchain.glslang().release < (15, 1):
        pytest.skip("this glslang has no NV cooperative matrix 2")
    shader = compile_shader(TENSOR_ADDRESSING, target="vulkan1.3")
    result = probed(shader, (), PROBED_CHECKS, 32)
    validate(result.shader.flat_spirv, "coopmat2", result.shader.module.version)
    assert not result.not_followed


@pytest.mark.gc_requires("cooperativeMatrix")
def test_cooperative_matrices_are_followed(gc_device):
    if toolchain.glslang().release < (12, 3):
        pytest.skip("this glslang has no KHR cooperative matrices")
    tile = next(each for each in gc_device.info.matrix_tiles if each.result is gcrun.DataType.F32)
    size, lanes = tile.m * tile.n, gc_device.info.subgroup_size
    kernel = gcrun.Kernel(
        """#version 450
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        layout(local_size_x = 2 * LANES) in;
        layout(binding = 0) writeonly buffer Y { float y[]; };
        uniform bool wait;
        shared float staged[M * N];
        void main() {
            uint lane = gl_LocalInvocationIndex;
            if (lane >= LANES) for (uint i = lane - LANES; i < M * N; i += LANES) staged[i] = i;
            if (wait) barrier();
            if (lane >= LANES) return;
            coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> tile;
            coopMatLoad(tile, staged, 0, N, gl_CooperativeMatrixLayoutRowMajor);
            coopMatStore(tile, y, 0, N, gl_CooperativeMatrixLayoutRowMajor);
        }""",
        defines={"M": tile.m, "N": tile.n, "LANES": lanes},
        device=gc_device,
    )
    y = np.zeros(size, np.float32)
    with check():
        kernel[1](y=y, wait=True)
        np.testing.assert_array_equal(y, np.arange(size))
        with pytest.raises(CheckError, match=r"race on shared memory.*staged\["):
            kernel[1](y=y, wait=False)
        with pytest.raises(CheckError, match=rf"writes y\[{size - 1}\] out of bounds"):
            kernel[1](y=y[:-1], wait=True)
