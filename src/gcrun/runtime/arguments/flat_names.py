"""Arguments with a name for each array: tables[1] for a list's, src.sampler for a pair's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gcrun.core.errors import GCError
from gcrun.core.images import Sampler
from gcrun.runtime.arguments.images import is_pair
from gcrun.runtime.image import GCImage
from gcrun.runtime.tensor import GCTensor

SAMPLER = ".sampler"
_INDEXED = re.compile(r"(.*)\[([0-9]{1,9})\]")


def argument_of(name: str) -> str:
    """The shader's name for what a flat name is part of."""
    return name.partition("[")[0]


def flatten(arguments: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in arguments.items():
        if is_pair(value):
            flat[name], flat[name + SAMPLER] = value
        elif isinstance(value, list | tuple) and any(map(_is_descriptor, value)):
            flat |= flatten({f"{name}[{index}]": each for index, each in enumerate(value)})
        else:
            flat[name] = value
    return flat


def _is_descriptor(value: Any) -> bool:
    return isinstance(value, np.ndarray | GCTensor | GCImage | Sampler) or is_pair(value)


def gather(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `flatten`, as a launch takes it."""
    paired = dict(flat)
    for name, value in flat.items():
        if isinstance(value, Sampler) and name.endswith(SAMPLER):
            if (image := name.removesuffix(SAMPLER)) not in flat:
                raise GCError(f"{name} is given, but {image} is not")
            paired[image] = (flat[image], paired.pop(name))
    arguments: dict[str, Any] = {}
    lists: dict[str, dict[int, Any]] = {}
    for name, value in paired.items():
        if match := _INDEXED.fullmatch(name):
            lists.setdefault(match[1], {})[int(match[2])] = value
        else:
            arguments[name] = value
    for name, items in lists.items():
        if name in arguments:
            raise GCError(f"{name} is given both whole and by its elements")
        if (missing := min({*range(len(items) + 1)} - items.keys())) < max(items):
            raise GCError(f"{name}[{max(items)}] is given, but {name}[{missing}] is not")
        arguments[name] = [items[index] for index in range(len(items))]
    return arguments
