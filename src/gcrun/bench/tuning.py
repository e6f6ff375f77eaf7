"""Tuning a user's shader, or the built-in GEMM."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gcrun.bench.executors import Devices, open_executor
from gcrun.bench.products import GemmShape, Product, gemm_shape, gemm_type
from gcrun.bench.results import Result
from gcrun.bench.search import Candidate, Search, Settings, TuneResult
from gcrun.bench.shaders import Code, ShaderJob
from gcrun.bench.space import Grid, Rule, candidates, launch_size
from gcrun.bench.trials import Job, Trial, identity
from gcrun.core.dtypes import DataTypeLike, as_data_type
from gcrun.core.errors import GCError
from gcrun.ops.matmul import selection, variants
from gcrun.runtime import tunings
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.shader.compiler import Folders, ShaderSource
from gcrun.testing.tolerances import Tolerance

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

    `budget` limits the new candidates and `time_limit` the seconds; `timeout` is for each
    candidate. `device` may be a list of like devices, and `scheduler` a Dask address or client.
    """
    settings = Settings(budget, time_limit, timeout, resume, progress)
    if not isinstance(expect, Mapping) or not expect:
        raise GCError("tuning needs the right answer, or a wrong candidate could win; pass expect")
    if not isinstance(tolerance, Tolerance | None):
        raise GCError(f"{tolerance!r} is not a tolerance; pass one from gcrun.testing")
    code = Code(source, defines, include_dirs)
    job = ShaderJob(code, arguments, expect, tolerance, absolute_fallback)
    sizer = launch_size(groups, invocations)
    found = candidates(space, restrictions, sizer, {**(defines or {}), **job.arguments})
    for name in space:
        code.is_define(name)
    with open_executor(device, scheduler) as executor:
        info, _ = executor.submit("survey", job).result()
        search = Search(job, code.key(info, job.arguments), job.fingerprint(), executor, settings)
        return search.run(code.name, found)


def tuned(
    source: ShaderSource,
    *,
    arguments: Mapping[str, Any],
    defines: Mapping[str, object] | None = None,
    include_dirs: Folders = (),
    device: DeviceLike = None,
) -> dict[str, Any] | None:
    """What `tune` stored for this shader, device and driver and arguments of these sizes."""
    info = as_device(device).info
    key = Code(source, defines, include_dirs).key(info, arguments)
    found = tunings.lookup(info, key.kernel, key.shader_hash, key.data_type, key.shape)
    return None if found is None else dict(found)


class _GemmJob(Job):
    """A task is a variant's name and parameters, as GEMM reads them from the stored results."""

    def __init__(self, shape: GemmShape, data_type: str) -> None:
        super().__init__()
        self._shape, self._data_type = shape, data_type

    def survey(self, device: Device) -> tuple[str, list[dict[str, Any]]]:
        offered = selection.candidates(device, as_data_type(self._data_type), *self._shape[:3])
        tasks = [{"variant": variant.name, **variant.params} for variant in offered]
        return variants.shader_hash(), list({identity(task): task for task in tasks}.values())

    def prepare(self, device: Device) -> None:
        self._product = Product(device, self._shape, self._data_type)

    def run(self, device: Device, task: Any, seconds: float) -> Result:
        params = dict(task)
        return self._product.run(variants.GemmVariant(params.pop("variant"), **params), seconds)


def tune_gemms(
    problems: Iterable[tuple[GemmShape, str]], device: Devices, scheduler: Any, settings: Settings
) -> Iterator[TuneResult]:
    """The same workers serve all problems, and keep their pipelines from one to the next."""
    with open_executor(device, scheduler) as executor:
        for shape, data_type in problems:
            job = _GemmJob(shape, data_type)
            info, (shader_hash, tasks) = executor.submit("survey", job).result()
            key = tunings.key_for(info, "gemm", shader_hash, data_type, shape[:3])
            found = [Candidate(task, task) for task in tasks]
            yield Search(job, key, "", executor, settings).run(f"gemm/{data_type}/{shape}", found)


def tune_gemm(
    shapes: Iterable[str | Sequence[int]],
    *,
    data_type: DataTypeLike = "f32",
    device: Devices = None,
    scheduler: Any = None,
    budget: int | None = None,
    time_limit: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    resume: bool = True,
    progress: Callable[[Trial, int, int], object] | None = None,
) -> list[TuneResult]:
    """Find and store the fastest GEMM for each (m, n, k) of `shapes`; `ops.gemm` then uses it.

    The options are those of `tune`. The budget and the time limit are for each shape.
    """
    settings = Settings(budget, time_limit, timeout, resume, progress)
    if isinstance(shapes, str) or not isinstance(shapes, Iterable):
        raise GCError(
            f"tune_gemm takes a list of shapes, such as [(784, 128, 864)], not {shapes!r}"
        )
    problems = [(gemm_shape(shape), gemm_type(data_type)) for shape in shapes]
    return list(tune_gemms(problems, device, scheduler, settings))
