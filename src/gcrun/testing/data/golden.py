"""The golden vectors: inputs with the answers of Arm Compute Library's own reference code."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcrun.core.documents import read_document
from gcrun.core.dtypes import Array, DataType, QuantizationInfo, as_data_type
from gcrun.core.options import Activation, FixedPointStage
from gcrun.core.resources import DATASETS
from gcrun.testing.validation.tolerances import AbsoluteTolerance, RelativeTolerance, WrapTolerance

_FOLDER = DATASETS / "golden"
_VERSION = 1


@dataclass(frozen=True)
class GoldenCase:
    """One entry of the manifest. datasets/golden/README.md explains its `fields`."""

    id: str
    op: str
    data_type: DataType
    fields: Mapping[str, Any]

    @property
    def inputs(self) -> list[Array]:
        arrays = _arrays(self.fields["file"])
        names = (f"{self.id}/in{number}" for number in range(3))
        return [arrays[name].copy() for name in names if name in arrays]

    @property
    def expected(self) -> Array:
        return _arrays(self.fields["file"])[f"{self.id}/out"].copy()

    def qinfo(self, tensor: str) -> QuantizationInfo | None:
        """The quantization of "in0", "in1" or "out"."""
        found = (self.fields.get("qinfo") or {}).get(tensor)
        return QuantizationInfo(**found) if found else None

    @property
    def activation(self) -> Activation | None:
        found = self.fields.get("activation")
        return Activation(found["name"], found["a"], found["b"]) if found else None

    @property
    def output_stage(self) -> FixedPointStage | None:
        found = self.fields.get("output_stage")
        if not found:
            return None
        bounds = found["min"], found["max"]
        return FixedPointStage(found["multiplier"], found["shift"], found["offset"], bounds)

    @property
    def tolerance(self) -> dict[str, Any]:
        """ACL's own tolerance for the case, as keyword arguments of `compare` and `validate`."""
        rule = self.fields["tolerance"]
        kind = RelativeTolerance if rule["kind"] == "relative" else AbsoluteTolerance
        typed = kind(rule["value"], data_type=rule["type"])
        return {
            "tolerance": WrapTolerance(rule["value"]) if rule.get("wrap") else typed,
            "tolerance_number": rule["tolerance_number"],
            "absolute_fallback": rule["absolute_fallback"],
        }


def golden_cases(*ops: str) -> list[GoldenCase]:
    """The cases of the given operators, by the manifest's names; with none given, all."""
    return [case for case in _manifest() if not ops or case.op in ops]


@functools.cache
def _manifest() -> list[GoldenCase]:
    entries = read_document(_FOLDER / "manifest.json", "golden vectors", _VERSION)["cases"]
    return [GoldenCase(e["id"], e["op"], as_data_type(e["dtype"]), e) for e in entries]


@functools.cache
def _arrays(file: str) -> dict[str, Array]:
    with np.load(_FOLDER / file) as archive:
        return dict(archive)
