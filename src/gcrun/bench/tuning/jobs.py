"""What a worker does with candidates: validate them, check them and time them."""

from __future__ import annotations

import abc
import hashlib
import statistics
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.bench.timing.noise import paired_change, spread_of
from gcrun.bench.timing.runs import Prepared
from gcrun.bench.timing.sampling import Rounds, Sampler, interleave
from gcrun.bench.tuning.trials import Trial, identity
from gcrun.bench.workloads.grids import Params
from gcrun.bench.workloads.products import GemmWorkload
from gcrun.bench.workloads.shaders import ShaderWorkload
from gcrun.bench.workloads.shapes import GemmSpec
from gcrun.ops.matmul import selection, stored
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind
from gcrun.runtime import choice, tunings
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.testing.checks import CheckError, check
from gcrun.testing.checks.findings import CHECKS
from gcrun.testing.checks.session import checks_in_force
from gcrun.testing.validation.arrays import named_leaves
from gcrun.testing.validation.tolerances import AbsoluteTolerance, Tolerance

_FIRST_SECONDS = 0.04  # that a candidate is timed for by itself
FINAL_SECONDS = 1.5  # at most, for all finalists together
_TIE = 0.03


class Checks(NamedTuple):
    """What a `check` block asks for, in a form that can be sent to a worker."""

    names: tuple[str, ...]
    waivers: dict[str, tuple[str, ...]]
    profile: str | None

    @classmethod
    def in_force(cls) -> Checks:
        profile = getattr(choice.device().info, "held_to", None) if choice.on_open else None
        names, waivers, _ = checks_in_force()
        return cls(tuple(sorted(names)), waivers, profile)

    def applied(self) -> AbstractContextManager[object]:
        """A block with the same checks."""
        usual, chosen = set(CHECKS), set(self.names)
        return check(skip=usual - chosen, also=chosen - usual, ignore=self.waivers)


class _EliminationRounds(Rounds[Sampler]):
    """Timing in turn, which those that are clearly slower than the leader drop out of."""

    def __init__(self, lists: Sequence[CommandList], final: bool) -> None:
        self._all = [Sampler(commands, _FIRST_SECONDS) for commands in lists]
        longest = FINAL_SECONDS if final else 0
        super().__init__(self._all, longest / 10 or _FIRST_SECONDS, longest)

    def _leader(self) -> Sampler:
        samples = np.array([sampler.samples for sampler in self.samplers])
        return self.samplers[np.median(samples / np.median(samples, axis=0), axis=1).argmin()]

    def settled(self) -> bool:
        best = self._leader().samples
        verdicts = {
            sampler: paired_change("", best, sampler.samples, _TIE, len(self._all)).verdict
            for sampler in self.samplers
        }
        self.samplers = [sampler for sampler in verdicts if verdicts[sampler] != "slower"]
        return "inconclusive" not in verdicts.values()

    def times_and_spreads(self) -> Iterator[tuple[float, float]]:
        """The leader's median, and the others' by their ratio to it in the rounds that they ran."""
        best = self._leader().samples
        for samples in (sampler.samples for sampler in self._all):
            ratio = np.median(np.divide(samples, best[: len(samples)]))
            yield float(ratio * statistics.median(best)), spread_of(samples)


class TuningJob(abc.ABC):
    """What a worker needs to try candidates. It is pickled once for each worker process."""

    def __init__(self) -> None:
        self.token = uuid.uuid4().hex
        self.checks = Checks.in_force()

    @abc.abstractmethod
    def key(self, info: DeviceInfo) -> tunings.Key:
        """What the winner is stored under."""

    def stored_with(self, best: Params) -> dict[str, object]:
        """Further fields of the winner's entry."""
        return {}

    def fingerprints(self) -> list[str]:
        """Whatever else than the key decides a trial's outcome; then any stricter form of that."""
        names, waivers, _ = self.checks
        # Logs that were written before there was an `undefined` check must still resume.
        kept = [name for name in names if name != "undefined" or "uninitialized" not in names]
        return [",".join([*kept, *map(repr, sorted(waivers.items()))])]

    def survey(self, device: Device) -> Any:
        """Whatever the search must learn from the worker's device before it starts."""
        return None

    def set_up(self, device: Device) -> None:
        """The slow work that all candidates share, which no time limit applies to."""
        return None

    @abc.abstractmethod
    def prepare(self, device: Device, task: Any) -> Prepared:
        """Launch a candidate and validate its result."""

    def run(
        self, device: Device, params: Sequence[Params], tasks: Sequence[Any], final: bool
    ) -> list[Trial]:
        """Time those that are right, in turn."""
        right: dict[int, CommandList] = {}
        trials = {}
        for index, task in enumerate(tasks):
            try:
                with self.checks.applied():
                    result, commands = self.prepare(device, task)
                message = result.message
            except CheckError as error:
                commands, message = None, str(error)
            if commands is None:
                trials[index] = Trial(params[index], "wrong", message=message)
            else:
                right[index] = commands
        if right:
            interleave(rounds := _EliminationRounds(list(right.values()), final))
            for index, figures in zip(right, rounds.times_and_spreads(), strict=True):
                trials[index] = Trial(params[index], "ok", *figures)
        return [trials[index] for index in range(len(tasks))]


class ShaderJob(TuningJob):
    """A task is a candidate's params and its groups or invocations."""

    def __init__(self, workload: ShaderWorkload) -> None:
        super().__init__()
        self._workload = workload

    def key(self, info: DeviceInfo) -> tunings.Key:
        return self._workload.code.key(info, self._workload.arguments)

    def fingerprints(self) -> list[str]:
        tolerance, (checks,) = self._workload.expectation.tolerance, super().fingerprints()
        rules = [tolerance] if tolerance else [None, AbsoluteTolerance(0)]
        return [self._fingerprint(rule) + checks for rule in rules]

    def _fingerprint(self, rule: Tolerance | None) -> str:
        """Of the data, the answer and the tolerance."""
        total, expected = hashlib.sha256(), self._workload.expectation
        fields = vars(rule) if rule else {}
        judged = {type(rule).__name__: fields, "fallback": expected.absolute_fallback}
        everything = {"in": self._workload.arrays, "out": expected.values, "rule": judged}
        for name, value in named_leaves(everything, sorted):
            total.update(name.encode())
            total.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return total.hexdigest()

    def prepare(self, device: Device, task: Any) -> Prepared:
        return self._workload.prepare(device, task)


class GemmJob(TuningJob):
    """A task is a variant as the stored results spell it, and the hash of its code."""

    def __init__(self, spec: GemmSpec) -> None:
        super().__init__()
        self._spec = spec = spec._replace(alpha=1.0, beta=0.0)
        options = ":split" * spec.split + ":constant_b" * spec.constant_b
        self.name = f"{spec.op}/{spec.dtype}/{spec.shape}{options}"
        self._case = GemmCase(
            Kind.I8 if spec.is_8_bit else Kind(spec.dtype),
            Axes(spec.batch, spec.m, spec.n, spec.k),
            (spec.transpose_a, spec.transpose_b),
            spec.split,
            spec.constant_b,
        )

    def key(self, info: DeviceInfo) -> tunings.Key:
        return stored.key_of(info, self._case)

    def stored_with(self, best: Params) -> dict[str, object]:
        return {"variant_hash": stored.variant_hash(stored.from_params(best))}

    def survey(self, device: Device) -> list[Any]:
        """With its code's hash in each task, an edit voids only that variant's logged trials."""
        offered = selection.candidates(device, self._case)
        tasks = [[stored.as_params(variant), stored.variant_hash(variant)] for variant in offered]
        return list({identity(task): task for task in tasks}.values())

    def set_up(self, device: Device) -> None:
        self._workload = GemmWorkload(device, self._spec)

    def prepare(self, device: Device, task: Any) -> Prepared:
        params, _ = task
        return self._workload.prepare(stored.from_params(params))
