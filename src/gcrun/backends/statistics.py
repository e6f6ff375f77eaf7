"""Reading what a driver's compiler reports of a program. Each driver has its own names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeAlias

Statistics: TypeAlias = Mapping[str, int | float | bool]

# Spills from one kind of register to another are cheap, and are left out: RADV's "Spilled SGPRs"
# and NVK's "Spills to reg".
_PRIVATE_MEMORY = re.compile(
    r"spilled vgprs|scratch.*"  # AMD, Intel, Apple
    r"|spills?( count)?"  # Intel, Apple, Mali on Mesa
    r"|local memory size"  # NVIDIA
    r"|spills to memory|slm size"  # NVK
    r"|stp count"  # turnip
    r"|(has |uses )?(stack )?spilling.*|tls size",  # Mali
    re.IGNORECASE,
)


def spills(statistics: Statistics) -> bool:
    """Whether the program keeps values of an invocation in memory instead of in registers."""
    # NVIDIA sets bits above the 32 that hold its size.
    return any(
        _PRIVATE_MEMORY.fullmatch(name) and value % 2**32 for name, value in statistics.items()
    )
