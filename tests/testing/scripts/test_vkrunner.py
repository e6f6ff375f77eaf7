"""VkRunner scripts."""

import codecs
import functools

import numpy as np
import pytest

from gcrun import CompileError, DataType, GCError, UnsupportedError
from gcrun.shader.compiler import compile_shader

SHADER = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) uniform Scale { float scale[2]; };
layout(binding = 2) buffer Data { float data[]; };
void main() { data[gl_WorkGroupID.x] *= scale[gl_WorkGroupID.x]; }
"""
SCRIPT = f"""# Scales two numbers, twice.
[compute shader]
{SHADER}
[test]
ubo 0 subdata float 0 2 \\
                      3   # std140 puts this at byte 16
ssbo 0:2 subdata vec2 0 1.5 -2
compute 2 1 1
probe ssbo float 2 0 == 3 -6
uniform ubo 0 float 16 10
ssbo 2 subdata float 0 0x3f800000
compute 2 1 1
probe ssbo vec2 2 0 ~= 2.005 -60
"""


@pytest.fixture
def run(run_text):
    return functools.partial(run_text, name="case.shader_test")


def test_commands_run_in_order(run, gc_device):
    assert run(SCRIPT, gc_device) == 2
    with pytest.raises(AssertionError) as caught:
        run(SCRIPT, gc_device, replace={"-6\n": "-7\n", "2.005": 2.02})
    first, second = str(caught.value).splitlines()
    assert first.endswith(
        "test:14: ssbo 0:2 holds -6.0 at byte 4, which is not == -7.0 (1 of 2 values fail)"
    )
    assert ":18: ssbo 0:2 holds 2.0 at byte 0" in second


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", " \r\n").encode(),
        lambda text: text.replace("Scales", "Größe").encode("utf-16"),
        lambda text: text.replace(" ", "\t").replace("#version", "// é\n#version").encode("cp1252"),
        lambda text: f"[comment]\n[any] text\n{text}".replace("[test]", " [TEST] # here").strip(),
    ],
)
def test_scripts_as_people_save_them(run, save):
    assert run(save(SCRIPT), name="mes données/é.vk_shader_test") == 2


@pytest.mark.parametrize(
    ("setting", "probe"),
    [
        (
            "ssbo layout std140\nssbo 0 subdata float 4 1 2\nssbo layout std430",
            "float 0 0 == 0 1 0 0 0 2",
        ),
        ("ssbo 0 subdata mat3 0 1 2 3 4 5 6 7 8 9", "float 0 0 == 1 2 3 0 4 5 6 0 7 8 9"),
        (
            "ssbo layout std430 row_major\nssbo 0 subdata mat2x3 0 1 2 3 4 5 6",
            "float 0 0 == 1 4 2 5 3 6",
        ),
        ("ssbo 0 subdata u8vec3 0 1 2 3 4 5 6", "uint8_t 0 0 == 1 2 3 0 4 5 6"),
        ("ssbo 0 subdata int 0 -1 010 08 0xffffffff", "uint 0 0 == 4294967295 10 8 4294967295"),
        ("ssbo 0 subdata float16_t 0 1.5", "uint16_t 0 0 == 0x3e00"),
        ("ssbo 0 subdata uint64_t 0 18446744073709551615", "uint64_t 0 0 > 18446744073709551614"),
        ("ssbo 0 subdata dvec2 0 -inf nan", "dvec2 0 0 != 1 nan"),
        ("ssbo 0 subdata vec2 0 1 100\ntolerance 0.5 2% 0 0", "vec2 0 0 ~= 1.4 102"),
        ("ssbo 0 8", "int 0 4 <= 0"),
    ],
)
def test_types_layouts_and_comparisons(run, setting, probe):
    assert run(f"[test]\n{setting}\nprobe ssbo {probe}") == 1


@pytest.mark.parametrize(
    ("setting", "probe"),
    [
        ("ssbo 0 subdata vec2 0 1 100\ntolerance 0.5 1% 9 9", "vec2 0 0 ~= 1.4 102"),
        ("ssbo 0 subdata int 0 1\ntolerance 5", "int 0 0 ~= 2"),
        ("ssbo 0 subdata float 0 1\ntolerance 5%", "float 0 0 ~= inf"),
        ("ssbo 0 subdata float 0 nan", "float 0 0 ~= 0"),
        ("ssbo 0 subdata ivec2 0 1 2", "ivec2 0 0 != 0 2"),
        ("ssbo 0 subdata double 0 1000000.02", "double 0 0 ~= 1000000"),
        ("ssbo 0 subdata double 0 inf\ntolerance 1e9%", "double 0 0 ~= 1e308"),
        ("ssbo 0 subdata int64_t 0 9007199254740993", "int64_t 0 0 ~= 9007199254740992"),
        ("ssbo 0 subdata float16_t 0 6e4\ntolerance 7e4", "float16_t 0 0 ~= -6e4"),
    ],
)
def test_probes_that_must_fail(run, setting, probe):
    with pytest.raises(AssertionError, match="which is not"):
        run(f"[test]\n{setting}\nprobe ssbo {probe}")


def test_amber_packs_a_list_of_uniforms_tightly(run):
    assert run(SCRIPT.replace("float 0 2 ", "float 0 2 0 0 0 "), name="case.vkscript") == 2


def test_push_constants_and_spirv_sections(run):
    source = """#version 450
        layout(push_constant) uniform P { int a; int never_set; };
        layout(set = 5, binding = 1) buffer B { int b; };
        void main() { b = a + never_set; }"""
    test = "[test]\npush int 0 -7\nssbo 5:1 4\ncompute 1 1 1\nprobe ssbo int 5:1 0 == -7\n"
    spirv = compile_shader(source).spirv
    words = " ".join(f"{word:x}" for word in np.frombuffer(spirv, np.uint32))
    for section in (f"]\n{source}", f" binary]\n{words}", f" spirv hex]\n{spirv.hex(' ')}"):
        assert run(f"[require]\nvulkan 1.1\nfbsize 1 1\n[compute shader{section}\n{test}") == 1


def test_assembly_with_two_entry_points(run):
    functions = "".join(
        f"%{name} = OpFunction %void None %fn\n%in_{name} = OpLabel\n"
        f"%to_{name} = OpAccessChain %pointer %out %zero\nOpStore %to_{name} %{value}\n"
        "OpReturn\nOpFunctionEnd\n"
        for name, value in (("main", "one"), ("other", "two"))
    )
    script = f"""[compute shader spirv]
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpEntryPoint GLCompute %other "other"
        OpExecutionMode %main LocalSize 1 1 1
        OpExecutionMode %other LocalSize 1 1 1
        OpDecorate %block Block
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %out DescriptorSet 0
        OpDecorate %out Binding 0
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %zero = OpConstant %int 0
        %one = OpConstant %int 1
        %two = OpConstant %int 2
        %block = OpTypeStruct %int
        %block_pointer = OpTypePointer StorageBuffer %block
        %pointer = OpTypePointer StorageBuffer %int
        %out = OpVariable %block_pointer StorageBuffer
        {functions}
        [test]
        ssbo 0 4
        compute 1 1 1
        probe ssbo int 0 0 == 1
        compute entrypoint other
        compute 1 1 1
        probe ssbo int 0 0 == 2"""
    assert run(script) == 2
    newer = script.replace('"main"', '"main" %out').replace('"other"', '"other" %out')  # SPIR-V 1.4
    for requirement in ("vulkan 1.2", "VK_KHR_spirv_1_4"):
        assert run(f"[require]\n{requirement}\n{newer}") == 2
    with pytest.raises(GCError, match=r"SPIR-V 1\.3 or earlier"):
        run(f"[require]\nvulkan 1.1\n{newer}")


@pytest.mark.parametrize(
    ("old", "new", "kind", "message"),
    [
        (
            "compute 2 1 1",
            "draw rect -1 -1 2 2",
            UnsupportedError,
            ":13: 'draw rect -1 -1 2 2' is a graphics",
        ),
        ("compute 2 1 1", "probe all rgb 0 1 0", UnsupportedError, ":13: .* graphics"),
        ("[test]", "[fragment shader]\n[test]", UnsupportedError, r":9: \[fragment shader\]"),
        ("# Scales", "[require]\nVK_NOT_made\n#", UnsupportedError, ":2: it requires VK_NOT_made"),
        ("# Scales", "[require]\nvulkan 9.1.0\n#", UnsupportedError, "requires vulkan 9.1.0"),
        ("# Scales", "/* */\n[require]\nGLSL >= 4.30\n[x]\n#", UnsupportedError, ":3: .*OpenGL"),
        ("# Scales", "[require]\nGL ES >= 3.1\n#", UnsupportedError, ":2: .*OpenGL"),
        ("[compute shader]", "[compute shader spirv]\nOpCapability Kernel", UnsupportedError, "CL"),
        ("# Scales", "[require]\ncooperative_matrix m=3\n#", UnsupportedError, "matrix m=3, which"),
        ("# Scales", "[require]\ncooperative_matrix q=3\n#", GCError, ":2: .*not 'q=3'"),
        ("compute 2 1 1", "uniform int count 3", UnsupportedError, ":13: .*OpenGL"),
        ("== 3 -6", "==", GCError, ":14: float takes 1 values"),
        ("compute 2 1 1", "tolerance 1e999", GCError, ":13: .*finite"),
        ("# Scales", "[requir]\n#", GCError, "not a known section. Did you mean 'require'"),
        ("# Scales", "Scales", GCError, ":1: a section"),
        ("*= scale", "*= scal", CompileError, ":7: 'scal' : undeclared"),
        ("compute 2 1 1", "compte 2 1 1", GCError, ":13: .*Did you mean 'compute'"),
        ("compute 2 1 1", "compute 2 1", GCError, ":13: .*operands"),
        ("1.5 -2", "1,5 -2", GCError, ":12: .*not '1,5'"),
        ("1.5 -2", "1.5", GCError, ":12: vec2 takes 2 values"),
        ("vec2 0 1.5 -2", "uint8_t 0 256", GCError, "from 0 to 255"),
        ("float 2 0 ==", "float 2 4 ==", GCError, ":14: the probe ends at byte 12, past the 8"),
        ("float 2 0 ==", "float 3 0 ==", GCError, ":14: no command gives ssbo 0:3"),
        ("ubo 0 ", "ubo 1 ", GCError, ":13: the shader uses uniform 0:0"),
        ("compute 2 1 1", "ssbo 2 99999999999999", GCError, ":13: .*1073741824 bytes in all"),
        ("2.005 -60\n", "2 \\", GCError, ":18: .*continued line"),
        (SCRIPT[SCRIPT.index("[test]") :], "", GCError, r"no \[test\] section"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals_name_the_line(run, old, new, kind, message):
    with pytest.raises(GCError, match=message) as caught:
        run(SCRIPT.replace(old, new))
    assert caught.type is kind


@pytest.mark.gc_requires("cooperativeMatrix")
def test_a_script_may_require_a_matrix_shape(run, gc_device):
    tile = next(tile for tile in gc_device.info.matrix_tiles if tile.a is DataType.F16)
    line = f"[require]\ncooperative_matrix m={tile.m} n={tile.n} k={tile.k} a=float16_t"
    assert run(f"{line}\n{SCRIPT}", gc_device) == 2
    with pytest.raises(UnsupportedError, match="c=int8_t, which"):
        run(f"{line} c=int8_t\n{SCRIPT}", gc_device)


def test_a_script_may_require_bf16_matrices(run):
    assert run(f"[require]\ncooperative_matrix a=bfloat16_t\n{SCRIPT}", "sim:nvidia") == 2


@pytest.mark.parametrize("header", ["[tests]", "[checks]", "[test", "[test] again"])
def test_a_misspelt_header_does_not_continue_a_comment(run, header):
    with pytest.raises(GCError, match=r":21: \[.* is not a known section"):
        run(f"{SCRIPT}[comment]\nNow\n{header}\nprobe ssbo int 2 0 == 7")
    assert run(f"{SCRIPT}[comment]\n[note]\n[1] A paper") == 2


@pytest.mark.parametrize(
    "line",
    [
        "layout(binding = 0) uniform atomic_uint count;",
        "subroutine void step();",
        "#extension GL_ARB_compute_variable_group_size : require",
    ],
)
def test_a_shader_for_opengl_is_unsupported(run, line):
    with pytest.raises(UnsupportedError, match="OpenGL"):
        run(SCRIPT.replace("310 es", f"450\n{line}"))
    assert run(SCRIPT.replace("310 es", f"450\n// {line}")) == 2


def test_amber_counts_a_size_in_elements(run):
    text = "[test]\nssbo 0 4\nprobe ssbo int 0 12 == 0"
    assert run(text, name="case.vkscript") == 1
    with pytest.raises(GCError, match="past the 4 bytes"):
        run(text)
