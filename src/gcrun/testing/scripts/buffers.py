"""A script's buffers while it runs: where their bytes are, and what a launch is given for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime import image
from gcrun.runtime.arguments.images import as_texels
from gcrun.runtime.contents import Contents, Element, ImageArgument
from gcrun.runtime.device import Device
from gcrun.runtime.kernel_state import KernelState
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.spirv.slots import Slot, SlotKind
from gcrun.testing.scripts.model import Descriptor, Place, Script

Bindings = Mapping[Place, Sequence[Descriptor]]
_IMAGES = (SlotKind.COMBINED_IMAGE, SlotKind.SAMPLED_IMAGE, SlotKind.STORAGE_IMAGE)


class ScriptBuffers:
    """A buffer has copies on the host, in a tensor or in an image. Writing one drops the rest."""

    def __init__(self, script: Script, device: Device) -> None:
        self._script = script
        self._device = device
        self._sizes = dict(script.sizes)  # with what blocks have added
        self._host = {name: np.zeros(size, np.uint8) for name, size in script.sizes.items()}
        self._tensors: dict[str, GCTensor] = {}
        self._images: dict[str, image.ImageState] = {}

    def read(self, name: str) -> Array:
        if name not in self._host:
            held = self._tensors[name] if name in self._tensors else self._images[name].storage
            self._host[name] = held.internal.read_storage()
        if lacking := self._sizes[name] - self._host[name].size:
            self._host[name] = np.pad(self._host[name], (0, lacking))
        return self._host[name]

    def change(self, name: str) -> Array:
        """The bytes, for the caller to write."""
        data = self.read(name)
        self._tensors.pop(name, None)
        self._images.pop(name, None)
        return data

    def bind(
        self, kernel: KernelState, slots: Sequence[Slot], bindings: Bindings
    ) -> list[Contents]:
        """The contents of each slot, for a launch that follows at once."""
        bound = [_descriptors(slot, bindings) if slot.used else () for slot in slots]
        pairs = [(slot, each) for slot, some in zip(slots, bound, strict=True) for each in some]
        for slot, each in pairs:
            if not slot.handle:
                self._extend(each.buffer, each.offset + self._size(slot, each))
        contents: list[Contents] = []
        for slot, some in zip(slots, bound, strict=True):
            given = [self._element(slot, each) for each in some]
            contents.append(
                (given if slot.is_array else given[0]) if given else kernel.stand_in(slot)
            )
        self._drop_stale({(e.buffer, slot.kind in _IMAGES) for slot, e in pairs if slot.writable})
        return contents

    def _drop_stale(self, written: set[tuple[str, bool]]) -> None:
        """Keep only the copies that a launch writes. Each is a name and whether it is an image."""
        for name, is_image in written:
            if (name, not is_image) in written:
                raise GCError(f"the shader writes {name} both as an image and as a buffer")
            self._host.pop(name, None)
            (self._tensors if is_image else self._images).pop(name, None)

    def _extend(self, name: str, size: int) -> None:
        if size > self._sizes[name]:
            self._sizes[name] = size
            self.change(name)

    def _size(self, slot: Slot, bound: Descriptor) -> int:
        """Of a block's range. A buffer that is shorter than the block is extended."""
        least = max(block.size for block in slot.blocks)
        rest = self._script.sizes[bound.buffer] - bound.offset
        size = least if slot.kind is SlotKind.UNIFORM else bound.size or max(rest, least)
        check_binding(slot, size, self._device.info)
        return size

    def _element(self, slot: Slot, bound: Descriptor) -> Element:
        name = bound.buffer
        if slot.kind is SlotKind.SAMPLER:
            assert bound.sampler is not None
            return bound.sampler
        if slot.kind in _IMAGES:
            state = self._image(name)
            levels = state.levels - bound.level
            sampler = bound.sampler if slot.kind is SlotKind.COMBINED_IMAGE else None
            return ImageArgument(state._replace(first_level=bound.level, levels=levels), sampler)
        if slot.handle:
            texels = self._range(name, 0, self._script.sizes[name])
            return ImageArgument(as_texels(texels, self._script.formats[name], name))
        size = self._size(slot, bound)
        if slot.kind is SlotKind.STORAGE:
            return self._range(name, bound.offset, size)
        in_range = self.read(name)[bound.offset :][: bound.size]
        return in_range[:size].tobytes().ljust(size, b"\0")

    def _range(self, name: str, offset: int, size: int) -> GCTensor:
        if name not in self._tensors:
            self._tensors[name] = tensor(self.read(name), device=self._device)
        whole = self._tensors[name]
        return whole if size == self._sizes[name] else whole[offset : offset + size]

    def _image(self, name: str) -> image.ImageState:
        if name not in self._script.images:
            raise GCError(f"{name} is bound as an image, but has no WIDTH and HEIGHT")
        if name not in self._images:
            spec = self._script.images[name]
            data, state = self.read(name), image.allocate(spec, self._device)
            state.storage.internal.write_storage(data[: spec.size])
            self._images[name] = state
        return self._images[name]


def _descriptors(slot: Slot, bindings: Bindings) -> Sequence[Descriptor]:
    """As many as the slot takes. An image with its sampler also serves as either of the two."""
    if slot.loose:
        raise UnsupportedError("a script cannot set OpenGL's uniforms; put them in a block")
    there = {
        k: found for k in SlotKind if (found := bindings.get(Place(k, slot.set, slot.binding)))
    }
    found = there.get(slot.kind)
    if slot.kind in (SlotKind.SAMPLER, SlotKind.SAMPLED_IMAGE):
        found = found or there.get(SlotKind.COMBINED_IMAGE)
    uses = (
        f"the shader uses {slot.kind} {slot.set}:{slot.binding} ({slot.name}), but the script binds"
    )
    if not found:
        raise GCError(f"{uses} {' and '.join(there) or 'nothing'} there")
    if len(found) < slot.count:
        raise GCError(f"{uses} only {len(found)} of its {slot.count} elements")
    return found[: slot.count or None]
