"""A benchmark's result, and a run's results in Google Benchmark's JSON schema."""

from __future__ import annotations

import dataclasses
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.backends.info import DeviceInfo
from gcrun.bench.timing import calibration
from gcrun.bench.timing.calibration import Calibration
from gcrun.bench.timing.noise import Change
from gcrun.bench.timing.peaks import Ceilings
from gcrun.bench.timing.sampling import Timing
from gcrun.testing.context import run_context

VERSION = 1
# Why a result can be above each ceiling.
ABOVE_CEILING = {
    "arithmetic": "the work uses faster instructions than the probe, such as F16, 8-bit or matrix "
    "ones, or the device was slower while the ceiling was measured",
    "bandwidth": "the data stays in a cache, or the work touches only part of its buffers",
}


@dataclass(frozen=True)
class BenchResult:
    """`operations` and `bytes` are what one run needs at the least. `verdict` is "ok",
    "unchecked", or with no timing "wrong" or "error". `uncertainty` is that of the median, after
    any calibration."""

    op: str
    data_type: str
    shape: str
    operations: float = 0
    bytes: float = 0
    variant: str = ""
    verdict: str = "ok"
    timing: Timing | None = None
    message: str = ""
    split: bool = False
    uncertainty: float | None = None
    calibration: Calibration | None = None

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.op, self.data_type, self.shape)))

    @property
    def operation_rate(self) -> float:
        return self.operations / self.timing.median if self.timing else 0

    @property
    def byte_rate(self) -> float:
        return self.bytes / self.timing.median if self.timing else 0

    def share(self, ceilings: Ceilings | None) -> tuple[float, str] | None:
        """How near the result comes to the ceiling that it is nearest to, and which that is."""
        if ceilings is None or self.timing is None:
            return None
        on_matrix_units = {
            "f16": ceilings.f16_matrix,
            "bf16": ceilings.f16_matrix,
            "f32": self.split and (ceilings.f16_matrix or 0) / 3,  # as three F16 products
            "": 0,  # a user's shader, of whose types nothing is known
        }.get(self.data_type, ceilings.int8_matrix)
        arithmetic = max(on_matrix_units or 0, ceilings.f32 or 0)
        limits = (
            (self.operation_rate, arithmetic, "arithmetic"),
            (self.byte_rate, ceilings.bandwidth, "bandwidth"),
        )
        return max(((rate / top, name) for rate, top, name in limits if rate and top), default=None)


def as_json(
    results: Sequence[BenchResult],
    info: DeviceInfo,
    ceilings: Ceilings | None,
    changes: Sequence[Change] = (),
) -> dict[str, object]:
    context = {
        **run_context(info),
        "host_name": platform.node(),
        "executable": "gcrun bench",
        "num_cpus": os.cpu_count(),
        "json_schema_version": 1,
        "ceilings": ceilings and dataclasses.asdict(ceilings),
    }
    entries = [_entry(index, result, ceilings) for index, result in enumerate(results)]
    compared = {"changes": [change._asdict() for change in changes]} if changes else {}
    return {"version": VERSION, "context": context, "benchmarks": entries, **compared}


def _entry(index: int, result: BenchResult, ceilings: Ceilings | None) -> dict[str, object]:
    entry: dict[str, object] = {
        "name": result.name,
        "family_index": index,
        "per_family_instance_index": 0,
        "run_name": result.name,
        "run_type": "iteration",
        "repetitions": 1,
        "repetition_index": 0,
        "threads": 1,
        "time_unit": "ns",
        "label": result.variant,
        "verdict": result.verdict,
    }
    timing = result.timing
    if timing is None:
        times = {"iterations": 0, "real_time": 0, "cpu_time": 0}  # as Google Benchmark writes
        return entry | times | {"error_occurred": True, "error_message": result.message}
    share, fixed = result.share(ceilings), result.calibration
    figures = {
        "iterations": timing.repeats * len(timing.samples),
        "real_time": timing.median * 1e9,
        "cpu_time": timing.cpu * 1e9,
        "gpu_time": timing.median * 1e9 if timing.on_device else None,
        "wall_time": timing.wall * 1e9,
        "spread": timing.spread,
        "uncertainty": result.uncertainty,
        "calibration": fixed and {"version": calibration.VERSION, **fixed._asdict()},
        "flops_per_second": result.operation_rate or None,
        "bytes_per_second": result.byte_rate or None,
        "ceiling_share": share and share[0],
        "ceiling_note": ABOVE_CEILING[share[1]] if share and share[0] > 1 else None,
    }
    return entry | {name: value for name, value in figures.items() if value is not None}
