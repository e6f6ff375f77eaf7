"""A launch on buffers that were bound before, which needs only its new grid and numbers."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from gcrun.runtime.arguments.marshallers import BlockMarshaller
from gcrun.runtime.contents import Contents
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Work, make_work
from gcrun.runtime.recent import remember
from gcrun.runtime.requirements import check_binding, check_grid
from gcrun.runtime.tensor import GCTensor

_REMEMBERED_VALUES = 8


class Repeat:
    """`marshallers` and `contents` are those of each slot, and then of the push constants."""

    def __init__(
        self,
        work: Work,
        marshallers: Sequence[BlockMarshaller | None],
        contents: Sequence[Contents],
        own: list[GCTensor],
    ) -> None:
        (self._first,) = work.launches
        self._own = own  # the kernel's tensors, which are no arguments
        self._push_index = len(contents) - 1
        self._by_value = {
            index: marshal
            for index, marshal in enumerate(marshallers)
            if marshal and isinstance(contents[index], bytes)
        }
        values: Any = (self._first.dispatch.groups, *(contents[index] for index in self._by_value))
        self._works: dict[Hashable, Work] = {values: work}

    def run(
        self,
        device: Device,
        groups: tuple[int, int, int],
        arguments: Mapping[str, Any],
        tensors: list[GCTensor],
    ) -> None:
        values: Any = (groups, *[marshal(arguments) for marshal in self._by_value.values()])
        device.internal.run(
            self._works.get(values) or self._bind(device, values), tensors + self._own
        )

    def _bind(self, device: Device, values: tuple[Any, ...]) -> Work:
        dispatch, bindings = self._first.dispatch, list(self._first.bindings)
        groups, push = values[0], dispatch.push
        if groups != dispatch.groups:
            check_grid(dispatch.shader, groups, device.info)
        for position, index in enumerate(self._by_value, 1):
            data = values[position]
            if index == self._push_index:
                push = data[: len(push)].ljust(len(push), b"\0")
            else:
                check_binding(dispatch.shader.interface.slots[index], len(data), device.info)
                bindings[index] = data
        work = make_work(device, [(dispatch.changed(groups, push), bindings)])
        return remember(self._works, values, work, _REMEMBERED_VALUES)
