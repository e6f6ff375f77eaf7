"""The values of the built-in variables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gcrun.backends.sim.instructions.subgroups import bits_below
from gcrun.backends.sim.lanes import Lanes
from gcrun.backends.sim.values import Value
from gcrun.spirv.opcodes import BuiltIn


def _between(first: Any, end: Any) -> Any:
    return bits_below(end) & ~bits_below(first)


_OF_SUBGROUPS: dict[int, Callable[[Lanes], Any]] = {
    BuiltIn.SubgroupSize: lambda lanes: [lanes.subgroup_size],
    BuiltIn.NumSubgroups: lambda lanes: [lanes.subgroups_per_group],
    BuiltIn.SubgroupId: lambda lanes: lanes.local // lanes.subgroup_size,
    BuiltIn.SubgroupLocalInvocationId: lambda lanes: lanes.in_subgroup,
    BuiltIn.SubgroupEqMask: lambda lanes: _between(lanes.in_subgroup, lanes.in_subgroup + 1),
    BuiltIn.SubgroupGeMask: lambda lanes: _between(lanes.in_subgroup, lanes.subgroup_size),
    BuiltIn.SubgroupGtMask: lambda lanes: _between(lanes.in_subgroup + 1, lanes.subgroup_size),
    BuiltIn.SubgroupLeMask: lambda lanes: bits_below(lanes.in_subgroup + 1),
    BuiltIn.SubgroupLtMask: lambda lanes: bits_below(lanes.in_subgroup),
}
OF_SUBGROUPS = frozenset(_OF_SUBGROUPS)
BUILT_INS: dict[int, Callable[[Lanes], Any]] = {
    BuiltIn.NumWorkgroups: lambda lanes: np.array(lanes.grid)[:, None],
    BuiltIn.WorkgroupSize: lambda lanes: np.array(lanes.local_size)[:, None],
    BuiltIn.WorkgroupId: lambda lanes: lanes.workgroup_id,
    BuiltIn.LocalInvocationId: lambda lanes: lanes.local_id,
    BuiltIn.GlobalInvocationId: lambda lanes: lanes.global_id,
    BuiltIn.LocalInvocationIndex: lambda lanes: lanes.local,
    BuiltIn.DeviceIndex: lambda lanes: [0],
    **_OF_SUBGROUPS,
}


def built_in_value(built_in: int, lanes: Lanes, dtype: np.dtype[Any]) -> Value:
    data = np.asarray(BUILT_INS[built_in](lanes)).astype(dtype, order="C")
    return Value(data[..., :1] if (data == data[..., :1]).all() else data)
