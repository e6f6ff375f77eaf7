"""How often `gcrun compare` fails two identical runs, and how often it catches a planted slowdown.

    python benchmarks/compare_noise.py [PAIRS] [OPTIONS FOR gcrun bench ...]

Every run is a process of its own. The slowdowns are GEMM's times scaled by 1.5 in the file, a
shader that does 1.5 times the work, and without OPTIONS a slower variant of GEMM.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from gcrun.bench.timing.regressions import changes, read_run

SLOWDOWN, THRESHOLD = 1.5, 0.05
SHAPES = ["--shape=64x64x64", "--shape=256x256x256"]
SHADER = """#version 310 es
layout(local_size_x = 64) in;
layout(std430, binding = 0) buffer X { float x[]; };
void main() {
    float value = x[gl_GlobalInvocationID.x];
    for (int i = 0; i < ROUNDS; i++) value = sin(value) + 0.5;
    x[gl_GlobalInvocationID.x] = value;
}"""


def bench(report: Path, *words: str) -> Path:
    command = [sys.executable, "-m", "gcrun", "bench", "--no-ceilings", f"--json={report}", *words]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return report


def slower(old: Path, new: Path) -> set[str]:
    found = changes(read_run(old), read_run(new), THRESHOLD)
    return {change.name for change in found if change.verdict == "slower"}


def caught_when_scaled(old: Path, new: Path) -> list[bool]:
    """For each row, which is judged by itself."""
    document = json.loads(new.read_text())
    for entry in document["benchmarks"]:
        entry["real_time"] *= SLOWDOWN
    scaled = new.with_suffix(".scaled")
    scaled.write_text(json.dumps(document))
    caught = slower(old, scaled)
    return [entry["name"] in caught for entry in document["benchmarks"]]


def main(folder: Path, pairs: int, options: list[str]) -> None:
    (folder / "loop.comp").write_text(SHADER)
    launch = [str(folder / "loop.comp"), "x=random:4096", "--invocations=4096"]
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for _ in range(pairs):
        old, new = (bench(folder / f"{side}.json", *options or SHAPES) for side in ("old", "new"))
        outcomes["identical pairs of GEMM runs fail"].append(bool(slower(old, new)))
        outcomes["scaled rows are caught"] += caught_when_scaled(old, new)
        if not options:
            slow = bench(folder / "slow.json", SHAPES[1], "--dtype=f32", "--variant=direct")
            outcomes["slower variants are caught"].append(bool(slower(old, slow)))
        old, new, slow = (
            bench(folder / f"{side}.json", *launch, f"-DROUNDS={round(200 * factor)}")
            for side, factor in (("old", 1), ("new", 1), ("slow", SLOWDOWN))
        )
        outcomes["identical pairs of shader runs fail"].append(bool(slower(old, new)))
        outcomes["heavier shaders are caught"].append(bool(slower(old, slow)))
    for what, found in outcomes.items():
        print(f"{sum(found)} of {len(found)} {what}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:])
