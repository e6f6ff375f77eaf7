"""Damaged scripts and datasets get a GCError or a sound result, in bounded memory and time.

Each fuzzer runs this file in a process of its own, under the caps.
"""

import csv
import io
import itertools
import json
import random
import re
import resource
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from gcrun import GCError
from gcrun.glsl.text import decode
from gcrun.testing import load_dataset
from gcrun.testing.scripts import verifier
from gcrun.testing.scripts.model import MAX_BUFFER_BYTES, ScriptProbe, WriteValues
from gcrun.testing.scripts.vkrunner.parser import parse

MEMORY_CAP = 2**30  # bytes, beyond what the imports take
TIME_CAP = 5  # seconds of processor time for one input

SCRIPTS = [
    "[require]\nvulkan 1.2\nshaderInt64\nsubgroup_size 8\ncooperative_matrix m=8 a=float\n"
    "[compute shader]\n#version 450\nvoid main() {}\n[test]\nubo layout std140 row_major\n"
    "ubo 1:0 subdata mat2x3 0 1 2 3 \\\n 4 5 6\npush uint 4 0x10\nssbo 0 64\ncompute 1 2 3\n"
    "tolerance 1 2% 3 4\nprobe ssbo dvec2 0 8 ~= 1.5 -inf # remark\n",
    "[comment]\nany\n[compute shader binary]\n07230203 00010000\n[test]\ncompute entrypoint f\n"
    "ssbo 2 subdata f16vec3 2 1 2 3\nprobe ssbo int8_t 2 1 <= -1 2\nuniform ubo 0 int64_t 0 7\n",
]
DATASETS = [
    "sep=;\nLayers\n# a remark\n#;M;Shape;Note;Mode\n"
    '1;1 024;3x4;"a;\nb";\n2;0,5;TRUE;;all\nTotal;9\n',
    'm,n,note\n1,2,a\n3,4e2,"b ""c"""\n\n5,6,\n',
    '{"version": 1, "axes": {"m": [1, 2.5], "n": [[3, 4], "5"], "mode": ["all"]}}',
    '[{"m": 1, "n": {"a": null}}, {"M": "2", "n": true}]',
]
PIECES = [
    *" \t\n\r\\\"'#%,;|:.=-+[]{}x0\0\x1a\xa0\xb2\u0663\ufeff\u0131",
    *("", "-1", "1e999", "nan", "0x", "9" * 30, "4294967296", "null", "[test]", "\\ud800"),
]
COLUMNS = [None, {"m": int, "n": float}, {"m": np.uint8, "shape": tuple, "note": str}]


def damaged(rng, samples):
    text = rng.choice(samples)
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 4)):
        at, piece = rng.randrange(len(parts)), rng.choice(rng.choice([PIECES, parts]))
        many = 60_000 // (len(piece) or 1) if rng.random() < 0.01 else 1
        parts[at] = rng.choice([parts[at], ""]) + piece * many
    encoding = rng.choice(["utf-8"] * 5 + ["utf-16", "utf-32", "cp1252"])
    data = "".join(parts).encode(encoding, "replace")
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data


def script(rng, path):
    path.write_bytes(damaged(rng, SCRIPTS))
    parsed = parse(decode(path.read_bytes(), "x"), rng.choice(["x.shader_test", "x.vkscript"]))
    assert sum(parsed.sizes.values()) <= MAX_BUFFER_BYTES
    for command in parsed.commands:
        if isinstance(command, WriteValues | ScriptProbe):
            assert command.values.end <= parsed.sizes[command.buffer]
        if isinstance(command, ScriptProbe) and command.values.end < 2**20:
            assert command.values.numbers.size
            verifier.failure(command, np.zeros(command.values.end, np.uint8))


def dataset(rng, path):
    path.write_bytes(damaged(rng, DATASETS))
    rows = load_dataset(path, columns=rng.choice(COLUMNS), defaults={"note": "", "shape": ()})
    assert len(rows) and all(len(row) == len(rows.names) and repr(row) for row in rows)


def round_trip(rng, path):
    """Whatever a CSV or JSON writer stores comes back whole."""
    words = ["a", "b c", "\xe9", '"', ",", ";", "\n", "#", "7", "m\xb2", "'", "|"]
    notes = (
        "".join(["<", *rng.choices(words, k=rng.randrange(5)), ">"]) for _ in itertools.count()
    )
    rows = [{"m": m, "note": next(notes), "n": -m} for m in range(rng.randint(1, 6))]
    names, text = rng.sample(list(rows[0]), 3), io.StringIO()
    writer = csv.DictWriter(text, names, delimiter=rng.choice(",;\t|"))
    writer.writeheader()
    writer.writerows(rows)
    content = rng.choice([text.getvalue(), json.dumps(rows, ensure_ascii=False)])
    path.write_bytes(content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert [dict(row) for row in load_dataset(path)] == rows


@pytest.mark.parametrize("count", [300, pytest.param(20_000, marks=pytest.mark.nightly)])
def test_the_readers_survive_any_damage(python, tmp_path, gc_seed, count):
    done = python(__file__, tmp_path / "input", gc_seed, count)
    assert done.returncode == 0, f"{done.stderr}\nthe input is {tmp_path / 'input'}"
    assert min(map(int, done.stdout.split())) > count // 50  # not all is refused at the door


if __name__ == "__main__":
    file, seed, inputs = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + MEMORY_CAP,) * 2)
    warnings.simplefilter("ignore")
    for fuzzer in (script, dataset, round_trip):
        accepted = 0
        for number in range(inputs):
            signal.setitimer(signal.ITIMER_PROF, TIME_CAP)  # its signal ends the process
            try:
                fuzzer(random.Random(f"{seed}:{number}"), file)
                accepted += 1
            except GCError as error:
                if fuzzer is round_trip and "later row" not in str(error):
                    raise
        print(accepted)
