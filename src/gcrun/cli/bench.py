"""`gcrun bench`: validate, then time, the built-in operators or a user's shader."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from gcrun.cli import launching, problem, reports
from gcrun.cli.common import DeviceOption, JsonOption, console, progress, write_json
from gcrun.cli.reports import split_commas
from gcrun.core.errors import GCError
from gcrun.core.files import write_file

if TYPE_CHECKING:
    from gcrun.bench.timing.peaks import Ceilings
    from gcrun.bench.timing.results import BenchResult
    from gcrun.bench.timing.runs import Benchmark
    from gcrun.runtime.device import Device

_BRIEF_ROWS = 14  # so that the default report fits 24 lines
_CEILINGS = {"arithmetic": "ALU", "bandwidth": "mem"}


def command(
    words: problem.WordsArgument = None,
    op: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="gemm (the default), add, transpose, ... or all."),
    ] = None,
    shape: problem.ShapeOption = None,
    dataset: problem.DatasetOption = None,
    dtype: problem.TypeOption = None,
    variant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Force these GEMM variants, or all.")
    ] = None,
    batch: problem.BatchOption = None,
    transpose_a: problem.TransposeAOption = False,
    transpose_b: problem.TransposeBOption = False,
    precision: problem.PrecisionOption = None,
    constant_b: problem.ConstantBOption = False,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="FILE | VARIANT",
            help="Time this shader or GEMM variant (or default) in turn with it, and compare.",
        ),
    ] = None,
    threshold: reports.ThresholdOption = 5.0,
    groups: launching.GroupsOption = None,
    invocations: launching.InvocationsOption = None,
    define: launching.DefineOption = None,
    include: launching.IncludeOption = None,
    entry_point: launching.EntryPointOption = None,
    expect: launching.ExpectOption = None,
    rtol: launching.RtolOption = None,
    atol: launching.AtolOption = None,
    ulp: launching.UlpOption = None,
    flops: Annotated[
        str | None, typer.Option(metavar="N", help="The shader's operations, such as '2 * n'.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="S", help="Time each at least this long: 0.25 on a GPU, else 0.1."
        ),
    ] = None,
    ceilings: Annotated[bool, typer.Option(help="Measure the device's ceilings first.")] = True,
    full: Annotated[bool, typer.Option("--full", help="List every default shape.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a chart: .png, .svg or .pdf.")
    ] = None,
    device: DeviceOption = None,
    json: JsonOption = None,
) -> None:
    """Validate and time GEMM, another operator or your own shader.

    With no options: F32 and F16 GEMM on GoogLeNet's shapes. A wrong result gets no time.

    \b
    Example: gcrun bench --shape 512x512x512 --dtype f32 --json now.json
    Example: gcrun bench --op all --plot operators.png
    Example: gcrun bench saxpy.comp x=random:65536 y=ones:65536 alpha=2 n=65536 --invocations n
    Example: gcrun bench new.comp inputs.npz --invocations n --against old.comp
    """
    from gcrun.bench.timing import peaks
    from gcrun.bench.timing import plot as plotting
    from gcrun.bench.timing.results import as_json
    from gcrun.bench.timing.runs import run_benchmarks
    from gcrun.runtime import choice

    built_in: dict[str, Any] = {"op": op, "shape": shape, "dataset": dataset, "dtype": dtype}
    gemm: dict[str, Any] = {"batch": batch, "transpose_a": transpose_a, "transpose_b": transpose_b}
    gemm |= {"precision": precision, "constant_b": constant_b}
    own = launching.ShaderOptions(
        groups, invocations, define, include, expect, rtol, atol, ulp, entry_point
    )
    image_format = plotting.format_for(plot) if plot else ""
    fraction = reports.as_fraction(threshold)
    reports.check_writable(json, plot)
    opened = choice.device(device)
    opened.info.check_timing()
    if seconds is None:
        seconds = 0.25 if opened.info.is_gpu else 0.1
    if words:
        problem.refuse("a shader", variant=variant, **built_in, **gemm)
        benchmark = _shader(words, "", own, flops)
        if against:
            baseline = _shader([against, *words[1:]], ":against", own, flops)
            benchmark = benchmark._replace(against=baseline)
        benchmarks = [benchmark]
    else:
        problem.refuse("a built-in operator; name a shader first", **own._asdict(), flops=flops)
        benchmarks = list(_built_in(opened, split_commas(variant), against, gemm, **built_in))

    console().print(str(opened.info), soft_wrap=True)
    with progress() as bar:
        task = bar.add_task("ceilings", total=len(benchmarks))

        def advance(done: int, doing: str) -> None:
            bar.update(task, completed=done, description=doing)

        top = peaks.ceilings(opened, seconds=seconds) if ceilings else None
        run = run_benchmarks(opened, benchmarks, seconds, fraction, advance)
    _show(run.results, top, brief=not (full or words or op or shape or dataset))
    if run.changes:
        reports.show_changes(run.changes, "against", "this")
    if json:
        write_json(json, as_json(run.results, opened.info, top, run.changes))
    if plot:
        write_file(plot, plotting.draw(run.results, str(opened.info), top, image_format))
    if not all(result.timing for result in run.results):
        raise typer.Exit(1)


def _built_in(
    device: Device, variants: list[str], against: str | None, gemm: dict[str, Any], **given: Any
) -> Iterator[Benchmark]:
    from gcrun.bench.workloads import built_in
    from gcrun.bench.workloads.shapes import element_type, gemm_options, gemm_specs

    names = split_commas(given["op"]) or ["gemm"]
    ops, everything = built_in.chosen_ops(names), "all" in names
    shapes, datasets = given["shape"] or [], given["dataset"] or []
    wanted = list(dict.fromkeys(map(element_type, split_commas(given["dtype"]))))
    if not built_in.PRODUCTS.keys() & ops:
        problem.refuse("an --op other than gemm", dataset=datasets, variant=variants, **gemm)
    if set(ops) - built_in.PRODUCTS.keys():
        problem.refuse("an --op other than gemm", against=against)
    problem.refuse("--op all, whose operators take different shapes", shape=everything and shapes)
    options = gemm_options(**gemm)
    for op in ops:
        usual = built_in.USUAL_TYPES[op][: 1 if op == "gemm" and options["split"] else None]
        kinds = [kind for kind in wanted or usual if kind in usual or not everything]
        if op not in built_in.PRODUCTS:
            yield from built_in.of_operator(device, op, shapes, kinds)
            continue
        built_in.check_types(op, kinds)
        # GEMM's datasets and variants are not for an 8-bit product that is run beside it.
        sets, forced = (datasets, variants) if op == "gemm" or "gemm" not in ops else ([], [])
        if shapes or sets:
            specs = gemm_specs(shapes, sets, kinds, options)
        elif everything or op == "gemmlowp":
            specs = gemm_specs([built_in.default_square(device)], [], kinds, options)
        else:
            specs = gemm_specs([], ["GoogleNetGEMM"], kinds, options)
        yield from built_in.of_products(device, specs, forced, against and against.lower())


def _shader(
    words: list[str], suffix: str, own: launching.ShaderOptions, flops: str | None
) -> Benchmark:
    from gcrun.bench.workloads.grids import launch_size
    from gcrun.bench.workloads.shaders import ShaderCode, ShaderWorkload

    if (file := Path(words[0])).suffix.lower() == ".json":
        raise GCError(f"{file} is no shader; to compare with an earlier run, use gcrun compare")
    code = ShaderCode(file, own.defines, own.include or [], own.entry_point)
    arguments, expect = problem.read_values(code, [{}], words[1:], own.expect)
    if own.expect and not expect:
        raise GCError("--expect compares nothing: it holds no array")
    sizer, name = launch_size(**own.grid()), code.name + suffix
    workload = ShaderWorkload(code, arguments, expect, own.tolerance())
    return workload.benchmark(sizer, flops or "0", own.defines, name)


def _show(results: Sequence[BenchResult], ceilings: Ceilings | None, *, brief: bool) -> None:
    """A `brief` table has the failures and, of each kind, the rows that take the longest."""
    from gcrun.bench.timing.formats import figure
    from gcrun.bench.timing.results import ABOVE_CEILING

    output = console()
    kinds: dict[str, list[BenchResult]] = {}
    for result in results:
        if result.timing:
            kinds.setdefault(f"{result.op} {result.data_type}", []).append(result)
    hidden = set()
    for members in kinds.values() if brief else ():
        members.sort(key=lambda result: -result.timing.median if result.timing else 0)
        hidden |= {result.name for result in members[max(1, _BRIEF_ROWS // len(kinds)) :]}
    shown = [result for result in results if result.name not in hidden]
    if ceilings:
        output.print(f"Ceilings: {ceilings}", soft_wrap=True)
    table = _table(shown, ceilings)
    table.collapse_padding = brief  # to fit 80 columns
    output.print(table)
    if hidden:
        output.print(f"These take the longest; --full lists the other {len(hidden)} too.")
    shares = filter(None, (result.share(ceilings) for result in shown))
    for ceiling in sorted({ceiling for share, ceiling in shares if share > 1}):
        output.print(f"* Above the {ceiling} ceiling: {ABOVE_CEILING[ceiling]}.")
    for kind, members in kinds.items():
        rates = [result.operation_rate for result in members]
        if len(rates) > 1 and all(rates):
            mean = figure(statistics.geometric_mean(rates) / 1e9)
            output.print(f"{kind}: geometric mean {mean} GFLOP/s on {len(rates)} shapes")
    for result in results:
        if result.message:
            print(f"{result.verdict.upper()} {result.name}: {result.message}")


def _table(results: Sequence[BenchResult], ceilings: Ceilings | None) -> Table:
    """Columns that no result has anything for are left out."""
    from gcrun.bench.timing.formats import duration, figure

    several_ops = {result.op for result in results} != {"gemm"}
    rows = []
    for result in results:
        timing, share = result.timing, result.share(ceilings)
        style = "" if timing else "bold red"
        rows.append(
            {
                "op": several_ops and result.op,
                "shape": result.shape,
                "type": result.data_type,
                "variant": result.variant,
                ">GPU time": timing and timing.on_device and duration(timing.median),
                ">time": timing and not timing.on_device and duration(timing.median),
                ">spread": timing and f"{timing.spread:.1%}",
                ">wall": timing and duration(timing.wall),
                ">GFLOP/s": result.operation_rate and figure(result.operation_rate / 1e9),
                ">GB/s": several_ops and result.byte_rate and figure(result.byte_rate / 1e9),
                ">ceiling": share and f"{share[0]:.0%}{'*' * (share[0] > 1)} {_CEILINGS[share[1]]}",
                "verdict": Text(result.verdict, style),
            }
        )
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    table = reports.plain_table(*headings)
    for row in rows:
        cells = (row[heading] or "" for heading in headings)
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in cells))
    return table
