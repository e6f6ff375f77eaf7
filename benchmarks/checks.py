"""What `check()` costs for a tiled GEMM, in CPU seconds and memory.

python benchmarks/checks.py

Each row is a new process with a shader that no cache has seen. A launch of 128^3 is checked on the
simulator, and then as it is without one: by probes and the validation layer. Of a launch of 4096^3,
only the simulator's sample is run, since a software driver would take many minutes over the rest.
"""

import contextlib
import os
import random
import resource
import subprocess
import sys
from unittest import mock

import numpy as np

import gcrun
from gcrun.runtime.launch import Work, hook
from gcrun.testing import check
from gcrun.testing.checks import CHECKS, layer_process, simulation
from gcrun.testing.checks.sandbox import Sandbox
from gcrun.testing.checks.simulated import Simulated

GEMM = """#version 450
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform P { uint n; };
shared float left[16][16], right[16][16];
void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
    float sum = START;
    for (uint k = 0; k < n; k += 16) {
        left[y][x] = a[row * n + k + x];
        right[y][x] = b[(k + y) * n + column];
        barrier();
        for (uint i = 0; i < 16; i++) sum += left[y][i] * right[i][x];
        barrier();
    }
    c[row * n + column] = sum;
}"""
ROWS = {"probes": 128, "simulator": 128, "sample": 4096}


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def simulate_only(device: gcrun.Device, work: Work, _: object) -> None:
    simulated = Simulated(Sandbox(device, work.launches[0], {}), frozenset(CHECKS), ())
    assert simulated.workgroups and not any([*simulated.findings(each)] for each in CHECKS)
    print(*simulated.notes, file=sys.stderr)


def measure(row: str) -> None:
    n = ROWS[row]
    kernel = gcrun.Kernel(GEMM, defines={"START": random.random()})
    a, b, c = (gcrun.tensor(np.ones((n, n), np.float32)) for _ in range(3))
    kernel.build()
    start = cpu_seconds()
    with contextlib.ExitStack() as stack:
        if row == "probes":
            refusal = gcrun.UnsupportedError("it is left out")
            stack.enter_context(mock.patch.object(simulation, "_program", side_effect=refusal))
        if row == "sample":
            stack.callback(hook.reset, hook.set(simulate_only))
        else:
            stack.enter_context(check(skip=["undefined"] * (row == "probes")))
        kernel[n // 16, n // 16](a=a, b=b, c=c, n=n)
    layer_process.client_for(kernel.device).close()  # so that its time is counted
    print(cpu_seconds() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main() -> None:
    print(gcrun.device().info)
    seconds = {}
    for row, n in ROWS.items():
        output = subprocess.check_output([sys.executable, __file__, row])
        seconds[row], mebibytes = map(float, output.split())
        print(f"{n:>4}^3  {row:10}{seconds[row]:6.2f} s{mebibytes:7.0f} MiB", flush=True)
    print(f"simulator over probes: {seconds['simulator'] / seconds['probes']:.2f} (at most 1)")
    print("the sample's targets: under 10 s and 2048 MiB")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
