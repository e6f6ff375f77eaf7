"""A user's shader as `gcrun bench` and `gcrun tune` take it, in the words of `gcrun run`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from gcrun.core.errors import CompileError, GCError

if TYPE_CHECKING:
    from gcrun.bench.shaders import Code
    from gcrun.runtime.device import Device
    from gcrun.testing.tolerances import Tolerance

WordsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="SHADER NAME=VALUE",
        help="Your own shader and its arguments, as for gcrun run.",
    ),
]
ExpectOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE | FILE.npz", help="What the shader's outputs must hold."),
]
RtolOption = Annotated[
    float, typer.Option(min=0, metavar="X", help="Error allowed, relative to --expect.")
]
AtolOption = Annotated[
    float, typer.Option(min=0, metavar="X", help="Absolute error that is always allowed.")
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
        "columns m, n and k. Repeatable.",
    ),
]
TypeOption = Annotated[
    list[str] | None,
    typer.Option("--dtype", metavar="TYPE", help="Element types, such as f32 or f32,f16."),
]


def refuse(what: str, **given: object) -> None:
    """Refuse the options among `given` that were set, as meaningless for `what`."""
    if names := [f"--{name.replace('_', '-')}" for name, value in given.items() if value]:
        raise GCError(f"{' and '.join(names)} cannot be used with {what}")


def size_expression(text: str | None) -> str | None:
    """A launch's size, where 16x16 is another way to write 16,16."""
    is_sizes = text is not None and re.fullmatch(r"[1-9][0-9]*(x[0-9]+)+", text.lower())
    return str(text).lower().replace("x", ",") if is_sizes else text


def tolerance(rtol: float, atol: float) -> Tolerance:
    from gcrun.testing.tolerances import AbsoluteTolerance, RelativeTolerance

    return RelativeTolerance(rtol, floor=0) if rtol else AbsoluteTolerance(atol)


def read_values(
    code: Code, candidates: Iterable[Mapping[str, Any]], *lists: Sequence[str] | None
) -> list[dict[str, Any]]:
    """Each list of words as values, with the types of the first candidate that compiles."""
    from gcrun.cli.launching import parse_arguments
    from gcrun.runtime.kernel import Kernel

    errors = []
    for params in candidates:
        try:
            shader = code.compile(params)
        except CompileError as error:
            errors.append(error)
            continue
        kernel = Kernel._from_shader(shader, cast("Device", None))  # only its signature is used
        return [parse_arguments(kernel, words) for words in lists]
    raise errors[0]
