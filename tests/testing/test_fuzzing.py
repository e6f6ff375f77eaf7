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
from gcrun.testing.scripts.amber import parser as amber
from gcrun.testing.scripts.model import MAX_BUFFER_BYTES, Expectation, ScriptProbe, WriteValues
from gcrun.testing.scripts.vkrunner import parser as vkrunner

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
AMBER_SCRIPTS = [
    "#!amber\nDEVICE_FEATURE A.b\nSET ENGINE_DATA fence_timeout_ms 9\n"
    'VIRTUAL_FILE "a/b"\n03 02\nEND\n'
    "SHADER compute s SPIRV-HEX TARGET_ENV spv1.3 VIRTUAL_FILE a/b\n"
    "BUFFER a DATA_TYPE int8[] STD140 SIZE 4 SERIES_FROM -1 INC_BY 0x2\nBUFFER b FORMAT R8_SINT\n"
    "PIPELINE compute p\nATTACH s ENTRY_POINT f SPECIALIZE 1 AS float 2.5\n"
    "BIND BUFFER_ARRAY a a AS storage_dynamic DESCRIPTOR_SET 0 BINDING 1 OFFSET 0 16 \\\n"
    "DESCRIPTOR_RANGE 4 -1\nSUBGROUP s\nREQUIRED_SIZE MAX\nEND\n"
    "SHADER_OPTIMIZATION s\n-O\nEND\nEND\n"
    "DERIVE_PIPELINE q FROM p\nEND\nREPEAT 3\nRUN q 1 2 3\nEXPECT a IDX 16 NE 1 2 # remark\nEND\n",
    "#!amber\nSTRUCT in STRIDE 32\nfloat16 h\nmat2x2<float> m OFFSET 8 MATRIX_STRIDE 8\nEND\n"
    "STRUCT out\nuint64 n\nin i\nEND\nBUFFER a DATA_TYPE out STD140 DATA\n1 2 3\n4 5 nan\nEND\n"
    "BUFFER b DATA_TYPE out STD140 SIZE 1 FILL 0.0\nCOPY a TO b\nEXPECT a EQ_BUFFER b\n"
    "EXPECT a RMSE_BUFFER b TOLERANCE 1\nEXPECT b IDX 0 TOLERANCE 1% 2 EQ 1 2 3\n",
    "#!amber\nSHADER compute s GLSL\nvoid main() {}\nEND\nSAMPLER n MAG_FILTER linear MAX_LOD 2\n"
    "IMAGE a FORMAT B8G8R8A8_UNORM MIP_LEVELS 2 DIM_2D WIDTH 3 HEIGHT 2 FILL 7\n"
    "BUFFER b FORMAT B8G8R8A8_UNORM\nPIPELINE compute p\nATTACH s\nBIND BUFFER a AS "
    "combined_image_sampler SAMPLER n DESCRIPTOR_SET 0 BINDING 0 BASE_MIP_LEVEL 1\nEND\n"
    "COPY a TO b\nEXPECT b IDX 1 0 SIZE 2 2 EQ_RGB 1 2 3 TOLERANCE 1%\n"
    "EXPECT a EQ_HISTOGRAM_EMD_BUFFER b TOLERANCE 0.1\n",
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


def _judge(parsed):
    assert sum(parsed.sizes.values()) <= MAX_BUFFER_BYTES
    for command in parsed.steps(repeating=False):
        if isinstance(command, WriteValues | ScriptProbe):
            assert command.values.end <= parsed.sizes[command.buffer]
            assert all(len(column) for column in command.values.columns)
        if isinstance(command, Expectation) and sum(parsed.sizes.values()) < 2**20:
            verifier.failure(
                command, lambda name: np.full(parsed.sizes[name], len(name) % 9, np.uint8)
            )


def script(rng, path):
    path.write_bytes(damaged(rng, SCRIPTS))
    name = rng.choice(["x.shader_test", "x.vkscript"])
    _judge(vkrunner.parse(decode(path.read_bytes(), "x"), name))


def amber_script(rng, path):
    path.write_bytes(damaged(rng, AMBER_SCRIPTS))
    _judge(amber.parse(decode(path.read_bytes(), "x"), str(path)))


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
    for fuzzer in (script, amber_script, dataset, round_trip):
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
