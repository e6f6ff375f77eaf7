"""Vulkan's rules for a pipeline with cooperative matrices. Drivers do not check them."""

from __future__ import annotations

from gcrun.backends.info import DeviceInfo, MatrixTile
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.spirv.evaluate import Evaluator
from gcrun.spirv.matrices import CooperativeMatrix, matrix_types, products
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import CooperativeMatrixUse as Use
from gcrun.spirv.opcodes import Scope

_Shape = tuple[int, int, int, str | None]  # use, rows, columns, element
_USES: dict[int, str] = {
    Use.MatrixAKHR: "A",
    Use.MatrixBKHR: "B",
    Use.MatrixAccumulatorKHR: "accumulator",
}


def _shape(matrix: CooperativeMatrix) -> _Shape:
    return matrix.use, matrix.rows, matrix.columns, matrix.element


def _shapes(tile: MatrixTile) -> tuple[_Shape, ...]:
    return (
        (Use.MatrixAKHR, tile.m, tile.k, tile.a.dtype.name),
        (Use.MatrixBKHR, tile.k, tile.n, tile.b.dtype.name),
        (Use.MatrixAccumulatorKHR, tile.m, tile.n, tile.result.dtype.name),
    )


def _describe(matrix: CooperativeMatrix) -> str:
    return f"{matrix.rows}x{matrix.columns} {matrix.element} ({_USES.get(matrix.use, matrix.use)})"


def check_matrices(
    module: Module, values: Evaluator, local_size_x: int, subgroup_size: int, info: DeviceInfo
) -> None:
    matrices = matrix_types(module, values)

    def refusal(why: str, *ids: int) -> GCError:
        return values.refusal(f"{why} on {info.name}", *ids, kind=UnsupportedError)

    for each in matrices.values():
        if each.scope != Scope.Subgroup and not (
            each.scope == Scope.Workgroup and "cooperativeMatrixWorkgroupScope" in info.features
        ):
            why = (
                "a cooperative matrix needs subgroup scope, or workgroup scope with the feature "
                "cooperativeMatrixWorkgroupScope; this one's scope is not offered"
            )
            raise refusal(why, each.id)
    if matrices and local_size_x % (subgroup_size or 1):
        raise UnsupportedError(
            f"{module.name} uses cooperative matrices, so its local size in x, {local_size_x}, "
            f"must be a multiple of the subgroup size, {subgroup_size} on {info.name}"
        )
    # `matrix_tiles` tells neither of flexible shapes nor of floats that NumPy lacks.
    is_flexible = "cooperativeMatrixFlexibleDimensions" in info.features
    if not matrices or is_flexible or any(each.element is None for each in matrices.values()):
        return
    offered = [_shapes(tile) for tile in info.matrix_tiles]
    tiles = ", ".join(
        f"{t.m}x{t.n}x{t.k} ({t.a.value} x {t.b.value} -> {t.result.value})"
        for t in info.matrix_tiles
    )
    for ids in [*((id_,) for id_ in matrices), *sorted(products(module))]:
        if not any({_shape(matrices[id_]) for id_ in ids} <= {*tile} for tile in offered):
            what = "matrix" if len(ids) == 1 else "matrix product of"
            described = ", ".join(_describe(matrices[id_]) for id_ in ids)
            why = f"the cooperative {what} {described} fits none of the tiles MxNxK {tiles or '()'}"
            raise refusal(why, *ids)
