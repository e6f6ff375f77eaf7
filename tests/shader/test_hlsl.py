"""HLSL, and SPIR-V as DXC and Slang name things in it."""

import numpy as np
import pytest

import gcrun
from gcrun import CompileError, GCError, UnsupportedError
from gcrun.bench import tune
from gcrun.glsl import tools
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.features import required_features
from gcrun.testing import check

PARTICLES = """
struct Particle { float3 position; float mass; };
StructuredBuffer<float> masses : register(t0);
RWStructuredBuffer<Particle> particles : register(u0);
ByteAddressBuffer words : register(t0, space1);
RWByteAddressBuffer copied : register(u0, space1);
AppendStructuredBuffer<uint> heavy : register(u1);
cbuffer Params : register(b0) { float2x3 turn; float steps[2]; float packed; };
float limit;

[numthreads(4, 1, 1)]
void move(uint3 id : SV_DispatchThreadID) {
    particles[id.x].position.xy = mul(turn, particles[id.x].position);
    particles[id.x].mass = masses[id.x] + steps[1] + packed;
    if (masses[id.x] > limit) heavy.Append(id.x);
}

[NumThreads(2, 1, 1)]  // [numthreads(1, 1, 1)] void commented()
void copy(uint id : SV_DispatchThreadID) { copied.Store(4 * id, words.Load(4 * id)); }
"""
FILL = "RWStructuredBuffer<uint> x;\n[numthreads(N, 1, 1)]\nvoid fill(uint i : SV_GroupIndex) {\n"
FILL += "    x[i] = 7;\n}"
ONLY_PARAMETER = """AppendStructuredBuffer<uint> kept;
void keep(AppendStructuredBuffer<uint> b) { b.Append(1); }
[numthreads(1, 1, 1)] void main() { keep(kept); }"""


def kernel(source, **options):
    return gcrun.Kernel(source, device="vulkan", **options)


def test_overlapping_registers_are_arguments_of_their_own():
    move = kernel(PARTICLES, language="hlsl", entry_point="move")
    particles = np.ones(4, move.dtype("particles"))
    masses, turn = np.float32([1, 5, 2, 6]), np.arange(6).reshape(2, 3)
    heavy, count = np.zeros(4, np.uint32), np.zeros(1, np.uint32)
    numbers = {"turn": turn, "steps": [0, 10], "packed": 100, "limit": 4}
    move.over(4)(masses=masses, particles=particles, heavy=heavy, heavy_counter=count, **numbers)
    assert particles["position"][3, :2].tolist() == (turn @ np.ones(3)).tolist()
    assert particles["mass"].tolist() == [111, 115, 112, 116]
    assert sorted(heavy[: count[0]]) == [1, 3]


@pytest.mark.parametrize("device", ["vulkan", "sim"])
def test_operations_have_their_meaning_in_hlsl(device):
    expected = {
        "WavePrefixSum(i + 1)": 3,
        "WavePrefixProduct(one * (i + 1))": 2,
        "WavePrefixCountBits(true)": 2,
        "fmod(-5.5 * one, 2)": -1.5,
        "(-7 * (int)one) % 3": -1,
        "ldexp(3 * one, 2 * one)": 12,
        "mad(2, 3, i)": 8,
        "min(one, not_a_number)": 1,
        "seven % -3 + -seven % 3": 0,
        "fmod(-5.5, 2)": -1.5,
        "i << (31 + i)": 4,
        "(int2(-64, 64) >> (int2)(i + 32)).x": -16,
        "(m * m)[1][0]": 9,
        "(-(m * m))[1][0]": -9,
        "mul(m, m)[1][0]": 15,
        "mul(m * m, mul(m, m))[0][0]": 67,
        "select(float2(0, 1) < one, 5, 6).y": 6,
        "(uint32_t)(float32_t2(1.5, 2.5) * one).y": 2,
        "size": 12,
    }
    count = len(expected)
    rows = "".join(f"x[i * {count} + {at}] = {each};" for at, each in enumerate(expected))
    source = f"""RWStructuredBuffer<float> x; ByteAddressBuffer raw;
        float one, not_a_number; float2x2 m;
        [numthreads(4, 1, 1)] void main(uint i : SV_GroupIndex) {{
            int seven = 7; uint size; raw.GetDimensions(size); {rows}
        }}"""
    x = np.zeros((4, count), np.float32)
    numbers = {"one": 1, "not_a_number": np.nan, "m": [[1, 2], [3, 4]]}
    gcrun.Kernel(source, device=device)[1](x=x, raw=bytes(12), **numbers)
    assert dict(zip(expected, x[2], strict=True)) == expected


def test_what_other_entry_points_use_may_be_passed_and_stands_for_nothing():
    source = """RWStructuredBuffer<uint> x, y; Texture2D picture; SamplerState smooth;
        cbuffer Used { uint n; uint spare; }; cbuffer Other { float3 tint; };
        [numthreads(1, 1, 1)] void first() { x[0] = n; }
        [numthreads(1, 1, 1)] void second() { y[0] = picture.SampleLevel(smooth, tint.xy, 0).x; }"""
    x, y = np.zeros((2, 1), np.uint32)
    others = {"picture": np.ones((1, 1)), "smooth": gcrun.Sampler(), "tint": (0, 0, 0)}
    first = kernel(source, entry_point="first")
    first[1](x=x, y=y, n=5, **others)
    assert (x[0], y[0]) == (5, 0)
    first[1](x=x, n=6)
    assert x[0] == 6
    with pytest.raises(GCError, match="lacks the argument 'x'"):
        first[1](y=y, n=5)
    with pytest.raises(GCError) as refusal:
        kernel(source, entry_point="second")[1]()
    assert all(
        f"({name})" in str(refusal.value) for name in ("float3", "Texture2D", "SamplerState")
    )


def test_a_texel_of_fewer_channels_than_its_image_is_filled_up():
    source = """RWTexture2D<float3> colours; RWBuffer<uint> numbers;
        [numthreads(1, 1, 1)] void main() { colours[uint2(0, 0)] = 0.5; numbers[0] = 7; }"""
    colours, numbers = np.zeros((1, 1, 4), np.float32), np.full((1, 4), 9, np.uint32)
    kernel(source)[1](colours=colours, numbers=numbers)
    assert (colours.ravel().tolist(), numbers[0].tolist()) == ([0.5, 0.5, 0.5, 1], [7, 0, 0, 1])


def test_buffers_are_passed_to_functions():
    source = """RWStructuredBuffer<uint> x; AppendStructuredBuffer<uint> kept;
        void clear(RWStructuredBuffer<uint> b) { b[0] = 0; }
        void put(RWStructuredBuffer<uint> b, uint n) { b[1] = n; }
        void keep(AppendStructuredBuffer<uint> b, uint n) { b.Append(n); }
        [numthreads(1, 1, 1)] void main() { clear(x); put(x, 7); keep(kept, 8); }"""
    x, kept = np.ones((2, 2), np.uint32)
    kernel(source)[1](x=x, kept=kept, kept_counter=1)
    assert (x.tolist(), kept.tolist()) == ([0, 7], [1, 8])


def test_an_unsized_array_takes_any_list_and_an_index_for_each_lane():
    source = """Texture2D pictures[] : register(t0); SamplerState s; RWStructuredBuffer<float> x;
        struct Gain { float factor; }; ConstantBuffer<Gain> gains[];
        [numthreads(3, 1, 1)] void main(uint i : SV_GroupIndex) {
            x[i] = pictures[NonUniformResourceIndex(2 - i)].SampleLevel(s, 0.5, 0).x
                * gains[NonUniformResourceIndex(i)].factor;
        }"""
    x, pictures = np.zeros(3, np.float32), [np.float32([[n]]) for n in (1, 2, 3)]
    gains = [{"factor": 10**n} for n in range(3)]
    gather = kernel(source)
    gather[1](x=x, pictures=pictures, gains=gains, s=gcrun.Sampler(filter="nearest"))
    assert x.tolist() == [3, 20, 100]
    needs = required_features(gather.internal.shader.interface)
    assert ("shaderSampledImageArrayNonUniformIndexing",) in needs


@pytest.mark.parametrize(("sizes", "lanes"), [("16", 16), ("64, 128", 64), ("4, 64, 8", 8)])
def test_wave_size_chooses_the_subgroup_size(sizes, lanes):
    source = f"""RWStructuredBuffer<uint> x;
        [WaveSize(4)] [numthreads(1, 1, 1)] void other() {{}}
        [numthreads(64, 1, 1)] [WaveSize({sizes})] void main() {{ x[0] = WaveGetLaneCount(); }}"""
    x = np.zeros(1, np.uint32)
    gcrun.Kernel(source, entry_point="main", device="sim")[1](x=x)
    assert x[0] == lanes


def test_atomics_of_every_kind_of_resource():
    source = """RWByteAddressBuffer raw; RWStructuredBuffer<int> x; RWTexture2D<uint> counts;
        RWTexture2D<unorm float4> picture;
        struct Numbers { int step; };
        [[vk::push_constant]] Numbers numbers;
        float mad(float a) { return a; }  // the shader's own
        [numthreads(2, 1, 1)] void main(uint2 id : SV_DispatchThreadID) {
            raw.InterlockedAdd(0, numbers.step);
            raw.InterlockedCompareStore(4, 0, 7);
            InterlockedCompareStore(x[0], 0, -8);
            InterlockedAdd(counts[uint2(0, 0)], 1);
            picture[id] = mad(1);
        }"""
    raw, x, counts = np.zeros(2, np.uint32), np.zeros(1, np.int32), np.zeros((1, 1), np.uint32)
    picture = gcrun.image(np.zeros((1, 2, 4), np.uint8), format="rgba8", device="vulkan")
    kernel(source)[1](raw=raw, x=x, counts=counts, picture=picture, step=3)
    assert (raw.tolist(), x[0], counts[0, 0], picture.numpy().min()) == ([6, 7], -8, 2, 255)


def test_a_unity_kernel_gets_its_defines():
    source = "#pragma kernel few fill=few N=2\n#pragma kernel many fill=many N=8 // wide\n" + FILL
    assert kernel(source, entry_point="many").local_size == (8, 1, 1)
    with pytest.raises(GCError, match="several entry points: few, many"):
        kernel(source)


def test_a_byte_address_buffer_takes_any_array():
    words, copied = np.float32([1.5, -2]), gcrun.tensor(np.zeros(2, np.float32), device="vulkan")
    kernel(PARTICLES, entry_point="copy")[1](words=words, copied=copied)
    assert copied.numpy().tolist() == [1.5, -2]


def test_the_compiled_file_keeps_registers_apart():
    words, copied = np.uint32([3, 4]), np.zeros(2, np.uint32)
    kernel(compile_shader(PARTICLES, entry_point="copy").spirv)[1](words=words, copied=copied)
    assert copied.tolist() == [3, 4]


def test_the_checks_name_the_line_and_the_buffer(tmp_path):
    (tmp_path / "Fill.HLSL").write_text(FILL.replace("\n", "\r\n"), "utf-8-sig")
    fill = kernel(tmp_path / "Fill.HLSL", defines={"N": 4})
    with pytest.raises(AssertionError, match=r"HLSL:4: writes x\[3\]"), check(only="bounds"):
        fill[1](x=np.zeros(3, np.uint32))


@pytest.mark.nightly
def test_hlsl_is_tuned():
    values = {"arguments": {"x": np.zeros(4, np.uint32)}, "expect": {"x": np.uint32([7] * 4)}}
    result = tune(FILL, {"N": [2, 4]}, groups=1, language="hlsl", device="vulkan", **values)
    assert result.best == {"N": 4}


@pytest.mark.parametrize(
    ("source", "options", "kind", "message"),
    [
        (PARTICLES, {}, GCError, "several entry points: move, copy"),
        (PARTICLES, {"entry_point": "commented"}, GCError, "only move, copy"),
        (PARTICLES, {"language": "wgsl"}, GCError, "language must be"),
        ("void main() {}", {"language": "HLSL"}, GCError, r"no function has \[numthreads\]"),
        (FILL.replace("7", "oops"), {"defines": {"N": 1}}, CompileError, r"<shader>:4: .*oops"),
        (
            FILL.replace("7", "int2x2(i, i, i, i)[i][i]"),
            {"defines": {"N": 1}},
            CompileError,
            "integers",
        ),
        (ONLY_PARAMETER, {}, CompileError, "give the function another one"),
    ],
    ids=range(7),
)
def test_refusals(source, options, kind, message):
    with pytest.raises(kind, match=message):
        kernel(source, **options)


def test_gles_refuses_hlsl_by_name(gc_device):
    if gc_device.info.backend == "gles":
        with pytest.raises(UnsupportedError, match="HLSL"):
            gcrun.Kernel(FILL, defines={"N": 4}, device=gc_device).build()
    else:
        assert gcrun.Kernel(FILL, defines={"N": 4}, device=gc_device).local_size == (4, 1, 1)


DXC = """OpName %input "source"
    OpName %In "type.StructuredBuffer.float"
    OpName %output "kept"
    OpName %Out "type.AppendStructuredBuffer.float"
    OpName %count "counter.var.kept"
    OpName %Count "type.ACSBuffer.counter"
    OpMemberName %Count 0 "counter"
    OpName %globals "$Globals"
    OpName %Globals "type.$Globals"
    OpName %Wrapper "Gain"
"""
SLANG = """OpName %input "entryPointParams.source"
    OpName %In "StructuredBuffer"
    OpMemberName %In 0 "__member0"
    OpName %output "group.kept.elements"
    OpName %Out "RWStructuredBuffer"
    OpMemberName %Out 0 "__member0"
    OpName %count "group.kept.counter"
    OpName %Count "RWStructuredBuffer"
    OpMemberName %Count 0 "__member0"
    OpName %globals "globalParams"
    OpName %Globals "GlobalParams_std140"
    OpName %Wrapper "_MatrixStorage_float2x2_ColMajorstd140"
"""
# kept.Append(source[0] * gain.data[1].x)
APPEND = """OpCapability Shader
    OpExtension "SPV_GOOGLE_hlsl_functionality1"
    %debug = OpExtInstImport "OpenCL.DebugInfo.100"
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "CSMain"
    OpExecutionMode %main LocalSize 1 1 1
    {names}
    OpMemberName %Globals 0 "gain"
    OpMemberName %Wrapper 0 "data"
    {decorations}
    OpDecorateId %output CounterBuffer %count
    OpDecorate %floats ArrayStride 4
    OpDecorate %pairs ArrayStride 16
    OpMemberDecorate %Wrapper 0 Offset 0
    OpMemberDecorate %In 0 NonWritable
    %void = OpTypeVoid
    %function = OpTypeFunction %void
    %float = OpTypeFloat 32
    %int = OpTypeInt 32 1
    %zero = OpConstant %int 0
    %one = OpConstant %int 1
    %two = OpConstant %int 2
    %floats = OpTypeRuntimeArray %float
    %pair = OpTypeVector %float 2
    %pairs = OpTypeArray %pair %two
    %Wrapper = OpTypeStruct %pairs
    %In = OpTypeStruct %floats
    %Out = OpTypeStruct %floats
    %Count = OpTypeStruct %int
    %Globals = OpTypeStruct %Wrapper
    %to_float = OpTypePointer Uniform %float
    %to_int = OpTypePointer Uniform %int
    {variables}
    %nothing = OpExtInst %void %debug DebugInfoNone
    %main = OpFunction %void None %function
    %start = OpLabel
    %from = OpAccessChain %to_float %input %zero %zero
    %value = OpLoad %float %from
    %gain_at = OpAccessChain %to_float %globals %zero %zero %one %zero
    %gain = OpLoad %float %gain_at
    %product = OpFMul %float %value %gain
    %count_at = OpAccessChain %to_int %count %zero
    %index = OpAtomicIAdd %int %count_at %one %zero %one
    %to = OpAccessChain %to_float %output %zero %index
    OpStore %to %product
    OpReturn
    OpFunctionEnd
"""


@pytest.mark.parametrize(
    ("names", "gain"),
    [(DXC, {"data": [[0, 0], [3, 0]]}), (SLANG, [[0, 3], [0, 0]])],
    ids=["dxc", "slang"],
)
def test_other_compilers_names_become_those_of_the_source(names, gain):
    blocks = {"input": "In", "output": "Out", "count": "Count", "globals": "Globals"}
    decorations = variables = ""
    for name, block in blocks.items():
        decorations += f"""OpDecorate %{name} DescriptorSet 0
            OpDecorate %{name} Binding {int(name == "count")}
            OpDecorate %{block} {"Block" if name == "globals" else "BufferBlock"}
            OpMemberDecorate %{block} 0 Offset 0\n"""
        variables += f"""%to_{block} = OpTypePointer Uniform %{block}
            %{name} = OpVariable %to_{block} Uniform\n"""
    text = APPEND.format(names=names, decorations=decorations, variables=variables)
    append = kernel(tools.assemble(text, "append"))
    kept, count = np.zeros(2, np.float32), np.int32([1])
    append[1](source=np.float32([2]), kept=kept, kept_counter=count, gain=gain)
    assert (kept.tolist(), count[0]) == ([0, 6], 2)
    with pytest.raises(GCError, match="it takes kept, source, gain, kept_counter"):
        append[1](other=1)
