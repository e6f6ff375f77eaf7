"""Sources as projects keep them: Godot's files, includes of macros, and no version line."""

import numpy as np
import pytest

import gcrun
from gcrun import CompileError, GCError, GCWarning
from gcrun.shader.compiler import compile_shader, compile_source, read_shader

GODOT = """// A licence.
#[versions]

narrow = "#define WIDTH 2"; // one line
wide = "#define HALF 4\\n#define WIDTH (2 * HALF)";

#[vertex]
#version 310 es
no code at all

#[compute]

#version 450

#VERSION_DEFINES
#include "res://lib/default.glsl"
layout(local_size_x = WIDTH) in;
void main() {
#CODE : PROCESS
}
"""
BODY = "layout(local_size_x = WIDTH) in;\nvoid main() {}\n"


def width(source, **options):
    return compile_shader(source, **options).interface.local_size()[0]


@pytest.fixture
def godot(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "project.godot").touch()
    (tmp_path / "lib/default.glsl").write_text("#ifndef WIDTH\n#define WIDTH 1\n#endif")
    (tmp_path / "lib/blur.glsl").write_text(GODOT, newline="\r\n")
    return tmp_path / "lib/blur.glsl"


def test_a_godot_version_is_chosen_as_an_entry_point(godot):
    assert [width(godot, entry_point=name) for name in ("narrow", "wide")] == [2, 8]
    assert width(godot, defines={"WIDTH": 3}) == 3
    with pytest.warns(GCWarning, match=r"none of its versions \(narrow, wide\)"):
        assert width(godot) == 1
    with pytest.raises(GCError, match="only narrow, wide"):
        width(godot, entry_point="tall")


def test_a_godot_file_keeps_its_line_numbers(godot):
    with pytest.raises(CompileError, match=r"blur\.glsl:17: 'oops'"):
        width(godot, defines={"WIDTH": "oops"})
    with pytest.raises(GCError, match=r"no #\[compute\] section"):
        width("#[vertex]\n#version 450\n")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Sizes").mkdir()
    for size in (2, 3):
        (tmp_path / f"Sizes/w{size}.glsl").write_text(f"#define WIDTH {size}")
    return tmp_path


CHOICE = """#if SIZE == 2
#define FILE "Sizes/w2.glsl"
#elif SIZE == 3
#define FILE <Sizes/w3.glsl>
#else
#define FILE "absent.glsl"
#endif
#include FILE
"""


@pytest.mark.parametrize(
    ("text", "defines"),
    [
        (CHOICE, {"SIZE": 3}),
        ("#include FILE // given by the build", {"FILE": '"Sizes/w3.glsl"'}),
        ("#define ALIAS FILE\n#include ALIAS", {"FILE": "Sizes/w3.glsl"}),
        ("#define Q(x) #x\n#define S(x) Q(x)\n#include S(FILE)", {"FILE": "Sizes/w3.glsl"}),
        ('#define F "Sizes/w2.glsl"\n#include F\n#undef WIDTH\n#undef F\n' + CHOICE, {"SIZE": 3}),
        ("#ifdef EXTRA\n#include EXTRA\n#endif", {"WIDTH": 3}),
        ('#include "sizes\\W3.GLSL"', {}),
    ],
    ids=range(7),
)
def test_includes_by_macro_or_in_another_case(folder, text, defines):
    assert width(f"#version 310 es\n{text}\n{BODY}", defines=defines, include_dirs=folder) == 3


def test_a_define_that_is_tuned_chooses_the_include(folder):
    source, _ = read_shader(CHOICE + BODY, include_dirs=folder)
    assert compile_source(source.with_defines({"SIZE": 2})).interface.local_size()[0] == 2
    with pytest.raises(CompileError, match=r"<shader>:8: cannot find 'absent\.glsl'"):
        compile_source(source.with_defines({"SIZE": 4}))
    with pytest.raises(CompileError, match=r"<shader>:1: #include needs a file name"):
        width("#include NOTHING\n" + BODY)


@pytest.mark.parametrize("head", ["", "#version VERSION\n", "#version {{unknown}}\n"])
def test_the_version_may_come_from_the_build(gc_device, increment_source, head):
    text = head + increment_source.strip().partition("\n")[2]
    kernel = gcrun.Kernel(text, defines={"VERSION": "310 es"}, device=gc_device)
    x = np.zeros(1, kernel.dtype("x"))
    kernel[1](x=x)
    assert x[0] == 1


def test_a_variable_group_size_is_given_at_the_launch():
    source = """#version 430
    #extension GL_ARB_compute_variable_group_size : require
    layout(local_size_variable) in;
    layout(binding = 0) buffer X { uint x[]; };
    void main() { x[gl_GlobalInvocationID.x] = gl_LocalGroupSizeARB.x; }"""
    x = np.zeros(4, np.uint32)
    gcrun.Kernel(source, device="vulkan")[1](x=x, local_size_x=3)
    assert x.tolist() == [3, 3, 3, 0]


def test_a_variable_may_hold_a_writeonly_reference():
    source = """#extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Words { uint words[]; };
    layout(push_constant) uniform P { Words target; };
    void main() { writeonly Words own = target; own.words[1] = 5u; }"""
    x = gcrun.zeros(2, "u32", device="vulkan")
    gcrun.Kernel(source, device="vulkan")[1](target=x)
    assert x.numpy().tolist() == [0, 5]


def test_a_function_may_combine_its_sampler_parameters():
    source = """layout(binding = 0) uniform texture2D a;
    layout(binding = 1) uniform sampler b;
    layout(binding = 2) uniform sampler2D ts;  // the name that glslang would make up
    layout(binding = 3) buffer X { vec4 x; };
    vec4 look(texture2D t, sampler s) { return textureLod(sampler2D(t, s), vec2(0), 0); }
    void main() { x = look(a, b); }"""
    assert [s.name for s in compile_shader(source).interface.slots if s.used] == ["a", "b", "x"]
    loose = "uniform float gain = 1.0;\nlayout(location = 1) uniform vec2 a1,\n a2[2];\n"
    source = loose + source.replace("ts;", "other;").replace("b); }", "b) * gain + a2[1].y; }")
    x, values = np.zeros(4, np.float32), {"gain": 3, "a2": [[0, 0], [0, 10]]}
    gcrun.Kernel(source, device="vulkan")[1](a=np.ones((1, 1, 4)), b=gcrun.Sampler(), x=x, **values)
    assert x.tolist() == [13] * 4


def test_loose_uniforms_go_with_an_array_of_samplers_as_a_parameter(gc_device):
    source = """#version 310 es
    layout(local_size_x = 1) in;
    uniform highp sampler2D pictures[2];
    uniform float gain;
    layout(binding = 0) buffer X { float x; };
    float second(highp sampler2D s[2]) { return texelFetch(s[1], ivec2(0), 0).x; }
    void main() { x = gain * second(pictures); }"""
    x = np.zeros(1, np.float32)
    gcrun.Kernel(source, device=gc_device)[1](pictures=[[[1.0]], [[2.0]]], gain=3, x=x)
    assert x[0] == 6


def test_an_old_version_packs_64_bits():
    source = """#version 430
    #extension GL_ARB_gpu_shader_int64 : require
    layout(binding = 0) buffer X { uint64_t x; };
    void main() { x = packUint2x32(uvec2(1, 2)); }"""
    x = np.zeros(1, np.uint64)
    gcrun.Kernel(source, device="vulkan")[1](x=x)
    assert x[0] == 2**33 + 1


def test_an_extension_that_only_brings_instructions_is_required():
    source = """#extension GL_AMD_shader_trinary_minmax : require
    layout(binding = 0) buffer X { int x; };
    void main() { x = mid3(x, 1, 2); }"""
    with pytest.raises(gcrun.UnsupportedError, match="needs VK_AMD_shader_trinary_minmax"):
        gcrun.Kernel(source, device="sim:mali")


def test_plain_atomics_work_under_vulkans_memory_model():
    source = """#extension GL_KHR_memory_scope_semantics : require
    layout(binding = 0) buffer X { uint x; };
    void main() { atomicAdd(x, atomicLoad(x, gl_ScopeQueueFamily, 0, 0)); }"""
    x = np.uint32([3])
    gcrun.Kernel(source, device="vulkan")[1](x=x)
    assert x[0] == 6
