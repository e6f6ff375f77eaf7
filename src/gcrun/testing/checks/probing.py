"""The checks that run a copy of the shader with probes in its SPIR-V.

That takes a Vulkan device. A launch on GLES is probed on the default Vulkan device, if it fits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from gcrun.core.errors import UnsupportedError
from gcrun.instrument import loop_cap
from gcrun.instrument.probes import PROBED_CHECKS, Probed, probed
from gcrun.runtime.loop_check import cap_notice
from gcrun.testing.checks.copies import RunResult, differences, run_on_copies
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.places import source_line
from gcrun.testing.checks.sandbox import Sandbox


class Probing:
    """`give_up(check, why)` hears of each check that cannot see the whole launch."""

    def __init__(
        self, box: Sandbox, chosen: frozenset[str], give_up: Callable[[str, str], None]
    ) -> None:
        self._box = box
        self._give_up = give_up
        self._probed: Probed | None = None
        self._first: RunResult | None = None
        wanted = chosen & PROBED_CHECKS
        if not wanted:
            return
        try:
            self._prepare(wanted)
            self._first = self._run()
        except UnsupportedError as error:
            why = f"{box.shader.name} must be probed on a Vulkan device, but {error}"
            for name in sorted(wanted):
                give_up(name, why)

    def _prepare(self, wanted: frozenset[str]) -> None:
        box, dispatch = self._box, self._box.dispatch
        self._device = device = box.vulkan_device
        info = device.internal.backend.info
        lanes = dispatch.subgroup_size or max((info.subgroup_size, *info.subgroup_sizes))
        passes = wanted | {"loops"} if device.internal.loop_cap is not None else wanted
        self._probed = probed(box.shader, tuple(dispatch.constants.items()), passes, lanes)
        if self._probed.not_followed:
            self._give_up("races", f"{box.shader.name} {self._probed.not_followed}")
        self._program = box.program(self._probed.shader, device)

    def _run(self, poisoned: range = range(0)) -> RunResult:
        assert self._probed is not None
        box = self._box
        sizes = {each.position: each.range.size for each in box.accesses}
        records = self._probed.buffer(box.grid, sizes, poisoned)
        read = self._probed.records.words
        run = run_on_copies(box, self._program, device=self._device, records=records, read=read)
        if loop_cap.was_reached(run.records):
            raise UnsupportedError(cap_notice(self._device))
        return run

    @property
    def has_run(self) -> bool:
        return self._first is not None

    def findings(self, check: str) -> Iterator[Finding]:
        if self._probed and self._first:
            shader = self._box.shader
            for line, description in self._probed.faults(self._first.records, check):
                yield Finding(check, shader.name, *description, **source_line(shader, line))

    def uninitialized(self) -> Iterator[Finding]:
        """Variables whose starting contents change the results, found by halving the set."""
        if not (self._probed and self._first and self._probed.variables):
            return
        box, first = self._box, self._first

        @functools.cache
        def changed(suspects: range) -> str | None:
            for buffer, mask in differences(first, self._run(suspects)).items():
                return box.path_to(buffer, int(mask.argmax()))
            return None

        suspects = range(len(self._probed.variables))
        if not changed(suspects):
            return
        if changed(range(0)):
            self._give_up("uninitialized", f"the results of {box.shader.name} vary by themselves")
            return
        # A result may need several variables poisoned, so look for the shortest run from the start.
        low, high = 0, len(suspects)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if changed(range(middle)) else (middle, high)
        variable = self._probed.variables[high - 1]
        name, element, line = self._probed.first_read(first.records, variable)
        message = (
            f"{changed(range(high))} depends on {name}, which is read before anything is written "
            "to it"
        )
        yield Finding(
            "uninitialized",
            box.shader.name,
            message,
            variable.name,
            element,
            **source_line(box.shader, line),
        )
