"""`gcrun tune`: search for the fastest right GEMM variant, or parameters of a user's shader."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from gcrun.cli import launching, problem
from gcrun.cli.common import JsonOption, console, progress, write_json
from gcrun.cli.reports import check_writable, plain_table, split_commas
from gcrun.core.errors import GCError

if TYPE_CHECKING:
    from gcrun.bench.tuning.search import TuneResult
    from gcrun.bench.tuning.trials import Trial

VERSION = 1
_SHOWN = 10  # of the right candidates, and of the others


def command(
    words: problem.WordsArgument = None,
    shape: problem.ShapeOption = None,
    dataset: problem.DatasetOption = None,
    dtype: problem.TypeOption = None,
    batch: problem.BatchOption = None,
    transpose_a: problem.TransposeAOption = False,
    transpose_b: problem.TransposeBOption = False,
    precision: problem.PrecisionOption = None,
    constant_b: problem.ConstantBOption = False,
    param: Annotated[
        list[str] | None,
        typer.Option(
            "--param", "-p", metavar="NAME=A,B,...", help="A define or constant to try values of."
        ),
    ] = None,
    restrict: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help="Such as 'WG * TILE <= 1024'.")
    ] = None,
    groups: launching.GroupsOption = None,
    invocations: launching.InvocationsOption = None,
    define: launching.DefineOption = None,
    include: launching.IncludeOption = None,
    entry_point: launching.EntryPointOption = None,
    expect: launching.ExpectOption = None,
    rtol: launching.RtolOption = None,
    atol: launching.AtolOption = None,
    ulp: launching.UlpOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Reject candidates that fail the shader checks.")
    ] = False,
    skip_check: launching.SkipCheckOption = None,
    also_check: launching.AlsoCheckOption = None,
    ignore: launching.IgnoreOption = None,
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
    Example: gcrun tune --shape 8x4096x4096 --dtype f16,u8 --transpose-b --constant-b
    Example: gcrun tune saxpy.comp in.npz -p WG=32,64,128 --invocations n --expect y=right.npy
    """
    from gcrun.bench.tuning.search import Settings
    from gcrun.runtime import tunings
    from gcrun.testing import checks

    check_writable(json, tunings.path())
    own = launching.ShaderOptions(
        groups, invocations, define, include, expect, rtol, atol, ulp, entry_point
    )
    gemm: dict[str, Any] = {"batch": batch, "transpose_a": transpose_a, "transpose_b": transpose_b}
    gemm |= {"precision": precision, "constant_b": constant_b}
    chosen = launching.check_options(check, skip_check, also_check, ignore)
    checking = checks.check(**chosen) if check else contextlib.nullcontext()
    results: list[TuneResult] = []
    with checking, progress() as bar:
        task = bar.add_task("starting", total=None)

        def advance(trial: Trial, done: int, planned: int) -> None:
            bar.update(task, completed=done, total=planned, description=str(trial))

        settings = Settings(budget, time_limit, timeout, resume, advance)
        where = split_commas(device) or None, scheduler
        if words:
            problem.refuse("a shader", shape=shape, dataset=dataset, dtype=dtype, **gemm)
            found = _shader(words, own, param, restrict, where, settings)
        else:
            problem.refuse(
                "GEMM; name a shader first", param=param, restrict=restrict, **own._asdict()
            )
            found = _gemm(shape or [], dataset or [], split_commas(dtype), gemm, where, settings)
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
    shapes: list[str],
    datasets: list[str],
    types: list[str],
    gemm: dict[str, Any],
    where: tuple[Any, Any],
    settings: Any,
) -> Iterator[TuneResult]:
    from gcrun.bench.tuning.tuners import tune_gemms
    from gcrun.bench.workloads.shapes import gemm_options, gemm_specs

    if not (shapes or datasets):
        raise GCError("say what to tune: --shape MxNxK, --dataset NAME, or a shader")
    options = gemm_options(**gemm)
    usual = ["f32"] if options["split"] else ["f32", "f16"]
    specs = gemm_specs(shapes, datasets, types or usual, options)
    distinct = dict.fromkeys(spec._replace(alpha=1.0, beta=0.0) for spec in specs)
    return tune_gemms(distinct, *where, settings)


def _space(words: list[str]) -> dict[str, list[Any]]:
    from gcrun.bench.workloads.expressions import number_or_text

    space: dict[str, list[Any]] = {}
    for word in words:
        if not (match := re.fullmatch(r"\s*(\w+)\s*=([^,]+(,[^,]+)*)", word)):
            raise GCError(f"--param takes a name and its values, as in WG=32,64, not {word!r}")
        space.setdefault(match[1], []).extend(map(number_or_text, match[2].split(",")))
    return space


def _shader(
    words: list[str],
    own: launching.ShaderOptions,
    params: list[str] | None,
    restrictions: list[str] | None,
    where: tuple[Any, Any],
    settings: Any,
) -> Iterator[TuneResult]:
    from gcrun.bench.tuning.space import combinations
    from gcrun.bench.tuning.tuners import tune
    from gcrun.bench.workloads.shaders import ShaderCode

    if not (params and own.expect):
        raise GCError("tuning a shader needs --param NAME=A,B,... and, to judge by, --expect")
    source, space, folders = Path(words[0]), _space(params), own.include or []
    code = ShaderCode(source, own.defines, folders, own.entry_point)
    arguments, expect = problem.read_values(code, combinations(space), words[1:], own.expect)
    rule = own._replace(atol=None) if own.rtol else own  # as stored trials were judged
    yield tune(
        source,
        space,
        **own.grid(),
        arguments=arguments,
        expect=expect,
        tolerance=None if own.rtol is own.atol is own.ulp is None else rule.tolerance(),
        absolute_fallback=own.atol or 0.0,
        restrictions=restrictions or (),
        defines=own.defines,
        include_dirs=folders,
        entry_point=own.entry_point,
        device=where[0],
        scheduler=where[1],
        **vars(settings),
    )


def _show(result: TuneResult, *, every: bool) -> None:
    """The winner, and the candidates that went wrong; with `every`, the runners-up too."""
    from gcrun.bench.timing.formats import duration
    from gcrun.bench.tuning.trials import describe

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
