"""GEMM's variants by name, and the parameter sets that the tuner tries."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, did_you_mean
from gcrun.ops.matmul.matrix_tilings import Coopmat, Packed, Unpacked
from gcrun.ops.matmul.tilings import Direct, Dots, Swept, Tiled, Tiling

FAMILIES: Mapping[str, type[Tiling]] = {
    "tiled": Tiled,
    "direct": Direct,
    "gemv": Direct,
    "cpu": Direct,
    "swept": Swept,
    "batched": Direct,
    "dots": Dots,
    "coopmat": Coopmat,
    "packed": Packed,
    "unpacked": Unpacked,
}


class Successor(NamedTuple):
    """What runs in place of a variant that is gone."""

    name: str
    accepted_params: tuple[str, ...]


SUCCESSORS = {
    "coopmat2": Successor(
        "coopmat", ("splits", "band", "tile_m", "tile_n", "tile_k", "invocations", "steps")
    )
}
_MAY_BE_ZERO = ("as_held", "pin", "tail")
_LARGEST_PARAMETER = 1024


@dataclasses.dataclass(frozen=True, init=False)
class GemmVariant:
    """One of GEMM's shaders by name, with any of its parameters. The rest are chosen as usual."""

    name: str
    _params: tuple[tuple[str, int], ...]

    def __init__(self, name: str, /, **params: int) -> None:
        if not isinstance(name, str) or name not in (*FAMILIES, *SUCCESSORS):
            raise GCError(
                f"{name!r} is not a GEMM variant; choose from {', '.join(FAMILIES)}."
                + did_you_mean(str(name), FAMILIES)
            )
        if name in SUCCESSORS:
            known = SUCCESSORS[name].accepted_params
        else:
            known = tuple(field.name for field in dataclasses.fields(FAMILIES[name]))
        if unknown := params.keys() - known:
            raise GCError(f"the variant {name} has no {min(unknown)!r}, only {', '.join(known)}")
        values = tuple(
            (key, as_int(params[key], key, int(key not in _MAY_BE_ZERO), _LARGEST_PARAMETER))
            for key in known
            if key in params
        )
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "_params", values)

    @property
    def params(self) -> Mapping[str, int]:
        return MappingProxyType(dict(self._params))

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"GemmVariant({self.name!r}{''.join(f', {k}={v}' for k, v in self._params)})"


def as_variant(value: GemmVariant | str | None) -> GemmVariant | None:
    return value if value is None or isinstance(value, GemmVariant) else GemmVariant(value)
