"""A benchmark's result, and a run's results in Google Benchmark's JSON schema."""

from __future__ import annotations

import dataclasses
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass

from gcrun.backends.info import DeviceInfo
from gcrun.bench.peaks import Ceilings
from gcrun.bench.timing import Timing
from gcrun.testing.context import run_context

VERSION = 1


@dataclass(frozen=True)
class Result:
    """`operations` and `bytes` are what one run needs at the least. `verdict` is "ok",
    "unchecked", or with no timing "wrong" or "error"."""

    op: str
    data_type: str
    shape: str
    operations: float = 0
    bytes: float = 0
    variant: str = ""
    verdict: str = "ok"
    timing: Timing | None = None
    message: str = ""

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
        arithmetic = {
            "f16": max(ceilings.f16_matrix or 0, ceilings.f32 or 0),
            "u8": max(ceilings.int8_matrix or 0, ceilings.f32 or 0),
        }.get(self.data_type, ceilings.f32)
        limits = (
            (self.operation_rate, arithmetic, "arithmetic"),
            (self.byte_rate, ceilings.bandwidth, "bandwidth"),
        )
        return max(((rate / top, name) for rate, top, name in limits if rate and top), default=None)


def as_json(
    results: Sequence[Result], info: DeviceInfo, ceilings: Ceilings | None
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
    return {"version": VERSION, "context": context, "benchmarks": entries}


def _entry(index: int, result: Result, ceilings: Ceilings | None) -> dict[str, object]:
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
        return entry | {"error_occurred": True, "error_message": result.message}
    share = result.share(ceilings)
    figures = {
        "iterations": timing.repeats * len(timing.samples),
        "real_time": timing.median * 1e9,
        "cpu_time": timing.cpu * 1e9,
        "gpu_time": timing.median * 1e9 if timing.on_device else None,
        "wall_time": timing.wall * 1e9,
        "spread": timing.spread,
        "flops_per_second": result.operation_rate or None,
        "bytes_per_second": result.byte_rate or None,
        "ceiling_share": share and share[0],
    }
    return entry | {name: value for name, value in figures.items() if value is not None}
