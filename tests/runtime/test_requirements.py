"""Constants that break a shader, and pipelines that Vulkan forbids."""

import dataclasses

import numpy as np
import pytest

from gcrun import DataType, GCError, Kernel, UnsupportedError, device
from gcrun.backends.info import MatrixTile
from gcrun.glsl.joining import join
from gcrun.runtime.requirements import check_program
from gcrun.shader.compiler import compile_for_device, compile_shader
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.opcodes import Op

PORTABLE = """#version 310 es
#include "prelude.glsl"
LOCAL_SIZE(1);
CONSTANT(1, int, N, 4);
CONSTANT(2, int, M, 1);
layout(binding = 0) buffer Y { int y; };
"""
BINS = (
    PORTABLE + "layout(binding = 1) buffer H { int bins[N]; int total; };\n"
    "void main() { for (int i = 0; i < N; i++) bins[i] = 1; total = 99; }"
)
SIZED = PORTABLE + (
    "shared int tile[N / M], other[8 << (M - 1)];\n"
    "void main() { int own[N]; own[y] = 1; tile[y] = other[y] = own[0]; }"
)
MATRICES = """#version 450
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int M = 16;
layout(constant_id = 2) const int K = 16;
layout(constant_id = 3) const int SCOPE = gl_ScopeSubgroup;
void main() {
    coopmat<float16_t, SCOPE, M, K, gl_MatrixUseA> a;
    coopmat<float16_t, SCOPE, K, 16, gl_MatrixUseB> b;
    coopmat<float, SCOPE, M, 16, gl_MatrixUseAccumulator> c;
    c = coopMatMulAdd(a, b, c);
}"""


@pytest.mark.parametrize(
    ("constants", "why"),
    [
        ({"N": 0}, "N=0, an array has 0 elements"),
        ({"N": -3}, "N=-3, an array has -3 elements"),
        ({"M": 5}, "M=5, an array has 0 elements"),
        ({"M": 0}, "M=0, a size is (divided by zero|shifted by -1 bits)"),
        ({"N": 400, "M": 40}, "M=40, a size is shifted by 39 bits"),
        ({"N": 2**31 - 1}, "N=2147483647, a type takes 8589934588 bytes, over the limit"),
        ({"N": 10**6}, r"N=1000000, each invocation holds \d+ bytes"),
        ({"THREADS": 0}, r"THREADS=0, it has the local size \(0, 1, 1\)"),
    ],
)
def test_an_impossible_size_names_its_constant(gc_device, constants, why):
    with pytest.raises(GCError, match=why):
        Kernel(SIZED, device=gc_device)[1](y=0, **constants)


def test_a_member_may_not_outgrow_its_place(gc_device):
    kernel, total = Kernel(BINS, device=gc_device), np.zeros(1, np.int32)
    with pytest.raises(GCError, match="N=8, 'bins' runs into 'total'"):
        kernel[1](bins=np.zeros(8, np.int32), total=total, N=8)
    bins = np.zeros(2, np.int32)
    if gc_device.info.backend == "gles":
        with pytest.raises(GCError, match="N=2, the size of 'bins' moves 'total' on GLES"):
            kernel[1](bins=bins, total=total, N=2)
    else:
        kernel[1](bins=bins, total=total, N=2)
        assert (bins.tolist(), total[0]) == ([1, 1], 99)


@pytest.mark.parametrize(
    "block",
    ["buffer G { Row grid[]; };", "uniform G { Row grid[2]; };"],
)
def test_an_element_may_not_outgrow_its_stride(gc_device, block):
    source = f"{PORTABLE}struct Row {{ int a[N]; }};\nlayout(binding = 1) {block}\n"
    source += "void main() { y = grid[0].a[0]; }"
    with pytest.raises(GCError, match="N=5, the elements of 'grid' overlap"):
        Kernel(source, device=gc_device)[1](y=0, N=5)


def test_a_block_that_is_never_used_may_not_be_outgrown_either(gc_device):
    source, y = BINS.partition("void")[0] + "void main() { y = N; }", np.zeros(1, np.int32)
    with pytest.raises(GCError, match="N=8"):
        Kernel(source, device=gc_device)[1](y=y, N=8)
    Kernel(source, device=gc_device)[1](y=y, N=2)
    assert y[0] == 2


@pytest.mark.parametrize("count", [1, 6])
def test_push_constants_take_their_size_from_a_constant(count):
    source = PORTABLE + "PARAMS { int p[N]; };\nvoid main() { y = p[N - 1]; }"
    y = np.zeros(1, np.int32)
    Kernel(source, device="vulkan")[1](y=y, p=np.arange(count) + 1, N=count)
    assert y[0] == count


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("shared int a[1500], b[1500];\nvoid main() { a = b; b = a; }", "it copies .* 3000 "),
        ("void main() { ivec4 a[3 * N]; a[y].x = 1; }", "N=1500, it holds local .* 18000 "),
    ],
)
def test_what_a_software_driver_would_compile_for_minutes_is_refused(gc_device, code, why):
    shader = compile_shader(PORTABLE + code)
    check_program(shader, {"N": 1500}, None, dataclasses.replace(gc_device.info, kind="discrete"))
    with pytest.raises(UnsupportedError, match=why):
        check_program(shader, {"N": 1500}, None, dataclasses.replace(gc_device.info, kind="cpu"))


def test_the_last_member_takes_any_size_and_a_guarded_division_any_divisor(gc_device):
    source = PORTABLE + (
        "layout(binding = 1) buffer H { int first; int last[N]; };\n"
        "shared int tile[M > 0 ? N / (M > 0 ? M : 1) : 1];\n"
        "void main() { last[N - 1] = first + tile.length(); }"
    )
    last = np.zeros(9, np.int32)
    Kernel(source, device=gc_device)[1](first=6, last=last, N=9, M=0)
    assert last[8] == 7


def test_a_constant_table_counts_once_however_often_it_is_read():
    table = f"const int T[4096] = int[]({', '.join(['1'] * 4096)});"
    shader = compile_shader(f"{PORTABLE}{table}\nvoid main() {{ {'y = T[y];' * 40} }}")
    assert shader.interface.specialized({}) is shader.interface


def test_a_module_is_validated_with_its_constants_set():
    module = compile_shader(PORTABLE + "void main() { int own[N]; y = own[3]; }").module
    (own,) = module.all(Op.Variable)[-1:]
    whole = Instruction(Op.Load, (module.pointee(own), module.bound, own.result))
    code = []
    for each in module.without_source():
        if each.op == Op.Load:  # the element is taken from the whole array, by a literal index
            parts = (each.result_type, each.result, whole.result, 3)
            code += [whole, Instruction(Op.CompositeExtract, parts)]
        else:
            code.append(each)
    kernel = Kernel(module.assemble(code, module.bound + 1), device="vulkan")
    kernel[1](y=0)
    with pytest.raises(GCError, match=r"N=2, its SPIR-V is not valid.*out of bounds"):
        kernel[1](y=0, N=2)


def test_constants_that_share_an_id_share_its_bytes():
    source = """#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 0) const int WIDTH = 1;
        void main() {}"""
    with pytest.raises(UnsupportedError, match="local size of 4294967295"):
        Kernel(source, device="vulkan")[1](WIDTH=-1)


@pytest.fixture
def gpu():
    vulkan = device("vulkan")
    halves = (DataType.F16, DataType.F16, DataType.F32)
    needed = {"cooperativeMatrix", "VK_KHR_cooperative_matrix", "shaderFloat16"}
    return dataclasses.replace(
        vulkan.info,
        limits=dataclasses.replace(vulkan.info.limits, max_workgroup_subgroups=4),
        features=frozenset({*needed, "vulkanMemoryModel", "VK_KHR_vulkan_memory_model"}),
        matrix_tiles=tuple(
            MatrixTile(*shape, *halves) for shape in [(16, 16, 16), (8, 16, 16), (16, 16, 8)]
        ),
        subgroup_size=64,
        subgroup_sizes=(32, 64),
    )


@pytest.mark.parametrize(
    ("constants", "subgroup_size", "why"),
    [
        ({"M": 4}, None, r"M=4, the cooperative matrix 4x16 .* fits none.*16x16x16"),
        ({"M": 8, "K": 8}, None, "K=8, M=8, the cooperative matrix 8x8"),
        ({"K": 0}, None, "K=0, a side of a cooperative matrix has 0 elements"),
        ({"SCOPE": 2}, None, "SCOPE=2.*cooperativeMatrixWorkgroupScope"),
        ({"local_size_x": 32}, None, "32, must be a multiple of the subgroup size, 64"),
        ({"local_size_x": 160}, 32, r"5 subgroups of 32.*\(max_workgroup_subgroups\)"),
    ],
)
def test_a_pipeline_that_vulkan_forbids(gpu, constants, subgroup_size, why):
    shader = compile_for_device(join(MATRICES, "matrices"), "matrices", "vulkan1.1")
    check_program(shader, {"local_size_x": 32, "M": 8}, 32, gpu)
    with pytest.raises(GCError, match=why):
        check_program(shader, {"local_size_x": 64, **constants}, subgroup_size, gpu)


def test_a_product_must_fit_one_tile(gpu):
    shader = compile_shader(MATRICES)
    parts = [(16, 8, 16, DataType.F32), (8, 16, 16, DataType.F16), (16, 16, 8, DataType.F32)]
    tiles = tuple(MatrixTile(*shape, DataType.F16, DataType.F16, sum_) for *shape, sum_ in parts)
    with pytest.raises(UnsupportedError, match=r"matrix product of 16x16 float16 \(A\)"):
        check_program(
            shader, {"local_size_x": 64}, None, dataclasses.replace(gpu, matrix_tiles=tiles)
        )
