import json

import numpy as np
import pytest

import gcrun
from gcrun import GCError
from gcrun.bench import tune, tuned
from gcrun.bench.tuning import executors
from gcrun.bench.tuning.executors import open_executor
from gcrun.bench.tuning.search import Candidate, Search, Settings
from gcrun.bench.workloads.shaders import ShaderCode
from gcrun.testing import check

SHADER = """#version 310 es
layout(local_size_x = WG) in;
layout(std430, binding = 0) buffer X { float x[]; };
uniform uint n;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n && WG != 16) x[i] += 1.0;  // at 16 it does nothing, and fast
}
"""
N = 1000
PROBLEM = {
    "groups": "n / WG",
    "arguments": {"x": np.arange(N, dtype=np.float32), "n": N},
    "expect": {"x": np.arange(N) + 1},
}


@pytest.fixture
def shader(tmp_path):
    (tmp_path / "increment.comp").write_text(SHADER)
    return tmp_path / "increment.comp"


def statuses(result, name):
    return {trial.params[name]: trial.status for trial in result.trials}


@pytest.mark.nightly_on_gles
def test_neither_a_wrong_nor_an_oversized_candidate_wins(gc_device, shader):
    space, tried = {"WG": [16, 32, 64, 2**16]}, []
    result = tune(shader, space, **PROBLEM, progress=lambda *step: tried.append(step[1:]))
    assert statuses(result, "WG") == {16: "wrong", 32: "ok", 64: "ok", 2**16: "refused"}
    assert result.best in ({"WG": 32}, {"WG": 64})
    assert tried == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert np.array_equal(PROBLEM["arguments"]["x"], np.arange(N))

    arguments = PROBLEM["arguments"]
    assert tuned(shader, arguments=arguments) == result.best
    assert tuned(shader, arguments={**arguments, "x": gcrun.tensor(arguments["x"])}) == result.best
    assert tuned(shader, arguments={**arguments, "n": N - 1}) is None
    shader.write_text(SHADER.replace("1.0", "2.0"))
    assert tuned(shader, arguments=arguments) is None
    assert tune(shader, {"WG": [32]}, **PROBLEM).best is None


@pytest.mark.nightly_on_gles
def test_a_grid_may_be_a_tensor():
    source = "layout(binding = 0) buffer X { int x[]; }; void main() { x[gl_WorkGroupID.x] = N; }"
    values = {"arguments": {"x": np.zeros(3, np.int32)}, "expect": {"x": np.int32([2, 2, 0])}}
    grid = gcrun.tensor(np.uint32([2, 1, 1]), device="vulkan")
    assert tune(source, {"N": [2]}, groups=grid, device="vulkan", **values).best == {"N": 2}


@pytest.mark.slow
def test_specialization_constants_and_defines_mix(gc_device):
    source = """#version 310 es
    #include "prelude.glsl"
    LOCAL_SIZE(1u);
    CONSTANT(1, int, STEP, 0);
    layout(std430, binding = 0) buffer X { int x[]; };
    void main() { x[gl_GlobalInvocationID.x] = STEP * FACTOR + OFFSET; }
    """
    result = tune(
        source,
        {"THREADS": 8, "STEP": [2, 3], "FACTOR": np.array([2, 3])},
        restrictions=["STEP <= FACTOR", lambda known: known["STEP"] == known["OFFSET"]],
        defines={"OFFSET": 2},
        groups=lambda known: 64 // known["THREADS"],
        arguments={"x": np.zeros(64, np.int32)},
        expect={"x": 8},
    )
    assert statuses(result, "FACTOR") == {2: "wrong", 3: "ok"}
    assert result.best == {"THREADS": 8, "STEP": 2, "FACTOR": 3}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": {"WGS": [1]}, "groups": 1}, "no use of 'WGS'. Did you mean 'WG'"),
        ({"space": {"WG": []}}, "needs a list"),
        ({"space": {"n": [1]}}, "cannot have a fixed value"),
        ({"restrictions": "WG > 99"}, "rule out all"),
        ({"groups": "m / WG"}, "m has no value"),
        ({"expect": {}}, "right answer"),
        ({"expect": {"y": 1}}, "not an array among the arguments"),
        ({"expect": {"x": [1, 2]}}, r"\(2,\) is expected"),
        ({"expect": {"x": {}}}, "compares nothing"),
        ({"arguments": {"x": np.zeros(0, "f4"), "n": 1}, "expect": {"x": 1}}, "compares nothing"),
        ({"budget": 0}, "at least 1"),
        ({"device": "vulkan:99"}, "no device"),
    ],
)
def test_a_bad_problem_is_refused(shader, changes, message):
    with pytest.raises(GCError, match=message):
        tune(shader, **{"space": {"WG": [32]}, **PROBLEM, **changes})


SCRIPTED = '''
import os, signal, time
from gcrun.bench.tuning.jobs import TuningJob
from gcrun.bench.tuning.trials import Trial
from gcrun.runtime import tunings

class Scripted(TuningJob):
    """A task is a mishap, the time to report, or what happens alone and then in a final."""

    prepare = None

    def key(self, info):
        return tunings.key_for(info, "", "", "", ())

    def run(self, device, params, tasks, final):
        tasks = [task[final] if isinstance(task, tuple) else task for task in tasks]
        if "crash" in tasks:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(99 if "hang" in tasks else 0)
        return [
            Trial(each, "wrong") if task == "wrong" else Trial(each, "ok", task, 0.0)
            for each, task in zip(params, tasks)
        ]
'''


@pytest.fixture
def search(tmp_path, monkeypatch):
    (tmp_path / "scripted.py").write_text(SCRIPTED)
    monkeypatch.syspath_prepend(tmp_path)
    job = __import__("scripted").Scripted()

    def run(tasks, budget=None, timeout=20, resume=True):
        new = []
        settings = Settings(budget, None, timeout, resume, lambda trial, *_: new.append(trial))
        info, _ = executor.submit("survey", job).result()
        candidates = [Candidate({"task": task}, task) for task in tasks]
        return Search(job, info, executor, settings).run("", candidates), len(new)

    with open_executor(None, None) as executor:
        yield run


@pytest.mark.slow
def test_a_crash_and_a_hang_are_recorded_and_passed_over(search):
    tasks = ["crash", 2.0, "hang", 1.0]
    result, _ = search(tasks, timeout=1)
    assert statuses(result, "task") == {"crash": "crashed", "hang": "hung", 1: "ok", 2: "ok"}
    assert result.best == {"task": 1}
    assert search(tasks, timeout=1) == (result, 0)


def test_a_budgeted_search_resumes(search):
    tasks = [9.0, 8.0, 7.0, 6.0, 5.0]
    result, new = search(tasks, budget=2)
    assert (new, result.untried) == (2, 3)
    assert 9 in statuses(result, "task")
    (journal,) = gcrun.toolchain.cache_dir().glob("trials/*")
    journal.write_text(journal.read_text() + '\n{"version": 1, "ta')
    result, new = search(tasks)
    assert (new, result.untried, result.best) == (3, 0, {"task": 5})
    assert search(tasks, resume=False)[1] == 5


@pytest.mark.slow
def test_the_final_decides_and_is_not_held_again(search):
    tasks = [(1.0, 3.0), (1.2, 2.0), (1.1, "wrong"), 9.0]
    result, _ = search(tasks)
    assert [trial.seconds for trial in result.trials] == [2, 3, 9, None]
    assert result.best == {"task": (1.2, 2.0)}
    assert search(tasks)[0].seconds == 2


@pytest.mark.nightly_on_gles
@pytest.mark.slow
def test_inside_check_a_candidate_with_findings_loses_even_if_it_was_logged_as_ok(gc_device):
    source = """#version 310 es
    layout(local_size_x = 64) in;
    layout(std430, binding = 0) buffer X { float x[]; };
    void main() { uint i = gl_GlobalInvocationID.x; if (i < LIMIT) x[i] += 1.0; }"""
    x = np.ones(99, np.float32)
    problem = {"groups": 2, "arguments": {"x": x}, "expect": {"x": 2}}
    space = {"LIMIT": ["99u", "100u"]}
    assert statuses(tune(source, space, **problem), "LIMIT") == {"99u": "ok", "100u": "ok"}
    with check(only="bounds"):
        result = tune(source, space, **problem)
    assert statuses(result, "LIMIT") == {"99u": "ok", "100u": "wrong"}
    assert "[bounds]" in result.trials[1].message
    assert tuned(source, arguments={"x": x}) == {"LIMIT": "99u"}


def test_candidates_are_held_to_a_profile(shader):
    with check(profile="gles3.1", only=()):
        result = tune(shader, {"WG": [64, 256]}, **PROBLEM)
        assert tuned(shader, arguments=PROBLEM["arguments"]) == {"WG": 64}
    assert statuses(result, "WG") == {64: "ok", 256: "refused"}


@pytest.mark.slow
def test_a_log_of_the_first_release_resumes_but_crowns_nobody_unseen(shader, monkeypatch):
    monkeypatch.setattr(gcrun.bench.tuning.search, "digest", lambda _, data: data)
    log = gcrun.toolchain.cache_dir() / "trials" / "753560e37731f922d107e91a1cd0dc30.jsonl"
    log.parent.mkdir()
    with log.open("w") as file:
        for size, status, seconds in ((16, "ok", 1e-9), (32, "wrong", None), (64, "ok", 1.0)):
            trial = {"params": {"WG": size}, "status": status, "seconds": seconds}
            task = {"params": {"WG": size}, "groups": [-(-N // size), 1, 1]}
            line = {"version": 1, "task": task, "trial": trial, "final": True, "timeout": 60.0}
            file.write("\n" + json.dumps(line))
    new = []
    result = tune(shader, {"WG": [16, 32, 64]}, **PROBLEM, progress=lambda *step: new.append(step))
    assert (new, result.trials[1].seconds) == ([], 1.0)
    assert statuses(result, "WG") == {16: "wrong", 32: "ok", 64: "ok"}
    key = ShaderCode(shader, None, ()).key(gcrun.device().info, PROBLEM["arguments"])
    assert key.shader_hash.startswith("dbcc0652673efb18")


@pytest.mark.slow
def test_on_a_dask_cluster(shader):
    distributed = pytest.importorskip("distributed")
    options = {
        "processes": False,
        "dashboard_address": None,
        "protocol": "tcp",
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        result = tune(
            shader, {"WG": [16, 32, 2**16]}, **PROBLEM, scheduler=cluster.scheduler_address
        )
    assert not executors._dask_processes
    assert statuses(result, "WG") == {16: "wrong", 32: "ok", 2**16: "refused"}
    assert tuned(shader, arguments=PROBLEM["arguments"]) == {"WG": 32}
