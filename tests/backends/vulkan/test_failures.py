"""A driver that is missing, limited, loses its device or never finishes, each in a new process."""

import shutil
import subprocess
from pathlib import Path

import pytest

from gcrun.backends import waiting
from gcrun.core.errors import GCError

LOAD = """
import ctypes, sys, threading, time
import numpy as np
import gcrun
from gcrun import toolchain
from gcrun.backends.vulkan import backend

path, name = sys.argv[1:]
faulty, real = ctypes.CDLL(path), ctypes.CDLL(toolchain.vulkan_loader())
lookup = ctypes.cast(real.vkGetInstanceProcAddr, ctypes.c_void_p)
ctypes.c_void_p.in_dll(faulty, "real_lookup").value = lookup.value
toolchain.vulkan_loader = lambda: path
backend.CLOSE_TIMEOUT = 0.1
fault = ctypes.c_int.in_dll(faulty, name)
"""

FAULT = """
ticks = []
def tick():
    while True:
        time.sleep(0.001)
        ticks.append(None)

x = gcrun.tensor(np.uint32([1]), device="vulkan")
x.device.sync()
sys.setswitchinterval(100)  # from here on, only a call that lets go of the GIL lets others run
threading.Thread(target=tick, daemon=True).start()
fault.value = 1
for _ in range(2):
    try:
        x.write(np.uint32([2]))
        x.numpy()
    except gcrun.DeviceLostError as error:
        seen = len(ticks)
        print(error)
print(seen)
x.device.close()
fault.value = 0
print(gcrun.tensor(np.uint32([3]), device="vulkan").numpy())
"""

MANY_TENSORS = """
device, one = gcrun.device("vulkan"), np.uint32([1])
tensors = [gcrun.tensor(one * index, device=device) for index in range(100_000)]
assert all(tensors[index].numpy()[0] == index for index in range(0, 100_000, 997))
large = gcrun.tensor(np.zeros(1 << 26, np.uint8), device=device)
print(fault.value)
large.free()
device.trim()
print(fault.value)
device.close()
print(fault.value)
"""

NOT_COHERENT = """
fault.value = 1
device = gcrun.device("vulkan")
data = np.arange(100_001, dtype=np.uint32)
x = gcrun.tensor(data, device=device)
gcrun.Kernel(SOURCE, device=device)[3](x=x)
data[:3] += 1
assert (x.numpy() == data).all()

backend = device.internal.backend
buffer, out = backend.allocate(256), np.empty(8, np.uint8)
backend.write(buffer, 0, np.full(8, 7, np.uint8))  # whole words go by way of the device
backend.write(buffer, 3, np.uint8([9]))
backend.read(buffer, 0, out)
print(out)
"""


@pytest.fixture(scope="module")
def faulty_loader(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler to build the faulty loader")
    library = tmp_path_factory.mktemp("loader") / "libfaulty.so"
    source = Path(__file__).with_name("faulty_loader.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("lose_submits", "ErrorDeviceLost"),
        ("lose_waits", "ErrorDeviceLost"),
        ("never_finish", "did not finish its work within 0.5 s"),
    ],
)
@pytest.mark.slow
def test_a_failing_device_is_an_error_and_opens_again(python, faulty_loader, fault, cause):
    done = python("-c", LOAD + FAULT, faulty_loader, fault, GCRUN_TIMEOUT="0.5")
    assert done.returncode == 0, done.stderr
    first, second, ticks, fresh = done.stdout.splitlines()
    assert cause in first
    assert "was lost earlier" in second
    assert fresh == "[3]"
    if fault == "never_finish":
        assert int(ticks) > 0, "the wait held the GIL"


@pytest.mark.slow
def test_many_small_tensors_fit_a_driver_that_allows_4096_allocations(python, faulty_loader):
    done = python("-c", LOAD + MANY_TENSORS, faulty_loader, "allocations")
    assert done.returncode == 0, done.stderr
    full, trimmed, closed = map(int, done.stdout.split())
    assert 1 < full < 20
    assert (trimmed, closed) == (full - 1, 0)


def test_memory_that_is_not_coherent_is_flushed_and_invalidated(
    python, faulty_loader, increment_source
):
    code = f"SOURCE = {increment_source!r}" + LOAD + NOT_COHERENT
    done = python("-c", code, faulty_loader, "not_coherent")
    assert done.stdout == "[7 7 7 9 7 7 7 7]\n", done.stderr


def test_a_missing_driver_is_named_with_its_cure(python, tmp_path):
    nowhere = str(tmp_path / "none.json")
    code = "import gcrun; gcrun.device('vulkan')"
    done = python("-c", code, VK_DRIVER_FILES=nowhere, VK_ICD_FILENAMES=nowhere)
    assert "UnsupportedError: there is no device 'vulkan'" in done.stderr
    assert f"VK_DRIVER_FILES allows only {nowhere}" in done.stderr
    assert "mesa-vulkan-drivers" in done.stderr


@pytest.mark.parametrize(("text", "seconds"), [("", 600), ("0", float("inf")), (" 2.5 ", 2.5)])
def test_the_timeout_comes_from_the_environment(monkeypatch, text, seconds):
    monkeypatch.setenv("GCRUN_TIMEOUT", text)
    assert waiting.timeout() == seconds


@pytest.mark.parametrize("text", ["-1", "nan", "10s"])
def test_a_bad_timeout_is_refused(monkeypatch, text):
    monkeypatch.setenv("GCRUN_TIMEOUT", text)
    with pytest.raises(GCError, match="GCRUN_TIMEOUT must be a number"):
        waiting.timeout()
