"""Planted bugs and their correct twins. BUG picks which, and `// here` marks the line to blame."""

import re
from pathlib import Path

import numpy as np
import pytest

import gcrun
from gcrun.testing import check
from gcrun.testing.checks import CheckError

GALLERY = Path(__file__).parent / "gallery"
N = 41

# name: the check, the buffer, the element where it is certain, and the diagnosis
BUGS = {
    "write_past_end": ("bounds", "y", N, r"writes y\[41\] out of bounds: y has 41 elements"),
    "read_past_end": ("bounds", "x", N, r"reads x\[41\] out of bounds"),
    "read_before_start": ("bounds", "x", -1, r"reads x\[-1\] out of bounds"),
    "shared_overrun": ("bounds", "tile", 32, r"writes tile\[32\] out of bounds: tile has 32"),
    "local_overrun": ("bounds", "weights", 3, r"reads weights\[3\] out of bounds"),
    "tail_unwritten": ("unwritten", "y", 40, r"y\[40\] is never written \(4 of 164 bytes"),
    "output_accumulated": ("uninitialized", "y", 0, r"y\[0\] depends on memory that nobody"),
    "sum_not_cleared": ("uninitialized", "sum", None, r"y\[0\] depends on sum, which is read"),
    "shared_not_cleared": ("uninitialized", "tile", 9, r"y\[32\] depends on tile\[9\]"),
    "missing_barrier": ("races", "tile", None, r"race on shared memory.*no barrier\(\) between"),
    "histogram_read_early": ("races", "bins", None, r"race on shared memory.*atomically"),
    "return_before_barrier": ("races", None, None, r"not all invocations.*reach each barrier"),
    "lost_update": ("races", "y", 0, r"race on a buffer.* y\[0\]"),
    "mediump_square": ("mediump", None, None, r"reaches 9\d{4}; a phone may hold it in 16 bits"),
    "mediump_index": ("mediump", None, None, r"mediump int reaches \d{5}; a phone"),
    "long_loop": ("loops", None, None, r"cut short.*65535 iterations"),
    "clock_seeded": ("repeatable", "y", None, r"differs between runs on the same input"),
    "pow_negative_base": ("undefined", "y", 0, r"y\[0\] depends on an undefined result: pow"),
    "division_by_zero": ("undefined", "y", 7, r"y\[7\] depends on an undefined result"),
    "negative_to_uint": ("undefined", None, None, r"an index depends on an undefined result"),
    "missing_return": ("undefined", "y", 0, r"y\[0\] depends on an undefined result"),
    "minimum_from_nothing": ("uninitialized", "least", None, r"y\[0\] depends on least"),
    "shuffle_past_subgroup": ("undefined", "y", None, r"with subgroups of .*8, 32 or 64"),
    "subgroups_of_32": ("uninitialized", "sums", 1, r"on sums\[1\].*with subgroups of 64"),
    "barrier_in_turns": ("races", None, None, r"16 of 32 are at this one.*another round"),
    "lockstep_subgroup": ("races", "tile", 1, r"shared memory.*in the same subgroup"),
    "buffer_without_fence": ("races", "y", 1, r"no memoryBarrierBuffer\(\) before the barrier"),
    "flag_without_fence": ("races", "y", 1, r"in another workgroup, with nothing to put"),
    "half_overflow": ("nonfinite", None, None, r"infinit"),
}
# What the probes find too, where the simulator does not see the whole launch.
PROBED = [*BUGS][:15]


def launch(name, device, bug):
    path = GALLERY / f"{name}.comp"
    if "#extension" in path.read_text() and device.info.backend != "vulkan":
        device = gcrun.device("vulkan")
    kernel = gcrun.Kernel(path, defines={"BUG": str(bug).lower()}, device=device)
    arguments = {
        "x": np.arange(1, N + 1, dtype=np.float32),
        "y": np.zeros(N, kernel.dtype("y")),
        "n": N,
    }
    if name == "output_accumulated":
        arguments |= {"y": gcrun.GCTensor(gcrun.TensorInfo(N), device=device), "beta": 0.0}
        arguments["y"].allocate()
    kernel[2](**arguments)
    return np.asarray(arguments["y"])


@pytest.mark.filterwarnings("ignore:.*vary by themselves")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if n == "long_loop" else n for n in BUGS]
)
def test_the_bug_is_caught(gc_device, name):
    kind, buffer, element, diagnosis = BUGS[name]
    if name == "long_loop" and gc_device.internal.loop_cap is None:
        with check():
            assert launch(name, gc_device, True)[0] == 2000 * N * (N + 1) / 2
        return
    with pytest.raises(AssertionError, match=diagnosis) as caught, check(also="nonfinite"):
        launch(name, gc_device, True)
    finding = caught.value.findings[0]
    assert {each.check for each in caught.value.findings} == {kind}
    assert finding.buffer == buffer
    assert element in (None, finding.element)
    file, _, number = finding.line.rpartition(":")
    assert Path(file).read_text().splitlines()[int(number) - 1].strip() == finding.code
    assert finding.code.endswith("// here")


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize("name", PROBED)
def test_the_probes_catch_it_outside_the_sample(gc_device, name, without_simulator):
    kind, buffer, element, diagnosis = BUGS[name]
    with pytest.raises(CheckError, match=diagnosis) as caught, check(skip=["undefined", "layer"]):
        launch(name, gc_device, True)
    finding = caught.value.findings[0]
    assert (finding.check, finding.buffer) == (kind, buffer)
    assert element in (None, finding.element)


@pytest.mark.parametrize("name", BUGS)
def test_the_twin_is_not_flagged(gc_device, name):
    unchecked = launch(name, gc_device, False)
    with check(also="nonfinite") as report:
        np.testing.assert_array_equal(launch(name, gc_device, False), unchecked)
    assert report.passed
    assert report.launches == 1


def tiled_gemm(device, *faults):
    defines = {
        name: str(name in faults).lower() for name in ("NO_BOUNDS_CHECK", "NO_SECOND_BARRIER")
    }
    return gcrun.Kernel(GALLERY / "tiled_gemm.comp", defines=defines, device=device)


def product(kernel, a, b):
    (m, k), n = a.shape, b.shape[1]
    c = np.zeros((m, n), np.float32)
    kernel[-(-n // 16), -(-m // 16)](a=a, b=b, c=c, m=m, n=n, k=k)
    return c


def test_a_tiled_gemm_needs_its_bounds_check(gc_device, gc_rng):
    a, b = (gc_rng.integers(-4, 5, shape).astype(np.float32) for shape in ((2, 8), (8, 5)))
    kernel = tiled_gemm(gc_device)
    with check() as report:  # which surrounds the inputs with NaN
        for _ in range(20):
            np.testing.assert_array_equal(product(kernel, a, b), a @ b)
    assert report.passed
    with pytest.raises(CheckError, match=re.escape("reads a[16] and on to")), check():
        product(tiled_gemm(gc_device, "NO_BOUNDS_CHECK"), a, b)


@pytest.mark.nightly_on_gles
def test_a_tiled_gemm_needs_its_second_barrier(gc_device, gc_rng):
    a, b = (gc_rng.integers(-4, 5, shape).astype(np.float32) for shape in ((20, 48), (48, 20)))
    with check():
        np.testing.assert_array_equal(product(tiled_gemm(gc_device), a, b), a @ b)
    with (
        pytest.raises(CheckError, match=r"race on shared memory.*(left|right)\[\d+\]\[\d+\]"),
        check(),
    ):
        product(tiled_gemm(gc_device, "NO_SECOND_BARRIER"), a, b)
