"""`gcrun validate`: the conformance suite, for qualifying a driver or a board."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from gcrun.cli.common import DeviceOption, JsonOption, console, progress, write_json
from gcrun.cli.reports import check_writable, plain_table
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.files import write_file
from gcrun.testing.modes import is_selected

if TYPE_CHECKING:
    from gcrun.testing.conformance.case import Case
    from gcrun.testing.conformance.results import CaseResult

_FAILURES_SHOWN = 20


def command(
    device: DeviceOption = None,
    mode: Annotated[
        str, typer.Option("--mode", metavar="MODE", help="precommit, nightly, all or disabled.")
    ] = "precommit",
    pattern: Annotated[
        str, typer.Option("--filter", metavar="REGEX", help="Only cases whose name contains this.")
    ] = "",
    only_list: Annotated[bool, typer.Option("--list", help="Name the cases; run none.")] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seeds the random inputs.")] = 0,
    checked: Annotated[bool, typer.Option("--check", help="Run the shader checks too.")] = False,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Hold the device to a profile's limits.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Name each case before it runs, to find a crash.")
    ] = False,
    json: JsonOption = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")
    ] = None,
) -> None:
    """Check every built-in operator on a device, against golden vectors and NumPy.

    Example: gcrun validate --device gles --filter 'gemm|add' --junit results.xml
    """
    from gcrun.runtime import choice
    from gcrun.testing.conformance.results import as_json, as_junit, run_case
    from gcrun.testing.context import run_context

    cases, output = _select(mode.lower(), pattern), console()
    if only_list:
        print("\n".join(case.name for case in cases))
        return
    check_writable(json, junit)
    info = choice.device(device).info
    notes: dict[str, None] = {}
    around = _surroundings(checked, profile, notes)
    output.print(f"{info}: {len(cases)} cases, mode {mode}, seed {seed}", soft_wrap=True)
    results: list[CaseResult] = []
    failures = 0
    with progress() as bar:
        task = bar.add_task("", total=len(cases))
        for case in cases:
            bar.update(task, completed=len(results), description=case.name)
            if verbose:
                print(case.name, flush=True)
            results.append(result := run_case(case, info.id, seed, around))
            failures += result.status != "passed"
            if result.status != "passed" and (verbose or failures <= _FAILURES_SHOWN):
                print(f"{result.status.upper()} {result.name}\n  {result.message}", flush=True)

    context = {**run_context(info), "mode": mode, "seed": seed, "filter": pattern}
    context |= {"check": checked, "profile": profile}
    for note in notes:
        print(f"note: {note}")
    output.print(_summary(results))
    output.print(f"{len(results) - failures} passed, {failures} failed")
    if json:
        write_json(json, as_json(results, context))
    if junit:
        write_file(junit, as_junit(results, context))
    if failures:
        output.print(f"To repeat a case, pass --seed {seed} and its name as --filter.")
        raise typer.Exit(1)


def _select(mode: str, pattern: str) -> list[Case]:
    from gcrun.testing.conformance import all_cases
    from gcrun.testing.data.dataset import check_mode

    check_mode(mode)
    cases = all_cases()
    matching = [case for case in cases if case.name == pattern]
    try:
        matching = matching or [case for case in cases if re.search(pattern, case.name)]
    except re.error as error:
        raise GCError(f"--filter {pattern!r} is not a regular expression: {error}") from error
    if chosen := [case for case in matching if is_selected({case.mode}, mode)]:
        return chosen
    cure = "--mode all includes those that do" if matching and pattern else "--list names them"
    raise GCError(f"no {mode} case matches {pattern!r}; {cure}")


def _surroundings(
    checked: bool, profile: str | None, notes: dict[str, None]
) -> Callable[[], contextlib.AbstractContextManager[object]]:
    if not checked and profile is None:
        return contextlib.nullcontext
    from gcrun.testing.checks import check

    @contextlib.contextmanager
    def around() -> Iterator[None]:
        with check(only=None if checked else (), profile=profile) as report:
            yield
        notes.update(dict.fromkeys(report.notes))
        for name, why in report.not_run.items():
            raise UnsupportedError(f"the {name} check could not run in full: {why}")

    with around():  # refuses an unknown profile once, not in every case
        return around


def _summary(results: Sequence[CaseResult]) -> Table:
    table = plain_table("family", ">passed", ">failed", ">seconds")
    for family in dict.fromkeys(result.family for result in results):
        own = [result for result in results if result.family == family]
        failed = sum(result.status != "passed" for result in own)
        table.add_row(
            family,
            str(len(own) - failed),
            Text(str(failed), "bold red" if failed else ""),
            f"{sum(result.seconds for result in own):.1f}",
        )
    return table
