"""The `layer` check: the Khronos validation layer's GPU-assisted mode."""

import re

import numpy as np
import pytest

import gcrun
from gcrun import GCWarning, toolchain
from gcrun.runtime.child import Child
from gcrun.testing import check
from gcrun.testing.checks import CheckError, layer, layer_process

MOVE = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 3) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };
uniform int source, target;
void main() {
    uint value = x[source];
    y[target] = value + y[0];
}"""


@pytest.fixture
def move(gc_device):
    def move(source=3, target=2):
        x, y = np.uint32([5, 6, 7, 8]), np.zeros(3, np.uint32)
        kernel[1](x=x, y=y, source=source, target=target)
        return y.tolist()

    kernel = gcrun.Kernel(MOVE, device=gc_device)
    return move


@pytest.fixture
def started(monkeypatch):
    """The processes that are started from here on, as if the layer had not been tried yet."""
    children, clients = [], {}

    def start(server):
        children.append(Child(server))
        return children[-1]

    monkeypatch.setattr(layer_process, "_clients", clients)
    monkeypatch.setattr(layer_process, "Child", start)
    yield children
    for child in children:
        child.close()


@pytest.mark.parametrize(
    ("arguments", "line", "said", "buffer", "element"),
    [
        ({"source": 4}, 7, "reads x[4] out of bounds: the buffer has 16 bytes", "x", 4),
        ({"source": -2}, 7, "reads x[-2] out of bounds: the buffer has 16 bytes", "x", -2),
        ({"target": 3}, 8, "writes y[3] out of bounds: the buffer has 12 bytes", "y", 3),
    ],
)
def test_a_stray_access_is_named_with_its_line(move, arguments, line, said, buffer, element):
    with pytest.raises(CheckError) as caught, check(only="layer"):
        move(**arguments)
    (finding,) = caught.value.findings
    assert (finding.check, finding.buffer, finding.element) == ("layer", buffer, element)
    assert finding.line == f"<shader>:{line}"
    assert finding.message.startswith(said)
    with check(only="layer") as report:
        assert move() == [0, 0, 8]
    assert report.passed


@pytest.mark.slow
def test_a_crash_under_the_layer_costs_only_its_second_opinion(
    move, gc_device, started, without_simulator
):
    with check(skip="undefined") as report:
        move()
    assert (report.passed, report.notes, len(started)) == (True, [], 1)
    started[0].kill()
    with check(skip="undefined") as report:
        assert move() == move() == [0, 0, 8]
    (note,) = report.notes
    assert report.passed
    assert re.search(r"without the layer.*fails on <shader> under it.*Killed", note)
    with pytest.warns(GCWarning, match="layer check could not run"), check(only="layer") as report:
        move()
    assert (list(report.not_run), report.passed, len(started)) == (["layer"], False, 1)
    other = gcrun.Kernel(MOVE.replace("= value", "= value + 1u"), device=gc_device)
    with pytest.raises(CheckError, match=r"reads x\[1\]"), check(only="layer"):
        other[1](x=np.uint32([0]), y=np.uint32([0]), source=1, target=0)


@pytest.mark.parametrize("reason", ["GCRUN_OFFLINE forbids", "misses a planted stray read"])
@pytest.mark.slow
def test_a_layer_that_is_of_no_use_is_tried_once_and_does_not_pass(
    move, started, monkeypatch, tmp_path, reason
):
    with check(skip="layer"):
        move()
    if "GCRUN_OFFLINE" in reason:
        monkeypatch.setenv("GCRUN_OFFLINE", "1")
        for name in ("GCRUN_CACHE_DIR", "VK_LAYER_PATH", "VK_ADD_LAYER_PATH", "XDG_DATA_DIRS"):
            monkeypatch.setenv(name, str(tmp_path))
    else:
        monkeypatch.setenv("VK_LAYER_GPUAV_DESCRIPTOR_CHECKS", "0")
    with pytest.warns(GCWarning, match=f"be loaded.*{reason}"), check(only="layer") as report:
        assert move() == move() == [0, 0, 8]
    assert (list(report.not_run), report.passed, len(started)) == (["layer"], False, 1)


def test_a_report_in_other_words_is_still_a_finding(move, monkeypatch):
    monkeypatch.setattr(layer, "_STRAY", re.compile("other words"))
    with pytest.raises(CheckError, match="VUID-vkCmdDispatch-storageBuffers"), check(only="layer"):
        move(target=3)


def test_a_remark_of_the_layer_on_itself_is_no_fault_of_the_shader(
    move, monkeypatch, without_simulator
):
    remark = "WARNING-GPU-Assisted-Validation: out of room"
    monkeypatch.setattr(layer_process.LayerClient, "messages", lambda *_: [remark])
    with check(skip="undefined") as report:
        move()
    assert report.passed
    assert [remark in note for note in report.notes] == [True]


@pytest.mark.gc_requires("cooperativeMatrix")
def test_a_matrix_has_the_size_of_its_constants_and_not_of_their_defaults(gc_device):
    if toolchain.glslang().release < (12, 3):
        pytest.skip("this glslang has no KHR cooperative matrices")
    tile = next(each for each in gc_device.info.matrix_tiles if each.result is gcrun.DataType.F32)
    kernel = gcrun.Kernel(
        """#version 450
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #pragma use_vulkan_memory_model
        layout(local_size_x = LANES) in;
        layout(constant_id = 0) const uint M = 64;
        layout(constant_id = 1) const uint N = 64;
        layout(binding = 0) buffer Y { float y[]; };
        layout(push_constant) uniform P { float one; };
        void main() {
            coopMatStore(coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(one),
                         y, 0, N, gl_CooperativeMatrixLayoutRowMajor);
        }""",
        defines={"LANES": gc_device.info.subgroup_size},
        device=gc_device,
    )
    y = np.zeros(tile.m * tile.n, np.float32)
    with check(only="layer") as report:
        kernel[1](y=y, M=tile.m, N=tile.n, one=1.0)
    assert report.passed and y.all()
    with pytest.raises(CheckError, match=rf"writes y\[{y.size - 1}\] out of"), check(only="layer"):
        kernel[1](y=y[:-1], M=tile.m, N=tile.n, one=1.0)
