"""AmberScript's statements, types and expectations."""

import codecs

import numpy as np
import pytest

from gcrun import CompileError, GCError, UnsupportedError

SCRIPT = """#!amber
# Scales two numbers, three times.
SHADER compute scale GLSL
#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) uniform Scale { float scale[2]; };
layout(binding = 2) buffer Data { float data[]; };
void main() { data[gl_WorkGroupID.x] *= scale[gl_WorkGroupID.x]; }  // THE END
END
BUFFER factors DATA_TYPE float[] STD140 DATA
  2  # std140 puts the next at byte 16
  3
END
BUFFER data DATA_TYPE vec2<float> DATA 1.5 -2 END
BUFFER before DATA_TYPE vec2<float> SIZE 1 FILL 0
PIPELINE compute first
  ATTACH scale
  BIND BUFFER factors AS uniform DESCRIPTOR_SET 0 BINDING 0
  BIND BUFFER data AS storage \\
    DESCRIPTOR_SET 0 BINDING 2
END
DERIVE_PIPELINE second FROM first
  BIND BUFFER before AS storage DESCRIPTOR_SET 0 BINDING 2
END
REPEAT 3
  COPY data TO before
  RUN first 2 1 1
  EXPECT data IDX 4 LT 0
END
EXPECT data IDX 0 EQ 12 -54
RUN TIMED_EXECUTION second 2 1 1
EXPECT before EQ_BUFFER data
"""


def test_commands_run_in_order(run_text, gc_device):
    assert run_text(SCRIPT, gc_device) == 5
    with pytest.raises(AssertionError) as caught:
        run_text(SCRIPT, gc_device, replace={"-54": -55, "second 2": "second 1"})
    first, second = str(caught.value).splitlines()
    assert first.endswith(
        "amber:30: data holds -54.0 at byte 4, which is not == -55.0 (1 of 2 values fail)"
    )
    assert second.endswith(
        ":32: before holds -18.0 at byte 4, which is not the -54.0 of data (1 of 1 elements differ)"
    )


def test_only_the_first_failures_are_shown(run_text):
    with pytest.raises(AssertionError, match=r"^(.*which is not.*\n){20}and 980 more probes$"):
        run_text("BUFFER b DATA_TYPE int8 DATA 1 END\nREPEAT 1000\nEXPECT b IDX 0 EQ 2\nEND")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", " \r\n").encode(),
        lambda text: text.replace("Scales", "Größe").encode("utf-16"),
        lambda text: text.replace(" ", "\t").replace("Scales", "é").encode("cp1252"),
        lambda text: "\n\n# A licence\n" + text.replace("\nEND\n", "\n  END # here\n\n").strip(),
        lambda text: text.replace("#!amber", "").replace("}  // THE END\nEND", "} END"),
    ],
)
def test_scripts_as_people_save_them(run_text, save):
    assert run_text(save(SCRIPT), name="mes données/É.AMBER") == 5


def test_an_amber_file_may_hold_the_other_format(run_text):
    assert run_text("# SHADER\n[test]\nssbo 0 subdata uint 0 -1\nprobe ssbo int 0 0 == -1") == 1


STRUCTS = """STRUCT pair
  int8 a
  vec3<int16> b
END
STRUCT spaced STRIDE 24
  mat2x2<int8> m OFFSET 2 MATRIX_STRIDE 3
  int16[] last ARRAY_STRIDE 6
  uint8 after
END
STRUCT nested
  uint8 first
  pair inner
  uint8 after
END
"""


@pytest.mark.parametrize(
    ("declaration", "offsets", "size"),
    [
        ("vec3<uint8>", [0, 1, 2, 4, 5, 6], 8),
        ("int16 STD140", [0, 2], 4),
        ("int16[] STD140", [0, 16], 32),
        ("vec2<int32>[] STD430", [0, 4, 8, 12], 16),
        ("mat2x3<int8>", [0, 1, 2, 4, 5, 6], 8),
        ("mat2x2<int32> STD140", [0, 4, 16, 20], 32),
        ("B8G8R8A8_UNORM", [0, 1, 2, 3], 4),
        ("A2B10G10R10_UINT_PACK32", [0, 4], 8),
        ("pair", [0, 8, 10, 12, 16, 24, 26, 28], 32),
        ("spaced", [2, 3, 5, 6, 8, 14], 24),
        ("spaced STD140", [2, 3, 5, 6, 16, 22], 24),
        ("nested", [0, 8, 16, 18, 20, 24], 32),
        ("nested STD140", [0, 16, 24, 26, 28, 32], 48),
    ],
)
def test_layouts(run_text, tmp_path, declaration, offsets, size):
    expected = np.zeros(size, np.uint8)
    expected[offsets] = numbers = range(1, len(offsets) + 1)
    expected.tofile(tmp_path / "expected.bin")
    values = " ".join(map(str, numbers))
    script = f"""{STRUCTS}BUFFER b DATA_TYPE {declaration} DATA {values} END
        BUFFER file DATA_TYPE {declaration} SIZE 1 FILE BINARY expected.bin
        EXPECT b EQ_BUFFER file
        EXPECT file IDX 0 EQ {values}"""
    assert run_text(script) == 2


@pytest.mark.parametrize(
    ("buffer", "right", "wrong"),
    [
        ("int8 DATA 255 -128 0x80 010 END", "IDX 0 EQ -1 128 -128 10", "IDX 3 EQ 8"),
        ("vec2<int16> SIZE 2 FILL 7.0", "IDX 2 EQ 7 7 7", "IDX 6 NE 7"),
        ("uint8 SIZE 300 SERIES_FROM 2 INC_BY -1", "IDX 1 EQ 1 0 255", "IDX 299 GT 215"),
        ("uint32 SIZE 1048578 SERIES_FROM 0 INC_BY 2", "IDX 4194308 EQ 2097154", "IDX 0 GE 1"),
        ("float SIZE 3 SERIES_FROM 1 INC_BY .25", "IDX 0 EQ 1 1.25 1.5", "IDX 0 LT 2 1.25"),
        ("float DATA 0x10 NaN END", "IDX 0 EQ 16 nan", "IDX 4 TOLERANCE 9 EQ 0"),
        ("float DATA 1 END", "IDX 0 LE 1", "IDX 0 EQ 1.0000002"),
        ("double DATA 1 END", "IDX 0 EQ 1.000000001", "IDX 0 EQ 1.0000001"),
        ("float16 DATA 2.4 END", "IDX 0 EQ 2.3984375", "IDX 0 GT 2.4"),
        ("float16 DATA 2.4 END", "IDX 0 EQ 2.4", "IDX 0 EQ 2.401"),
        ("float16 DATA 2048 END", "IDX 0 TOLERANCE 1.5 EQ 2049.5", "IDX 0 TOLERANCE 2 EQ 2050.5"),
        ("uint32 DATA 5 END", "IDX 0 TOLERANCE 2 EQ 7", "IDX 0 TOLERANCE 2 EQ 2"),
        ("int64 DATA 9007199254740993 END", "IDX 0 GT 0", "IDX 0 TOLERANCE 0 EQ 9007199254740992"),
        (
            "vec3<float> DATA 1 100 1 END",
            "IDX 0 TOLERANCE 0.5, 2 % EQ 1.4 102 1.4",
            "IDX 0 TOLERANCE 0.5 1% EQ 1.4 102",
        ),
    ],
)
def test_numbers_and_comparisons(run_text, buffer, right, wrong):
    assert run_text(f"BUFFER b DATA_TYPE {buffer}\nEXPECT b {right}") == 1
    with pytest.raises(AssertionError, match="which is not"):
        run_text(f"BUFFER b DATA_TYPE {buffer}\nEXPECT b {wrong}")


PICTURES = """IMAGE a FORMAT B8G8R8A8_UNORM DIM_2D WIDTH 2 HEIGHT 2 DATA
0 0 0 0  30 20 10 40
0 0 0 0  30 20 10 44
END
IMAGE b FORMAT B8G8R8A8_UNORM DIM_2D WIDTH 2 HEIGHT 2 DATA
30 20 10 40  0 0 0 0
30 20 10 44  0 0 0 128
END
BUFFER c FORMAT B8G8R8A8_UNORM
COPY a TO c
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("c EQ_BUFFER a", "c EQ_BUFFER b", "c holds 0 at byte 0, .* 30 of b .4 of 4"),
        ("a RMSE_BUFFER b TOLERANCE 34", "a RMSE_BUFFER b TOLERANCE 33", "error .* is 33.3467,"),
        (
            "a EQ_HISTOGRAM_EMD_BUFFER b TOLERANCE 0.125",
            "a EQ_HISTOGRAM_EMD_BUFFER b TOLERANCE 0.12",
            "histograms between a and b is 0.125,",
        ),
        (
            "c IDX 1 0 SIZE 1 2 EQ_RGB 10 20 30",
            "c IDX 1 0 SIZE 1 2 EQ_RGBA 10 20 30 40",
            r"c holds 10 20 30 44 at \(1, 1\), which is not 10 20 30 40 \(1 of 2 texels",
        ),
        (
            "a IDX 1 0 SIZE 1 2 EQ_RGBA 10 20 30 40 TOLERANCE 10%",
            "a IDX 1 0 SIZE 1 2 EQ_RGBA 10 20 30 40 TOLERANCE 1 1 1 0.01",
            r"at \(1, 1\)",
        ),
    ],
)
def test_comparisons_of_whole_buffers_and_colours(run_text, right, wrong, message):
    assert run_text(f"{PICTURES}EXPECT {right}") == 1
    with pytest.raises(AssertionError, match=message):
        run_text(f"{PICTURES}EXPECT {wrong}")


def test_contents_from_files(run_text, tmp_path):
    from PIL import Image

    (tmp_path / "my numbers.txt").write_bytes("# é\r\n1 0x2\r\n\r\n3 4 # more".encode("utf-16"))
    Image.fromarray(np.uint8([[[1, 2, 3], [4, 5, 6]]])).save(tmp_path / "picture.png")
    script = """BUFFER text DATA_TYPE vec2<int32> SIZE 1 FILE TEXT "my numbers.txt"
        BUFFER picture FORMAT R8G8B8A8_UNORM FILE PNG picture.png
        EXPECT text IDX 0 EQ 1 2 3 4
        EXPECT picture IDX 1 0 SIZE 1 1 EQ_RGBA 4 5 6 255"""
    assert run_text(script) == 2
    for old, new, message in [
        ("vec2", "vec3", ":1: .*3 values or a multiple of that, not 4"),
        ("TEXT", "BINARY", r":1: .*has \d+ bytes, and an element 8"),
        ("picture.png", '"my numbers.txt"', ":2: cannot read .* as a PNG"),
        ("picture.png", "gone.png", ":2: .*gone.png, which is not there"),
    ]:
        with pytest.raises(GCError, match=message):
            run_text(script.replace(old, new))


DEEP = "STRUCT s0\nint8 a\nEND\n" + "".join(
    f"STRUCT s{n + 1}\ns{n} a\ns{n} b\nEND\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("old", "new", "kind", "message"),
    [
        ("# Scales", "oops\nSHADER vertex v PASSTHROUGH\n#", UnsupportedError, ":3: .* graphics"),
        ("compute first", "graphics first", UnsupportedError, ":16: .* graphics"),
        ("compute scale", "miss scale", UnsupportedError, ":3: .* ray tracing"),
        ("GLSL", "OPENCL-C", UnsupportedError, ":3: .* OpenCL C"),
        (
            "# Scales",
            "DEVICE_FEATURE Some.thing\n#",
            UnsupportedError,
            ":2: it requires Some.thing",
        ),
        ("# Scales", "DEVICE_EXTENSION VK_NOT_made\n#", UnsupportedError, ":2: .*VK_NOT_made, w"),
        ("# Scales", "IMAGE i FORMAT R8_UINT WIDTH 1 SAMPLES 4\n#", UnsupportedError, "multisam"),
        ("*= scale", "*= scal", CompileError, ":8: 'scal' : undeclared"),
        ("RUN first", "Run first", GCError, ":27: .*not 'Run'. Did you mean 'RUN'"),
        ("RUN first", "RUN frist", GCError, ":27: no pipeline 'frist' .*Did you mean 'first'"),
        ("first 2 1 1", "first 2 1", GCError, ":27: a workgroup count in z must follow '1'"),
        ("first 2 1 1", "first 2 1 1 1", GCError, ":27: '1' is not expected in this RUN"),
        ("BUFFER before D", "BUFFER data D", GCError, ":15: the buffer 'data' is declared twice"),
        ("1.5 -2", "1,5 -2", GCError, ":14: .*not '1,5'"),
        ("1.5 -2", "1.5", GCError, ":14: .*takes 2 values"),
        ("1.5 -2 END", "1.5 -2", GCError, ":14: DATA has no END before BUFFER"),
        ("vec2<float> DATA 1.5", "uint8 DATA 256", GCError, ":14: .*from -128 to 255, not 256"),
        ("vec2<float> DATA", "int32 DATA", GCError, ":14: .*an integer, not '1.5'"),
        ("vec2<float> DATA 1.5", "float16 DATA 1e5", GCError, ":14: 1e5 is too large"),
        ("float[]", "flaot", GCError, ":10: 'flaot' is not a data type.*mean 'float'"),
        ("SIZE 1 FILL 0", "", GCError, ":15: the buffer needs DATA"),
        ("SIZE 1 FILL", "FILL", GCError, ":15: FILL needs a SIZE"),
        ("SIZE 1 FILL", "SIZE 2 FILL", GCError, r":26: cannot copy data \(1 elements"),
        ("SIZE 1 FILL", "SIZE 4294967295 FILL", GCError, ":15: .*1073741824 bytes in all"),
        ("REPEAT 3", "REPEAT 400000", GCError, ":28: .*1000000 commands"),
        ("# Scales", f"{DEEP}#", GCError, "a struct may hold 1024 numbers"),
        ("0\nEND\nEXPECT", "0\nEXPECT", GCError, ":25: REPEAT has no END"),
        ("  ATTACH scale\n", "", GCError, ":20: the pipeline has no shader"),
        ("AS uniform", "AS storage", GCError, ":27: .*uses uniform 0:0 .* binds storage there"),
        ("BINDING 0", "BINDING 0 DESCRIPTOR_OFFSET 32", GCError, ":18: factors has 32 bytes"),
        ("EQ 12 -54", "EQ", GCError, ":30: .*compares nothing"),
        ("before EQ_BUFFER", "data EQ_BUFFER", GCError, ":32: EQ_BUFFER compares nothing"),
        ("before EQ_BUFFER", "factors EQ_BUFFER", GCError, ":32: .*different types"),
        ("IDX 0 EQ 12", "IDX 4 EQ 12", GCError, ":30: the probe ends at byte 12, past the 8"),
        ("IDX 4 LT", "IDX 4 TOLERANCE 1 LT", GCError, ":28: a TOLERANCE goes only with EQ"),
        ("IDX 0 EQ", "IDX 0 TOLERANCE inf EQ", GCError, ":30: .*finite"),
        ("IDX 0 EQ 12 -54", "IDX 0 0 SIZE 0 1 EQ_RGB 1 2 3", GCError, ":30: SIZE must be from 1"),
        (SCRIPT[SCRIPT.index("REPEAT") :], "", GCError, "has no RUN and no EXPECT"),
        (SCRIPT[SCRIPT.index("void main") :], "", GCError, ":3: SHADER has no END"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals_name_the_line(run_text, old, new, kind, message):
    with pytest.raises(GCError, match=message) as caught:
        run_text(SCRIPT.replace(old, new))
    assert caught.type is kind


def test_requirements_that_a_device_meets(run_text):
    lines = """INSTANCE_EXTENSION VK_KHR_get_physical_device_properties2
        DEVICE_EXTENSION VK_KHR_storage_buffer_storage_class
        DEVICE_FEATURE SubgroupSupportedOperations.basic
        DEVICE_FEATURE SubgroupSupportedStages.compute
        SET ENGINE_DATA fence_timeout_ms 10
        #"""
    assert run_text(SCRIPT.replace("# Scales", lines)) == 5
