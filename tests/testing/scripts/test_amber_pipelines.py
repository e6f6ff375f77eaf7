"""AmberScript's shaders, and all that a pipeline can bind."""

import pytest

from gcrun import CompileError, GCError, UnsupportedError
from gcrun.shader.compiler import compile_shader

ES = "#version 310 es\nprecision highp float;\nlayout(local_size_x = 1) in;"


def script(shader, expected, *, above="", attach="", within="", language="GLSL"):
    """Of a shader that writes the integers `expected` at binding 0."""
    return f"""#!amber
        {above}
        SHADER compute s {language}
        {shader}
        END
        BUFFER out DATA_TYPE int32 SIZE {len(expected.split())} FILL -1
        PIPELINE compute p
          ATTACH s {attach}
          BIND BUFFER out AS storage DESCRIPTOR_SET 0 BINDING 0
          {within}
        END
        RUN p 1 1 1
        EXPECT out IDX 0 EQ {expected}
        """


def test_specialization_and_push_constants(run_text):
    shader = """#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const float F = 0;
        layout(constant_id = 2) const bool B = false;
        layout(constant_id = 3) const int I = 0;
        layout(push_constant) uniform P { int pushed; };
        layout(binding = 0) buffer O { ivec4 o; };
        void main() { o = ivec4(gl_WorkGroupSize.x, 2 * F, B, I + pushed); }"""
    settings = [
        "0 AS uint32 3",
        "1 AS float 2.5",
        "2 AS uint32 7",
        "3 AS uint32 -4",
        "9 AS float 1",
    ]
    text = script(
        shader,
        "3 5 1 6",
        above="BUFFER ten DATA_TYPE int32 DATA 10 END",
        attach=" ".join(f"SPECIALIZE {each}" for each in settings),
        within="BIND BUFFER ten AS push_constant",
    )
    derived = "DERIVE_PIPELINE q FROM p\nATTACH s SPECIALIZE 3 AS int32 1\nEND\nRUN q 1 1 1\n"
    again = "EXPECT out IDX 0 EQ 3 5 1 11\nRUN p 1 1 1\nEXPECT out IDX 12 EQ 6"
    assert run_text(text + derived + again) == 3
    with pytest.raises(GCError, match=r"constant 1 \(F\) has 4 bytes, not 8"):
        run_text(text.replace("AS float", "AS double"))
    with pytest.raises(GCError, match="uses push constants, but the pipeline binds none"):
        run_text(text.replace("BIND BUFFER ten", "#"))


def test_hlsl_from_virtual_files(run_text):
    text = """#!amber
        VIRTUAL_FILE value.hlsl
        static const int VALUE = 1;
        END
        VIRTUAL_FILE "lib/value.hlsl"
        static const int VALUE = 2;
        END
        VIRTUAL_FILE ./lib/main.hlsl
        #include "value.hlsl"
        RWStructuredBuffer<int> o : register(u3, space1);
        [numthreads(1, 1, 1)] void once() { o[0] = VALUE; }
        [numthreads(1, 1, 1)] void twice() { o[0] = 2 * VALUE; }
        END
        SHADER compute s HLSL VIRTUAL_FILE lib/main.hlsl
        BUFFER out DATA_TYPE int32 DATA 0 END
        PIPELINE compute p
          ATTACH s ENTRY_POINT twice
          BIND BUFFER out AS storage DESCRIPTOR_SET 1 BINDING 3
        END
        RUN p 1 1 1
        EXPECT out IDX 0 EQ 4"""
    assert run_text(text) == 1
    with pytest.raises(CompileError, match=r"case.amber:12: 'VALUES'"):
        run_text(text.replace("2 * VALUE", "2 * VALUES"))


def test_hexadecimal_and_passes(run_text):
    source = """#version 450
        layout(binding = 0) buffer O { int o[]; };
        void main() { o[0] = 5; o[min(o[1], 1) + 1] = 7; }"""
    assert (
        run_text(script(compile_shader(source).spirv.hex(" "), "7 -1", language="SPIRV-HEX")) == 1
    )
    clamped = "SHADER_OPTIMIZATION s\n--graphics-robust-access merge-return\n-O\nEND"
    assert run_text(script(source.replace("+ 1", "+ 99"), "5 7", within=clamped)) == 1
    for wrong, message in [("-Oconfig=/x", "is not a pass"), ("--no-such", "spirv-opt says")]:
        with pytest.raises(GCError, match=message):
            run_text(script(source, "5 7", within=clamped.replace("-O", wrong)))


# Buffer and workgroup memory share a type with a stride, and the entry point is SPIR-V 1.4's.
ASSEMBLY = """OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint Vertex %other "main"
    OpEntryPoint GLCompute %main "fill" %out %shared
    OpExecutionMode %main LocalSize 1 1 1
    OpDecorate %pair ArrayStride 8
    OpDecorate %block Block
    OpMemberDecorate %block 0 Offset 0
    OpDecorate %out DescriptorSet 0
    OpDecorate %out Binding 0
    %void = OpTypeVoid
    %fn = OpTypeFunction %void
    %int = OpTypeInt 32 1
    %zero = OpConstant %int 0
    %two = OpConstant %int 2
    %pair = OpTypeArray %int %two
    %value = OpConstantComposite %pair %two %zero
    %block = OpTypeStruct %pair
    %to_block = OpTypePointer StorageBuffer %block
    %to_pair = OpTypePointer StorageBuffer %pair
    %to_shared = OpTypePointer Workgroup %pair
    %out = OpVariable %to_block StorageBuffer
    %shared = OpVariable %to_shared Workgroup
    %other = OpFunction %void None %fn
    %nothing = OpLabel
    OpReturn
    OpFunctionEnd
    %main = OpFunction %void None %fn
    %start = OpLabel
    OpStore %shared %value
    %loaded = OpLoad %pair %shared
    %place = OpAccessChain %to_pair %out %zero
    OpStore %place %loaded
    OpReturn
    OpFunctionEnd"""


def test_a_pointer_may_choose_between_shared_variables_with_layouts(run_text, monkeypatch):
    monkeypatch.delattr("gcrun.testing.scripts.shaders.without_workgroup_layouts")
    needs = """OpCapability VariablePointers
    OpCapability WorkgroupMemoryExplicitLayoutKHR
    OpExtension "SPV_KHR_workgroup_memory_explicit_layout"
    OpMemoryModel"""
    declared = """%bool = OpTypeBool
    %no = OpConstantFalse %bool
    %wrong = OpConstantComposite %pair %zero %two
    %second = OpVariable %to_shared Workgroup
    %other ="""
    chosen = """OpStore %second %wrong
    %chosen = OpSelect %to_shared %no %second %shared
    %loaded = OpLoad %pair %chosen"""
    text = ASSEMBLY.replace("OpMemoryModel", needs).replace("%other =", declared)
    text = text.replace("%loaded = OpLoad %pair %shared", chosen)
    text = text.replace("%out %shared", "%out %shared %second")
    assert run_text(script(text, "2 -1 0", language="SPIRV-ASM")) == 1


def test_assembly_takes_the_version_that_it_is_valid_in(run_text):
    text = script(ASSEMBLY, "2 -1 0", language="SPIRV-ASM", attach="TYPE compute ENTRY_POINT fill")
    assert run_text(text.replace("SHADER compute", "SHADER multi")) == 1
    assert run_text(text.replace("TYPE compute ENTRY_POINT fill", "")) == 1
    with pytest.raises(GCError, match=r"SPIR-V 1\.3 or earlier"):
        run_text(text.replace("-ASM", "-ASM TARGET_ENV vulkan1.1"))
    with pytest.raises(GCError, match="OpStore"):
        run_text(text.replace("%shared %value", "%shared %two"))
    with pytest.raises(CompileError, match=r"case.amber:14: .*OpTypeVod"):
        run_text(text.replace("OpTypeVoid", "OpTypeVod"))


@pytest.mark.gc_requires("subgroupSizeControl")
def test_subgroup_sizes(run_text, gc_device):
    shader = """#version 450
        #extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 128) in;
        layout(binding = 0) buffer O { uint o; };
        void main() { if (gl_LocalInvocationIndex == 0) o = 128 / gl_NumSubgroups; }"""
    info = gc_device.info
    for setting, size in [
        ("REQUIRED_SIZE MIN", min(info.subgroup_sizes)),
        ("VARYING_SIZE off\nREQUIRED_SIZE MAX", max(info.subgroup_sizes)),
        ("FULLY_POPULATED on", info.subgroup_size),
    ]:
        text = script(shader, str(size), within=f"SUBGROUP s\n{setting}\nEND")
        assert run_text(text, gc_device) == 1
    with pytest.raises(UnsupportedError, match="asks for subgroups of 3"):
        run_text(script(shader, "3", within="SUBGROUP s\nREQUIRED_SIZE 3\nEND"), gc_device)


@pytest.mark.parametrize("offset", [256, 4])
def test_ranges_of_one_buffer(run_text, gc_device, offset):
    shader = f"""{ES}
        layout(binding = 0) buffer O {{ int o[]; }};
        layout(binding = 1) uniform U {{ int u; }};
        layout(binding = 2) buffer R {{ int r[]; }};
        void main() {{ o[0] = u; o[1] = r[0]; o[2] = r.length(); r[1] = -5; }}"""
    text = script(
        shader,
        f"{offset // 2} {offset // 4} 3",
        above="BUFFER b DATA_TYPE int32 SIZE 200 SERIES_FROM 0 INC_BY 1",
        within=f"""BIND BUFFER b AS uniform_dynamic DESCRIPTOR_SET 0 BINDING 1 \\
              OFFSET {offset} DESCRIPTOR_OFFSET {offset} DESCRIPTOR_RANGE -1
            BIND BUFFER b AS storage DESCRIPTOR_SET 0 BINDING 2 \\
              DESCRIPTOR_OFFSET {offset} DESCRIPTOR_RANGE 12""",
    )
    first = offset // 4
    assert run_text(f"{text}EXPECT b IDX {offset} EQ {first} -5 {first + 2}", gc_device) == 2


def test_an_array_of_descriptors(run_text, gc_device):
    shader = f"""{ES}
        layout(binding = 0) buffer O {{ int o; }};
        layout(binding = 1) buffer A {{ int x; }} a[3];
        void main() {{ o = a[0].x + a[1].x + a[2].x; a[1].x = 0; a[2].x = 1; }}"""
    text = script(
        shader,
        "1064",
        above="BUFFER b DATA_TYPE int32 SIZE 65 SERIES_FROM 0 INC_BY 1\n"
        "BUFFER c DATA_TYPE int32 DATA 1000 END",
        within="BIND BUFFER_ARRAY b c b AS storage_dynamic DESCRIPTOR_SET 0 BINDING 1 "
        "OFFSET 0 0 256",
    )
    assert run_text(f"{text}EXPECT c IDX 0 EQ 0\nEXPECT b IDX 252 EQ 63 1", gc_device) == 3
    with pytest.raises(GCError, match="binds only 2 of its 3 elements"):
        run_text(text.replace("b c b", "b c").replace("0 0 256", "0 0"), gc_device)


def test_an_image_is_written_and_then_sampled(run_text, gc_device):
    writer = f"""SHADER compute writer GLSL
        {ES}
        layout(binding = 0, rgba8) writeonly uniform highp image2D image;
        void main() {{ imageStore(image, ivec2(1, 0), vec4(1, 0, 0.2, 1)); }}
        END
        IMAGE picture FORMAT R8G8B8A8_UNORM MIP_LEVELS 2 DIM_2D WIDTH 4 HEIGHT 2 FILL 0
        PIPELINE compute top
          ATTACH writer
          BIND BUFFER picture AS storage_image DESCRIPTOR_SET 0 BINDING 0
        END
        DERIVE_PIPELINE lower FROM top
          BIND BUFFER picture AS storage_image DESCRIPTOR_SET 0 BINDING 0 BASE_MIP_LEVEL 1
        END
        RUN top 1 1 1
        EXPECT picture IDX 1 0 SIZE 1 1 EQ_RGBA 255 0 51 255
        RUN lower 1 1 1
        EXPECT picture IDX 32 EQ 0 0 0 0 255 0 51 255
        SAMPLER smooth MAG_FILTER linear MIN_FILTER linear ADDRESS_MODE_V clamp_to_edge"""
    shader = f"""{ES}
        layout(binding = 0) buffer O {{ ivec3 o; }};
        layout(binding = 1) uniform highp sampler2D whole;
        layout(binding = 2) uniform highp sampler2D part;
        void main() {{
            float between = textureLod(whole, vec2(1.5, -3.0), 0.0).r;
            float lower = texelFetch(whole, ivec2(1, 0), 1).r;
            o = ivec3(round(10.0 * between), textureSize(part, 0).x, lower);
        }}"""
    bind = "BIND BUFFER picture AS combined_image_sampler SAMPLER smooth DESCRIPTOR_SET 0 BINDING"
    text = script(shader, "5 2 1", above=writer, within=f"{bind} 1\n{bind} 2 BASE_MIP_LEVEL 1")
    assert run_text(text, gc_device) == 3


def test_separate_samplers_and_texel_buffers(run_text):
    shader = """#version 450
        layout(binding = 0) buffer O { int o[]; };
        layout(binding = 1) uniform texture1D line;
        layout(binding = 2) uniform sampler samplers[2];
        layout(binding = 3) uniform samplerBuffer texels;
        layout(binding = 4, r32i) uniform iimageBuffer same;
        layout(binding = 5, rg32i) uniform iimage3D cube;
        void main() {
            o[0] = int(textureLod(sampler1D(line, samplers[0]), 2.5, 0).r);
            o[1] = int(textureLod(sampler1D(line, samplers[1]), 2.5, 0).r);
            o[2] = int(round(255 * texelFetch(texels, 1).r));
            imageStore(same, 3, imageLoad(cube, ivec3(0, 0, 1)).gggg);
        }"""
    above = """IMAGE line DATA_TYPE float DIM_1D WIDTH 4 SERIES_FROM 10 INC_BY 1
        IMAGE cube DATA_TYPE vec2<int32> DIM_3D WIDTH 1 HEIGHT 1 DEPTH 2 DATA 1 2 3 4 END
        BUFFER texels DATA_TYPE R8G8_UNORM DATA 1 2 30 40 END
        SAMPLER border ADDRESS_MODE_U clamp_to_border BORDER_COLOR float_opaque_white
        SAMPLER counting UNNORMALIZED_COORDS"""
    within = """BIND BUFFER line AS sampled_image DESCRIPTOR_SET 0 BINDING 1
        BIND SAMPLER_ARRAY border counting DESCRIPTOR_SET 0 BINDING 2
        BIND BUFFER texels AS uniform_texel_buffer DESCRIPTOR_SET 0 BINDING 3
        BIND BUFFER out AS storage_texel_buffer DESCRIPTOR_SET 0 BINDING 4
        BIND BUFFER cube AS storage_image DESCRIPTOR_SET 0 BINDING 5"""
    text = script(shader, "1 12 30 4", above=above, within=within)
    assert run_text(text) == 1
    with pytest.raises(GCError, match="texels is bound as an image, but has no WIDTH"):
        run_text(text.replace("BUFFER line AS", "BUFFER texels AS"))


def test_descriptor_sets_keep_one_binding_apart(run_text, gc_device):
    shader = f"""{ES}
        layout(set = 0, binding = 0) buffer O {{ ivec3 o; }};
        layout(binding = 0, set = 1) buffer I {{ int i; }};
        layout(set = 2) layout(binding = 0) uniform highp isampler2D a;
        layout(set=3, binding=0) uniform highp isampler2D b;
        void main() {{ o = ivec3(i, texture(a, vec2(0)).r, texture(b, vec2(0)).r); }}"""
    above = "SAMPLER n\n" + "".join(
        f"IMAGE in{n} DATA_TYPE int32 WIDTH 1 FILL {n}\n" for n in (1, 2, 3)
    )
    uses = ["storage", *["combined_image_sampler SAMPLER n"] * 2]
    within = "\n".join(
        f"BIND BUFFER in{n} AS {use} DESCRIPTOR_SET {n} BINDING 0" for n, use in enumerate(uses, 1)
    )
    assert run_text(script(shader, "1 2 3", above=above, within=within), gc_device) == 1
