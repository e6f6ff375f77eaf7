"""Elementwise work as the function that a GEMM applies to each result before storing it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from gcrun.core.layout import Layout
from gcrun.core.options import Activation
from gcrun.core.tensor_info import MAX_RANK, TensorInfo
from gcrun.ops.codegen import scalars
from gcrun.ops.codegen.program import Node, NoFitError
from gcrun.ops.elementwise.activating import Activate
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.plan import Encoder, Epilogue, varying

_FIRST_CONSTANT_ID = 64
_LAST_FIRST_BINDING = 4  # after A, B, D and C


def build_epilogue(
    product: Node,
    activation: Activation | None,
    nodes: Sequence[Node],
    inputs: Mapping[Node, TensorInfo],
) -> Epilogue:
    """The epilogue that applies the product's own activation, then computes `nodes` in order.

    Those have the product's size, and their other operands are `inputs`, with their layouts.
    Raises NoFitError if a reshape leaves one of those without strides in the product's shape.
    """
    constants: dict[str, int] = {}

    def constant(bits: int) -> str:
        name = f"EPILOGUE_{len(constants)}"
        constants[name] = bits
        return name

    variables: list[Encoder] = []

    def variable(encoder: Encoder) -> str:
        variables.append(encoder)
        return f"epilogue_number{len(variables) - 1}"

    scope = scalars.Scope(constant, variable)
    info = product.info
    formula = scope.in_precision("real_rounded(value)", info)
    if activation is not None:
        formula = Activate(activation).glsl(scope, [scope.let(info, formula)], [info], info)
    values, last = {}, product
    for node in nodes:
        values[last], last = scope.let(last.info, formula), node
        arguments = [
            values.get(operand) or _load(scope, product, node, operand, inputs)
            for operand in node.operands
        ]
        infos = [operand.info for operand in node.operands]
        formula = cast("Pointwise", node.operation).glsl(scope, arguments, infos, node.info)
    result = scope.let(last.info, scope.unrounded(formula))

    lines = [
        '#include "prelude.glsl"',
        *scalars.includes_for("".join(scope.lines)),
        *(
            f"CONSTANT({number}, uint, {name}, 1u);"
            for number, name in enumerate(constants, _FIRST_CONSTANT_ID)
        ),
        *_buffers(len(inputs), len(variables)),
        "float epilogue(float value, uint batch, uint row, uint column) {",
        *(f"    {line}" for line in scope.lines),
        f"    return {result};",
        "}",
    ]
    numbers = varying(bytes(4 * len(variables)), {4 * i: each for i, each in enumerate(variables)})
    source = "\n".join(lines) + "\n"
    return Epilogue(source, tuple(inputs.values()), tuple(constants.items()), numbers)


def _buffers(count: int, variables: int) -> Iterator[str]:
    """GLSL ES takes only a literal as a binding, so the preprocessor picks among them."""
    for first in range(_LAST_FIRST_BINDING + 1) if count or variables else ():
        yield f"#if EPILOGUE_BINDING == {first}"
        for index in range(count):
            yield (
                f"layout(std430, binding = {first + index}) readonly buffer EpilogueInput{index} "
                f"{{ uint epilogue_data{index}[]; }};"
            )
        if variables:
            names = ", ".join(f"epilogue_number{index}" for index in range(variables))
            yield (
                f"layout(std140, binding = {first + count}) uniform EpilogueNumbers "
                f"{{ uint {names}; }};"
            )
        yield "#endif"


def _load(
    scope: scalars.Scope, product: Node, user: Node, node: Node, inputs: Mapping[Node, TensorInfo]
) -> str:
    info, at = inputs[node], f"at{len(scope.lines)}"
    layout = info.internal.layout.broadcast_to(user.info.shape).reshaped(product.info.shape)
    if layout is None:
        raise NoFitError
    a, b = (operand.info for operand in product.operands[:2])
    scope.lines.append(f"uint {at} = {_position(scope, result_matrices(layout, a, b))};")
    word = f"epilogue_data{list(inputs).index(node)}[{at} / {4 // info.element_size}u]"
    return scope.let(info, f"{scalars.row_of(info).load}({word}, {at})")


def result_matrices(layout: Layout, a: TensorInfo, b: TensorInfo) -> Layout:
    """A layout in the shape of a @ b, with the dimension back that a vector leaves out."""
    if len(b.shape) == 1:
        layout = layout.expanded(-1)
    return layout.expanded(-2) if len(a.shape) == 1 else layout


def _position(scope: scalars.Scope, layout: Layout) -> str:
    """Where an input has the element for (batch, row, column). Unused terms fold away."""
    shape, strides, offset = layout.broadcast_to(
        (1,) * (MAX_RANK - len(layout.shape)) + layout.shape
    )
    terms = [
        scope.word(offset),
        f"row * {scope.word(strides[-2])}",
        f"column * {scope.word(strides[-1])}",
    ]
    inner = 1
    for extent, stride in zip(shape[-3::-1], strides[-3::-1], strict=True):
        terms.append(f"batch / {scope.word(inner)} % {scope.word(extent)} * {scope.word(stride)}")
        inner *= extent
    return "\n        + ".join(terms)
