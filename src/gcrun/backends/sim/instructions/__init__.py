"""What each instruction does. Importing this fills `operation.BUILDERS`."""

from gcrun.backends.sim.instructions import (
    arithmetic,
    atomics,
    bits,
    composites,
    conversions,
    derivatives,
    glsl450,
    images,
    matrices,
    pointers,
    subgroups,
)

__all__ = [
    "arithmetic",
    "atomics",
    "bits",
    "composites",
    "conversions",
    "derivatives",
    "glsl450",
    "images",
    "matrices",
    "pointers",
    "subgroups",
]
