"""`gcrun bench`: validate, then time, the built-in operators or a user's shader."""

from __future__ import annotations

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer
from rich.table import Table
from rich.text import Text

from gcrun.cli import problem
from gcrun.cli.common import DeviceOption, JsonOption, console, progress, write_json
from gcrun.cli.launching import (
    DefineOption,
    GroupsOption,
    IncludeOption,
    InvocationsOption,
    parse_defines,
)
from gcrun.cli.reports import check_writable, plain_table, split_commas
from gcrun.core.errors import DeviceLostError, GCError
from gcrun.core.files import write_file

if TYPE_CHECKING:
    from gcrun.bench.peaks import Ceilings
    from gcrun.bench.results import Result
    from gcrun.runtime.device import Device

# A result that has only its name, and a function from the seconds to spend to the real one.
Benchmark: TypeAlias = "tuple[Result, Callable[[float], Result]]"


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
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="GEMM's precision for F32, such as split.")
    ] = None,
    constant_b: Annotated[bool, typer.Option("--constant-b", help="Pack GEMM's B once.")] = False,
    groups: GroupsOption = None,
    invocations: InvocationsOption = None,
    define: DefineOption = None,
    include: IncludeOption = None,
    expect: problem.ExpectOption = None,
    rtol: problem.RtolOption = 0,
    atol: problem.AtolOption = 0,
    flops: Annotated[
        str | None, typer.Option(metavar="N", help="The shader's operations, such as '2 * n'.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(min=0, metavar="S", help="Time each for this long: 0.25 on a GPU, else 0.1."),
    ] = None,
    ceilings: Annotated[bool, typer.Option(help="Measure the device's ceilings first.")] = True,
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
    """
    from gcrun.bench import peaks
    from gcrun.bench import plot as plotting
    from gcrun.bench.results import as_json
    from gcrun.runtime import choice

    gemm = {"variant": variant, "precision": precision, "constant_b": constant_b}
    launch = {"groups": groups, "invocations": invocations, "define": define, "include": include}
    launch |= {"expect": expect, "flops": flops}
    image_format = plotting.format_for(plot) if plot else ""
    check_writable(json, plot)
    opened = choice.device(device)
    if seconds is None:
        seconds = 0.25 if opened.info.is_gpu else 0.1
    if not math.isfinite(seconds):
        raise GCError("--seconds must be finite")
    if words:
        problem.refuse("a shader", op=op, shape=shape, dataset=dataset, dtype=dtype, **gemm)
        benchmarks = [_shader(opened, words, rtol, atol, **launch)]
    else:
        problem.refuse("a built-in operator; name a shader first", rtol=rtol, atol=atol, **launch)
        benchmarks = list(_built_in(opened, op, shape or [], dataset or [], dtype, gemm))

    output = console()
    output.print(str(opened.info), soft_wrap=True)
    with progress() as bar:
        task = bar.add_task("ceilings", total=len(benchmarks))
        top = peaks.ceilings(opened, seconds=seconds) if ceilings else None
        results: list[Result] = []
        for named, run in benchmarks:
            bar.update(task, completed=len(results), description=named.name)
            try:
                results.append(run(seconds))
            except GCError as error:
                if len(benchmarks) == 1:
                    raise
                results.append(dataclasses.replace(named, verdict="error", message=str(error)))
                if isinstance(error, DeviceLostError):
                    break
    _show(results, top)
    if json:
        write_json(json, as_json(results, opened.info, top))
    if plot:
        write_file(plot, plotting.draw(results, str(opened.info), top, image_format))
    if not all(result.timing for result in results):
        raise typer.Exit(1)


def _built_in(
    device: Device,
    names: list[str] | None,
    shapes: list[str],
    datasets: list[str],
    types: list[str] | None,
    gemm: dict[str, Any],
) -> Iterator[Benchmark]:
    from gcrun.bench import operators
    from gcrun.bench.products import gemm_shapes, parse_extents
    from gcrun.bench.results import Result
    from gcrun.core.dtypes import as_data_type

    families = operators.chosen(split_commas(names) or ["gemm"])
    wanted = list(dict.fromkeys(str(as_data_type(name)) for name in split_commas(types)))
    if "gemm" not in families:
        problem.refuse("an --op other than gemm", dataset=datasets, **gemm)
    everything = "all" in split_commas(names)
    problem.refuse("--op all, whose operators take different shapes", shape=everything and shapes)
    for op in families:
        usual = operators.FAMILIES[op].types if op != "gemm" else ("f32", "f16")
        usual = usual[:1] if op == "gemm" and gemm["precision"] else usual
        kinds = [kind for kind in wanted or usual if kind in usual or not everything]
        if op == "gemm":
            square = ["x".join(map(str, operators.default_shape("gemmlowp", device)))]
            default = (square, []) if everything else ([], ["GoogleNetGEMM"])
            listed = gemm_shapes(*((shapes, datasets) if shapes or datasets else default))
            yield from _products(device, listed, kinds, **gemm)
            continue
        for extents in [*map(parse_extents, shapes)] or [operators.default_shape(op, device)]:
            for kind in kinds:
                named = Result(op, kind, "x".join(map(str, extents)))
                yield named, functools.partial(operators.run, op, device, extents, kind)


def _products(
    device: Device, shapes: Sequence[Any], kinds: list[str], variant: list[str] | None, **more: Any
) -> Iterator[Benchmark]:
    import gcrun
    from gcrun.bench.products import Product, gemm_type
    from gcrun.bench.results import Result
    from gcrun.core.tensor_info import TensorInfo

    options = {name: value for name, value in more.items() if value}
    product = functools.lru_cache(1)(functools.partial(Product, device, **options))

    def run(shape: Any, kind: str, name: str | None, label: str, seconds: float) -> Result:
        return dataclasses.replace(product(shape, kind).run(name, seconds), op=label)

    asked = split_commas(variant)
    precision = options.get("precision", "full")
    offered = {
        gemm_type(kind): gcrun.GCGEMM.variants(device, kind, precision=precision) for kind in kinds
    }
    known = dict.fromkeys(name for names in offered.values() for name in names)
    for name in set(asked) - {"all", *known}:
        raise GCError(
            f"{device.info.id} has no such variant as {name!r}; it has {', '.join(known)}"
        )
    for kind, names in offered.items():
        one = TensorInfo((1, 1), kind)
        if not (status := gcrun.GCGEMM.validate(one, one, None, one, **options)):
            raise GCError(status.reason)
        forced = [name for name in names if name in asked or "all" in asked]
        for shape in shapes:
            for forced_name in forced if asked else [None]:
                label = f"gemm:{forced_name}" if "all" in asked or len(asked) > 1 else "gemm"
                named = Result(label, kind, str(shape), variant=forced_name or "")
                yield named, functools.partial(run, shape, kind, forced_name, label)


def _shader(device: Device, words: list[str], rtol: float, atol: float, **given: Any) -> Benchmark:
    from gcrun.bench import space
    from gcrun.bench.expressions import Expression
    from gcrun.bench.results import Result
    from gcrun.bench.shaders import Code, ShaderJob

    defines = parse_defines(given["define"])
    code = Code(Path(words[0]), defines, given["include"] or [])
    arguments, expect = problem.read_values(code, [{}], words[1:], given["expect"])
    known = space.scalars(defines | arguments)
    sizes = (problem.size_expression(given[name]) for name in ("groups", "invocations"))
    task = space.launch_size(*sizes)({}, known)
    operations = Expression(given["flops"] or "0")(known)
    if not isinstance(operations, int | float) or not 0 <= operations < math.inf:
        raise GCError(f"--flops must come to a number from 0 up, not {operations!r}")
    job = ShaderJob(code, arguments, expect, problem.tolerance(rtol, atol), atol)

    def run(seconds: float) -> Result:
        return dataclasses.replace(job.run(device, task, seconds), operations=operations)

    return Result(code.name, "", ""), run


def _show(results: Sequence[Result], ceilings: Ceilings | None) -> None:
    from gcrun.bench.timing import figure

    output = console()
    if ceilings:
        output.print(f"Ceilings: {ceilings}", soft_wrap=True)
    output.print(_table(results, ceilings))
    for kind in dict.fromkeys((result.op, result.data_type) for result in results):
        rates = [r.operation_rate for r in results if (r.op, r.data_type) == kind and r.timing]
        if len(rates) > 1 and all(rates):
            mean = figure(statistics.geometric_mean(rates) / 1e9)
            output.print(f"{' '.join(kind)}: geometric mean {mean} GFLOP/s on {len(rates)} shapes")
    for result in results:
        if result.message:
            print(f"{result.verdict.upper()} {result.name}: {result.message}")


def _table(results: Sequence[Result], ceilings: Ceilings | None) -> Table:
    """Columns that no result has anything for are left out."""
    from gcrun.bench.timing import duration, figure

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
                ">ceiling": share
                and f"{share[0]:.0%} {'ALU' if share[1] == 'arithmetic' else 'mem'}",
                "verdict": Text(result.verdict, style),
            }
        )
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    table = plain_table(*headings)
    for row in rows:
        cells = (row[heading] or "" for heading in headings)
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in cells))
    return table
