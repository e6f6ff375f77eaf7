"""A launch on buffers that were bound before, which needs only its new grid and numbers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from gcrun.backends.protocol import GridSize
from gcrun.core.images import Sampler
from gcrun.runtime.arguments.marshallers import Marshaller
from gcrun.runtime.contents import Contents, ImageArgument
from gcrun.runtime.device import Device
from gcrun.runtime.image import GCImage, ImageState
from gcrun.runtime.launch import Work, make_work, with_push
from gcrun.runtime.recent import remember
from gcrun.runtime.requirements import check_binding, check_grid
from gcrun.runtime.tensor import GCTensor

_REMEMBERED_VALUES = 8
IDENTIFIED = frozenset({GCImage, Sampler, list, tuple})


def identity(value: Any, tensors: list[GCTensor]) -> Hashable:
    """Equal for images, samplers and lists that bind alike. Their memory is added to `tensors`."""
    if isinstance(value, GCImage):
        return identity(value.internal.storage, tensors), value.internal[1:]
    if isinstance(value, GCTensor):
        tensors.append(value)
        return value.internal.memory and value.internal.memory.buffer, value.info.internal.key
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        parts = tuple([identity(each, tensors) for each in value])
        return (type(value), parts) if any(parts) else None
    return value if isinstance(value, Sampler) else None


def can_repeat(contents: Contents) -> bool:
    """Whether it needs nothing of the host, or only the bytes of one uniform block."""
    if isinstance(contents, list):
        return all(can_repeat(each) and not isinstance(each, bytes) for each in contents)
    if isinstance(contents, ImageArgument):
        return isinstance(contents.image, ImageState)
    return isinstance(contents, GCTensor | Sampler | bytes)


class Repeat:
    """`marshallers` and `contents` are those of each slot, and then of the push constants."""

    def __init__(
        self,
        device: Device,
        work: Work,
        marshallers: Sequence[Marshaller | None],
        contents: Sequence[Contents],
        own: list[GCTensor],
    ) -> None:
        (self._like,) = work.launches
        self._device = device
        self._own = own  # the kernel's tensors, which are no arguments
        *for_slots, self._push = marshallers
        self._uniforms = [
            (at, each) for at, each in enumerate(for_slots) if each and type(contents[at]) is bytes
        ]
        uniforms = [contents[at] for at, _ in self._uniforms]
        self._works: dict[Hashable, Work] = {
            (self._like.dispatch.groups, contents[-1], *uniforms): work
        }

    def run(self, groups: GridSize, arguments: Mapping[str, Any], tensors: list[GCTensor]) -> None:
        values: tuple[Any, ...] = (groups, self._push.contents(arguments) if self._push else b"")
        for _, marshaller in self._uniforms:
            values += (marshaller.contents(arguments),)
        work = self._works.get(values)
        if work is None:
            like, push = self._like.dispatch, values[1]
            if groups == like.groups and len(push) == len(like.push) and not self._uniforms:
                work = with_push(self._device, self._like, push)
            else:
                work = self._bind(*values)
            remember(self._works, values, work, _REMEMBERED_VALUES)
        self._device.internal.run(work, tensors + self._own if self._own else tensors)

    def _bind(self, groups: GridSize, push: bytes, *uniforms: bytes) -> Work:
        device, (dispatch, bindings, _) = self._device, self._like
        if groups != dispatch.groups:
            check_grid(dispatch.shader, groups, device.info)
        push = push[: len(dispatch.push)].ljust(len(dispatch.push), b"\0")
        for (at, _), data in zip(self._uniforms, uniforms, strict=True):
            check_binding(dispatch.shader.interface.slots[at], len(data), device.info)
            bindings = (*bindings[:at], data, *bindings[at + 1 :])
        work = make_work(device, [(dispatch.changed(groups, push), bindings)])
        self._like = work.launches[0] if work.launches else self._like
        return work
