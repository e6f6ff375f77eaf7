"""Users' shaders in Vulkan's dialect."""

import contextlib
import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import GCError, Kernel, UnsupportedError
from gcrun.backends.vulkan.backend import open_device
from gcrun.glsl.tools import validate
from gcrun.instrument.loop_cap import with_loop_check
from gcrun.instrument.records import BUFFER_NAME
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.opcodes import Op

TYPES = "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require\n"

CONSTANTS = """#version 450
layout(push_constant) uniform Push { int a; uint b; float c; };
layout(constant_id = 0) const int FIRST = 1;
layout(constant_id = 7) const float SEVENTH = 1.0;
layout(constant_id = 900) const bool FLAG = false;
layout(set = 3, binding = 40) buffer Out { uint bits[]; };
layout(set = 1, binding = 40) uniform Extra { uint extra; };
void main() {
    bits[0] = a; bits[1] = b; bits[2] = floatBitsToUint(c);
    bits[3] = FIRST; bits[4] = floatBitsToUint(SEVENTH); bits[5] = uint(FLAG) + extra;
}"""

ADD = (
    TYPES
    + """
layout(binding = 0) readonly buffer A { T a[]; };
layout(binding = 1) buffer B { T b[]; };
void main() { b[gl_WorkGroupID.x] += a[gl_WorkGroupID.x]; }"""
)


@pytest.fixture
def vulkan():
    return gcrun.device("vulkan")


@pytest.mark.parametrize("form", ["text", "spirv", "swapped spirv"])
def test_constants_arrive_bit_for_bit(vulkan, form):
    source = CONSTANTS if form == "text" else compile_shader(CONSTANTS).spirv
    if form == "swapped spirv":
        source = np.frombuffer(source, np.uint32).byteswap().tobytes()
    kernel = Kernel(source, device=vulkan)
    bits = np.zeros(6, np.uint32)
    kernel[1](
        bits=bits, a=-1, b=4294967295, c=0.5, FIRST=-(2**31), SEVENTH=-0.0, FLAG=True, extra=2
    )
    assert bits.tolist() == [2**32 - 1, 2**32 - 1, 0x3F000000, 2**31, 2**31, 3]
    payload = np.uint32(0x7FC12345).view(np.float32)
    kernel[1](bits=bits, Push={"a": 2**24 + 1, "b": 0, "c": payload}, extra=2)
    assert bits.tolist() == [2**24 + 1, 0, 0x7FC12345, 1, 0x3F800000, 2]
    with pytest.raises(GCError, match=r"'FIRST' is int.*cannot be 0.5"):
        kernel[1](bits=bits, a=1, b=1, c=1, extra=1, FIRST=0.5)


def test_spirv_without_names(vulkan):
    module = compile_shader(ADD, defines={"T": "float"}).module
    bare = module.assemble(
        i for i in module.without_source() if i.op not in (Op.Name, Op.MemberName)
    )
    b = np.ones(1, np.float32)
    Kernel(bare, device=vulkan)[1](binding_0=[2], binding_1=b)
    assert b == 3


@pytest.mark.parametrize(
    ("glsl", "dtype"),
    [("float16_t", "f2"), ("uint8_t", "u1"), ("double", "f8"), ("int64_t", "i8")],
)
def test_narrow_and_wide_types_are_right_or_refused(gc_device, glsl, dtype):
    a = np.arange(5).astype(dtype) + (2**40 if dtype[1] == "8" else 3)
    b = gcrun.tensor(a, device=gc_device)
    try:
        Kernel(ADD, defines={"T": glsl}, device=gc_device)[5](a=a, b=b)
    except UnsupportedError as error:
        named = [
            word.strip(",") for word in str(error).split() if word.startswith(("shader", "storage"))
        ]
        assert named
        assert gc_device.info.features.isdisjoint(named)
    else:
        np.testing.assert_array_equal(b.numpy(), 2 * a)


def test_narrow_types_leave_the_validation_layer_silent(vulkan):
    try:
        backend = open_device(vulkan.info.index, validation="standard")
    except UnsupportedError as error:
        pytest.skip(str(error))
    with contextlib.closing(gcrun.Device(backend)) as watched:
        for glsl, dtype in (("float16_t", "f2"), ("uint8_t", "u1")):
            b = np.arange(5, dtype=dtype)
            Kernel(ADD, defines={"T": glsl}, device=watched)[5](a=b.copy(), b=b)
            assert b.tolist() == [0, 2, 4, 6, 8]
        assert backend.messages() == []


def test_a_missing_feature_is_named(vulkan):
    lesser = dataclasses.replace(vulkan.info, features=frozenset())
    with (
        vulkan.internal.held_to(lesser),
        pytest.raises(UnsupportedError, match="storageBuffer8BitAccess"),
    ):
        Kernel(ADD, defines={"T": "uint8_t"}, device=vulkan)


def test_constants_size_the_workgroup_shared_memory_and_blocks(vulkan):
    kernel = Kernel(
        """#version 450
        layout(local_size_x = 2, local_size_x_id = 3) in;
        layout(constant_id = 1) const uint ROWS = 1;
        shared uint tile[ROWS * gl_WorkGroupSize.x];
        layout(binding = 0) buffer Out { uint seen[ROWS]; };
        void main() {
            tile[gl_LocalInvocationIndex] = gl_WorkGroupSize.x;
            barrier();
            if (gl_LocalInvocationIndex == 0) seen[ROWS - 1] = tile[gl_WorkGroupSize.x - 1];
        }""",
        device=vulkan,
    )
    assert kernel.local_size == (2, 1, 1)
    seen = np.zeros(3, np.uint32)
    kernel[1](seen=seen, ROWS=3, local_size_x=16)
    assert seen.tolist() == [0, 0, 16]
    with pytest.raises(GCError, match=r"'seen' is uint\[4\].*\(4,\), not \(3,\)"):
        kernel[1](seen=seen, ROWS=4)
    with pytest.raises(UnsupportedError, match="8000000 bytes of shared memory"):
        kernel[1](seen=seen, ROWS=10**6)
    with pytest.raises(GCError, match="an array has 0 elements"):
        kernel[1](seen=seen, ROWS=0)
    with pytest.raises(GCError, match="local size"):
        kernel[1](seen=seen, local_size_x=0)


@pytest.mark.gc_requires("scalarBlockLayout")
def test_scalar_layout_and_aliased_blocks(gc_device):
    kernel = Kernel(
        """#version 450
        #extension GL_EXT_scalar_block_layout : require
        layout(scalar, binding = 0) readonly buffer Points { vec3 points[]; };
        layout(scalar, binding = 0) writeonly buffer Flat { float numbers[]; };
        void main() { numbers[0] = points[1].x; }""",
        device=gc_device,
    )
    points = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = gcrun.tensor(points, device=gc_device)
    kernel[1](points=points)
    kernel[1](points=tensor)
    assert points.tolist() == tensor.numpy().tolist() == [[3, 1, 2], [3, 4, 5]]
    with pytest.raises(GCError, match="share a binding"):
        kernel[1](points=points, numbers=points)


def test_a_subgroup_size_that_is_not_offered(vulkan):
    kernel = Kernel(ADD, defines={"T": "float"}, device=vulkan, subgroup_size=3)
    with pytest.raises(UnsupportedError, match="subgroups of 3"):
        kernel[1](a=[1], b=np.ones(1, np.float32))


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.3"])
def test_the_loop_check_is_valid_spirv(target):
    watched = with_loop_check(compile_shader(CONSTANTS, target=target))
    validate(watched.flat_spirv, "watched", watched.module.version)
    assert watched.interface.slots[-1].name == BUFFER_NAME
