"""The simulator against a real device: functions, subgroups, matrices and images."""

import itertools

import numpy as np
import pytest

import gcrun

pytestmark = pytest.mark.gc_unchecked
HEAD = "#version 450\n" + "".join(
    f"#extension GL_{name} : enable\n"
    for name in (
        "EXT_shader_explicit_arithmetic_types",
        "EXT_shader_subgroup_extended_types_int64",
        "EXT_shader_subgroup_extended_types_float16",
        "EXT_integer_dot_product",
        "KHR_cooperative_matrix",
        "KHR_memory_scope_semantics",
        *(f"KHR_shader_subgroup_{name}" for name in ("arithmetic", "ballot", "vote", "quad")),
        *(
            f"KHR_shader_subgroup_{n}"
            for n in ("shuffle", "shuffle_relative", "clustered", "rotate")
        ),
    )
)
LANES = 128


def nightly(*values):
    return [pytest.param(each, marks=pytest.mark.nightly) for each in values]


def both(vulkan, source, output, *, device="sim", size=None, groups=1, **inputs):
    """The argument y after a launch on the simulator, and after one on Vulkan."""
    found = []
    for each in (gcrun.device(device), vulkan):
        found.append(output.copy())
        chosen = size if size in each.info.subgroup_sizes else None
        try:
            gcrun.Kernel(source, device=each, subgroup_size=chosen)[groups](y=found[-1], **inputs)
        except gcrun.UnsupportedError as error:
            if each is not vulkan:
                raise
            pytest.skip(str(error))
    return found


def table(vulkan, kind, x, expressions, *, start="", guard="true", **options):
    """Each expression of a, b and c, which are vectors of four, as a vector of that kind."""
    rows = "\n".join(
        f"if ({guard}) y[{at * LANES} + i] = {kind}({each});" for at, each in enumerate(expressions)
    )
    source = f"""{HEAD}layout(local_size_x = {LANES}) in;
        layout(binding = 0) readonly buffer X {{ {kind} x[]; }};
        layout(binding = 1) buffer Y {{ {kind} y[]; }};
        void main() {{
            uint i = gl_LocalInvocationIndex; {start}
            {kind} a = x[3 * i], b = x[3 * i + 1], c = x[3 * i + 2], t, u;
            {rows}
        }}"""
    output = np.zeros((len(expressions), LANES, 4), x.dtype)
    return zip(expressions, *both(vulkan, source, output, x=x, **options), strict=True)


FLOATS = """
    a + b; a - b; a * b.x; -a / p; mod(a, p); roundEven(T(8) * a + T(0.0625)); trunc(T(8) * a);
    floor(T(8) * a); ceil(T(8) * a); fract(T(8) * a); abs(a); sign(a); sqrt(p); inversesqrt(p);
    min(a, b); max(a, b); clamp(a, -p, p); mix(a, b, c); mix(a, b, lessThan(a, c)); step(a, b);
    smoothstep(-p, p, a); fma(a, b, c); modf(T(8) * a, t) + t / T(2); frexp(p, e) + V(e);
    ldexp(a, ivec4(-2, 0, 1, 3)); length(a); distance(a, b); dot(a, b); cross(a.xyz, b.zyx), 1;
    normalize(p); faceforward(a, b, c); reflect(a, b); refract(normalize(p), normalize(b), c.x);
    m * c; c * m; (m * m)[1]; (m * a.x)[2]; transpose(m)[3]; outerProduct(a, b)[2];
    determinant(m) / T(99); inverse(m)[1]; inverse(M2(m))[0], determinant(M3(m)) / T(99), 0;
    a.wzyx; a[i % 4]; equal(a, a.xxzz); greaterThanEqual(a, b); any(lessThan(a, b)); isnan(a)
"""
SINGLES = """
    sin(a); cos(a); tan(a); asin(a); acos(a); atan(a); atan(a, p); sinh(a); cosh(a); tanh(a);
    asinh(a); acosh(p + 1); atanh(a * 0.9); pow(p, a); exp(a); exp2(a); log(p); log2(p);
    radians(a); degrees(a) / 50; unpackUnorm4x8(packUnorm4x8(a));
    unpackSnorm4x8(packSnorm4x8(2 * a));
    unpackUnorm2x16(packUnorm2x16(a.xy)), unpackSnorm2x16(packSnorm2x16(a.zw));
    unpackHalf2x16(packHalf2x16(a.xy)), 0, 0; ivec4(99 * a); uvec4(99 * p);
    floatBitsToUint(a) >> 24; roundEven(8 * a)
"""


@pytest.mark.parametrize(
    ("prefix", "dtype", "tolerance"),
    [
        ("f32", "f4", 2e-3),  # Vulkan allows asin and its kin errors of this size
        pytest.param("f64", "f8", 1e-6, marks=pytest.mark.nightly),
        pytest.param("f16", "f2", 3e-2, marks=pytest.mark.nightly),
    ],
)
def test_functions_of_floats(vulkan, prefix, dtype, tolerance):
    # Multiples of 1/64 keep the functions with steps away from doubtful roundings.
    x = (np.random.default_rng(1).integers(-63, 64, (3 * LANES, 4)) / 64).astype(dtype)
    kind, one = f"{prefix}vec4", f"float{prefix[1:]}_t"
    text = FLOATS + (";" + SINGLES) * (prefix == "f32")
    start = f"""
        #define T {one}
        #define V {kind}
        #define M2 {prefix}mat2
        #define M3 {prefix}mat3
        ivec4 e; {kind} p = {kind}(1 << i % 3) / {one}(2);
        {prefix}mat4 m = {prefix}mat4(4) + {prefix}mat4(x[i], x[i + 1], x[i + 2], x[i + 3]);"""
    expressions = [each.strip() for each in text.split(";")]
    for each, got, wanted in table(vulkan, kind, x, expressions, start=start):
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=each)


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_ties_round_to_even(bits):
    """Held to the exact values, since lavapipe 26.2 rounds a double's ties toward zero."""
    source = f"""{HEAD}layout(local_size_x = 8) in;
        layout(binding = 0) buffer X {{ float{bits}_t x[]; }};
        void main() {{ x[gl_LocalInvocationIndex] = roundEven(x[gl_LocalInvocationIndex]); }}"""
    x = np.arange(-3.5, 4, dtype=f"float{bits}")
    gcrun.Kernel(source, device="sim")[1](x=x)
    assert x.tolist() == [-4, -2, -2, 0, 0, 2, 2, 4]


INTEGERS = """a + b; a - b; a * b; -a; ~a; a & b; a | b; a ^ b; a / d; (a & T(127)) % d; a << d;
    a >> d; min(a, b); max(a, b); clamp(a, -d & T(0), d); lessThan(a, b); greaterThanEqual(a, b);
    notEqual(a, a.xxzz); i8vec4(a); u16vec4(a); i64vec4(a) >> 40; u64vec4(a) >> 40;
    vec4(a >> S) / 4 + 40"""
WORDS = """bitCount(a); findLSB(a); findMSB(a); bitfieldReverse(a); bitfieldExtract(a, 3, int(d.x));
    bitfieldInsert(a, b, int(d.y), 20); bitfieldExtract(a, 0, 32); unpack8(a.x); pack32(u8vec4(a));
    unpack16(a.x), unpack32(pack64(a.zw)); uaddCarry(uvec4(a), uvec4(b), w) + w;
    usubBorrow(uvec4(a), uvec4(b), w) + w; (MULTIPLY(a, b, t, u), t ^ u); dotEXT(a, b);
    dotPacked4x8EXT(a.x, b.x); dotPacked4x8AccSatEXT(a.x, b.x, c.x | T(0x7fff0000))"""


@pytest.mark.parametrize("dtype", ["i4", *nightly("u4", "i1", "u1", "i2", "u2", "i8", "u8")])
def test_functions_of_integers(vulkan, dtype):
    dtype = np.dtype(dtype)
    x = np.frombuffer(np.random.default_rng(2).bytes(12 * LANES * dtype.itemsize), dtype).copy()
    x[:4] = 0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max
    bits, letter = 8 * dtype.itemsize, dtype.kind
    start = f"""
        #define T {dtype.name}_t
        #define S {bits - 7}
        #define MULTIPLY {letter}mulExtended
        uvec4 w; {letter}{bits}vec4 d = {letter}{bits}vec4(uvec4(i, i / 2, i / 3, 4) % 7 + 1);"""
    expressions = [each.strip() for each in (INTEGERS + (";" + WORDS) * (bits == 32)).split(";")]
    for each, got, wanted in table(vulkan, f"{letter}{bits}vec4", x, expressions, start=start):
        np.testing.assert_array_equal(got, wanted, each)


def simulator_like(vulkan):
    """The profile of NVIDIA where the device has its subgroups, else the plain simulator."""
    size = vulkan.info.subgroup_size
    return {"device": "sim:nvidia" if size == 32 else "sim", "size": size}


ANY_LANES = [
    *(
        f"subgroup{scan}{name}({value})"
        for scan in ("", "Inclusive", "Exclusive")
        for name, value in (
            *((name, "a") for name in ("Add", "Mul", "Min", "Max", "And", "Or", "Xor")),
            ("Min", "ivec4(a)"),
            ("Add", "vec4(a % 99)"),
            ("Or", "equal(a % 9, uvec4(0))"),
        )
    ),
    *(f"subgroupClustered{name}(a, {size})" for name in ("Add", "Max") for size in (1, 2, 4)),
    *(f"gl_Subgroup{name}Mask" for name in ("Eq", "Ge", "Gt", "Le", "Lt")),
    "gl_SubgroupSize, gl_NumSubgroups, gl_SubgroupID, gl_SubgroupInvocationID",
    "subgroupElect(), subgroupAll(a.x > 9), subgroupAny(a.y % 16 == 0), subgroupAllEqual(i / 48)",
    "subgroupBroadcastFirst(a)",
    "t = subgroupBallot(a.x % 2 == 0 || subgroupElect())",
    "subgroupBallotBitCount(t), subgroupBallotFindLSB(t), subgroupBallotFindMSB(t), 0",
    "subgroupBallotInclusiveBitCount(t), subgroupBallotExclusiveBitCount(t), 0, 0",
    "subgroupInverseBallot(t), subgroupBallotBitExtract(t, b.x % gl_SubgroupSize), 0, 0",
]
ALL_LANES = [
    "subgroupAdd(u64vec4(a) << 20) >> 24",
    "subgroupMax(f16vec4(a % 999))",
    "subgroupBroadcast(a, 3)",
    "subgroupShuffle(a, b.x % gl_SubgroupSize)",
    "subgroupShuffleXor(a, 3)",
    "subgroupShuffleUp(a, 2) * uint(gl_SubgroupInvocationID >= 2)",
    "subgroupShuffleDown(a, 1) * uint(gl_SubgroupInvocationID + 1 < gl_SubgroupSize)",
    "subgroupRotate(a, 3)",
    "subgroupClusteredRotate(a, 3, 4)",
    "subgroupQuadBroadcast(a, 2)",
    *(f"subgroupQuadSwap{way}(a)" for way in ("Horizontal", "Vertical", "Diagonal")),
]


@pytest.mark.parametrize(
    ("expressions", "guard"),
    [pytest.param(ANY_LANES, "c.x % 3 != 0", marks=pytest.mark.nightly), (ALL_LANES, "true")],
    ids=["some lanes", "all lanes"],
)
def test_subgroups(vulkan, expressions, guard):
    x = np.random.default_rng(3).integers(0, 2**32, (3 * LANES, 4), np.uint32)
    options = simulator_like(vulkan)
    for each, got, wanted in table(vulkan, "uvec4", x, expressions, guard=guard, **options):
        np.testing.assert_array_equal(got, wanted, each)


PRODUCT = """layout(local_size_x = {lanes}) in;
layout(binding = 0) readonly buffer A {{ {a} a[]; }};
layout(binding = 1) readonly buffer B {{ {b} b[]; }};
layout(binding = 2) buffer Y {{ {c} y[]; }};
void main() {{
    uint at = (2 * gl_WorkGroupID.x + gl_SubgroupID) * 2048;
    coopmat<{a}, gl_ScopeSubgroup, {m}, {k}, gl_MatrixUseA> p;
    coopmat<{b}, gl_ScopeSubgroup, {k}, {n}, gl_MatrixUseB> q;
    coopmat<{c}, gl_ScopeSubgroup, {m}, {n}, gl_MatrixUseAccumulator> r;
    coopMatLoad(p, a, at, 64, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(q, b, at + 16, 48, gl_CooperativeMatrixLayoutColumnMajor);
    coopMatLoad(r, y, at, 32, gl_CooperativeMatrixLayoutRowMajor);
    r = coopMatMulAdd(p + p, q, r * {c}(3));
    for (int i = 0; i < r.length(); i++) r[i] += {c}(1);
    coopMatStore(r, y, at + 1024, 32, gl_CooperativeMatrixLayoutColumnMajor);
}}"""


def test_cooperative_matrices(vulkan):
    options = simulator_like(vulkan)
    offered = gcrun.device(options["device"]).info.matrix_tiles
    tiles = [t for t in vulkan.info.matrix_tiles if t in offered and t.a.value != "bf16"]
    if not tiles:
        pytest.skip("the device shares no cooperative matrix with the simulator")
    rng = np.random.default_rng(4)
    for tile in tiles:
        types = dict(zip("abc", (tile.a.dtype, tile.b.dtype, tile.result.dtype), strict=True))
        a, b, y = (rng.integers(-3 * (t.kind != "u"), 4, 8192).astype(t) for t in types.values())
        names = {key: f"{dtype.name}_t" for key, dtype in types.items()}
        source = PRODUCT.format(lanes=2 * options["size"], m=tile.m, n=tile.n, k=tile.k, **names)
        got, wanted = both(vulkan, HEAD + source, y, groups=2, a=a, b=b, **options)
        assert not np.array_equal(wanted, y)
        np.testing.assert_array_equal(got, wanted, str(tile))


LOOKUPS = {
    "2d": (
        (9, 12),
        "sampler2D",
        """textureLod(s, a.xy, a.z); textureLodOffset(s, a.xy, 0, ivec2(2, -1));
        textureGather(s, a.xy, 1); textureGatherOffset(s, a.xy, ivec2(-1, 2));
        textureProjLod(s, vec3(a.xy, 2), 1); textureGrad(s, a.xy, vec2(1, 0) / 6, vec2(0));
        texelFetch(s, ivec2(i % 6, i % 4), 1); textureSize(s, 1), textureQueryLevels(s), 0""",
    ),
    "3d": ((4, 5, 6), "sampler3D", "textureLod(s, a.xyz, a.w); textureSize(s, 1), 0"),
    "1d_array": ((3, 8), "sampler1DArray", "textureLod(s, a.xy, 0); textureSize(s, 1), 0, 0"),
    "cube": ((6, 8, 8), "samplerCube", "textureLod(s, vec3(a.x - 0.4, a.y - 0.3, a.z), 0)"),
}
ADDRESSES = ("repeat", "mirrored_repeat", "clamp_to_edge", "clamp_to_border")


@pytest.mark.parametrize("dim", ["2d", *nightly("3d", "1d_array", "cube")])
def test_sampling(vulkan, dim):
    shape, kind, text = LOOKUPS[dim]
    lookups = text.split(";")
    rows = "".join(f"y[{at * LANES} + i] = vec4({each});" for at, each in enumerate(lookups))
    source = f"""#version 450
        layout(local_size_x = {LANES}) in;
        layout(binding = 0) uniform {kind} s;
        layout(binding = 1) readonly buffer X {{ vec4 x[]; }};
        layout(binding = 2) buffer Y {{ vec4 y[]; }};
        void main() {{ uint i = gl_LocalInvocationIndex; vec4 a = x[i]; {rows} }}"""
    rng = np.random.default_rng(5)
    x = rng.uniform(-1.2, 2.2, (LANES, 4)).astype("f4")
    levels, kernels, images = {}, {}, {}
    for device in (gcrun.device("sim"), vulkan):
        kernels[device] = gcrun.Kernel(source, device=device)
        pixels = levels.setdefault(0, rng.random((*shape, 4), "f4"))
        images[device] = gcrun.image(pixels, format="rgba16f", dim=dim, levels=2, device=device)
        second = images[device].level(1)
        second.write(levels.setdefault(1, rng.random(second.numpy().shape, "f4")))
    for filter_, address in itertools.product(("nearest", "linear"), ADDRESSES):
        sampler = gcrun.Sampler(filter=filter_, address=address, border="opaque_white")
        found = np.zeros((2, len(lookups), LANES, 4), "f4")
        for device, y in zip(kernels, found, strict=True):
            kernels[device][1](s=(images[device], sampler), x=x, y=y)
        # Devices round coordinates to 8 bits, and choose how to filter at the corners of a cube.
        share = np.isclose(*found, atol=0.02).all(2).mean(1)
        assert (share > 0.95).all(), (sampler, dict(zip(lookups, share, strict=True)))


@pytest.mark.nightly
@pytest.mark.parametrize("group", ["linear", "quads"])
def test_derivatives(vulkan, group):
    source = f"""#version 450
        #extension GL_KHR_compute_shader_derivatives : require
        layout(local_size_x = 4, local_size_y = 4, derivative_group_{group}KHR) in;
        layout(binding = 0) readonly buffer X {{ float x[]; }};
        layout(binding = 1) buffer Y {{ vec4 y[]; }};
        layout(binding = 2) uniform sampler2D s;
        void main() {{
            uint i = gl_LocalInvocationIndex; float v = x[i];
            y[i] = vec4(dFdxFine(v), dFdyFine(v), fwidthFine(v), texture(s, vec2(v, 0.5)).x);
        }}"""
    x = np.random.default_rng(6).random(16, "f4")
    pixels = np.linspace(0, 1, 64, dtype="f2").reshape(4, 4, 4)
    got, wanted = both(vulkan, source, np.zeros((16, 4), "f4"), x=x, s=pixels)
    np.testing.assert_allclose(got, wanted, atol=2e-3)
