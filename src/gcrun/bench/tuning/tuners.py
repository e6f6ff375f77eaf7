"""Tuning a user's shader, or the built-in GEMM."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gcrun.bench.tuning.executors import Devices, open_executor
from gcrun.bench.tuning.jobs import GemmJob, ShaderJob
from gcrun.bench.tuning.search import Candidate, Search, Settings, TuneResult
from gcrun.bench.tuning.space import candidates
from gcrun.bench.tuning.trials import Trial
from gcrun.bench.workloads.grids import Grid, Rule, launch_size
from gcrun.bench.workloads.shaders import ShaderCode, ShaderWorkload
from gcrun.bench.workloads.shapes import GemmSpec, gemm_options, gemm_spec, gemm_type
from gcrun.core.dtypes import DataTypeLike
from gcrun.core.errors import GCError
from gcrun.runtime import tunings
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.shader.compiler import Folders, ShaderSource
from gcrun.testing.validation.tolerances import Tolerance

DEFAULT_TIMEOUT = 60.0


def tune(
    source: ShaderSource,
    space: Mapping[str, object],
    *,
    arguments: Mapping[str, Any],
    expect: Mapping[str, Any],
    groups: Grid | None = None,
    invocations: Grid | None = None,
    tolerance: Tolerance | None = None,
    absolute_fallback: float = 0.0,
    restrictions: Rule | Iterable[Rule] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
    entry_point: str | None = None,
    language: str | None = None,
    device: Devices = None,
    scheduler: Any = None,
    budget: int | None = None,
    time_limit: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    resume: bool = True,
    progress: Callable[[Trial, int, int], object] | None = None,
) -> TuneResult:
    """Find the fastest values in `space` for a shader's defines and specialization constants.

    Each candidate is launched on a copy of `arguments`, and is timed only if the arrays named in
    `expect` then hold those values. The launch's size is given in `groups` or in `invocations`.
    These and `restrictions` may be expressions, such as "n / WG", or functions of a dictionary;
    both see the candidate and the scalar arguments.

    Without a `tolerance`, floats may be off by what another order of a sum explains, in proportion
    to the data. Inside `gcrun.testing.check()`, a candidate with findings is wrong.

    `budget` limits the new candidates and `time_limit` the seconds; `timeout` is for each
    candidate. `device` may be a list of like devices, and `scheduler` a Dask address or client.
    """
    settings = Settings(budget, time_limit, timeout, resume, progress)
    if not isinstance(expect, Mapping) or not expect:
        raise GCError("tuning needs the right answer, or a wrong candidate could win; pass expect")
    if not isinstance(tolerance, Tolerance | None):
        raise GCError(f"{tolerance!r} is not a tolerance; pass one from gcrun.testing")
    code = ShaderCode(source, defines, include_dirs, entry_point, language)
    workload = ShaderWorkload(code, arguments, expect, tolerance, absolute_fallback)
    sizer = launch_size(groups, invocations)
    found = candidates(space, restrictions, sizer, {**(defines or {}), **workload.arguments})
    for name in space:
        code.is_define(name)
    workload.check_expectation(candidate.params for candidate in found)
    job = ShaderJob(workload)
    with open_executor(device, scheduler) as executor:
        info, _ = executor.submit("survey", job).result()
        return Search(job, info, executor, settings).run(code.name, found)


def tuned(
    source: ShaderSource,
    *,
    arguments: Mapping[str, Any],
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
    entry_point: str | None = None,
    language: str | None = None,
    device: DeviceLike = None,
) -> dict[str, Any] | None:
    """What `tune` stored for this shader, device and driver and arguments of these sizes."""
    info = as_device(device).info
    key = ShaderCode(source, defines, include_dirs, entry_point, language).key(info, arguments)
    found = tunings.lookup(info, key.kernel, key.shader_hash, key.data_type, key.shape)
    return None if found is None else dict(found)


def tune_gemms(
    specs: Iterable[GemmSpec], device: Devices, scheduler: Any, settings: Settings
) -> Iterator[TuneResult]:
    """The same workers serve all products, and keep their pipelines from one to the next."""
    with open_executor(device, scheduler) as executor:
        for spec in specs:
            job = GemmJob(spec)
            info, tasks = executor.submit("survey", job).result()
            found = [Candidate(params, [params, code]) for params, code in tasks]
            yield Search(job, info, executor, settings).run(job.name, found)


def tune_gemm(
    shapes: Iterable[str | Sequence[int]],
    *,
    data_type: DataTypeLike = "f32",
    batch: int = 1,
    transpose_a: bool = False,
    transpose_b: bool = False,
    precision: str = "full",
    constant_b: bool = False,
    device: Devices = None,
    scheduler: Any = None,
    budget: int | None = None,
    time_limit: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    resume: bool = True,
    progress: Callable[[Trial, int, int], object] | None = None,
) -> list[TuneResult]:
    """Find and store the fastest GEMM for each (m, n, k) of `shapes`; `ops.gemm` then uses it.

    An 8-bit `data_type` tunes `ops.gemmlowp`. A dataset's row may have its own batch, transposes
    and type. The other options are those of `tune`; the budget and time limit are for each shape.
    """
    settings = Settings(budget, time_limit, timeout, resume, progress)
    if isinstance(shapes, str) or not isinstance(shapes, Iterable):
        raise GCError(
            f"tune_gemm takes a list of shapes, such as [(784, 128, 864)], not {shapes!r}"
        )
    options = gemm_options(batch, transpose_a, transpose_b, precision, constant_b)
    specs = [gemm_spec(shape, options | {"dtype": gemm_type(data_type)}) for shape in shapes]
    return list(tune_gemms(specs, device, scheduler, settings))
