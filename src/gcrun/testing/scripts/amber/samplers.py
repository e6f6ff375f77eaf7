"""The settings of a SAMPLER."""

from __future__ import annotations

from gcrun.core.images import ADDRESSES, BORDERS, COMPARISONS, FILTERS, Sampler
from gcrun.testing.scripts.amber.reader import Reader
from gcrun.testing.scripts.values import real

# The first choice is the default. Amber's manual and its parser spell one address mode differently.
_CHOICES = {
    "MAG_FILTER": FILTERS,
    "MIN_FILTER": FILTERS,
    **{f"ADDRESS_MODE_{axis}": (*ADDRESSES, "mirrored_clamp_to_edge") for axis in "UVW"},
    "BORDER_COLOR": tuple(f"{kind}_{colour}" for colour in BORDERS for kind in ("float", "int")),
    "COMPARE": ("off", "on"),
    "COMPARE_OP": COMPARISONS,
}


def read_sampler(reader: Reader) -> Sampler:
    chosen = {setting: choices[0] for setting, choices in _CHOICES.items()}
    lods, normalized = {"MIN_LOD": 0.0, "MAX_LOD": 1.0}, True
    while reader.peek():
        setting = reader.choose(*_CHOICES, *lods, "NORMALIZED_COORDS", "UNNORMALIZED_COORDS")
        if setting in _CHOICES:
            chosen[setting] = reader.choose(*_CHOICES[setting]).replace("mirrored_cl", "mirror_cl")
        elif setting in lods:
            lods[setting] = real(reader.word("a number"), setting)
        else:
            normalized = setting == "NORMALIZED_COORDS"
    u, v, w = (chosen[f"ADDRESS_MODE_{axis}"] for axis in "UVW")
    if not normalized:  # Vulkan then allows only clamping, which is not the default
        u, v = (each if each.startswith("clamp") else "clamp_to_edge" for each in (u, v))
    return Sampler(
        filter=chosen["MAG_FILTER"],
        min_filter=chosen["MIN_FILTER"],
        mipmap_filter="nearest",
        address=(u, v, w),
        border=chosen["BORDER_COLOR"].partition("_")[2],
        min_lod=lods["MIN_LOD"],
        max_lod=lods["MAX_LOD"],
        normalized=normalized,
        compare=chosen["COMPARE_OP"] if chosen["COMPARE"] == "on" else None,
    )
