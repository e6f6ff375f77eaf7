"""A launch as the command line spells it: defines, workgroups and arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from gcrun.core.errors import GCError

if TYPE_CHECKING:
    from gcrun.testing.validation.tolerances import Tolerance

DefineOption = Annotated[
    list[str] | None,
    typer.Option("-D", "--define", metavar="NAME[=VALUE]", help="Define a macro. Repeatable."),
]
IncludeOption = Annotated[
    list[Path] | None,
    typer.Option("-I", "--include", metavar="DIR", help="Look for includes here too. Repeatable."),
]
EntryPointOption = Annotated[
    str | None,
    typer.Option(
        "-e", "--entry-point", metavar="NAME", help="Which to take, if there are several."
    ),
]
GroupsOption = Annotated[
    str | None,
    typer.Option("--groups", "-g", metavar="X[,Y[,Z]]", help="The number of workgroups."),
]
InvocationsOption = Annotated[
    str | None,
    typer.Option(
        "--invocations", metavar="X[,Y[,Z]]", help="Instead: enough workgroups for this many."
    ),
]
ExpectOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE | FILE.npz", help="What the shader's outputs must hold."),
]
RtolOption = Annotated[
    float | None, typer.Option(min=0, metavar="X", help="Error allowed, relative to --expect.")
]
AtolOption = Annotated[
    float | None, typer.Option(min=0, metavar="X", help="Absolute error that is always allowed.")
]
UlpOption = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Error allowed, in units in the last place."),
]
SkipCheckOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Leave this check out. Repeatable.")
]
AlsoCheckOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Add an optional check: nonfinite.")
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option(metavar="CHECK=BUFFER|LINE", help="Waive a check's findings there. Repeatable."),
]

THOUSANDS = re.compile(r"(?=.*,0)[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")  # as 1,024
_NO_FORMULA = re.compile(r"(?![0-9]+\.0$|0x[0-9]{2,}$)[0-9 ][0-9 .,xX]*")  # unlike 64.0 and 0x40


class ShaderOptions(NamedTuple):
    """What `run`, `bench` and `tune` take for a user's shader, by the options' names."""

    groups: str | None
    invocations: str | None
    define: list[str] | None
    include: list[Path] | None
    expect: list[str] | None
    rtol: float | None
    atol: float | None
    ulp: int | None
    entry_point: str | None

    @property
    def defines(self) -> dict[str, str]:
        return parse_defines(self.define)

    def tolerance(self) -> Tolerance:
        """Passes what is within any of --rtol, --atol and --ulp; with none, only what is equal."""
        from gcrun.testing.validation import tolerances

        rules: list[Tolerance] = []
        if self.rtol:
            rules.append(tolerances.RelativeTolerance(self.rtol, floor=0))
        if self.ulp:
            rules.append(tolerances.ULPTolerance(self.ulp))
        if self.atol or not rules:
            rules.append(tolerances.AbsoluteTolerance(self.atol or 0))
        return rules[0] if len(rules) == 1 else tolerances.AnyTolerance(rules)

    def grid(self) -> dict[str, Any]:
        """--groups and --invocations by name: the one that is given as numbers or a formula."""
        if (self.groups is None) == (self.invocations is None):
            raise GCError("give the size of the launch with either --groups or --invocations")
        return {
            name: parse_sizes(text, f"--{name}") if text and _NO_FORMULA.fullmatch(text) else text
            for name, text in {"groups": self.groups, "invocations": self.invocations}.items()
        }


def parse_defines(words: Sequence[str] | None) -> dict[str, str]:
    pairs = (word.partition("=") for word in words or ())
    return {name: value if equals else "1" for name, equals, value in pairs}


def parse_sizes(text: str, what: str) -> tuple[int, ...]:
    if not re.fullmatch(r" *[0-9]{1,18}( *[,x] *[0-9]{1,18})* *", text.lower()):
        raise GCError(f"{what} must be whole numbers, as in 64 or 16,16, not {text!r}")
    if THOUSANDS.fullmatch(text) or re.fullmatch("0x[0-9]{2,}", text.lower()):
        raise GCError(f"{what} could be one number or several: write {text!r} as in 1024 or 1,24")
    return tuple(map(int, re.findall("[0-9]+", text)))


def check_options(
    checked: bool, skip: list[str] | None, also: list[str] | None, ignore: list[str] | None
) -> dict[str, Any]:
    """The arguments of `check()` for --check and the options that refine it."""
    from gcrun.testing.checks.waivers import parse_waivers

    for option, given in (("--skip-check", skip), ("--also-check", also), ("--ignore", ignore)):
        if given and not checked:
            raise GCError(f"{option} needs --check")
    waivers = parse_waivers(ignore or ())
    return {
        "only": None if checked else (),
        "skip": skip or (),
        "also": also or (),
        "ignore": waivers,
    }
