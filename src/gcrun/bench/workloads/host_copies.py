"""A launch's arguments off the device, so that each candidate, in any process, starts alike."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gcrun.core.dtypes import Array
from gcrun.core.images import ImageSpec
from gcrun.runtime import image
from gcrun.runtime.arguments.flat_names import flatten
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor


@dataclass(frozen=True, eq=False)
class ImageCopy:
    """`data` is all of the image. Levels of one image share it."""

    spec: ImageSpec
    data: Array
    part: tuple[int, int, bool]  # the rest of an ImageState
    pixels: Array


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {name: _mapped(each, change) for name, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(each, change) for each in value)
    return change(value)


def on_host(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With arrays for tensors, and copies of images. What is passed twice stays one."""
    copies: dict[int, Array] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, image.GCImage):
            storage, spec, *_ = state = value.internal
            data = copies.setdefault(id(storage), storage.internal.read_storage())
            return ImageCopy(spec, data, state[2:], value.numpy())
        return copies.setdefault(id(value), value.numpy()) if isinstance(value, GCTensor) else value

    return dict(_mapped(arguments, copied))


def fresh(arguments: Mapping[str, Any], device: Device) -> dict[str, Any]:
    """From `on_host`, arguments that a launch may change."""
    storages: dict[int, GCTensor] = {}
    arrays: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        if not isinstance(value, ImageCopy):
            return copy.deepcopy(value, arrays)
        if id(value.data) not in storages:
            storages[id(value.data)] = image.allocate(value.spec, device).storage
            storages[id(value.data)].internal.write_storage(value.data)
        return image.GCImage(image.ImageState(storages[id(value.data)], value.spec, *value.part))

    return dict(_mapped(arguments, copied))


def as_arrays(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """By flat names, with its pixels for each image."""

    def pixels(value: Any) -> Any:
        if isinstance(value, ImageCopy):
            return value.pixels
        return value.numpy() if isinstance(value, image.GCImage) else value

    return flatten(_mapped(arguments, pixels))
