"""Reading interfaces from SPIR-V, sound or damaged."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gcrun import GCError, UnsupportedError, toolchain
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import compile_shader
from gcrun.shader.signature import Signature
from gcrun.spirv.features import required_features
from gcrun.spirv.module import Instruction, Module
from gcrun.spirv.opcodes import Op

SOURCE = """#version 450
layout(local_size_x = 8, local_size_y = 2, local_size_x_id = 5) in;
layout(constant_id = 9) const int PAD = -3;
layout(constant_id = 2) const bool WIDE = false;
struct Item { mat3 turn; float weights[2]; };
layout(set = 2, binding = 7) buffer Items { uint count; Item items[]; };
layout(set = 0, binding = 9) buffer Words { uint words[]; };
layout(set = 0, binding = 9) buffer Quads { uvec4 quads[]; };
layout(set = 1, binding = 0) uniform Unused { float unused; };
layout(push_constant) uniform Push { layout(offset = 16) vec3 shift; };
shared float tile[(WIDE ? 64 : 32) + PAD / 2][gl_WorkGroupSize.x];
shared float never_used[100];
void main() {
    tile[0][0] = items[0].weights[1] + shift.x;
    atomicAdd(count, 1);
    words[0] = uint(tile[1][1]);
}"""
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.3"])
def test_the_interface(target):
    shader = compile_shader(SOURCE, target=target)
    interface = shader.interface
    assert [(s.set, s.binding, s.kind, s.readable, s.writable) for s in interface.slots] == [
        (0, 9, "storage", False, True),
        (1, 0, "uniform", False, False),
        (2, 7, "storage", True, True),
    ]
    assert {block.name for block in interface.slots[0].blocks} == {"Words", "Quads"}
    block = interface.slots[2].blocks[0]
    items = block.type.unsized
    assert (block.written, items.offset, items.type.stride) == ({"count"}, 16, 64)
    assert interface.push.size == 28
    assert {name: (each.id, each.default) for name, each in interface.constants.items()} == {
        "WIDE": (2, False),
        "local_size_x": (5, 8),
        "PAD": (9, -3),
    }
    assert interface.local_size({"local_size_x": 4}) == (4, 2, 1)
    assert interface.shared_bytes() == 31 * 8 * 4
    assert interface.shared_bytes({"WIDE": True, "PAD": 5, "local_size_x": 4}) == 66 * 4 * 4
    flat = Shader(Module(shader.flat_spirv, "flat"), None).interface
    assert [(s.set, s.binding, s.name) for s in flat.slots] == [
        (0, index, slot.name) for index, slot in enumerate(interface.slots)
    ]


def test_cooperative_matrices_count_as_reads_and_writes():
    if toolchain.glslang().release < (15, 1):
        pytest.skip("this glslang has no NV cooperative matrix 2")
    interface = compile_shader(
        """#version 450
        #extension GL_NV_cooperative_matrix2 : require
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        layout(binding = 0) buffer A { float a[]; };
        layout(binding = 1) buffer B { float b[]; };
        void main() {
            coopmat<float, gl_ScopeWorkgroup, 64, 64, gl_MatrixUseAccumulator> m;
            coopMatLoadTensorNV(m, a, 0, createTensorLayoutNV(2));
            coopMatStore(m, b, 0, 64, gl_CooperativeMatrixLayoutRowMajor);
        }""",
        target="vulkan1.3",
    ).interface
    assert [(slot.readable, slot.writable) for slot in interface.slots] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("block", "needs"),
    [
        ("layout(std140) uniform B { vec3 v[2]; };", []),
        ("layout(scalar) buffer B { vec3 v[2]; };", [("scalarBlockLayout",)]),
        (
            "layout(std430) uniform B { vec2 v[2]; };",
            [("uniformBufferStandardLayout", "scalarBlockLayout")],
        ),
        ("layout(scalar) buffer B { vec3 a; vec2 b; vec4 v[1]; };", [("scalarBlockLayout",)]),
        ("layout(scalar, push_constant) uniform B { vec3 v[2]; };", [("scalarBlockLayout",)]),
        ("buffer B { dvec2 v[2]; };", [("shaderFloat64",)]),
    ],
)
def test_required_features(block, needs):
    head = "#version 450\n#extension GL_EXT_scalar_block_layout : require\n"
    shader = compile_shader(f"{head}{block}\nvoid main() {{ v[0].x; }}")
    assert required_features(shader.interface) == needs


def test_an_array_of_blocks_has_a_count_and_knows_its_written_members():
    source = "#version 450\nbuffer B { int x, y; } many[2];\nvoid main() { many[0].y = many[1].x; }"
    (slot,) = compile_shader(source).interface.slots
    assert (slot.count, slot.is_array, slot.blocks[0].written) == (2, True, {"y"})


def test_images_are_followed_through_calls():
    source = """#version 450
    layout(binding = 0) uniform texture2D fetched;
    layout(binding = 1) uniform texture2D filtered;
    layout(binding = 2) uniform sampler smooth_;
    layout(binding = 3, r32f) uniform image2D target;
    layout(binding = 4) uniform usampler2DArray spare;
    vec4 look(texture2D t, sampler s) { return textureLod(sampler2D(t, s), vec2(0), 0); }
    void main() {
        vec4 exact = texelFetch(sampler2D(fetched, smooth_), ivec2(0), 0);
        imageStore(target, ivec2(0), exact + look(filtered, smooth_));
    }"""
    interface = compile_shader(source).interface
    slots = sorted(interface.slots, key=lambda slot: not slot.used)
    assert [(str(s.handle), s.readable, s.writable, s.used) for s in slots] == [
        ("texture2D", True, False, True),
        ("texture2D", True, False, True),
        ("sampler", True, False, True),
        ("r32f image2D", False, True, True),
        ("usampler2DArray", False, False, False),
    ]
    assert interface.handles.filtered == {frozenset(s.blocks[0].variable for s in slots[1:3])}


def test_every_truncation_is_refused():
    data = compile_shader(SOURCE).spirv
    for size in range(4, len(data), 7):
        with pytest.raises(GCError, match="damaged SPIR-V"):
            compile_shader(data[:size])


def test_code_that_only_a_validator_can_fault_is_refused(monkeypatch):
    module = compile_shader(SOURCE).module
    broken = module.assemble(
        Instruction(op, (args[0], module.bound - 1)) if op == Op.Store else Instruction(op, args)
        for op, args in module.without_source()
    )
    with pytest.raises(GCError, match="damaged SPIR-V: spirv-val says"):
        compile_shader(broken)
    monkeypatch.setattr(toolchain, "spirv_tool", lambda *_, **__: None)
    with pytest.raises(UnsupportedError, match="spirv-tools"):
        compile_shader(broken)


@seeded
@given(
    st.lists(
        st.tuples(st.integers(1, 700), st.integers(0, 90) | st.integers(0, 2**32 - 1)),
        min_size=1,
        max_size=4,
    )
)
def test_the_reader_survives_any_damage(changes):
    words = np.frombuffer(compile_shader(SOURCE).spirv, np.uint32).copy()
    for position, word in changes:
        words[position % words.size] = word
    with contextlib.suppress(GCError):
        module = Module(words.tobytes(), "damaged")
        shader = Shader(module, None)
        assert Module(shader.flat_spirv, "again").bound == module.bound
        assert shader.interface.shared_bytes() >= 0
        Signature(shader.interface, "damaged")
