"""How often `gcrun compare` fails two identical runs, and how often it catches a planted slowdown.

    python benchmarks/compare_noise.py [PAIRS] [OPTIONS FOR gcrun bench ...]

Every run is a process of its own. The slowdown is real: a shader that does 1.5 times the work.
For GEMM, which cannot be made slower from outside, one row's time is scaled in the file.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from gcrun.bench.timing.regressions import changes, read_run

SLOWDOWN, THRESHOLD = 1.5, 0.05
SHAPES = ["--shape=64x64x64", "--shape=256x256x256", "--shape=196x128x512"]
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


def is_caught_when_scaled(old: Path, new: Path, row: int) -> bool:
    document = json.loads(new.read_text())
    entry = document["benchmarks"][row % len(document["benchmarks"])]
    entry["real_time"] *= SLOWDOWN
    scaled = new.with_suffix(".scaled")
    scaled.write_text(json.dumps(document))
    return entry["name"] in slower(old, scaled)


def main(folder: Path, pairs: int, options: list[str]) -> None:
    (folder / "loop.comp").write_text(SHADER)
    launch = [str(folder / "loop.comp"), "x=random:4096", "--invocations=4096"]
    counts = {"GEMM": [0, 0], "shader": [0, 0]}
    for pair in range(pairs):
        old, new = (bench(folder / f"gemm{pair}{side}.json", *options) for side in "ab")
        counts["GEMM"][0] += bool(slower(old, new))
        counts["GEMM"][1] += is_caught_when_scaled(old, new, pair)
        old, new, slow = (
            bench(folder / f"shader{pair}{side}.json", *launch, f"-DROUNDS={round(200 * factor)}")
            for side, factor in zip("abc", (1, 1, SLOWDOWN), strict=True)
        )
        counts["shader"][0] += bool(slower(old, new))
        counts["shader"][1] += bool(slower(old, slow))
    for name, (failed, caught) in counts.items():
        print(f"{name}: {failed} of {pairs} identical pairs fail; {caught} slowdowns are caught")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:] or SHAPES)
