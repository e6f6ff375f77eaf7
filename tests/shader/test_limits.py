"""Shaders past a stated limit, and modules that only a driver would choke on."""

import numpy as np
import pytest

from gcrun import GCError
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.limits import MAX_TYPE_DEPTH
from gcrun.spirv.opcodes import Decoration, Op

HEAD = "#version 450\nbuffer B { int y; };\n"
MAIN = "void main() { y = 1; }"


def repeated(pattern, count):
    return "".join(pattern.format(new=i + 1, old=i) + "\n" for i in range(count))


@pytest.mark.parametrize(
    ("declarations", "limit"),
    [
        ("struct S0 { int a; };" + repeated("struct S{new} {{ S{old} a, b; }};", 30), "65536 mem"),
        (
            "#define TWO(a, b) struct a { b x; b y; };\nstruct S0 { int a; };"
            + repeated("TWO(S{new}, S{old})", 30),
            "65536 members",
        ),
        ("struct S0 { int a; };" + repeated("struct S{new} {{ S{old} a; }};", 900), "32 levels"),
        ("buffer C { int a" + "[1]" * 200 + "; };", "32 levels"),
    ],
    ids=["doubling", "doubling by macro", "deep structs", "deep arrays"],
)
def test_types_past_a_limit(declarations, limit):
    with pytest.raises(GCError, match=f"limit of {limit}"):
        compile_shader(f"{HEAD}{declarations}\n{MAIN}")


def test_a_type_at_the_limit_is_read():
    shader = compile_shader(f"{HEAD}buffer C {{ int a{'[1]' * (MAX_TYPE_DEPTH - 1)}; }};\n{MAIN}")
    assert [block.size for block in shader.interface.blocks] == [4, 4]


def test_doubling_structs_in_spirv_are_refused_before_the_validator_sees_them(processes):
    module = compile_shader(HEAD + MAIN).module
    last, added = module.all(Op.TypeInt)[0].result, []
    for id_ in range(module.bound, module.bound + 30):
        added, last = [*added, Instruction(Op.TypeStruct, (id_, last, last))], id_
    head = module.instructions[: module.code_start]
    processes.clear()
    with pytest.raises(GCError, match="limit of 65536 members"):
        compile_shader(module.assemble([*head, *added, *module.code], last + 1))
    assert not processes


@pytest.mark.parametrize(
    ("body", "count", "limit"),
    [("f{old}(); f{old}();", 40, "1000000 instructions"), ("f{old}();", 300, "256")],
)
def test_calls_past_a_limit(body, count, limit):
    functions = repeated("void f{new}() {{ " + body + " }}", count)
    with pytest.raises(GCError, match=f"limit of {limit}"):
        compile_shader(f"{HEAD}void f0() {{ y++; }}\n{functions}void main() {{ f{count}(); }}")


def test_a_long_expression_of_constants_is_evaluated():
    steps = repeated("const int K{new} = K{old} + 1;", 2000)
    source = f"{HEAD}layout(constant_id = 0) const int K0 = 1;\n{steps}shared int s[K2000];"
    interface = compile_shader(source + "void main() { s[0] = y; }").interface
    assert interface.shared_bytes({"K0": 5}) == 4 * 2005


@pytest.mark.parametrize(
    ("word", "value", "why"),
    [(4, 1, "header is not valid"), (3, 2**22, "limit of 4194303"), (1, 0x10700, "spirv-val")],
)
def test_a_damaged_header(word, value, why):
    words = np.frombuffer(compile_shader(HEAD + MAIN).spirv, "<u4").copy()
    words[word] = value
    with pytest.raises(GCError, match=why):
        compile_shader(words.tobytes())


def test_an_input_that_is_not_built_in():
    module = compile_shader(HEAD + "void main() { y = int(gl_WorkGroupID.x); }").module
    kept = [
        each
        for each in module.instructions
        if each.op != Op.Decorate or each.decoration != Decoration.BuiltIn
    ]
    with pytest.raises(GCError, match="gl_WorkGroupID, an input that is not a built-in"):
        compile_shader(module.assemble(kept))


def test_an_entry_point_whose_name_is_not_text():
    data = compile_shader(HEAD + MAIN).spirv.replace(b"main", b"m\xffin")
    with pytest.raises(GCError, match="entry point is not UTF-8"):
        compile_shader(data)
