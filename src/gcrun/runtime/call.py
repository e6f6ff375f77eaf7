"""One launch by a user: its buffers put on the device, run, and read back."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Binding, Range
from gcrun.core.errors import GCError
from gcrun.runtime.command_list import recording
from gcrun.runtime.contents import Contents, HostData
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch, Work, make_work
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.temporaries import Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import packing


class Repeat(NamedTuple):
    """Work that can run again as it is, while its tensors live. It does not keep them alive."""

    work: Work
    tensors: list[weakref.ref[GCTensor]]
    info: DeviceInfo

    def run(self, device: Device) -> bool:
        """Run the work, unless something has changed."""
        tensors = [tensor for ref in self.tensors if (tensor := ref()) is not None]
        if len(tensors) != len(self.tensors) or self.info is not device._info:
            return False
        device._run(self.work, tensors)
        return True


def repeat_key(arguments: Mapping[str, Any]) -> tuple[Hashable, ...] | None:
    """Equal for equal arguments, if they are all tensors and numbers."""
    key: list[Hashable] = [*arguments]
    for value in arguments.values():
        kind = type(value)
        if kind is GCTensor:
            key.append((id(value), value._epoch))
        elif kind is int or kind is bool:
            key.append(value)
        elif kind is float:
            key.append(value.hex())
        elif isinstance(value, np.number):
            key.append((value.dtype.str, value.tobytes()))
        else:
            return None
    return tuple(key)


def check(device: Device, dispatch: Dispatch, contents: Sequence[Contents]) -> None:
    for slot, each in zip(dispatch.shader.interface.slots, contents, strict=True):
        if isinstance(each, GCTensor):
            if each.device is not device:
                raise GCError(
                    f"{slot.name!r} is on {each.device.info.id}, but the kernel is on "
                    f"{device.info.id}; move it with gcrun.tensor(t, device=kernel.device)"
                )
            check_binding(slot, each.info.total_size, device.info)
        elif isinstance(each, bytes):
            check_binding(slot, len(each), device.info)
        else:
            check_binding(slot, each.size, device.info)
            if each.outputs and recording.get() is not None:
                raise GCError(
                    f"a recorded launch cannot update the array {each.outputs[0].path!r}; "
                    "pass a GCTensor, from gcrun.tensor(array)"
                )


def run(device: Device, dispatch: Dispatch, contents: Sequence[Contents]) -> Repeat | None:
    """Launch, and update the caller's arrays. Returns the work if it can be repeated."""
    check(device, dispatch, contents)
    if 0 in dispatch.groups:
        return None
    bindings: list[Binding] = []
    tensors: list[GCTensor] = []
    uploads: list[tuple[HostData, GCTensor]] = []
    for each in contents:
        if isinstance(each, bytes):
            bindings.append(each)
            continue
        if isinstance(each, HostData):
            uploads.append((each, _upload(device, each, uploads)))
        tensors.append(each if isinstance(each, GCTensor) else uploads[-1][1])
        buffer, offset, size = tensors[-1]._range()
        bindings.append(Range(buffer, offset, size or 1))  # no driver takes an empty range
    work = make_work(device, [(dispatch, bindings)])
    device._run(work, tensors)
    for data, tensor in uploads:
        if data.outputs:
            result = tensor._read_storage()
            for piece in data.outputs:
                piece.read_back(result)
    return None if uploads else Repeat(work, list(map(weakref.ref, tensors)), device.info)


def _upload(device: Device, data: HostData, earlier: list[tuple[HostData, GCTensor]]) -> GCTensor:
    """A tensor with the data. An array that is passed twice gets one, as it has one memory."""
    for other, tensor in earlier:
        if len(data.pieces) == len(other.pieces) == 1 and data.size == other.size:
            ours, theirs = data.pieces[0], other.pieces[0]
            is_same = ours.given is theirs.given and ours[1:3] == theirs[1:3]
            if is_same and isinstance(ours.given, np.ndarray):
                return tensor
    tensor = Upload(data.size, device)
    tensor._write_storage(packing.fill(data.size, data.pieces))
    return tensor
