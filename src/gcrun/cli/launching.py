"""A launch as the command line spells it: defines, workgroups and arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from gcrun.core.documents import checked_float, parse_json
from gcrun.core.errors import GCError, did_you_mean

if TYPE_CHECKING:
    from gcrun.runtime.kernel import Kernel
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

_NAMED = re.compile(r"([A-Za-z_][\w.]*)=(.*)", re.S)
_FILL = re.compile(r"(zeros|ones|arange|random):(.*)")
_THOUSANDS = re.compile(r"(?=.*,0)[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")  # as 1,024
_NO_FORMULA = re.compile(r"(?![0-9]+\.0$|0x[0-9]{2,}$)[0-9 ][0-9 .,xX]*")  # unlike 64.0 and 0x40
_KEYED = re.compile(r"(.+\.npz):([^/]+)", re.I)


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
    if _THOUSANDS.fullmatch(text) or re.fullmatch("0x[0-9]{2,}", text.lower()):
        raise GCError(f"{what} could be one number or several: write {text!r} as in 1024 or 1,24")
    return tuple(map(int, re.findall("[0-9]+", text)))


def split_named(word: str) -> tuple[str | None, str]:
    """NAME=VALUE as its two parts. Anything else is a value with no name."""
    match = _NAMED.fullmatch(word)
    return (match[1], match[2]) if match and not Path(word[:255]).is_file() else (None, word)


def parse_arguments(kernel: Kernel, words: Sequence[str] | None) -> dict[str, Any]:
    """Values by name, from NAME=VALUE words and .npz files. Later words replace earlier ones.

    Whatever the shader writes becomes an array, which a launch then updates.
    """
    from gcrun.cli.array_files import load

    arguments: dict[str, Any] = {}
    for word in words or ():
        name, text = split_named(word)
        if name is not None:
            arguments[name] = _value(kernel, name, text)
            continue
        arrays = load(Path(text)) if text.lower().endswith(".npz") else None
        if not isinstance(arrays, dict):
            raise GCError(f"{word!r} must be NAME=VALUE, NAME=FILE.npy or a .npz file of arguments")
        arguments.update(arrays)
    return arguments


def is_output(kernel: Kernel, name: str) -> bool:
    is_constant = name in kernel.internal.shader.interface.constants
    return not is_constant and kernel.internal.signature.lookup(name).is_written


def _value(kernel: Kernel, name: str, text: str) -> Any:
    from gcrun.cli.array_files import load

    keyed = _KEYED.fullmatch(text)
    if keyed or text.lower().endswith((".npy", ".npz")):
        path, key = keyed.groups() if keyed else (text, None)
        loaded = load(Path(path))
        if key is not None and not isinstance(loaded, dict):
            raise GCError(f"{path} holds a single array, so it has none called {key!r}")
        if not isinstance(loaded, dict) or (key is None and name not in loaded):
            return loaded
        if (key or name) not in loaded:
            raise GCError(f"{path} has no array {key!r}." + did_you_mean(str(key), loaded))
        return loaded[key or name]
    if name in kernel.internal.shader.interface.constants:
        return _literal(name, text)
    parameter = kernel.internal.signature.lookup(name)
    kind = parameter.only.type if parameter.only else parameter.block.type
    if fill := _FILL.fullmatch(text):
        return _filled(kind, fill[1], parse_sizes(fill[2], f"the shape of {name}"), name)
    return _as_arrays(kind, _literal(name, text), name)


def _literal(name: str, text: str) -> Any:
    """JSON, or numbers with commas between them."""
    if text.lstrip().startswith(("[", "{")):
        return parse_json(text, f"the value of {name}", strict=True)
    if _THOUSANDS.fullmatch(text):
        raise GCError(f"{name}={text} could be one number or a list; write it as in 1024 or 1,24")
    try:
        numbers = [_number(word.strip().lower()) for word in text.split(",")]
    except ValueError:
        raise GCError(
            f"{name}={text[:80]} is not a number, a list such as 1,2,3, JSON, a .npy or .npz file, "
            "or zeros:N, ones:N, arange:N or random:N"
        ) from None
    return numbers if len(numbers) > 1 else numbers[0]


def _number(word: str) -> bool | int | float:
    if word in ("true", "false"):
        return word == "true"
    if re.fullmatch(r"[+-]?(0x[0-9a-f]+|[0-9]+)u?", word):
        return int(word.removesuffix("u"), 16 if "x" in word else 10)
    return float(word) if "inf" in word else checked_float(word.removesuffix("f"))


def _as_arrays(kind: Any, value: Any, name: str) -> Any:
    """A literal with its numbers in arrays of the shader's types."""
    import numpy as np

    from gcrun.shader import packing
    from gcrun.spirv.types import ArrayOf, Scalar

    inner, _ = packing.descend(kind, packing.Grid())
    if isinstance(inner, Scalar):
        array = packing.convert(value, inner.dtype, repr(name))
        return np.atleast_1d(array) if isinstance(kind, ArrayOf) else array
    if isinstance(value, list):
        items = [packing.fields(inner, item, name) for item in value]
        value = {each.name: [item[each.name] for item in items] for each in inner.members}
    given = packing.fields(inner, value, name)
    return {m.name: _as_arrays(m.type, given[m.name], f"{name}.{m.name}") for m in inner.members}


def _filled(kind: Any, how: str, shape: tuple[int, ...], name: str) -> Any:
    """An array of `shape` elements: a vector or a struct counts as one."""
    import zlib

    import numpy as np

    from gcrun.shader import packing
    from gcrun.spirv.types import ArrayOf, Scalar

    inner, grid = packing.descend(
        kind.element if isinstance(kind, ArrayOf) else kind, packing.Grid()
    )
    shape += grid.shape
    if not isinstance(inner, Scalar):
        wrapped = {each.name: ArrayOf(each.type, None, 0) for each in inner.members}
        return {key: _filled(each, how, shape, f"{name}.{key}") for key, each in wrapped.items()}
    try:
        if how == "arange":
            return np.arange(math.prod(shape)).astype(inner.dtype).reshape(shape)
        if how == "random":
            generator = np.random.default_rng(zlib.crc32(name.encode()))
            high = 1 if inner.dtype.kind == "f" else 100
            return (generator.random(shape) * high).astype(inner.dtype)
        return (np.ones if how == "ones" else np.zeros)(shape, inner.dtype)
    except (MemoryError, ValueError):
        raise GCError(f"{name}: an array of the shape {shape} does not fit in memory") from None
