"""`gcrun tune`: search for the fastest right GEMM variant, or parameters of a user's shader."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from gcrun.cli import problem
from gcrun.cli.common import JsonOption, console, progress, write_json
from gcrun.cli.launching import (
    DefineOption,
    GroupsOption,
    IncludeOption,
    InvocationsOption,
    parse_defines,
)
from gcrun.cli.reports import check_writable, plain_table, split_commas
from gcrun.core.errors import GCError

if TYPE_CHECKING:
    from gcrun.bench.search import TuneResult
    from gcrun.bench.trials import Trial

VERSION = 1
_SHOWN = 10  # of the right candidates, and of the others


def command(
    words: problem.WordsArgument = None,
    shape: problem.ShapeOption = None,
    dataset: problem.DatasetOption = None,
    dtype: problem.TypeOption = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            "--param", "-p", metavar="NAME=A,B,...", help="A define or constant to try values of."
        ),
    ] = None,
    restrict: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help="Such as 'WG * TILE <= 1024'.")
    ] = None,
    groups: GroupsOption = None,
    invocations: InvocationsOption = None,
    define: DefineOption = None,
    include: IncludeOption = None,
    expect: problem.ExpectOption = None,
    rtol: problem.RtolOption = 0,
    atol: problem.AtolOption = 0,
    budget: Annotated[
        int | None, typer.Option(metavar="N", help="Try at most N new candidates a problem.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Search a problem for about this long.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="After this a candidate counts as hung.")
    ] = 60.0,
    resume: Annotated[bool, typer.Option(help="Build on the trials of earlier runs.")] = True,
    device: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A device, or several of one kind to share the work."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run candidates on this Dask cluster.")
    ] = None,
    json: JsonOption = None,
) -> None:
    """Find the fastest right variant of GEMM, or of your own shader, and store it.

    ops.gemm uses a stored result by itself. --groups, --invocations and --restrict take
    arithmetic on the parameters and the scalar arguments.

    \b
    Example: gcrun tune --shape 784x128x864 --dtype f32
    Example: gcrun tune saxpy.comp in.npz -p WG=32,64,128 --invocations n --expect y=right.npy
    """
    from gcrun.bench.search import Settings
    from gcrun.runtime import tunings

    check_writable(json, tunings.path())
    launch = {"param": param, "restrict": restrict, "groups": groups, "invocations": invocations}
    given: dict[str, Any] = {**launch, "define": define, "include": include, "expect": expect}
    results: list[TuneResult] = []
    with progress() as bar:
        task = bar.add_task("starting", total=None)

        def advance(trial: Trial, done: int, planned: int) -> None:
            bar.update(task, completed=done, total=planned, description=str(trial))

        settings = Settings(budget, time_limit, timeout, resume, advance)
        where = split_commas(device) or None, scheduler
        if words:
            problem.refuse("a shader", shape=shape, dataset=dataset, dtype=dtype)
            found = _shader(words, rtol, atol, where, settings, given)
        else:
            problem.refuse("GEMM; name a shader first", rtol=rtol, atol=atol, **given)
            found = _gemm(shape or [], dataset or [], split_commas(dtype), where, settings)
        for result in found:
            bar.stop()
            if not results:
                print(f"{result.device} ({result.driver})")
            results.append(result)
            _show(result, every=bool(words))
            bar.start()
    if any(result.best for result in results):
        print(f"Stored in {tunings.path()}")
    if json:
        entries = [{"best": result.best, **dataclasses.asdict(result)} for result in results]
        write_json(json, {"version": VERSION, "results": entries})
    if not all(result.best for result in results):
        raise typer.Exit(1)


def _gemm(
    shapes: list[str], datasets: list[str], types: list[str], where: tuple[Any, Any], settings: Any
) -> Iterator[TuneResult]:
    from gcrun.bench.products import GemmShape, gemm_shapes, gemm_type
    from gcrun.bench.tuning import tune_gemms

    if not (shapes or datasets):
        raise GCError("say what to tune: --shape MxNxK, --dataset NAME, or a shader")
    sizes = dict.fromkeys(GemmShape(*shape[:3]) for shape in gemm_shapes(shapes, datasets))
    kinds = dict.fromkeys(map(gemm_type, types or ("f32", "f16")))
    return tune_gemms([(size, kind) for kind in kinds for size in sizes], *where, settings)


def _space(words: list[str]) -> dict[str, list[Any]]:
    from gcrun.bench.space import number_or_text

    space: dict[str, list[Any]] = {}
    for word in words:
        if not (match := re.fullmatch(r"\s*(\w+)\s*=([^,]+(,[^,]+)*)", word)):
            raise GCError(f"--param takes a name and its values, as in WG=32,64, not {word!r}")
        space.setdefault(match[1], []).extend(map(number_or_text, match[2].split(",")))
    return space


def _shader(
    words: list[str],
    rtol: float,
    atol: float,
    where: tuple[Any, Any],
    settings: Any,
    given: dict[str, Any],
) -> Iterator[TuneResult]:
    from gcrun.bench.shaders import Code
    from gcrun.bench.space import combinations
    from gcrun.bench.tuning import tune

    if not (given["param"] and given["expect"]):
        raise GCError("tuning a shader needs --param NAME=A,B,... and, to judge by, --expect")
    source, space = Path(words[0]), _space(given["param"])
    defines, folders = parse_defines(given["define"]), given["include"] or []
    code = Code(source, defines, folders)
    arguments, expect = problem.read_values(code, combinations(space), words[1:], given["expect"])
    yield tune(
        source,
        space,
        groups=problem.size_expression(given["groups"]),
        invocations=problem.size_expression(given["invocations"]),
        arguments=arguments,
        expect=expect,
        tolerance=problem.tolerance(rtol, atol),
        absolute_fallback=atol,
        restrictions=given["restrict"] or (),
        defines=defines,
        include_dirs=folders,
        device=where[0],
        scheduler=where[1],
        **vars(settings),
    )


def _show(result: TuneResult, *, every: bool) -> None:
    """The winner, and the candidates that went wrong; with `every`, the runners-up too."""
    from gcrun.bench.timing import duration
    from gcrun.bench.trials import describe

    counts: Counter[str] = Counter(trial.status for trial in result.trials)
    counts += Counter(untried=result.untried)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    winner = f"best {result.trials[0]}" if result.best else "no candidate was right"
    print(f"{result.name}: {winner} ({tally})", flush=True)
    every = every or result.best is None
    right = [trial for trial in result.trials if trial.status == "ok" and every]
    others = [t for t in result.trials if t.status != "ok" and (every or t.status != "refused")]
    table = plain_table("candidate", "outcome")
    table.show_header = False
    for trial in right[:_SHOWN] + others[:_SHOWN]:
        reason = f"{trial.status}: {trial.message}".partition("\n")[0]
        outcome = f"{duration(trial.seconds)} +- {trial.spread:.1%}" if trial.seconds else reason
        table.add_row(Text(f"  {describe(trial.params)}"), Text(outcome))
    if table.row_count:
        console().print(table)
