"""Real GPUs for the simulator to stand in for, each read from the JSON of `gcrun devices`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from gcrun.backends.info import FAST_DOTS, Limits, MatrixTile
from gcrun.backends.sim.describe import FEATURES, GENERIC, SimInfo
from gcrun.core.documents import read_document
from gcrun.core.dtypes import DataType
from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.shader.compiler import TARGETS

NAMES = ("nvidia", "amd", "intel", "mali", "adreno", "apple")
DEVICES_VERSION = 1
_FOLDER = Path(__file__).with_name("gpus")
_PHONE_VENDORS = ("arm", "qualcomm", "apple", "imagination", "samsung")
_SUBGROUP_SIZES = [1 << power for power in range(8)]


def load(name: str) -> SimInfo:
    """One of NAMES, or the default device of a file whose name ends in .json."""
    if name.lower() in NAMES:
        name, path = name.lower(), _FOLDER / f"{name.lower()}.json"
    elif name.lower().endswith(".json"):
        path = Path(name).expanduser()
    else:
        raise UnsupportedError(
            f"the simulator has no profile {name!r}; choose from {', '.join(NAMES)}, or name a "
            f".json file that `gcrun devices --json` wrote.{did_you_mean(name.lower(), NAMES)}"
        )
    document = read_document(path, "a list of devices", DEVICES_VERSION)
    try:
        entries = document["devices"]
        default = [each for each in entries if each.get("id") == document.get("default")]
        return _info(name, (default or entries)[0])
    except (LookupError, TypeError, ValueError, AttributeError, GCError) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else error
        why = "it lists none" if isinstance(error, IndexError) else why
        raise GCError(
            f"{path} does not describe a device as `gcrun devices --json` does: {why}"
        ) from None


def _info(profile: str, entry: dict[str, Any]) -> SimInfo:
    limits = {
        field.name: getattr(GENERIC.limits, field.name) for field in dataclasses.fields(Limits)
    }
    limits = {k: _like(limits[k], v, k) for k, v in entry["limits"].items() if k in limits}
    sizes = tuple(entry["subgroup_sizes"])
    usual = entry["subgroup_size"] or GENERIC.subgroup_size  # GLES does not tell
    if any(type(size) is not int or size not in _SUBGROUP_SIZES for size in (usual, *sizes)):
        raise ValueError("a subgroup size must be a power of two, up to 128")
    if entry["spirv_target"] not in TARGETS:
        raise ValueError(f"{entry['spirv_target']!r} is no spirv_target")
    tiles = [
        MatrixTile(
            *_like((1, 1, 1), [tile[side] for side in "mnk"], "a matrix tile"),
            *(DataType(tile[part]) for part in ("a", "b", "result")),
        )
        for tile in entry["matrix_tiles"]
    ]
    return dataclasses.replace(
        GENERIC,
        profile=profile,
        name=f"simulated {entry['name']}",
        vendor=str(entry["vendor"]),
        driver=f"with the limits of {entry['driver']}",
        limits=Limits(**limits),
        features=(FEATURES | {FAST_DOTS}).intersection(entry["features"]),
        spirv_target=entry["spirv_target"],
        compute_units=_like(0, entry.get("compute_units", 0), "compute_units"),
        subgroup_size=usual,
        subgroup_sizes=sizes,
        matrix_tiles=tuple(tiles),
        mediump_bits=16 if entry["vendor"] in _PHONE_VENDORS else 32,
    )


def _like(model: Any, value: Any, name: str) -> Any:
    """A whole number or three of them, as the model is."""
    if isinstance(model, tuple):
        if not isinstance(value, list) or len(value) != len(model):
            raise ValueError(f"{name} must be {len(model)} numbers")
        return tuple(_like(0, each, name) for each in value)
    if type(value) is not int or value < (name == "binding_alignment"):
        raise ValueError(f"{name} cannot be {value!r:.40}")
    return value
