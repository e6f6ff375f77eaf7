"""debugPrintfEXT: what it prints, in which order, and where."""

import numpy as np
import pytest

import gcrun
from gcrun.instrument.printf import MAX_LINES
from gcrun.instrument.printf_format import formatted
from gcrun.testing import check

HEAD = "#extension GL_EXT_debug_printf : require\nlayout(local_size_x = 2) in;\n"
COUNTDOWN = f"""#version 310 es
{HEAD}layout(binding = 0) buffer X {{ int x[]; }};
void never_called() {{ debugPrintfEXT("%f", 1.0); }}
void main() {{
    uint i = gl_GlobalInvocationID.x + gl_GlobalInvocationID.y * 2u * gl_NumWorkGroups.x;
    for (int n = x[i]; n > 0; n--) debugPrintfEXT("x[%u] at %d\\n", i, n);
    x[i] += 1;
}}"""


def lines(capsys):
    return capsys.readouterr().out.splitlines()


def messages(capsys):
    return [line.partition("): ")[2] for line in lines(capsys)]


def test_lines_come_by_invocation_and_then_by_call(gc_device, capsys):
    x = np.int32([1, 2, 0, 1, 2, 0, 0, 0])
    gcrun.Kernel(COUNTDOWN, device=gc_device)[2, 2](x=x)
    assert lines(capsys) == [
        "<shader>:8 (0, 0, 0): x[0] at 1",
        "<shader>:8 (1, 0, 0): x[1] at 2",
        "<shader>:8 (1, 0, 0): x[1] at 1",
        "<shader>:8 (3, 0, 0): x[3] at 1",
        "<shader>:8 (0, 1, 0): x[4] at 2",
        "<shader>:8 (0, 1, 0): x[4] at 1",
    ]
    assert x.tolist() == [2, 3, 1, 2, 3, 1, 1, 1]


def test_a_command_list_prints_launch_by_launch_at_every_run(gc_device, capsys):
    kernel = gcrun.Kernel(COUNTDOWN, device=gc_device)
    x = gcrun.tensor(np.int32([0, 1]), device=gc_device)
    with gc_device.record() as commands:
        kernel[1](x=x)
        kernel[1](x=x)
    assert not lines(capsys)
    commands.run()
    assert messages(capsys) == ["x[1] at 1", "x[0] at 1", "x[1] at 2", "x[1] at 1"]
    commands.run()
    assert len(lines(capsys)) == 2 + 3 + 3 + 4


@pytest.mark.nightly_on_gles
def test_the_checks_print_once_and_find_only_the_shaders_own_faults(gc_device, capsys):
    kernel = gcrun.Kernel(COUNTDOWN, device=gc_device)
    with check(skip="layer"):
        kernel[2](x=np.int32([1, 0, 0, 1]))
    assert messages(capsys) == ["x[0] at 1", "x[3] at 1"]
    with pytest.raises(AssertionError, match=r"x\[3\] out of bounds"), check(skip="layer"):
        kernel[2](x=np.int32([1, 0, 0]))


@pytest.mark.parametrize("count", [MAX_LINES // 2, MAX_LINES, 150_000])
def test_output_past_the_limit_is_cut(count, capsys):
    gcrun.Kernel(COUNTDOWN)[count // 50](x=np.full(count // 25, 50, np.int32))
    printed = lines(capsys)
    if 2 * count > MAX_LINES:
        assert (
            f"limit of {MAX_LINES} lines for a launch; {2 * count - MAX_LINES} more" in printed[-1]
        )
        assert ("may vary" in printed.pop()) == (count > MAX_LINES)
    assert len(printed) == MAX_LINES


def test_values_of_every_portable_type(gc_device, capsys):
    source = f"""#version 310 es
    {HEAD}#define SHOW(value) debugPrintfEXT("%g // \\"é\\"", value)
    void main() {{
        if (gl_LocalInvocationIndex > 0u) return;
        debugPrintfEXT("%1.1v3f|%v2i|%d|%v2u", vec3(1, 2.5, -3),
                       ivec2(-1, 2), true, bvec2(false, true));
        SHOW(mat2(1, 2, 3, 4)); SHOW(7);
        debugPrintfEXT("100%%");
    }}"""
    gcrun.Kernel(source, device=gc_device)[1]()
    expected = ["1.0, 2.5, -3.0|-1, 2|1|0, 1", '1, 2, 3, 4 // "é"', '7 // "é"', "100%"]
    assert messages(capsys) == expected


def test_narrow_and_wide_values(capsys):
    if not {"shaderFloat64", "shaderInt8"} <= gcrun.device("vulkan").info.features:
        pytest.skip("the device lacks these types")
    source = f"""#version 450
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    {HEAD}void main() {{
        debugPrintfEXT("%lx %ld %.12v2f %f %d %v2u", 0x123456789aul, -5000000000l, dvec2(0.1lf),
                       1.5hf, int8_t(-3), u16vec2(65535, 1));
    }}"""
    gcrun.Kernel(source, device="vulkan")[1]()
    expected = "123456789a -5000000000 0.100000000000, 0.100000000000 1.500000 -3 65535, 1"
    assert messages(capsys) == [expected] * 2


def test_hlsl_prints(capsys):
    source = '[numthreads(2, 1, 1)] void f(uint i : SV_DispatchThreadID) {\nprintf("%u", 3 * i); }'
    gcrun.Kernel(source, device="vulkan")[1]()
    assert lines(capsys) == ["<shader>:2 (0, 0, 0): 0", "<shader>:2 (1, 0, 0): 3"]


def test_a_struct_is_refused_by_line():
    source = (
        f'#version 450\n{HEAD}struct S {{ int a; }};\nvoid main() {{debugPrintfEXT("", S(1));}}'
    )
    with pytest.raises(gcrun.GCError, match="<shader>:5: printf takes numbers"):
        gcrun.Kernel(source, device="vulkan")[1]()


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("%u %d", np.int32([-1]), "4294967295 %d"),
        ("%d", np.uint32([2**32 - 1]), "-1"),
        ("%#06x|%s", np.uint32([255]), "0x00ff|%s"),
        ("%d", np.float32([0.1]), "0.1"),
        ("%x", np.float32([1]), "3f800000"),
        ("%-6.1f|", np.int32([2]), "2.0   |"),
        ("%v2e", np.float32([np.nan, -np.inf]), "nan, -inf"),
        ("%a", np.float32([3]), "0x1.8p+1"),
        ("%ul", np.uint64([2**63]), str(2**63)),
        ("%999999999d", np.int32([1]), "%999999999d"),
    ],
)
def test_formats(text, value, expected):
    assert formatted(text, [value]) == expected


@pytest.mark.nightly
def test_pytest_shows_the_lines_with_a_failure(python, tmp_path):
    (tmp_path / "test_it.py").write_text(
        f"import gcrun, numpy\ndef test_it():\n    gcrun.Kernel({COUNTDOWN!r})[1]"
        "(x=numpy.int32([0, 1]))\n    assert False\n"
    )
    result = python("-m", "pytest", tmp_path, "-p", "no:cacheprovider")
    assert "(1, 0, 0): x[1] at 1" in result.stdout.partition("Captured stdout")[2]
