"""The plugin, as another project sees it: each test runs pytest in a process of its own."""

import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import gcrun


@pytest.fixture
def project(tmp_path):
    def run(source, *arguments, ini=""):
        (tmp_path / "pytest.ini").write_text(f"[pytest]\n{ini}\n")
        (tmp_path / "test_it.py").write_text("import pytest\n" + textwrap.dedent(source))
        plugins = ["-p", "gcrun.testing.plugin", *(["-p", "xdist.plugin"] * ("-n2" in arguments))]
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
        environment.pop("GCRUN_DEVICE", None)
        command = [sys.executable, "-m", "pytest", "-rA", *plugins, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    return run


def passed(output):
    return sorted(re.findall(r"^PASSED \S+::(\S+)", output, re.MULTILINE))


def test_an_unrelated_run_is_left_alone(project):
    output = project("""
        import sys

        @pytest.mark.nightly
        def test_theirs():
            assert not {"numpy", "gcrun.core", "gcrun.runtime"} & set(sys.modules)
    """)
    assert passed(output) == ["test_theirs"]
    assert "gcrun:" not in output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((), ["test_plain", "test_rows[n=1]", "test_rows[n=3]"]),
        (("--gc-mode=nightly",), ["test_rows[n=2]", "test_rows[n=3]", "test_slow"]),
        (("--gc-mode=disabled",), ["test_off"]),
    ],
)
def test_modes(project, arguments, expected):
    source = """
        from gcrun.testing import make

        rows = make("n", 1) + make("n", 2).with_mode("nightly") + make("n", 3).with_mode("all")

        @rows.parametrize()
        def test_rows(n): pass
        def test_plain(gc_seed): pass
        @pytest.mark.nightly
        def test_slow(gc_seed): pass
        @pytest.mark.disabled
        def test_off(gc_seed): pass
    """
    assert passed(project(source, *arguments)) == expected


DEVICE_TESTS = """
    import gcrun

    @pytest.mark.parametrize("again", [0, 1])
    def test_default(gc_device, again):
        assert gcrun.device() is gc_device
        gc_device.close()

    @pytest.mark.gc_requires("noSuchFeature")
    def test_feature(gc_device):
        assert False
"""


def test_a_device_from_the_settings_may_be_missing(project):
    info = gcrun.devices()[-1]
    output = project(DEVICE_TESTS, ini=f"gc_devices = {info.id} vulkan:99")
    assert passed(output) == [f"test_default[{info.id}-{again}]" for again in (0, 1)]
    assert "2 passed, 4 skipped" in output
    assert "lacks noSuchFeature" in output
    assert "there is no device 'vulkan:99'" in output
    assert output.index(f"gcrun: {info}") < output.index("test_it.py")


def test_a_device_from_the_command_line_must_be_there(project):
    output = project(DEVICE_TESTS, "--gc-device=vulkan:99", ini="gc_devices = vulkan:99")
    assert "3 errors" in output
    assert "The devices are" in output


@pytest.mark.slow
def test_a_failure_shows_its_seed_and_saves_its_arrays(project, tmp_path):
    source = """
        from gcrun.testing import validate

        def test_wrong(gc_rng):
            x = gc_rng.random(4)
            validate(x + 1, x)
    """
    output = project(source, "--gc-seed=random", "--gc-save=first")
    project(source, re.search(r"seed: (--gc-seed=\d+)", output)[1], "--gc-save=second")
    first, second = (np.load(next(tmp_path.glob(f"{run}/*.npz"))) for run in ("first", "second"))
    assert np.array_equal(first["x"], second["x"])
    assert np.array_equal(first["x"], first["reference"])


@pytest.mark.slow
def test_xdist_workers_share_the_seed(project, tmp_path):
    pytest.importorskip("xdist")
    source = """
        @pytest.mark.parametrize("n", range(4))
        def test_seed(gc_device, gc_seed, worker_id, n):
            open(f"seed-{gc_seed}-{worker_id}", "w").close()
    """
    output = project(source, "-n2", "--gc-seed=random")
    assert "4 passed" in output
    assert re.search(r"^gcrun: (vulkan|gles):\d", output, re.MULTILINE)
    _, seeds, workers = zip(
        *(path.name.split("-") for path in tmp_path.glob("seed-*")), strict=True
    )
    assert (len(set(seeds)), len(set(workers))) == (1, 2)


SCRIPT = """[compute shader]
#version 310 es
layout(local_size_x = 256) in;
layout(std430, binding = 0) buffer X { int x[]; };
void main() { if (gl_LocalInvocationID.x == 0u) x[0] += 1; }

[test]
ssbo 0 subdata int 0 41
compute 1 1 1
probe ssbo int 0 0 == 42
"""


@pytest.mark.slow
def test_scripts_are_tests_on_request(project, tmp_path):
    (tmp_path / "right.shader_test").write_text(SCRIPT)
    (tmp_path / "wrong.vkscript").write_text(SCRIPT.replace("42", "43"))
    (tmp_path / "exotic.shader_test").write_text(f"[require]\nnoSuchFeature\n{SCRIPT}")
    (tmp_path / "graphics.amber").write_text("#!amber\nSHADER vertex v PASSTHROUGH")
    assert "no tests ran" in project("")
    output = project("", "--gc-scripts")
    assert "1 failed, 1 passed, 2 skipped" in output
    assert "wrong.vkscript:10" in output
    output = project("", "right.shader_test", "--gc-profile=gles3.1", ini="gc_scripts = true")
    assert "1 failed" in output
    assert "over the limit of 128" in output


@pytest.mark.slow
def test_one_switch_checks_every_launch(project):
    source = """
        import gcrun, numpy as np

        HALF = '''#version 310 es
        layout(local_size_x = 4) in;
        layout(std430, binding = 0) writeonly buffer X { int x[]; };
        void main() { x[gl_GlobalInvocationID.x] = 0; }'''

        def test_half(gc_device):
            gcrun.Kernel(HALF)[1](x=np.zeros(8, np.int32))

        @pytest.mark.gc_unchecked
        def test_on_purpose(gc_device):
            test_half(gc_device)
    """
    assert "2 passed" in project(source, "--gc-profile=gles3.1")
    output = project(source, "--gc-check")
    assert "1 failed, 1 passed" in output
    assert passed(output) == ["test_on_purpose[default]"]


@pytest.mark.slow
def test_the_run_ends_with_what_the_layer_could_not_watch(project, monkeypatch):
    monkeypatch.setenv("VK_LAYER_GPUAV_DESCRIPTOR_CHECKS", "0")
    source = """
        import numpy as np, gcrun

        def test_step(gc_device):
            source = '''#version 450
                layout(local_size_x = 128) in;
                buffer X { uint x; };
                void main() { if (gl_GlobalInvocationID.x == 0) x++; }'''
            x = np.uint32([1])
            gcrun.Kernel(source)[20000](x=x)  # too large to simulate whole
            assert x == 2
    """
    output = project(source, "--gc-check")
    assert "1 passed" in output
    assert "gcrun: bounds were checked without the layer, as it cannot be loaded" in output


def test_devices_that_no_test_takes_are_pointed_out(project):
    output = project("def test_plain(): pass", "--gc-device", "sim:amd")
    assert "no test takes the gc_device fixture" in output


def test_a_bad_seed_is_a_usage_error(project):
    assert "--gc-seed takes a whole number" in project("", "--gc-seed=-1")


SIGN = """#version 450
layout(binding = 0) buffer Y { float y[]; };
void main() {
    if (y[0] > 0)
        y[0] = 1;
    else if (y[0] < 0)
        y[0] = -1;
    else
        y[0] = log(y[0]);
}"""
SIGN_TESTS = """
    import gcrun, numpy as np

    @pytest.mark.parametrize("value", [5, -5])
    def test_sign(gc_device, value):
        gcrun.Kernel("sign.comp")[1](y=np.float32([value]))
        gcrun.ops.add(np.float32([1]), 1)
"""


@pytest.mark.parametrize("workers", [(), pytest.param(("-n2",), marks=pytest.mark.nightly)])
def test_coverage_adds_up_over_tests_and_devices(project, tmp_path, workers):
    (tmp_path / "sign.comp").write_text(SIGN)
    output = project(SIGN_TESTS, "--gc-cov", "--gc-check", "--gc-device=sim:amd,vulkan", *workers)
    assert len(passed(output)) == 4
    assert re.search(r"\nsign.comp +5/6 83% +3/4 75% +9, a branch of 6\nLCOV written", output)
    rows = (tmp_path / "gcrun.lcov").read_text().split()
    assert rows[1] == f"SF:{tmp_path / 'sign.comp'}"
    assert {"DA:4,4", "DA:5,2", "DA:9,0", "BRDA:6,0,0,2", "BRDA:6,0,1,0", "LH:5"} <= {*rows}
    assert rows.count("end_of_record") == 1


def test_checks_are_refined_by_options_and_markers(project, tmp_path):
    (tmp_path / "sign.comp").write_text(SIGN)
    source = """
        import gcrun, numpy as np

        def test_waived(gc_device):
            gcrun.Kernel("sign.comp")[1](y=np.float32([0]))

        @pytest.mark.gc_check(ignore={})
        def test_strict(gc_device):
            test_waived(gc_device)
    """
    output = project(source, "--gc-check", "--gc-ignore=undefined=sign.comp:9", "--gc-device=sim")
    assert passed(output) == ["test_waived[sim]"]
    assert "gcrun: 1 finding was waived" in output
