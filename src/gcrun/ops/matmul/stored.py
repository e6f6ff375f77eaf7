"""The tuner's results for GEMM: what they are filed under, and which of them serve a product."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gcrun.backends.info import DeviceInfo
from gcrun.core.errors import GCError
from gcrun.core.resources import SHADERS
from gcrun.glsl.cache import digest
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind
from gcrun.ops.matmul.variants import FAMILIES, SUCCESSORS, GemmVariant
from gcrun.runtime import tunings
from gcrun.shader.compiler import read_shader

# How far a tuned shape may be from one that it serves, in doublings: along one axis, and in all.
_FARTHEST_AXIS, _FARTHEST = 1.0, 1.5
_PREPARING_SHADERS = {"packed": ("pack", "lines")}


def key_of(info: DeviceInfo, case: GemmCase) -> tunings.Key:
    """It has no shader hash: which shaders matter depends on the winner, so the entry has that."""
    names = ("transpose_a", "transpose_b", "split", "constant_b")
    chosen = (*case.transposes, case.split and case.kind is Kind.F32, case.constant_b)
    kernel = ":".join(["gemm", *(name for name, on in zip(names, chosen, strict=True) if on)])
    return tunings.key_for(info, kernel, "", case.kind.value, case.size)


def as_params(variant: GemmVariant) -> dict[str, Any]:
    return {"variant": variant.name, **variant.params}


def from_params(params: Mapping[str, Any]) -> GemmVariant:
    rest = dict(params)
    return GemmVariant(rest.pop("variant", ""), **rest)


def variant_hash(variant: GemmVariant) -> str:
    """Changes with the code of this variant's own shaders and of what they include."""
    name = SUCCESSORS[variant.name].name if variant.name in SUCCESSORS else variant.name
    main = FAMILIES[name].shader
    sums = ("reduce",) if variant.params.get("splits", 1) > 1 else ()
    return _code_hash(main, f"{main}_*", *_PREPARING_SHADERS.get(main, ()), *sums)


@functools.cache
def _code_hash(*patterns: str) -> str:
    """Comments and blank lines do not count."""
    files = [file for each in patterns for file in sorted((SHADERS / "gemm").glob(f"{each}.comp"))]
    sources = [read_shader(file)[0] for file in files]
    text = "".join(source.text for source in sources if not isinstance(source, bytes))
    return digest(*filter(None, map(str.strip, text.splitlines())))[:16]


def stored_variants(info: DeviceInfo, case: GemmCase) -> Iterator[GemmVariant]:
    """The winner for exactly this case, then those for shapes near enough, the nearest first.

    The caller must still check that each can run. An entry without a hash holds for any code.
    """
    entries = tunings.of_any_shape(key_of(info, case))
    distances = {shape: _distance(shape, case.size) for shape in entries}
    near = [shape for shape in entries if distances[shape] <= _FARTHEST]
    for shape in sorted(near, key=distances.__getitem__):
        with contextlib.suppress(GCError):  # a variant or parameter that is gone
            variant = from_params(entries[shape]["params"])
            if entries[shape].get("variant_hash") in (None, variant_hash(variant)):
                yield variant


def _distance(tuned: Sequence[int], size: Axes) -> float:
    """An extent of 1 is near no other: a vector, or a lone matrix, is another kind of work."""
    if len(tuned) != len(size):
        return math.inf
    steps = [
        abs(math.log2(one / other)) if min(one, other) > 1 else math.inf
        for one, other in zip(tuned, size, strict=True)
        if one != other
    ]
    return sum(steps) if max(steps, default=0) <= _FARTHEST_AXIS else math.inf
