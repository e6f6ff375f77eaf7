"""Elementwise work as the function that a GEMM applies to each result before storing it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from gcrun.core.options import Activation
from gcrun.core.tensor_info import MAX_RANK, TensorInfo
from gcrun.ops.elementwise import scalars
from gcrun.ops.elementwise.activating import Activate
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.elementwise.indexing import Axis, broadcast_strides
from gcrun.ops.elementwise.program import Node
from gcrun.ops.plan import Epilogue

_FIRST_CONSTANT_ID = 64
_LAST_FIRST_BINDING = 4  # after A, B, D and C
_ABSENT = Axis(1, 0)


def activation_epilogue(activation: Activation, info: TensorInfo) -> Epilogue:
    """The epilogue of a product with the result `info` that only applies `activation`."""
    return build_epilogue(Node(info), activation, [], [])


def build_epilogue(
    product: Node,
    activation: Activation | None,
    nodes: Sequence[Node],
    inputs: Sequence[tuple[Node, TensorInfo]],
) -> Epilogue:
    """The epilogue that applies the product's own activation, then computes `nodes` in order.

    Those have the product's shape, and their other operands are `inputs`, with their layouts.
    """
    constants: dict[str, int] = {}

    def constant(bits: int) -> str:
        name = f"EPILOGUE_{len(constants)}"
        constants[name] = bits
        return name

    scope = scalars.Scope(constant)
    values = {product: scope.let(product.info, "real_rounded(value)")}
    if activation is not None:
        info = product.info
        activated = Activate(activation).glsl(scope, [values[product]], [info], info)
        values[product] = scope.let(info, activated)
    for index, (node, layout) in enumerate(inputs):
        scope.lines.append(f"uint at{index} = {_position(scope, layout, product)};")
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
        *_buffers(len(inputs)),
        "float epilogue(float value, uint batch, uint row, uint column) {",
        *(f"    {line}" for line in scope.lines),
        f"    return {values[nodes[-1] if nodes else product]};",
        "}",
    ]
    layouts = tuple(layout for _, layout in inputs)
    return Epilogue("\n".join(lines) + "\n", layouts, tuple(constants.items()))


def _buffers(count: int) -> Iterator[str]:
    """GLSL ES takes only a literal as a binding, so the preprocessor picks among them."""
    for first in range(_LAST_FIRST_BINDING + 1) if count else ():
        yield f"#if EPILOGUE_BINDING == {first}"
        for index in range(count):
            yield (
                f"layout(std430, binding = {first + index}) readonly buffer EpilogueInput{index} "
                f"{{ uint epilogue_data{index}[]; }};"
            )
        yield "#endif"


def _position(scope: scalars.Scope, layout: TensorInfo, product: Node) -> str:
    """Where an input has the element for (batch, row, column). Unused terms fold away."""
    shape = product.info.shape
    axes = list(map(Axis, shape, broadcast_strides(layout, len(shape))))
    a, b = product.operands[:2]
    if len(b.info.shape) == 1:  # a vector leaves its dimension out of the result
        axes.append(_ABSENT)
    if len(a.info.shape) == 1:
        axes.insert(len(axes) - 1, _ABSENT)
    *batches, row, column = [_ABSENT] * (MAX_RANK - len(axes)) + axes
    terms = [
        scope.word(layout.offset // layout.element_size),
        f"row * {scope.word(row.stride)}",
        f"column * {scope.word(column.stride)}",
    ]
    inner = 1
    for extent, stride in reversed(batches):
        terms.append(f"batch / {scope.word(inner)} % {scope.word(extent)} * {scope.word(stride)}")
        inner *= extent
    return "\n        + ".join(terms)
