"""Arrays of blocks, ranges of tensors, grids on the device and buffer references."""

import gc

import numpy as np
import pytest

import gcrun
from gcrun import GCError, Kernel

HEAD = "#version 310 es\nlayout(local_size_x = 1) in;\n"
TWO = f"""{HEAD}layout(std430, binding = 0) buffer A {{ uint a[]; }};
layout(std430, binding = 1) buffer B {{ uint b[]; }};
void main() {{ uint i = gl_WorkGroupID.x; a[i] += uint(b.length()); b[i] += 100u; }}"""
REFERENCES = """#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; float value; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Floats { float v[]; };
"""
SCALE = f"""{REFERENCES}layout(push_constant) uniform P {{ Floats src; Floats dst; }};
void main() {{ dst.v[gl_WorkGroupID.x] = 2 * src.v[gl_WorkGroupID.x]; }}"""


def test_an_array_of_blocks_is_a_list(gc_device):
    source = f"""{HEAD}layout(std430, binding = 0) buffer T {{ int v[]; }} tables[3];
    layout(std140, binding = 0) uniform S {{ int scale; int offset; }} steps[2];
    void main() {{
        tables[2].v[0] = tables[0].v[1] * steps[0].scale + tables[1].v.length() + steps[1].offset;
    }}"""
    kernel, last = Kernel(source, device=gc_device), np.zeros(1, np.int32)
    tables = [gcrun.tensor(np.int32([0, 7]), device=gc_device), np.zeros(5, np.int32), last]
    steps = [{"scale": 10, "offset": 0}, {"scale": 0, "offset": 100}]
    kernel[1](tables=tables, steps=steps)
    assert last[0] == 175
    with pytest.raises(GCError, match=r"in tables\[1\].*holds float64"):
        kernel[1](tables=[last, np.zeros(2), last], steps=steps)
    with pytest.raises(GCError, match="'tables' is an array of descriptors, so it takes a list"):
        kernel[1](tables=last, steps=steps)


@pytest.mark.parametrize("a", [np.s_[64:68], np.s_[1:5], np.s_[9:1:-2]])
@pytest.mark.parametrize("b", [np.s_[128:133], np.s_[10:14]])
def test_a_range_of_a_tensor_is_bound_at_any_offset(gc_device, a, b):
    expected = np.arange(200, dtype=np.uint32)
    whole, kernel = gcrun.tensor(expected, device=gc_device), Kernel(TWO, device=gc_device)
    kernel[4](a=whole[a], b=whole[b])
    kernel[4](a=whole[a], b=whole[b])
    with gc_device.record() as commands:
        kernel[4](a=whole[a], b=whole[b])
    commands.run()
    expected[a] += 3 * len(expected[b])
    expected[b][:4] += 300
    np.testing.assert_array_equal(whole, expected)


def test_written_ranges_that_would_lose_a_write_are_refused(gc_device):
    whole = gcrun.zeros(16, "u32", device=gc_device)
    with pytest.raises(GCError, match="'a' and 'b' overlap"):
        Kernel(TWO, device=gc_device)[4](a=whole[1:5], b=whole[3:7])


def test_a_grid_is_read_when_its_turn_comes(gc_device, increment_source):
    increment = Kernel(increment_source, device=gc_device)
    words = gcrun.tensor(np.uint32([9, 0, 1, 1]), device=gc_device)
    counts, x = (
        gcrun.tensor(np.uint32([0, 1, 1]), device=gc_device),
        gcrun.zeros(5, "u32", device=gc_device),
    )
    increment[words[1:]](x=x)
    with gc_device.record() as commands:
        increment[1](x=counts)
        increment[counts](x=x)
    for _ in range(3):
        commands.run()
    assert x.numpy().tolist() == [3, 2, 1, 0, 0]
    with pytest.raises(GCError, match=r"three u32, not uint32 \(4,\)"):
        increment[words](x=x)


def test_constants_that_are_never_read_may_be_left_out(gc_device):
    source = f"""{HEAD}layout(std430, binding = 0) buffer X {{ float x[]; }};
    layout(std140, binding = 1) uniform U {{ mat4 view; float b; vec3 eye; }} u;
    uniform float spare, a;
    void main() {{ x[0] = a + u.b; }}"""
    kernel, x = Kernel(source, device=gc_device), np.zeros(1, np.float32)
    for given in ({"b": 2}, {"u": {"b": 2}}, {"b": 2, "eye": (1, 2, 3), "spare": 9}):
        x[0] = 0
        kernel[1](x=x, a=1, **given)
        assert x[0] == 3
    with pytest.raises(GCError, match=r"lacks the argument 'b' \(float\)$"):
        kernel[1](x=x, a=1)


def test_a_block_with_a_header_and_an_unsized_array_has_a_dtype(gc_device):
    source = f"""{HEAD}layout(std430, binding = 0) buffer List {{ uint count; vec3 points[]; }};
    void main() {{ count = uint(points.length()); points[4].z = 7.0; }}"""
    kernel = Kernel(source, device=gc_device)
    start = np.zeros(1, kernel.dtype("List", length=5))
    assert (start.itemsize, start.dtype.fields["points"][1]) == (96, 16)
    for given in (gcrun.tensor(start, device=gc_device), start):
        kernel[1](List=given)
        result = np.asarray(given)[0]
        assert (result["count"], result["points"][4, 2]) == (5, 7)


def test_a_reference_takes_a_tensor_a_range_or_an_array():
    scale, x = (
        Kernel(SCALE, device="vulkan"),
        gcrun.tensor(np.float32([1, 2, 0, 0]), device="vulkan"),
    )
    scale[2](src=x, dst=x[2:])
    scale[2](src=x[2:].address, dst=(out := np.zeros(2, np.float32)))
    assert out.tolist() == [4, 8]
    scale[2](src=out, dst=out)
    assert out.tolist() == [8, 16]
    for dst, message in [
        (12345, "0x3039, which lies in no tensor"),
        (x[::2], "no one address"),
        (np.zeros(2), r"leads to float\[\] in the shader, and float64"),
    ]:
        with pytest.raises(GCError, match=message):
            scale[2](src=x, dst=dst)


def test_a_list_keeps_what_its_tables_lead_to_and_orders_it():
    source = f"""{REFERENCES}layout(push_constant) uniform P {{ Node head; int count; }};
    layout(binding = 0) buffer Out {{ float total[]; }};
    void main() {{
        Node at = head;
        for (int i = 0; i < count; ++i, at = at.next) total[0] += at.value++;
    }}"""
    walk, nodes = Kernel(source, device="vulkan"), []
    for value in (1, 10, 100):
        node = np.array([(nodes[-1].address if nodes else 0, value)], walk.dtype("head"))
        nodes.append(gcrun.tensor(node, device="vulkan"))
    total = gcrun.zeros(1, device="vulkan")
    with walk.device.record() as commands:
        walk[1](head=nodes[-1], count=3, total=total)
        walk[1](head=nodes[-1], count=3, total=total)
    nodes.clear()
    gc.collect()
    others = [gcrun.zeros(4, device="vulkan") for _ in range(4)]
    commands.run()
    assert total.numpy()[0] == 111 + 114
    assert not any(each.numpy().any() for each in others)


@pytest.mark.gc_unchecked
def test_a_stray_reference_cannot_reach_the_process_on_a_software_driver():
    source = f"""{REFERENCES}layout(binding = 0) readonly buffer T {{ Floats targets[]; }};
    void main() {{ targets[gl_WorkGroupID.x].v[gl_WorkGroupID.y << 20] += 1; }}"""
    kernel, x = Kernel(source, device="vulkan"), gcrun.zeros(2, device="vulkan")
    if kernel.device.info.is_gpu:
        pytest.skip("a GPU's addresses are real")
    targets = np.uint64([0, 8, 0xDEADBEEF00, 2**64 - 4, x.address + 2**32 - 4, x.address + 4])
    kernel[6, 3](targets=targets)
    assert x.numpy().tolist() == [0, 1]


def test_a_tensor_for_a_number_is_its_address_unless_it_is_the_buffer():
    source = f"""{REFERENCES}#extension GL_EXT_buffer_reference_uvec2 : require
    #extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
    layout(push_constant) uniform P {{ uvec2 pair; uint64_t whole; }};
    layout(binding = 0) buffer T {{ uint64_t total; }};
    layout(binding = 1) buffer S {{ uvec2 sizes; }};
    void main() {{
        total = uint64_t(Floats(pair).v[0] + Floats(whole).v[1]);
        sizes = uvec2(3, 4);
    }}"""
    x = gcrun.tensor(np.float32([1, 20]), device="vulkan")
    total, sizes = gcrun.zeros(1, "u64", device="vulkan"), gcrun.zeros(2, "u32", device="vulkan")
    Kernel(source, device="vulkan")[1](pair=x, whole=x, total=total, sizes=sizes)
    assert (total.numpy()[0], sizes.numpy().tolist()) == (21, [3, 4])


def test_an_item_of_a_list_may_fit_any_array_of_blocks_at_its_binding():
    source = """#extension GL_EXT_nonuniform_qualifier : require
    layout(binding = 0) buffer F { float v[]; } floats[];
    layout(binding = 0) buffer U { uvec4 padding; uint n; } headers[];
    layout(binding = 0) buffer I { int v[]; } ints[];
    void main() { floats[0].v[0] = headers[1].n + ints[2].v[0]; }"""
    out, ints = np.zeros(1, np.float32), gcrun.tensor(np.int32([20]), device="vulkan")
    kernel = Kernel(source, device="vulkan")
    kernel[1](floats=[out, {"padding": np.zeros(4, np.uint32), "n": 1}, ints])
    assert out[0] == 21
    with pytest.raises(GCError, match=r"in floats\[0\]: .*float64"):
        kernel[1](floats=[np.zeros(1)] * 3)


def test_a_buffer_may_be_passed_only_for_its_length(gc_device):
    """The validation layer sees a hazard in that."""
    source = TWO.replace("b[i] += 100u;", "")
    a = np.zeros(1, np.uint32)
    Kernel(source, device=gc_device)[1](a=a, b=np.zeros(5, np.uint32))
    assert a[0] == 5
