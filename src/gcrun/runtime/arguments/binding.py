"""One launch by a user: its buffers and images put on the device, run, and read back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gcrun.backends.protocol import Binding, Descriptor, GridBuffer, Range, TexelView
from gcrun.core import pixels
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.images import Sampler
from gcrun.runtime import image
from gcrun.runtime.arguments import images
from gcrun.runtime.arguments.host_memory import buffer_owners, check_apart
from gcrun.runtime.arguments.preparation import Preparation
from gcrun.runtime.arguments.repeats import can_repeat
from gcrun.runtime.command_list import recording
from gcrun.runtime.contents import (
    Contents,
    Element,
    ExtendedTensor,
    HostData,
    HostImage,
    ImageArgument,
    Referenced,
    elements,
)
from gcrun.runtime.device import Device
from gcrun.runtime.launch import Dispatch, Work, make_work
from gcrun.runtime.requirements import check_binding, check_counts
from gcrun.runtime.temporaries import Bytes, Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.spirv.slots import Slot, SlotKind

_ANY_ALIGNMENT = 256  # the most that a device may ask of a uniform block's or texel buffer's offset
_GRID_BYTES = 12


def run(
    device: Device,
    dispatch: Dispatch,
    contents: Sequence[Contents],
    grid: GCTensor | None = None,
    referenced: Sequence[Referenced] = (),
) -> Work | None:
    """Launch, and update the caller's arrays. Returns the work if it can be run again as it is.

    A `grid` takes the place of the dispatch's own.
    """
    interface = dispatch.shader.interface
    launch = _Launch(device, dispatch, contents, referenced)
    if 0 in dispatch.groups:
        return None
    prepared, bindings = launch.prepared, launch.bind()
    if grid is not None:
        _check_device(device, "the grid", grid)
        words = prepared.range("the grid", grid, _GRID_BYTES, 4, is_written=False)
        dispatch = replace(dispatch, groups=GridBuffer(words))
    if interface.references:
        addressed = [*device.internal.addressed.items()]
        reachable = [Bytes(size, device, memory) for memory, (_, size) in addressed if size]
        prepared.tensors += [*reachable, *(each.copy for each in referenced)]
        dispatch = replace(dispatch, reachable=tuple(each.internal.range() for each in reachable))
    work = make_work(device, [*prepared.calls, (dispatch, bindings)])
    device.internal.run(work, prepared.tensors)
    prepared.copy_back()
    launch.read_back()
    is_alone = not (prepared.copies or interface.references) and grid is None
    return work if is_alone and all(map(can_repeat, launch.contents)) else None


def _check_device(device: Device, what: str, tensor: GCTensor, maker: str = "tensor") -> None:
    if tensor.device is not device:
        raise GCError(
            f"{what} is on {tensor.device.info.id}, but the kernel is on "
            f"{device.info.id}; move it with gcrun.{maker}(t, device=kernel.device)"
        )


class _Launch:
    """Checks all arguments when it is made, before any of them is uploaded."""

    def __init__(
        self,
        device: Device,
        dispatch: Dispatch,
        contents: Sequence[Contents],
        referenced: Sequence[Referenced],
    ) -> None:
        self._device, self._interface = device, dispatch.shader.interface
        self._referenced = [each for each in referenced if each.is_written]
        slots = self._interface.slots
        pairs = zip(slots, contents, strict=True)
        self.contents = [each if slot.is_bound else [] for slot, each in pairs]
        if any(not slot.count for slot in slots):
            check_counts(dispatch.shader, [len(elements(c)) for c in self.contents], device.info)
        self._given = [(s, e) for s, c in zip(slots, self.contents) for e in elements(c)]  # noqa: B905
        self._sizes = [self._checked_size(slot, each) for slot, each in self._given]
        self._on_host = {i: e for i, (_, e) in enumerate(self._given) if isinstance(e, HostData)}
        self._owners = buffer_owners(self._on_host) if self._on_host else {}
        self._check_outputs()
        self._uploads: dict[int, GCTensor] = {}  # by owner
        self._images: list[tuple[HostImage, image.ImageState]] = []
        self._samplings = images.Samplings(device, self._interface, self.contents)
        self.prepared = Preparation(device)

    def _checked_size(self, slot: Slot, contents: Element) -> int:
        if isinstance(contents, Sampler):
            return 0
        if isinstance(contents, ImageArgument):
            if isinstance(contents.image, image.ImageState):
                _check_device(self._device, repr(slot.name), contents.image.storage, "image")
            images.check_image(self._device, self._interface, slot, contents.image.spec)
            return contents.image.spec.size
        tensor = contents.tensor if isinstance(contents, ExtendedTensor) else contents
        if isinstance(tensor, GCTensor):
            _check_device(self._device, repr(slot.name), tensor)
        if isinstance(contents, GCTensor):
            size = contents.internal.bound_size
        else:
            size = len(contents) if isinstance(contents, bytes) else contents.size
        check_binding(slot, size, self._device.info)
        return size

    def _check_outputs(self) -> None:
        in_blocks = [(p.path, p.given) for data in self._on_host.values() for p in data.outputs]
        others = [*self._written_images(), *((each.name, each.array) for each in self._referenced)]
        if (in_blocks or others) and recording.get() is not None:
            raise GCError(
                f"a recorded launch cannot update the array {[*in_blocks, *others][0][0]!r}; "
                "pass a GCTensor, from gcrun.tensor(array), or a gcrun.image(array)"
            )
        if others:
            check_apart(others, in_blocks)

    def _written_images(self) -> Iterator[tuple[str, Array]]:
        for _, each in self._given:
            held = each.image if isinstance(each, ImageArgument) else None
            if isinstance(held, HostImage) and held.output is not None:
                yield held.name, held.output

    def bind(self) -> list[Binding]:
        for owner in set(self._owners.values()):
            sharers = [index for index, each in self._owners.items() if each == owner]
            size = max(self._sizes[index] for index in sharers)
            is_written = any(self._given[index][0].writable for index in sharers)
            self._uploads[owner] = self.prepared.upload(self._on_host[owner], size, is_written)
        made = (self._descriptor(index, *each) for index, each in enumerate(self._given))
        return [
            [next(made) for _ in each] if isinstance(each, list) else next(made)
            for each in self.contents
        ]

    def _descriptor(self, index: int, slot: Slot, contents: Element) -> Descriptor:
        size, prepared = self._sizes[index], self.prepared
        if isinstance(contents, bytes):
            return contents
        if isinstance(contents, HostData):
            prepared.tensors.append(upload := self._uploads[self._owners[index]])
            return Range(upload.internal.ready().buffer, 0, size or 1)
        if isinstance(contents, Sampler):
            return self._samplings.separate(slot, contents)
        alignment = _ANY_ALIGNMENT
        if not isinstance(contents, ImageArgument):
            if slot.kind is SlotKind.STORAGE:
                alignment = self._device.info.limits.binding_alignment
            tensor = contents.tensor if isinstance(contents, ExtendedTensor) else contents
            return prepared.range(slot.name, tensor, size, alignment, slot.writable)
        sampling, held = self._samplings.combined(slot, contents), contents.image
        if isinstance(held, HostImage):
            self._images.append((held, uploaded := image.allocate(held.spec, self._device, Upload)))
            uploaded.storage.internal.write_storage(held.data)
            held = uploaded
        if held.spec.dim == "buffer":
            texels = prepared.range(slot.name, held.storage, size, alignment, slot.writable)
            return TexelView(texels, held.spec.format)
        prepared.tensors.append(held.storage)
        return images.view_of(slot, held, sampling)

    def read_back(self) -> None:
        for index, data in self._on_host.items():
            if data.outputs:
                result = self._uploads[self._owners[index]].internal.read_storage()
                for piece in data.outputs:
                    piece.read_back(result)
        for (_, spec, _, output, channels), uploaded in self._images:
            if output is not None:
                values = pixels.from_bytes(uploaded.read(), spec.format, output.dtype, channels)
                output[...] = values.reshape(output.shape)
        for _, array, copy, _ in self._referenced:
            array[...] = copy.internal.read_storage().view(array.dtype).reshape(array.shape)
