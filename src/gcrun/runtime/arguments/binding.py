"""One launch by a user: its buffers put on the device, run, and read back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gcrun.backends.protocol import Binding, Range
from gcrun.core.errors import GCError
from gcrun.core.resources import SHADERS
from gcrun.core.sizes import ceil_div, round_up
from gcrun.core.tensor_info import TensorInfo
from gcrun.runtime.arguments.host_memory import buffer_owners
from gcrun.runtime.command_list import recording
from gcrun.runtime.contents import Contents, ExtendedTensor, HostData
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch, Work, make_work
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.temporaries import Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import packing
from gcrun.shader.compiler import Shader
from gcrun.spirv.interface import Slot

_COPY_ROW = 1024  # workgroups


def run(
    device: Device, shader: Shader, dispatch: Dispatch, contents: Sequence[Contents]
) -> Work | None:
    """Launch, and update the caller's arrays. Returns the work if it needs nothing of the host.

    `shader` is the user's own, to which the dispatch's may have added a last slot.
    """
    slots = dispatch.shader.interface.slots
    sizes = [_checked_size(device, slot, each) for slot, each in zip(slots, contents, strict=True)]
    on_host = {index: each for index, each in enumerate(contents) if isinstance(each, HostData)}
    owners = buffer_owners(shader, on_host) if on_host else {}
    if 0 in dispatch.groups:
        return None
    uploads = {}
    for owner in set(owners.values()):
        size = max(sizes[index] for index in owners if owners[index] == owner)
        is_written = any(slots[index].writable for index in owners if owners[index] == owner)
        uploads[owner] = _upload(device, on_host[owner], size, is_written)
    bindings: list[Binding] = []
    tensors: list[GCTensor] = []
    for index, each in enumerate(contents):
        if isinstance(each, bytes):
            bindings.append(each)
            continue
        if isinstance(each, ExtendedTensor):
            tensors += [_extended(each), each.tensor]
        else:
            tensors.append(each if isinstance(each, GCTensor) else uploads[owners[index]])
        # No driver takes an empty range.
        bindings.append(Range(tensors[-1].internal.ready().buffer, 0, sizes[index] or 1))
    work = make_work(device, [(dispatch, bindings)])
    device.internal.run(work, tensors)
    for index, data in on_host.items():
        if data.outputs:
            result = uploads[owners[index]].internal.read_storage()
            for piece in data.outputs:
                piece.read_back(result)
    return work if all(isinstance(each, GCTensor | bytes) for each in contents) else None


def _checked_size(device: Device, slot: Slot, contents: Contents) -> int:
    tensor = contents.tensor if isinstance(contents, ExtendedTensor) else contents
    if isinstance(tensor, GCTensor) and tensor.device is not device:
        raise GCError(
            f"{slot.name!r} is on {tensor.device.info.id}, but the kernel is on "
            f"{device.info.id}; move it with gcrun.tensor(t, device=kernel.device)"
        )
    if isinstance(contents, GCTensor):
        size = contents.info.total_size
    else:
        size = len(contents) if isinstance(contents, bytes) else contents.size
    check_binding(slot, size, device.info)
    if isinstance(contents, HostData) and contents.outputs and recording.get() is not None:
        raise GCError(
            f"a recorded launch cannot update the array {contents.outputs[0].path!r}; "
            "pass a GCTensor, from gcrun.tensor(array)"
        )
    return size


def _extended(contents: ExtendedTensor) -> GCTensor:
    """All the bytes that are bound, once those past the tensor's end are zeros."""
    tensor, size = contents
    memory, end = tensor.internal.ready(), tensor.info.total_size
    with tensor.device.internal.driver as backend:
        backend.write(memory.buffer, end, np.zeros(size - end, np.uint8))
    whole = GCTensor(TensorInfo(size, "u8"), device=tensor.device)
    whole.internal.attach(memory)
    return whole


def _upload(device: Device, data: HostData, size: int, is_written: bool) -> GCTensor:
    """A tensor with the data. A list's launch gets a copy to write, made anew by every run."""
    is_copied = is_written and recording.get() is not None
    size = round_up(size, 4) if is_copied else size
    original = Upload(size, device)
    original.internal.write_storage(packing.fill(size, data.pieces))
    if not is_copied or not size:
        return original
    from gcrun.runtime.kernel import Kernel

    if __name__ not in device.internal.cache:
        device.internal.cache[__name__] = Kernel(SHADERS / "copy_words.comp", device=device)
    kernel, copy = device.internal.cache[__name__], Upload(size, device)
    groups = ceil_div(size // 4, kernel.local_size[0])
    kernel[min(groups, _COPY_ROW), ceil_div(groups, _COPY_ROW)](Source=original, Target=copy)
    return copy
