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


def corrected(statistics: Statistics) -> dict[str, int | float | bool]:
    """NVIDIA sets bits above the 32 that hold the size of local memory."""
    return {k: v % 2**32 if k == "Local Memory Size" else v for k, v in statistics.items()}


def spills(statistics: Statistics) -> bool:
    """Whether the program keeps values of an invocation in memory instead of in registers."""
    return any(
        _PRIVATE_MEMORY.fullmatch(name) and value for name, value in corrected(statistics).items()
    )
