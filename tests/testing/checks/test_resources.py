"""The checks on images, texel buffers, arrays of descriptors, references, grids and views."""

import numpy as np
import pytest

import gcrun
from gcrun import ops
from gcrun.testing import CheckError, check

PICTURE = """#version 310 es
layout(local_size_x = 4, local_size_y = 4) in;
layout(binding = 0) uniform highp sampler2D src;
layout(binding = 1, r32f) uniform writeonly highp image2D dst;
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    %s
}"""
COPY = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { y[gl_WorkGroupID.x] = x[gl_WorkGroupID.x]; }"""
PIXELS = np.arange(30, dtype=np.float32).reshape(5, 6)
X = np.arange(8, dtype=np.float32)


def paint(body, device, dst=None):
    dst = np.zeros_like(PIXELS) if dst is None else dst
    source = PIXELS, gcrun.Sampler(filter="nearest")
    gcrun.Kernel(PICTURE % body, device=device).over(6, 5)(src=source, dst=dst)
    return dst


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("imageStore(dst, at / 2, vec4(at.x));", r"race on an image.* dst\(0, 0\)"),
        (
            "imageStore(dst, at, texelFetch(src, at + 1, 0));",
            r"dst\(5, 0\) depends on an undefined",
        ),
        ("if (at.y < 4) imageStore(dst, at, vec4(1));", r":7: dst\(0, 4\) is never written"),
    ],
)
def test_faults_on_images(gc_device, body, said):
    with pytest.raises(CheckError, match=said), check():
        paint(body, gc_device)


@pytest.mark.parametrize("is_simulated", [True, False])
def test_invocations_past_the_edge_of_an_image_are_no_fault(gc_device, request, is_simulated):
    if not is_simulated:
        request.getfixturevalue("without_simulator")
    with check(skip="undefined" * (not is_simulated) or ()) as report:
        dst = paint("imageStore(dst, at, texelFetch(src, at, 0));", gc_device)
    assert report.passed
    np.testing.assert_array_equal(dst, PIXELS)


def test_writing_one_level_keeps_the_others():
    image = gcrun.image(np.ones((10, 12), np.float32), levels=2)
    with check() as report:
        paint("imageStore(dst, at, texelFetch(src, at, 0));", None, image.level(1))
    assert report.passed
    assert (image.numpy() == 1).all()
    np.testing.assert_array_equal(image.level(1).numpy(), PIXELS)


def test_a_texel_buffer_has_bounds():
    kernel = gcrun.Kernel("""#version 450
        layout(binding = 0, r32f) uniform writeonly imageBuffer texels;
        void main() { imageStore(texels, int(gl_WorkGroupID.x), vec4(1)); }""")
    with check():
        kernel[8](texels=(texels := np.zeros(8, np.float32)))
        assert texels.all()
        with pytest.raises(CheckError, match=r"writes texels\[8\] out of bounds"):
            kernel[9](texels=texels)


TABLES = """#version 450
layout(binding = 0) readonly buffer T { float v[]; } tables[2];
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { uint i = gl_WorkGroupID.x; y[i] = tables[0].v[i] + tables[1].v[i]; }"""


def test_each_descriptor_of_an_array_has_its_own_bounds():
    with check():
        gcrun.Kernel(TABLES)[8](tables=[X, X], y=(y := np.zeros_like(X)))
        assert (y == 2 * X).all()
        with pytest.raises(CheckError, match=r"reads tables\[1\].v\[7\] out of bounds"):
            gcrun.Kernel(TABLES)[8](tables=[X, X[:7]], y=y)


REFERENCE = """#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float v[]; };
layout(push_constant) uniform P { Floats data; uint step; };
void main() { data.v[gl_WorkGroupID.x * step] += gl_WorkGroupID.x + 1.0; }"""


@pytest.mark.parametrize("is_simulated", [True, False])
def test_memory_behind_a_reference_is_changed_once(request, is_simulated):
    if not is_simulated:
        request.getfixturevalue("without_simulator")
    data = gcrun.tensor(X)
    with check(skip="undefined" * (not is_simulated) or ()) as report:
        gcrun.Kernel(REFERENCE)[8](data=data, step=1)
    assert report.passed
    np.testing.assert_array_equal(data.numpy(), 2 * X + 1)


@pytest.mark.parametrize(("step", "said"), [(2, "out of bounds"), (0, "race on a buffer")])
def test_faults_behind_a_reference(step, said):
    data = gcrun.tensor(X)
    with pytest.raises(CheckError, match=said), check():
        gcrun.Kernel(REFERENCE)[8](data=data, step=step)
    np.testing.assert_array_equal(data.numpy(), X)


def test_a_grid_in_a_buffer(gc_device):
    def launch(*grid):
        counts = gcrun.tensor(np.uint32(grid), device=gc_device)
        gcrun.Kernel(COPY, device=gc_device)[counts](x=X, y=(y := np.zeros_like(X)))
        return y

    with check():
        np.testing.assert_array_equal(launch(8, 1, 1), X)
        assert not launch(8, 0, 1).any()
        with pytest.raises(CheckError, match=r"reads x\[8\]"):
            launch(9, 1, 1)
        with pytest.raises(CheckError, match=r"holds its grid.*over the limit"):
            launch(1, 2**31, 1)


def test_an_output_that_is_a_view_need_only_fill_itself(gc_device):
    copy, whole = gcrun.Kernel(COPY, device=gc_device), gcrun.empty(200, "f32", device=gc_device)
    with check() as report:
        copy[8](x=X, y=whole[64:72])
        copy[8](x=X, y=whole[3:11])
        ops.add(X, X, out=whole[100:116:2])
        np.testing.assert_array_equal(ops.add(whole[64:72], whole[100:116:2]).numpy(), 3 * X)
        with pytest.raises(CheckError, match="nobody initialized"):
            ops.add(whole[101:117:2], X)
    assert len(report.findings) == 1
    with pytest.raises(CheckError, match=r"y\[7\] is never written"), check():
        copy[7](x=X, y=whole[128:136])
