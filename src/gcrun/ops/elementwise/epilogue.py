"""Elementwise work as the function that a GEMM applies to each result before storing it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

from gcrun.core.options import Activation
from gcrun.core.tensor_info import MAX_RANK, TensorInfo
from gcrun.ops.elementwise import scalars
from gcrun.ops.elementwise.activating import Activate
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.elementwise.indexing import broadcast_strides
from gcrun.ops.elementwise.program import Node
from gcrun.ops.plan import Epilogue

_FIRST_CONSTANT_ID = 64


def activation_epilogue(activation: Activation, info: TensorInfo) -> Epilogue:
    """The epilogue of a product with the result `info` that only applies `activation`."""
    product = Node(info)
    return build_epilogue(product, [Node(info, Activate(activation), (product,))], [])


def build_epilogue(
    product: Node, nodes: Sequence[Node], inputs: Sequence[tuple[Node, TensorInfo]]
) -> Epilogue:
    """The epilogue that computes `nodes` in order and returns the last.

    All have the product's shape, and their other operands are `inputs`, with their layouts.
    """
    constants: dict[str, int] = {}

    def constant(bits: int) -> str:
        name = f"EPILOGUE_{len(constants)}"
        constants[name] = bits
        return name

    scope = scalars.Scope(constant)
    values = {product: scope.let(product.info, "real_rounded(value)")}
    for index, (node, layout) in enumerate(inputs):
        scope.lines.append(f"uint at{index} = {_position(scope, layout, product.info.shape)};")
        word = f"epilogue_data{index}[at{index} / {4 // layout.element_size}u]"
        values[node] = scope.let(layout, f"{scalars.unpacker(layout)}({word}, at{index})")
    for node in nodes:
        arguments = [values[operand] for operand in node.operands]
        infos = [operand.info for operand in node.operands]
        formula = cast("Pointwise", node.operation).glsl(scope, arguments, infos, node.info)
        values[node] = scope.let(node.info, formula)

    lines = [
        '#include "prelude.glsl"',
        *scalars.includes_for("".join(scope.lines)),
        *(
            f"CONSTANT({number}, uint, {name}, 1u);"
            for number, name in enumerate(constants, _FIRST_CONSTANT_ID)
        ),
        *(
            f"layout(std430, binding = EPILOGUE_BINDING + {index}) readonly buffer "
            f"EpilogueInput{index} {{ uint epilogue_data{index}[]; }};"
            for index in range(len(inputs))
        ),
        "float epilogue(float value, uint batch, uint row, uint column) {",
        *(f"    {line}" for line in scope.lines),
        f"    return {values[nodes[-1]]};",
        "}",
    ]
    layouts = tuple(layout for _, layout in inputs)
    return Epilogue("\n".join(lines) + "\n", layouts, tuple(constants.items()))


def _position(scope: scalars.Scope, layout: TensorInfo, shape: Sequence[int]) -> str:
    """Where an input has the element for (batch, row, column). Unused terms fold away."""
    *batches, _, _ = (1,) * (MAX_RANK - len(shape)) + tuple(shape)
    *batch_strides, row_stride, column_stride = broadcast_strides(layout, MAX_RANK)
    terms = [
        scope.word(layout.offset // layout.element_size),
        f"row * {scope.word(row_stride)}",
        f"column * {scope.word(column_stride)}",
    ]
    for axis, stride in enumerate(batch_strides):
        inner, extent = math.prod(batches[axis + 1 :]), batches[axis]
        terms.append(f"batch / {scope.word(inner)} % {scope.word(extent)} * {scope.word(stride)}")
    return "\n        + ".join(terms)
