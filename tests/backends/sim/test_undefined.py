"""Undefined values are followed through a shader, and told of only where they matter."""

import numpy as np
import pytest

from gcrun.backends.sim.nonfinite import NonFinite

FRAME = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 8) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
shared float s[8];
shared vec4 quad;
float half_of(float v) { if (v >= 0) return v / 2; }
void main() {
    uint i = gl_LocalInvocationIndex; float v = x[i], unset; int n = int(v), e, k;
    %s
}"""
NEGATIVE = [0, 1, 2]


@pytest.fixture
def run(observe):
    """v and n are -3, -2, ..., 4."""

    def run(body, **options):
        y = np.zeros(8, "f4")
        events = observe(FRAME % body, np.arange(-3, 5, dtype="f4"), y, **options)
        events.y = y
        return events

    return run


# An expression, the lanes in which it is undefined, and a word of the reason.
CASES = [
    ("pow(v, 2.0 + x[3])", NEGATIVE, "negative base"),
    ("pow(abs(v), x[3])", [3], "pow of zero"),
    ("sqrt(v)", NEGATIVE, "sqrt"),
    ("inversesqrt(v)", [0, 1, 2, 3], "inversesqrt"),
    ("log2(v)", [0, 1, 2, 3], "logarithm"),
    ("asin(v / 3)", [7], "asin"),
    ("acos(v / 3)", [7], "acos"),
    ("acosh(v + 3)", [0], "acosh"),
    ("atanh(v / 4)", [7], "atanh"),
    ("atan(v, x[3])", [3], "two zeros"),
    ("clamp(0.5, v, 3.0)", [7], "lower bound"),
    ("clamp(1, n, 3)", [7], "lower bound"),
    ("smoothstep(v, 4.0, 1.0)", [7], "edge"),
    ("max(v / v, 0.0)", [3], "NaN"),
    ("sign(v / v)", [3], "sign of a NaN"),
    ("mod(1.0, v)", [3], "zero"),
    ("ldexp(0.25, 125 + n)", [7], "ldexp"),
    ("ldexp(0.001hf, 22 + n)", [7], "ldexp"),
    ("frexp(1 / v, e)", [3], "frexp"),
    ("normalize(vec2(v)).x", [3], "length zero"),
    ("inverse(mat2(v, 1, 1, 1))[0][0]", [4], "singular"),
    ("inverse(mat2(v / 3, 1, 1, 3))[0][0]", [4], "nearly singular"),
    ("inverse(mat2(v * 1e-9, 1e-9, 1e9, 1e9))[0][0]", [4], "singular"),
    ("9 / n", [3], "zero"),
    ("(n - 2147483645) / int(x[2])", [0], "most negative"),
    ("n % 3", NEGATIVE, "negative operand"),
    ("1u << n * 8", [0, 1, 2, 7], "shift"),
    ("bitfieldExtract(i, 29, abs(n))", [7], "bit field"),
    ("uint(v + 0.5)", [0, 1], "range of uint32"),
    ("int8_t(v * 32)", [7], "range of int8"),
    ("half_of(v)", NEGATIVE, "no return"),
    ("subgroupShuffleUp(v, 2)", [0, 1], "outside the subgroup"),
    ("subgroupShuffleDown(v, 1)", [7], "inactive"),
    ("subgroupQuadBroadcast(v, i / 7)", [4, 5, 6, 7], "differs within the quad"),
    ("subgroupQuadBroadcast(v, i / 4 * 4)", [4, 5, 6, 7], "outside"),
    ("subgroupBallotFindLSB(subgroupBallot(v > 9))", range(8), "empty ballot"),
    ("subgroupInclusiveAdd(i == 5 ? unset : v)", [5, 6, 7], "nothing wrote"),
    ("(k << 4 | 9) & 13 + n", [6, 7], "nothing wrote"),
    ("bitfieldExtract(bitfieldInsert(k, n, 8, 8), 8, 5 + n)", [7], "nothing wrote"),
    ("(k << 8) + 1 >> 31", range(8), "nothing wrote"),
    ("u8vec2(k << 8, k << 7)[i % 2]", [1, 3, 5, 7], "nothing wrote"),
    ("(mat2(v, unset, 1, 1) * vec2(1))[i % 2]", [1, 3, 5, 7], "nothing wrote"),
    ("cross(vec3(unset, v, v), vec3(1))[i % 3]", [1, 2, 4, 5, 7], "nothing wrote"),
    ("any(bvec3(false, unset > 0, v >= 0))", NEGATIVE, "nothing wrote"),
    ("unpackHalf2x16(packHalf2x16(vec2(v, unset)))[i % 2]", [1, 3, 5, 7], "nothing wrote"),
    ("packUnorm4x8(vec4(v, v, unset, v)) >> i % 4 * 8 & 255", [2, 6], "nothing wrote"),
    ("packSnorm2x16(vec2(1, v / v)) >> i % 2 * 16 & 255", [3], "packing a NaN"),
    ("unpackSnorm4x8(k << 12)[i % 4]", [1, 2, 3, 5, 6, 7], "nothing wrote"),
    ("unpack8(pack32(u16vec2(k, i)))[i % 4]", [0, 1, 4, 5], "nothing wrote"),
    ("unpack32(pack64(uvec2(i, k)))[i % 2]", [1, 3, 5, 7], "nothing wrote"),
    ("vec2(v, unset)[i % 2]", [1, 3, 5, 7], "nothing wrote"),
]


def test_each_undefined_result_is_found_in_its_own_lanes(run):
    events = run("\n".join(f"y[i] = float({expression});" for expression, _, _ in CASES))
    found = {events.line(use.site): use for use in events.uses}
    assert len(found) == len(events.uses) == len(CASES)
    for expression, lanes, word in CASES:
        use = found[f"y[i] = float({expression});"]
        assert (use.lanes.tolist(), use.use) == (list(lanes), "store"), expression
        assert word in use.origin.why, expression


def test_the_origin_is_kept_through_variables_and_shared_memory(run):
    events = run("""float t[2];
        t[i % 2] = sqrt(v);
        s[i] = t[i % 2] + 1; barrier();
        y[i] = s[7 - i];""")
    (use,) = events.uses
    assert events.line(use.origin.site) == "t[i % 2] = sqrt(v);"
    assert events.line(use.site) == "y[i] = s[7 - i];"
    assert use.offsets.tolist() == [20, 24, 28]


def test_indexes_and_branches_are_uses(run):
    events = run("if (i < 6) s[i] = 1; barrier(); if (s[i] > 0) y[i] = x[int(unset)];")
    found = [(use.use, use.origin.name, use.lanes.tolist()) for use in events.uses]
    assert found == [("branch", "s", [6, 7]), ("index", "unset", [0, 1, 2, 3, 4, 5])]


def test_a_variable_is_unwritten_again_in_each_call(observe):
    source = """#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Y { int y[]; };
        int f(int k) { int kept; if (k == 0) kept = 5; return kept; }
        void main() { for (int k = 0; k < 2; k++) y[k] = f(k); }"""
    (use,) = observe(source, np.zeros(2, "i4")).uses
    assert use.offsets.tolist() == [4]


def test_what_does_not_depend_on_an_undefined_value_is_defined(run):
    events = run("""float root = sqrt(v); bool b; vec4 part; part.xz = vec2(v);
        y[i] = v > 0 ? root : 0;
        y[i] = mix(root, 0.0, v < 0) + (k & 0) + k * int(x[3]) + part.x + (part * 2).z;
        if (v > 9 && b) y[i] = unset;
        for (int j = 0; j < 4; j++) k = k << 8 | n & 255;
        y[i] = k;
        s[i] = unset;""")
    assert not events.uses


def test_one_undefined_operand_of_an_atomic_spoils_the_word(observe):
    source = """#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer Y { uint y[]; };
        shared uint total;
        void main() {
            uint i = gl_LocalInvocationIndex;
            total = 0; barrier(); atomicAdd(total, 8 / i); barrier(); y[i] = total;
        }"""
    (use,) = observe(source, np.zeros(8, "u4")).uses
    assert use.origin.why == "an integer division by zero"


@pytest.mark.parametrize(("expected", "uses"), [(0, 1), (5, 0)])
def test_an_exchange_that_fails_stores_nothing_undefined(observe, expected, uses):
    source = f"""#version 450
        layout(binding = 0) buffer Y {{ uint y; }};
        void main() {{ uint unset; atomicCompSwap(y, {expected}, unset); }}"""
    assert len(observe(source, np.zeros(1, "u4")).uses) == uses


def test_stray_accesses_are_reported_and_do_no_harm(run):
    events = run("""float t[4] = {1, 2, 3, 4}; s[i] = 10; barrier();
        t[n] += 1; s[i + 1] = 20; barrier();
        y[i + 1] = t[n] + x[i + 2] + s[0];""")
    found = [(f.name, f.writes, f.indexes.tolist(), f.length) for f in events.strays]
    assert ("s", True, [8], 8) in found
    assert ("t", False, [-3, -2, -1, 4], 4) in found
    assert found[-2:] == [("x", False, [8, 9], 8), ("y", True, [8], 8)]
    assert events.y.tolist() == [0, 9, 10, 11, 14, 16, 18, 15]


def test_a_swizzle_reads_only_its_components(run):
    events = run("if (i == 0) quad.yw = vec2(v); barrier(); vec2 p = quad.wy; y[i] = p.x;")
    (read,) = [each for each in events.accesses if each.region.name == "quad" and each.reads]
    assert read.offsets[:, 0].tolist() == [4, 12]
    assert not events.uses


def test_only_the_first_infinity_or_nan_is_reported(run):
    observer = NonFinite()
    events = run(
        """float lowest = uintBitsToFloat(0xFF800000u + uint(x[3]));
        float16_t h = float16_t(v * 10000);
        h *= 2.0hf;
        float q = v / v;
        y[i] = max(lowest, v) + float(h) * 2 + q + lowest * 2 + sqrt(v);""",
        also=[observer],
    )
    assert [(events.line(made.site), *made[1:]) for made in observer.found] == [
        ("h *= 2.0hf;", (7, 0, 0), "a float16_t infinity"),
        ("float q = v / v;", (3, 0, 0), "a float NaN"),
    ]
