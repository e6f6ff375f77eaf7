"""Printing what one invocation of a launch does."""

from __future__ import annotations

import contextlib
import math

from gcrun.backends.sim.lanes import Triple
from gcrun.backends.sim.observers.faults import UndefinedUses
from gcrun.backends.sim.observers.trace import Trace
from gcrun.core.errors import GCError
from gcrun.spirv.usage import ATOMICS
from gcrun.testing.checks.places import source_line
from gcrun.testing.checks.sandbox import Sandbox
from gcrun.testing.checks.session import watching
from gcrun.testing.checks.simulation import Simulation
from gcrun.testing.checks.wording import pointers_of

_MAX_EARLIER_INVOCATIONS = 1 << 20


def tracing(invocation: Triple) -> contextlib.AbstractContextManager[None]:
    """For each launch of the block, simulate and print the invocation with this global id."""
    return watching(lambda box: _trace(box, invocation) if box.shader.is_from_user else None)


def _trace(box: Sandbox, invocation: Triple) -> None:
    shader, grid = box.shader, box.grid
    size = shader.interface.local_size(box.dispatch.constants)
    extent = tuple(count * side for count, side in zip(grid, size, strict=True))
    if any(at >= end for at, end in zip(invocation, extent, strict=True)):
        raise GCError(
            f"there is no invocation {invocation} to trace: the launch of {shader.name} has "
            f"{' x '.join(map(str, extent))}"
        )
    x, y, z = (at // side for at, side in zip(invocation, size, strict=True))
    group = x + grid.x * (y + grid.y * z)

    def tell(line: int, deeds: list[str]) -> None:
        where = source_line(shader, line)
        number = where.get("line", f"line {line}" if line else "").rpartition("/")[2]
        print(f"{number}  {where.get('code', '')}".rstrip())
        if deeds:
            print(f"    -> {', '.join(deeds)}")

    trace = Trace(shader.module, pointers_of(box), invocation, tell)
    bits = getattr(box.device.internal.backend.info, "mediump_bits", 32)
    simulation = Simulation(box, lambda *_: (trace, UndefinedUses()), mediump_bits=bits)
    lanes = f", with subgroups of {simulation.subgroup_size}" * simulation.program.uses_subgroups
    print(f"invocation {invocation} of {shader.name}, in workgroup {(x, y, z)}{lanes}:")
    # Only through atomics may it depend on other workgroups, and then mostly on earlier ones.
    groups = range(group, group + 1)
    if shader.module.all(*ATOMICS) and group * math.prod(size) <= _MAX_EARLIER_INVOCATIONS:
        is_small = simulation.total * math.prod(size) <= _MAX_EARLIER_INVOCATIONS
        groups = range(simulation.total if is_small else group + 1)
    ending = simulation.run(groups).ending
    trace.flush()
    if ending:
        print(f"the trace ends here: {ending}")
