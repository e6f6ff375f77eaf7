"""Finding mediump values that do not fit in 16 bits. The launch must compute them in 32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Mask
from gcrun.backends.sim.observer import Observer, Site
from gcrun.backends.sim.observers.faults import Tally, tally
from gcrun.backends.sim.values import Value
from gcrun.instrument.pointers import Pointers
from gcrun.instrument.precision import HALF_OVERFLOW, relaxed_scalar
from gcrun.spirv.module import Module
from gcrun.spirv.types import Scalar


class Overflow(NamedTuple):
    site: Site
    scalar: Scalar
    bits: int


class MediumpOverflows(Observer):
    """`found` has the first overflow of each line. `scalars` are the results to watch."""

    def __init__(self, module: Module, pointers: Pointers) -> None:
        self.found: dict[object, Tally[Overflow]] = {}
        scalars = (
            (at, relaxed_scalar(each, module, pointers)) for at, each in enumerate(module.code)
        )
        self.scalars = {position: scalar for position, scalar in scalars if scalar}
        self._has_overflowed: dict[Lanes, Any] = {}  # what follows in those lanes says nothing new

    def begin(self, batch: Lanes) -> None:
        self._has_overflowed[batch] = np.zeros(batch.count, bool)

    def end(self, batch: Lanes) -> None:
        del self._has_overflowed[batch]

    def executed(
        self, batch: Lanes, site: Site, active: Mask, operands: Sequence[Any], result: Any
    ) -> None:
        scalar = self.scalars.get(site.position)
        if scalar is None or not isinstance(result, Value):
            return
        data = result.data.view(scalar.dtype)
        if scalar.dtype.kind == "f":
            too_large = (np.abs(data) >= HALF_OVERFLOW) & np.isfinite(data)
        else:
            too_large = data != data.astype(f"{scalar.dtype.kind}2")
        if not too_large.any():
            return
        if result.undefined is not None:
            too_large = too_large & (result.undefined == 0)
        too_large = too_large & active.on & ~self._has_overflowed[batch]
        lanes = np.flatnonzero(too_large.reshape(-1, batch.count).any(axis=0))
        if lanes.size:
            self._has_overflowed[batch][lanes] = True
            first = np.broadcast_to(data, too_large.shape)[too_large][:1]
            overflow = Overflow(site, scalar, int(first.view(np.uint32)[0]))
            tally(self.found, site.line, overflow, batch, lanes)
