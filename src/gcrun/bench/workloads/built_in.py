"""The benchmarks of gcrun's own operators, as lists to run."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.runs import Benchmark, Prepared
from gcrun.bench.workloads import operators
from gcrun.bench.workloads.products import GemmWorkload, variant_names
from gcrun.bench.workloads.shapes import GemmSpec, gemm_type, parse_extents
from gcrun.core.dtypes import as_data_type
from gcrun.core.errors import GCError
from gcrun.runtime.device import Device

PRODUCTS = {"gemm": ("f32", "f16"), "gemmlowp": ("u8",)}
USUAL_TYPES = {
    "gemm": PRODUCTS["gemm"],
    **{name: family.types for name, family in operators.FAMILIES.items()},
    "gemmlowp": PRODUCTS["gemmlowp"],
}


def chosen_ops(names: Sequence[str]) -> list[str]:
    for name in set(names) - {*USUAL_TYPES, "all"}:
        raise GCError(f"{name!r} is not a benchmark; choose from all, {', '.join(USUAL_TYPES)}")
    return list(USUAL_TYPES if "all" in names else dict.fromkeys(names))


def check_types(op: str, types: Sequence[str]) -> None:
    for kind in types:
        if as_data_type(gemm_type(kind)).is_float != (op == "gemm"):
            raise GCError(
                f"--op gemm takes f32, f16 or bf16, and --op gemmlowp 8-bit types; not {kind}"
            )


def default_square(device: Device) -> str:
    return "2048x2048x2048" if device.info.is_gpu else "256x256x256"


def of_operator(
    device: Device, op: str, shapes: Sequence[str], types: Sequence[str]
) -> Iterator[Benchmark]:
    for extents in [*map(parse_extents, shapes)] or [operators.default_shape(device, op)]:
        for kind in types:
            named = BenchResult(op, kind, "x".join(map(str, extents)))
            yield Benchmark(named, functools.partial(operators.prepare, op, extents, kind))


def of_products(
    device: Device, specs: Sequence[GemmSpec], variants: Sequence[str], against: str | None
) -> Iterator[Benchmark]:
    """With each of `variants` that can run it, or "all"; with none, the one that GEMM chooses.

    `against` names the variant that is their baseline, or is "default".
    """
    workload = functools.lru_cache(1)(GemmWorkload)

    def benchmark(spec: GemmSpec, variant: str | None, op: str) -> Benchmark:
        def prepare(opened: Device) -> Prepared:
            return workload(opened, spec).prepare(variant, op)

        return Benchmark(BenchResult(op, spec.dtype, spec.shape, variant=variant or ""), prepare)

    offered = {spec: variant_names(device, spec) for spec in specs}
    known = dict.fromkeys(name for names in offered.values() for name in names)
    for name in ({*variants} - {"all"} | {against} - {None, "default"}) - {*known}:
        raise GCError(
            f"{device.info.id} has no such variant as {name!r}; it has {', '.join(known)}"
        )
    several = "all" in variants or len(variants) > 1
    for spec, names in offered.items():
        baseline = None
        if against:
            forced = None if against == "default" else against
            baseline = benchmark(spec, forced, f"{spec.op}:against")
        asked = [name for name in names if name in variants or "all" in variants]
        for name in asked if variants else [None]:
            op = f"{spec.op}:{name}" if several else spec.op
            yield benchmark(spec, name, op)._replace(against=baseline)
