"""`unpacked` on any Vulkan device, with matrix units of the kind that it needs written in GLSL."""

import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import GemmVariant
from gcrun.backends.info import MatrixTile
from gcrun.ops.matmul import builder, elements, selection
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind

F16, F32 = gcrun.DataType.F16, gcrun.DataType.F32
# For each of an invocation's four pairs: 1 if it is on the second line, 2 if in the second half.
ORDERS = {"A": (0, 1, 2, 3), "B": (0, 2, 1, 3), "SUM": (3, 0, 2, 1)}

# One workgroup of 32 stands for a subgroup. B is held by columns.
UNITS = """
#extension GL_EXT_shader_explicit_arithmetic_types : require
#define gl_SubgroupID 0u
#define gl_SubgroupInvocationID gl_LocalInvocationIndex
#define subgroupBarrier() barrier()
#undef pin_loads
#define pin_loads()
const uint UNIT_M = 16u, SUBGROUP = 32u;
#define MatrixA float16_t[8]
#define MatrixB float16_t[8]
#define MatrixSum float[8]
shared float unit_a[16][16], unit_b[16][16];
#define NO_SUMS float[8](0, 0, 0, 0, 0, 0, 0, 0)
uvec2 held(uvec4 order, uint i) {
    uint lane = gl_LocalInvocationIndex, place = order[i / 2u];
    return uvec2(lane / 4u + place % 2u * 8u, lane % 4u * 2u + place / 2u * 8u + i % 2u);
}
MatrixSum coopMatMulAdd(MatrixA a, MatrixB b, MatrixSum sums) {
    barrier();
    ROLLED for (uint i = 0u; i < unknown(8u); ++i) {
        uvec2 x = held(uvec4{A}, i), y = held(uvec4{B}, i);
        unit_a[x.x][x.y] = a[i];
        unit_b[y.x][y.y] = b[i];
    }
    barrier();
    ROLLED for (uint i = 0u; i < unknown(128u); ++i) {
        uvec2 at = held(uvec4{SUM}, i / 16u);
        sums[i / 16u] += unit_a[at.x][i % 16u] * unit_b[at.y][i % 16u];
    }
    return sums;
}
"""


def held_as(orders):
    held = np.zeros((3, 32, 8), int)
    for (matrix, lane, element), _ in np.ndenumerate(held):
        place = [*orders.values()][matrix][element // 2]
        line, k = lane // 4 + place % 2 * 8, lane % 4 * 2 + place // 2 * 8 + element % 2
        held[matrix, lane, element] = k * 16 + line if matrix == 1 else line * 16 + k
    return held


@pytest.fixture
def emulated(products, monkeypatch):
    """Gives the device those units. Its argument is what probing them finds."""
    device, builtin, source = products.device, builder.builtin, UNITS
    if "shaderFloat16" not in device.info.features:
        pytest.skip("the shader needs shaderFloat16")
    for name, order in ORDERS.items():
        source = source.replace(f"{{{name}}}", str(order))

    def with_units(device, path, *, includes, subgroup_size, **options):
        return builtin(device, path, includes={**includes, "matrix.glsl": source}, **options)

    def emulate(held, **changes):
        monkeypatch.setattr(builder, "builtin", with_units)
        monkeypatch.setattr(elements, "pair_orders", lambda *_: elements.recognise(held))
        tiles = (MatrixTile(16, 16, 16, F16, F16, F32),)
        info = dataclasses.replace(device.info, matrix_tiles=tiles, subgroup_sizes=(32,), **changes)
        return device.internal.held_to(info)

    return emulate


@pytest.mark.parametrize(
    ("transposes", "padding", "params"),
    [
        ((0, 1), 0, {"units_n": 1, "splits": 2, "stages": 2}),
        ((1, 0), (0, 2, 1, 1), {"units_n": 2}),
        *(
            pytest.param(*case, marks=pytest.mark.nightly)
            for case in [
                ((0, 1), (0, 2, 1, 1), {"units_n": 2, "stages": 2}),
                ((0, 0), 0, {"units_n": 2, "units_m": 2}),
                ((1, 0), 0, {"units_n": 1, "stages": 2}),
                ((0, 0), (0, 2, 1, 1), {"units_n": 3}),
            ]
        ),
    ],
)
def test_every_layout_and_edge(products, emulated, transposes, padding, params):
    one_subgroup = dict.fromkeys(("units_m", "groups_m", "groups_n", "slices", "stages"), 1)
    variant = GemmVariant("unpacked", **one_subgroup | {"splits": 1} | params)
    with emulated(held_as(ORDERS)):
        for m, n, k in [(24, 56, 104), (8, 8, 72)] if padding == 0 else [(19, 38, 77), (3, 2, 1)]:
            products.check(
                "f16", (m, n, k), batches=((2,), (2,)), addend=(n,), transposes=transposes,
                padding=padding, variant=variant,
            )  # fmt: skip


def test_a_layout_is_known_only_if_every_element_fits():
    assert elements.recognise(held_as(ORDERS)) == {
        "A_PAIRS": 0b11_10_01_00,
        "B_PAIRS": 0b11_01_10_00,
        "SUM_PAIRS": 0b01_10_00_11,
    }
    swapped = held_as(ORDERS)
    swapped[1, [5, 6]] = swapped[1, [6, 5]]
    assert elements.recognise(swapped) is None
    assert elements.recognise(np.arange(256).reshape(1, 32, 8).repeat(3, 0)) is None


def test_with_an_unknown_layout_another_variant_runs(gc_device, emulated):
    case = GemmCase(Kind.F16, Axes(1, 16, 4096, 4096), (False, True))
    for held, is_used in ((held_as(ORDERS), True), (np.zeros((3, 32, 8), int), False)):
        with emulated(held, kind="discrete", compute_units=132):
            assert (selection.choose(gc_device, case, None).name == "unpacked") == is_used
            assert ("unpacked" in gcrun.GCGEMM.variants(gc_device, "f16")) == is_used
            if not is_used:
                with pytest.raises(gcrun.UnsupportedError, match="spreads a matrix"):
                    selection.choose(gc_device, case, GemmVariant("unpacked"))
