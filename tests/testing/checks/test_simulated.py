"""What `check` does with the simulator: subgroup sizes, samples, waivers and optional checks."""

import math

import numpy as np
import pytest

import gcrun
from gcrun import GCError, GCWarning
from gcrun.backends.protocol import GridSize
from gcrun.bench.tuning.jobs import Checks
from gcrun.testing import CheckError, check
from gcrun.testing.checks import examination, reruns, simulation
from gcrun.testing.checks.sampling import sample

FRAME = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : enable
#extension GL_KHR_shader_subgroup_shuffle : enable
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Histogram { float y[]; };
shared vec4 quad;
void main() {
    uint i = gl_GlobalInvocationID.x;
    %s
}"""
LINE = 10


def launch(body, groups=1, **options):
    x = np.arange(64 * groups, dtype=np.float32)
    gcrun.Kernel(FRAME % body, **options)[groups](x=x, y=(y := np.zeros_like(x)))
    return y


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(simulation, "_FEW_INVOCATIONS", 64)
    monkeypatch.setattr(simulation, "_FIRST_INVOCATIONS", 64)
    monkeypatch.setattr(simulation, "MAX_WORK", 0)


def test_a_finding_names_the_subgroup_sizes():
    body = "y[i] = subgroupShuffleXor(x[i], 16);"
    with (
        pytest.raises(CheckError, match=r"with subgroups of (4 or )?8( or 16)? \[") as caught,
        check(),
    ):
        launch(body)
    assert caught.value.findings[0].subgroup_size <= 8
    with check() as report:
        launch(body, device="sim", subgroup_size=32)
    assert report.passed


def test_results_that_differ_between_sizes_are_a_note():
    with check() as report:
        launch("y[i] = subgroupAdd(x[i]);")
    assert report.passed
    assert ["or 64 differ" in note and "y[0]" in note for note in report.notes] == [True]


@pytest.mark.parametrize("grid", [(1000, 1, 1), (1, 50, 1), (40, 30, 1), (9, 8, 7), (2, 2, 2)])
def test_a_sample_has_the_corners_and_the_edges(grid):
    chosen = sample(GridSize(*grid), 40)
    assert [*chosen] == sorted(set(chosen))
    assert min(40, math.prod(grid)) <= len(chosen) <= 40
    taken = np.zeros(grid[::-1], bool)
    taken.flat[chosen] = True
    assert taken[np.ix_(*([0, side // 2, side - 1] for side in grid[::-1]))].all()


def test_a_sample_has_the_whole_edges_if_they_fit():
    taken = np.zeros((30, 40), bool)
    taken.flat[sample(GridSize(40, 30), 200)] = True
    assert taken[[0, -1]].all()
    assert taken[:, [0, -1]].all()
    assert taken.sum() == 200


def test_a_large_launch_reports_its_share(small_budget):
    with check(skip="layer") as report:
        launch("y[i] = x[i];", 100)
    assert (report.passed, report.simulated, report.workgroups, report.share) == (
        True,
        5,
        100,
        0.05,
    )
    assert report.notes == ["the simulator ran a sample of <shader>: 5 of 100 workgroups (5%)"]
    with pytest.raises(CheckError, match=r"y\[6399\] depends on an undefined"), check(skip="layer"):
        launch("y[i] = sqrt(6398.5 - x[i]);", 100)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y[i] = x[i == 2000 ? 9999 : i];", "bounds"),
        ("y[i == 2000 ? 4000 : i] += x[i];", "races"),
        ("float t; if (i != 2000) t = 1; y[i] = t;", "uninitialized"),
    ],
)
def test_a_fault_outside_the_sample_is_still_found(small_budget, body, kind):
    with pytest.raises(CheckError, match=rf"\[{kind}\]"), check(skip="layer"):
        launch(body, 100)


def test_the_probes_too_take_a_swizzle_for_its_components(small_budget):
    with check(skip="layer") as report:
        launch(
            "if (i % 64 == 0) quad.xy = vec2(1); barrier(); if (i % 64 == 1) quad.z = 1;"
            "vec2 v = quad.xy; y[i] = v.x;",
            100,
        )
    assert report.passed


def test_workgroups_that_wait_for_earlier_ones_are_sampled_from_the_start(small_budget):
    kernel = gcrun.Kernel("""#version 450
        layout(local_size_x = 32) in;
        layout(binding = 0) buffer F { uint flag[]; };
        void main() {
            uint g = gl_WorkGroupID.x;
            if (gl_LocalInvocationIndex > 0) return;
            while (g > 0 && atomicOr(flag[g - 1], 0) == 0) {}
            atomicExchange(flag[g], 1);
        }""")
    with check(only="undefined") as report:
        kernel[8](flag=np.zeros(8, np.uint32))
    assert (report.passed, report.simulated) == (True, 2)


def test_a_launch_that_cannot_end_never_reaches_the_device():
    with pytest.raises(CheckError, match=r"cannot end.*\[loops\]"), check():
        launch("while (x[i] >= 0) {} y[i] = 1;")


def test_a_shader_that_cannot_be_simulated_passes_with_a_note(without_simulator):
    with check(skip="layer") as report:
        launch("y[i] = x[i];")
    assert (report.passed, report.share) == (True, 0)
    assert ["OpNop" in note for note in report.notes] == [True]


@pytest.mark.parametrize(("option", "name"), [("only", "undefined"), ("also", "nonfinite")])
def test_but_not_a_check_that_was_asked_for_by_name(without_simulator, option, name):
    with (
        pytest.warns(GCWarning, match=f"{name} check.*OpNop"),
        check(skip="layer", **{option: name}) as report,
    ):
        launch("y[i] = x[i];")
    assert [*report.not_run] == [name]


def test_of_a_launch_with_long_loops_the_corners_are_finished(monkeypatch):
    monkeypatch.setattr(simulation, "TRIAL_STEPS", 1000)
    body = "float t = 0; for (int k = 0; k < 300; k++) t += 1; y[i] = sqrt(%d * t - x[i]);"
    with check(only="undefined") as report:
        launch(body % 22, 100)
    assert report.simulated == 2
    with pytest.raises(CheckError, match=r"y\[6336\] depends"), check(only="undefined"):
        launch(body % 21, 100)


def test_a_launch_that_was_simulated_whole_runs_once_on_the_device(monkeypatch):
    monkeypatch.setattr(reruns, "run_on_copies", None)
    monkeypatch.setattr(examination, "run_on_copies", None)
    with check() as report:
        launch("for (uint k = i; k < 64; k += 64) y[k] = x[k];", device="vulkan")
    assert report.passed


@pytest.mark.parametrize("place", ["y", "Histogram", LINE, f"<shader>:{LINE}", ["x", "y"]])
def test_a_finding_can_be_waived_for_a_buffer_or_a_line(place):
    with check(ignore={"races": place}) as report:
        launch("y[0] += x[i];")
    assert report.passed
    assert ([each.check for each in report.waived], report.notes) == (
        ["races"],
        ["1 finding was waived"],
    )


@pytest.mark.parametrize("ignore", [{"races": "x"}, {"races": LINE + 1}, {"bounds": "y"}])
def test_a_waiver_covers_nothing_else(ignore):
    with pytest.raises(CheckError, match="race"), check(ignore=ignore):
        launch("y[0] += x[i];")


def test_a_comment_on_either_line_waives_a_finding():
    body = "float root = sqrt(x[i] - 9); %s\n y[i] = root; %s"
    waiver = "// gcrun: ignore[races, undefined]"
    with check() as report:
        launch(body % (waiver, ""))
        launch(body % ("", "/* " + "long " * 50 + "*/ " + waiver))
    assert (len(report.waived), report.notes) == (2, ["2 findings were waived"])
    with pytest.raises(CheckError) as caught, check():  # the same code, with another comment
        launch(body % ("// gcrun: ignore[races]", ""))
    (finding,) = caught.value.findings
    assert (finding.line, finding.other_line) == (f"<shader>:{LINE}", f"<shader>:{LINE + 1}")
    assert finding.invocation == (0, 0, 0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"ignore": "races"}, "maps a check to buffers or lines"),
        ({"ignore": {"race": "y"}}, "Did you mean 'races'"),
        ({"ignore": {"races": None}}, "a buffer or a line, not for None"),
        ({"also": "nonfinit"}, "Did you mean 'nonfinite'"),
    ],
)
def test_a_bad_choice_is_refused(options, said):
    with pytest.raises(GCError, match=said):
        check(**options)


def test_the_tuner_takes_the_waivers_of_its_block():
    with check(only=["races", "undefined"], ignore={"races": 3}):
        assert Checks.in_force() == (("races", "undefined"), {"races": ("3",)}, None)


def test_infinities_are_reported_only_on_request():
    with check():
        launch("y[i] = exp(10 * x[i]);")
    with pytest.raises(CheckError, match=r"\[nonfinite\]"), check(also=["nonfinite"]):
        launch("y[i] = exp(10 * x[i]);")


def test_the_nan_of_an_undefined_result_is_reported_by_one_check():
    for options, name in (
        ({"also": "nonfinite"}, "undefined"),
        ({"only": "nonfinite"}, "nonfinite"),
    ):
        with pytest.raises(CheckError) as caught, check(**options):
            launch("y[i] = sqrt(x[i] - 1);")
        assert [each.check for each in caught.value.findings] == [name]


@pytest.mark.parametrize(
    ("body", "most"), [("atomicAdd(total, v);", 1e37), ("imageStore(half_, at, vec4(v));", 65504)]
)
def test_an_overflow_in_memory_is_nonfinite(body, most):
    source = f"""#version 450
        #extension GL_EXT_shader_atomic_float : require
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer T {{ float total, v; }};
        layout(binding = 1, r16f) uniform image2D half_;
        void main() {{ ivec2 at = ivec2(gl_LocalInvocationID); {body} }}"""
    run, pixels = gcrun.Kernel(source, device="sim")[1], np.zeros((1, 8), np.float16)
    with check(only="nonfinite"):
        run(total=0.0, v=most, half_=pixels)
        run(total=0.0, v=np.inf, half_=pixels)
        with pytest.raises(CheckError, match="infinity is made from finite"):
            run(total=0.0, v=10.0 * most, half_=pixels)


def test_a_tensor_that_nobody_wrote_is_followed_through_a_maximum():
    kernel = gcrun.Kernel(FRAME % "y[i] = max(x[i], 5.0);")
    with (
        pytest.raises(CheckError, match=r"y\[0\] depends on .*nobody initialized, from x\[0\]"),
        check(),
    ):
        kernel[1](x=gcrun.empty(64, "f32"), y=np.zeros(64, np.float32))


@pytest.mark.parametrize("device", ["sim", "sim:mali", "vulkan"])
def test_packing_mediump_floats_fills_the_whole_word(request, device):
    if device == "vulkan":
        request.getfixturevalue("without_simulator")
    source = """#version 310 es
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Y { mediump vec4 v; highp uint y[]; };
        void main() { y[0] = packUnorm4x8(v); y[1] = packHalf2x16(v.xy); }"""
    with check():
        gcrun.Kernel(source, device=device)[1](v=np.ones(4, "f4"), y=(y := np.zeros(2, "u4")))
    assert y.tolist() == [0xFFFFFFFF, 0x3C003C00]
