"""Which elements of a cooperative matrix an invocation holds. Vulkan does not say, so we look."""

from __future__ import annotations

import itertools

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.resources import SHADERS
from gcrun.ops.matmul.tilings import Kind
from gcrun.ops.plan import builtin, cached
from gcrun.runtime.device import Device
from gcrun.runtime.launch import make_work
from gcrun.runtime.tensor import tensor

SIDE = 16
LANES = 32


def pair_orders(device: Device, kind: Kind) -> dict[str, int] | None:
    """unpacked.comp's constants for this device, or None if it holds matrices in another way."""
    return cached(device, (__name__, kind), lambda: recognise(_probe(device, kind)))


def recognise(held: Array) -> dict[str, int] | None:
    """`held[matrix, lane, element]` is a row-major index into A, B or the sums."""
    a, b, sums = held
    by_lines = {"A_PAIRS": a, "B_PAIRS": b % SIDE * SIDE + b // SIDE, "SUM_PAIRS": sums}
    found = {name: _pair_order(indices) for name, indices in by_lines.items()}
    known = {name: order for name, order in found.items() if order is not None}
    return known if len(known) == len(found) and held.min() >= 0 else None


def _pair_order(indices: Array) -> int | None:
    line, pair = divmod(np.arange(LANES)[:, None, None], 4)
    for order in itertools.permutations(range(4)):
        second_half, second_line = divmod(np.array(order)[:, None], 2)
        expected = (line + 8 * second_line) * SIDE + 8 * second_half + 2 * pair + np.arange(2)
        if np.array_equal(expected.reshape(LANES, -1), indices):
            return sum(place << 2 * number for number, place in enumerate(order))
    return None


def _probe(device: Device, kind: Kind) -> Array:
    """Submitted directly, so that no command list records it and no check looks at it."""
    held = tensor(np.zeros((3, LANES, SIDE * SIDE // LANES), np.int32), device=device)
    source, defines = SHADERS / "gemm/elements.comp", {kind.name: 1}
    kernel = builtin(device, source, defines=defines, subgroup_size=LANES, portable=False)
    device.internal.submit(
        make_work(device, [(kernel.dispatch((1, 1, 1), {}), [held.internal.range()])])
    )
    return held.numpy()
