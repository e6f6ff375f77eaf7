"""Putting a launch's buffers on the device, in a form that a descriptor can hold."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from gcrun.backends.protocol import Binding, Range
from gcrun.core.errors import GCError
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import check_not_repeated
from gcrun.core.views import overlaps
from gcrun.runtime import tensor_base
from gcrun.runtime.command_list import recording
from gcrun.runtime.contents import HostData
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch
from gcrun.runtime.memory import GRANULE
from gcrun.runtime.temporaries import Bytes, Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import packing
from gcrun.shader.compiler import compile_shader

_COPY_GROUP_BYTES = 256
_COPY_ROW = 1024  # workgroups
_WORD_BYTES = 4


class Preparation:
    """What gcrun dispatches around a launch, so that a command list does it in every run."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.calls: list[tuple[Dispatch, Sequence[Binding]]] = []
        self.tensors: list[GCTensor] = []
        self.copies: dict[Hashable, GCTensor] = {}  # of views that cannot be bound where they lie
        self._written: list[tuple[str, GCTensor, GCTensor]] = []  # with what is bound for each

    def range(
        self, name: str, tensor: GCTensor, size: int, alignment: int, is_written: bool
    ) -> Range:
        """`size` bytes that start with the tensor's, at an offset that the device can bind."""
        given, state, spec = tensor, tensor.internal, tensor.info.internal
        if is_written:
            check_not_repeated(repr(name), tensor.info)
        if spec.is_view and spec.size:
            is_in_place = spec.is_contiguous and not state.range().offset % alignment
            if not is_in_place or size > state.bound_size:
                if (key := (state.memory, spec.key)) not in self.copies:
                    self.copies[key] = tensor_base.copy(tensor)
                tensor = self.copies[key]
        if is_written:
            self._note_written(name, given, tensor)
        if size > tensor.internal.bound_size:
            self._extend(tensor, size)
        self.tensors.append(tensor)
        buffer, offset, _ = tensor.internal.range(repr(name))
        return Range(buffer, offset, size or 1)  # no driver takes an empty range

    def _note_written(self, name: str, given: GCTensor, bound: GCTensor) -> None:
        for other_name, other, other_bound in self._written if self.copies else ():
            is_apart = bound.internal.memory is not other_bound.internal.memory
            layouts = (each.info.internal.layout for each in (given, other))
            is_shared = given.internal.memory is other.internal.memory
            if is_apart and is_shared and overlaps(*layouts, _WORD_BYTES):
                raise GCError(
                    f"{other_name!r} and {name!r} overlap, and the shader writes both. That needs "
                    f"ranges with no gaps that start at a multiple of "
                    f"{self._device.info.limits.binding_alignment} bytes"
                )
        self._written.append((name, given, bound))

    def copy_back(self) -> None:
        """After the launch, give each view what was written to its copy."""
        for view, copy in {id(bound): (given, bound) for _, given, bound in self._written}.values():
            if copy is not view:
                tensor_base.copy(copy, view)

    def _extend(self, tensor: GCTensor, size: int) -> None:
        """Zero the bytes from the tensor's end up to `size`."""
        memory, end = tensor.internal.ready(), tensor.info.total_size
        # With this, the shader checks take the zeros for data.
        self.tensors.append(Bytes(size, self._device, memory))
        start, words = end // GRANULE * GRANULE, ceil_div(size, 4)
        tail = Range(memory.buffer, start, 4 * words - start)
        self._add("clear_tail.comp", (words - end // 4, 1), {"end": end - start}, tail)

    def upload(self, data: HostData, size: int, is_written: bool) -> GCTensor:
        """A tensor with the data. A list's launch gets a copy to write, made anew by every run."""
        is_copied = is_written and recording.get() is not None
        size = round_up(size, 4) if is_copied else size
        original = Upload(size, self._device)
        original.internal.write_storage(packing.fill(size, data.pieces))
        if not is_copied or not size:
            return original
        copy, groups = Upload(size, self._device), ceil_div(size, _COPY_GROUP_BYTES)
        self.tensors.append(original)
        grid = min(groups, _COPY_ROW), ceil_div(groups, _COPY_ROW)
        self._add("copy_words.comp", grid, {}, original.internal.range(), copy.internal.range())
        return copy

    def _add(
        self, name: str, groups: tuple[int, int], values: Mapping[str, int], *ranges: Range
    ) -> None:
        from gcrun.runtime.kernel import CompiledKernel

        cache, key = self._device.internal.cache, (__name__, name)
        if key not in cache:
            cache[key] = CompiledKernel(compile_shader(SHADERS / name), self._device)
        dispatch = cache[key].dispatch(groups, values)
        dispatch.is_auxiliary = True
        self.calls.append((dispatch, ranges))
