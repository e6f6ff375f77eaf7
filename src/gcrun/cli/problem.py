"""The options by which `gcrun bench` and `gcrun tune` take a user's shader or a GEMM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gcrun.core.errors import GCError

if TYPE_CHECKING:
    from gcrun.bench.workloads.shaders import ShaderCode

WordsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SHADER NAME=VALUE",
        help="Your own shader and its arguments, as for gcrun run.",
    ),
]
ShapeOption = Annotated[
    list[str] | None, typer.Option("--shape", metavar="MxNxK", help="A shape. Repeatable.")
]
DatasetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--dataset",
        metavar="NAME | FILE",
        help="GEMM shapes: googlenet, alexnet, small, large, ... or a CSV or JSON file with the "
        "columns m, n and k, and perhaps batch, transpose_a, transpose_b and dtype. Repeatable.",
    ),
]
TypeOption = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="TYPE", help="Element types, such as f32 or f32,f16."),
]
BatchOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Multiply N pairs of matrices at once.")
]
TransposeAOption = Annotated[bool, typer.Option("--transpose-a", help="A is stored as [K, M].")]
TransposeBOption = Annotated[bool, typer.Option("--transpose-b", help="B is stored as [N, K].")]
PrecisionOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="GEMM's precision for F32, such as split.")
]
ConstantBOption = Annotated[bool, typer.Option("--constant-b", help="Pack GEMM's B once.")]


def refuse(what: str, **given: object) -> None:
    """Refuse the options among `given` that were set, as meaningless for `what`."""
    if names := [f"--{name.replace('_', '-')}" for name, value in given.items() if value]:
        raise GCError(f"{' and '.join(names)} cannot be used with {what}")


def read_values(
    code: ShaderCode,
    candidates: Iterable[Mapping[str, Any]],
    arguments: Sequence[str] | None,
    expected: Sequence[str] | None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both lists of words as values, with the types of the first candidate that compiles."""
    from gcrun.cli.values import parse_arguments
    from gcrun.runtime.arguments.flat_names import gather

    kernel = next(code.signatures(candidates))
    return gather(parse_arguments(kernel, arguments)), parse_arguments(kernel, expected)
