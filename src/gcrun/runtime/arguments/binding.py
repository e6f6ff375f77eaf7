"""One launch by a user: its buffers put on the device, run, and read back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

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
from gcrun.runtime.memory import GRANULE
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.temporaries import Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import packing
from gcrun.shader.compiler import compile_shader
from gcrun.spirv.slots import Slot

_COPY_GROUP_BYTES = 256
_COPY_ROW = 1024  # workgroups


def run(device: Device, dispatch: Dispatch, contents: Sequence[Contents]) -> Work | None:
    """Launch, and update the caller's arrays. Returns the work if it needs nothing of the host."""
    slots = dispatch.shader.interface.slots
    sizes = [_checked_size(device, slot, each) for slot, each in zip(slots, contents, strict=True)]
    on_host = {index: each for index, each in enumerate(contents) if isinstance(each, HostData)}
    owners = buffer_owners(on_host) if on_host else {}
    if 0 in dispatch.groups:
        return None
    uploads, prepared = {}, _Preparation(device)
    for owner in set(owners.values()):
        size = max(sizes[index] for index in owners if owners[index] == owner)
        is_written = any(slots[index].writable for index in owners if owners[index] == owner)
        uploads[owner] = prepared.upload(on_host[owner], size, is_written)
    bindings: list[Binding] = []
    for index, each in enumerate(contents):
        if isinstance(each, bytes):
            bindings.append(each)
            continue
        if isinstance(each, ExtendedTensor):
            tensor = prepared.extend(*each)
        else:
            tensor = each if isinstance(each, GCTensor) else uploads[owners[index]]
        prepared.tensors.append(tensor)
        # No driver takes an empty range.
        bindings.append(Range(tensor.internal.ready().buffer, 0, sizes[index] or 1))
    work = make_work(device, [*prepared.calls, (dispatch, bindings)])
    device.internal.run(work, prepared.tensors)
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


class _Preparation:
    """What gcrun dispatches ahead of a launch, so that a command list does it in every run."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.calls: list[tuple[Dispatch, Sequence[Binding]]] = []
        self.tensors: list[GCTensor] = []

    def extend(self, tensor: GCTensor, size: int) -> GCTensor:
        """Zero the bytes from the tensor's end up to `size`."""
        memory, end = tensor.internal.ready(), tensor.info.total_size
        whole = GCTensor(TensorInfo(size, "u8"), device=self._device)
        whole.internal.attach(memory)  # so the shader checks take the zeros for data
        self.tensors.append(whole)
        start, words = end // GRANULE * GRANULE, ceil_div(size, 4)
        tail = Range(memory.buffer, start, 4 * words - start)
        self._add("clear_tail.comp", (words - end // 4, 1), {"end": end - start}, tail)
        return tensor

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
