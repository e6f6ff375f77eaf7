"""Seeded random shaders give the same on the simulator as on Vulkan, wherever that is defined."""

import random

import numpy as np
import pytest

import gcrun

LANES, WORDS = 48, 8
FRAME = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 24) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
struct Pair { uvec2 v; uint t[3]; };
uint total = 1;
%s
void main() {
    uint i = gl_GlobalInvocationID.x, a = x[i], b = x[i + 48], c = i, unset;
    uvec4 v = uvec4(a, b, c, 5); Pair p[2] = {{v.xy, {1, 2, 3}}, {v.wz, {a, 7, b}}};
    %s
    uint found[8] = {a, b, c, v.x ^ v.y, v.z + v.w, p[0].v.x - p[1].v.y,
                     p[0].t[0] + p[0].t[1] + p[1].t[2], total};
    for (uint k = 0; k < 8; k++) y[8 * i + k] = found[k];
}"""
FUNCTION = """uint f%d(uint a, inout uint b) {
    uint c = 3, unset; uvec4 v = uvec4(b); Pair p[2] = {{v.xy, {a, 2, 3}}, {v.wz, {4, a, b}}};
    %s
    return a + v.y + p[1].t[c %% 3];
}"""
# {e} is an expression, {c} a condition and {p} a place.
PLACES = ["a", "b", "c", "total", "v.z", "v[{e} % 4]", "p[{e} % 2].t[{e} % 3]", "p[{e} & 1].v.y"]
EXPRESSIONS = [
    *(f"({{e}} {sign} {{e}})" for sign in "+-*&|^"),
    "({e} >> {e} % 32)",
    "({e} << {e} % 32)",
    "uint(int({e}) / int({e} % 7 + 1))",
    "uint(int({e}) >> {e} % 32)",
    "uint(int({e} >> 1) % 11)",
    "uint(abs(int({e})) + sign(int({e})))",
    "min({e}, {e})",
    "uint(max(int({e}), int({e})))",
    "uint(findMSB(int({e})) + findLSB({e}) + findMSB({e}))",
    "uint(bitCount({e}))",
    "bitfieldReverse({e})",
    "bitfieldExtract({e}, int({e} % 17), int({e} % 17))",
    "uint(bitfieldExtract(int({e}), int({e} % 17), int({e} % 17)))",
    "bitfieldInsert({e}, {e}, int({e} % 17), int({e} % 17))",
    "uint(float({e} % 999) * 0.25 + float({e} % 64))",
    "uint(dot(vec2(v.yx % 16), vec2({e} % 8, 3)))",
    "({c} ? {e} : {e})",
    "({c} ? {e} : unset & 0)",
    "(v * {e} + v.wzyx).y",
    "x[{e} % 96]",
]
SOMETIMES_UNDEFINED = [
    "({e} / ({e} % 9))",
    "({e} % ({e} >> 28))",
    "({e} << {e} % 33)",
    "uint(int({e}) / int({e} % 7 - 3))",
    "clamp({e}, {e} % 64, 60u + {e} % 999)",
]
SUBGROUP_EXPRESSIONS = [
    *(f"subgroup{name}({{e}})" for name in ("Add", "InclusiveXor", "ExclusiveAdd", "Max")),
    "subgroupBroadcastFirst({e})",
    "subgroupBallot({c}).x",
    "uint(subgroupElect())",
    "uint(subgroupAny({c}))",
]
CONDITIONS = ["({e} < {e})", "({e} % 3 == 0)", "(int({e}) > 0)", "({c} && {c})", "(!{c} || {c})"]


class Writer:
    def __init__(self, seed, in_subgroups):
        self.random = random.Random(seed)
        # In a subgroup, one lane's undefined branch would change what the others get.
        more = SUBGROUP_EXPRESSIONS * 8 if in_subgroups else SOMETIMES_UNDEFINED
        self.expressions = EXPRESSIONS * 4 + more
        self.in_subgroups = in_subgroups
        self.functions = []

    def fill(self, text, depth=2):
        makers = {"{e}": self.expression, "{c}": self.condition, "{p}": self.place}
        for hole, make in makers.items():
            first, *rest = text.split(hole)
            text = first + "".join(make(depth - 1) + each for each in rest)
        return text

    def place(self, depth):
        return self.fill(self.random.choice(PLACES if depth > 0 else PLACES[:5]), depth)

    def condition(self, depth):
        return self.fill(self.random.choice(CONDITIONS if depth > 0 else CONDITIONS[:3]), depth)

    def expression(self, depth):
        if depth >= 0 and self.random.random() < 0.7:
            return self.fill(self.random.choice(self.expressions), depth)
        return self.place(depth) if self.random.random() < 0.8 else f"{self.random.randrange(99)}u"

    def statements(self, depth, exits):
        count = self.random.randint(1, 2) + (depth > 1)
        return " ".join(self.statement(depth, exits) for _ in range(count))

    def statement(self, depth, exits):
        def inner(*more):
            return self.statements(depth - 1, (*exits, *more))

        kind, k = self.random.randrange(10 if depth > 0 else 5), f"k{depth}"
        if kind == 3 and exits:
            return self.fill(f"if ({{c}}) {{ {{p}} += {{e}}; {self.random.choice(exits)}; }}")
        if kind == 4 and self.functions:
            return self.fill(f"a += f{self.random.randrange(len(self.functions))}({{e}}, c);")
        if kind <= 4:
            return self.fill(f"{{p}} {self.random.choice(['=', '+=', '^='])} {{e}};", 3)
        if kind in (5, 6):
            return self.fill("if ({c})") + f" {{ {inner()} }} else {{ {inner()} }}"
        if kind == 7:
            head = self.fill(f"for (uint {k} = {{e}} % 4; {k} < 4; {k}++)")
            return f"{head} {{ c += {k}; {inner('break', 'continue')} }}"
        if kind == 8:
            tail = self.fill(f"while (++{k} < 3 && {{c}});")
            return f"{{ uint {k} = 0; do {{ {inner('break', 'continue')} }} {tail} }}"
        # Whether lanes that fall through meet those that start there is up to the device.
        falls = "break;" if self.in_subgroups else ""
        cases = f"case 0: {inner()} {falls} case 2: {inner('break')} break; default: {inner()}"
        return self.fill("switch ({e} % 3u)") + f" {{ {cases} }}"

    def shader(self):
        for number in range(2):
            self.functions.append(FUNCTION % (number, self.statements(1, ("return b",))))
        return FRAME % ("\n".join(self.functions), self.statements(2, ()) + self.statements(2, ()))


def agree(observe, vulkan, source, seed):
    x = np.random.default_rng(seed).integers(0, 2**32, 2 * LANES, np.uint32)
    x[::5] %= 16
    got, wanted = np.zeros((2, LANES, WORDS), np.uint32)
    size = vulkan.info.subgroup_size
    events = observe(source, x, got, groups=2, subgroup_size=size)
    options = {"subgroup_size": size} if size in vulkan.info.subgroup_sizes else {}
    gcrun.Kernel(source, device=vulkan, **options)[2](x=x, y=wanted)
    is_defined = np.ones((LANES, WORDS), bool)
    for use in events.uses:
        if use.use == "store":
            is_defined.flat[use.offsets // 4] = False
        else:
            is_defined[use.lanes] = False
    np.testing.assert_array_equal(got[is_defined], wanted[is_defined], source)
    return is_defined.mean()


@pytest.mark.gc_unchecked
@pytest.mark.parametrize("in_subgroups", [False, True])
@pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 60), marks=pytest.mark.nightly)], ids=str
)
def test_random_shaders_agree_with_vulkan(observe, vulkan, seeds, in_subgroups):
    shares = [agree(observe, vulkan, Writer(seed, in_subgroups).shader(), seed) for seed in seeds]
    assert np.mean(shares) > 0.4
