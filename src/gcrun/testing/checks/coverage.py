"""The lines and branches of users' shaders that launches reach, whatever their device."""

from __future__ import annotations

import contextlib
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gcrun.backends.sim.observers.coverage import Reached
from gcrun.core.errors import UnsupportedError
from gcrun.glsl.source import Line, Source
from gcrun.testing.checks.sandbox import Sandbox
from gcrun.testing.checks.session import watching
from gcrun.testing.checks.simulation import Simulation


class Coverage:
    """Counts of invocations by file and line, and by file, line, branch of that line and way."""

    def __init__(self) -> None:
        self.lines: Counter[tuple[str, int]] = Counter()
        self.branches: Counter[tuple[str, int, int, int]] = Counter()
        self.notes: set[str] = set()

    def measuring(self) -> contextlib.AbstractContextManager[None]:
        return watching(self._add)

    def _add(self, box: Sandbox) -> None:
        shader, source = box.shader, box.shader.source
        if not shader.is_from_user:
            return
        if source is None:
            self.notes.add(f"{shader.name} is left out: it has no source")
            return
        try:
            simulation = Simulation(box, lambda *_: (Reached(shader.module),))
        except UnsupportedError as error:
            self.notes.add(f"{shader.name} is left out: {error}")
            return
        run = simulation.affordable()
        if run.ending or len(run.workgroups) < simulation.total:
            self.notes.add(f"a large launch of {shader.name} was simulated only in part")

        (reached,), seen = run.observers, Counter[Line]()
        places = {file: _name(file, source) for file in {line.file for line in source.lines}}
        for number, count in reached.lines().items():
            if (line := source.line(number)).number:
                self.lines[places[line.file], line.number] += count
        for number, ways in reached.branches():
            line = source.line(number)
            for way, count in enumerate(ways):
                self.branches[places[line.file], line.number, seen[line], way] += count
            seen[line] += 1

    def exported(self) -> list[Any]:
        """In plain types, which another process can `merge`."""
        return [[*self.lines.items()], [*self.branches.items()], sorted(self.notes)]

    def merge(self, exported: list[Any]) -> None:
        lines, branches, notes = exported
        self.lines.update(dict(lines))
        self.branches.update(dict(branches))
        self.notes.update(notes)

    def _files(self) -> Iterator[tuple[str, dict[int, int], dict[tuple[int, int, int], int]]]:
        branches: defaultdict[str, dict[tuple[int, int, int], int]] = defaultdict(dict)
        for (file, line, branch, way), count in sorted(self.branches.items()):
            branches[file][line, branch, way] = count
        for file, rows in itertools.groupby(sorted(self.lines.items()), lambda row: row[0][0]):
            yield file, {line: count for (_, line), count in rows}, branches[file]

    def table(self, root: Path) -> list[str]:
        """For a terminal. Files under `root` are named from there."""
        rows = [("shader", "lines", "branches", "missed")]
        for file, lines, branches in self._files():
            name = Path(file).relative_to(root) if Path(file).is_relative_to(root) else file
            partly = sorted({at for (at, *_), n in branches.items() if not n and lines.get(at)})
            missed = [*_missed(lines), *(f"a branch of {line}" for line in partly)]
            shares = _share(lines.values()), _share(branches.values())
            rows.append((str(name), *shares, ", ".join(missed)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return [*(table if self.lines else ["no shader was launched"]), *sorted(self.notes)]

    def lcov(self) -> str:
        rows = []
        for file, lines, branches in self._files():
            rows += ["TN:", f"SF:{file}"]
            for (line, branch, way), count in branches.items():
                rows.append(f"BRDA:{line},{branch},{way},{count if lines.get(line, 1) else '-'}")
            rows += [f"BRF:{len(branches)}", f"BRH:{sum(map(bool, branches.values()))}"]
            rows += [f"DA:{line},{count}" for line, count in lines.items()]
            rows += [f"LF:{len(lines)}", f"LH:{sum(map(bool, lines.values()))}", "end_of_record"]
        return "".join(f"{row}\n" for row in rows)


def _name(file: str, source: Source) -> str:
    """All shaders that were given as text have one name, so theirs gets a checksum."""
    if not file.startswith("<"):
        return str(Path(file).resolve())
    text = "\n".join(line.text for line in source.lines if line.file == file and line.number)
    return f"{file[:-1]} {zlib.crc32(text.encode()):08x}>"


def _share(counts: Iterable[int]) -> str:
    hits = [*map(bool, counts)]
    return f"{sum(hits)}/{len(hits)} {100 * sum(hits) // len(hits)}%" if hits else "-"


def _missed(lines: dict[int, int]) -> Iterator[str]:
    for is_reached, run in itertools.groupby(lines, lambda line: bool(lines[line])):
        first, *rest = run
        if not is_reached:
            yield f"{first}-{rest[-1]}" if rest else str(first)
