"""A launch on buffers that were bound before, which needs only its new grid and numbers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from gcrun.backends.protocol import GridSize
from gcrun.runtime.arguments.marshallers import Marshaller
from gcrun.runtime.contents import Contents
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Work, make_work, with_push
from gcrun.runtime.recent import remember
from gcrun.runtime.requirements import check_binding, check_grid
from gcrun.runtime.tensor import GCTensor

_REMEMBERED_VALUES = 8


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
