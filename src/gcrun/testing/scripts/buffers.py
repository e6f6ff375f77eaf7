"""A script's buffers while it runs: where their bytes are, and what a launch is given for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.contents import Contents
from gcrun.runtime.device import Device
from gcrun.runtime.kernel_state import KernelState
from gcrun.runtime.requirements import check_binding
from gcrun.runtime.tensor import GCTensor, tensor
from gcrun.spirv.slots import Slot, SlotKind
from gcrun.testing.scripts.model import Descriptor, Place, Script


class ScriptBuffers:
    """A buffer may have a copy on the host and one on the device. Writing one drops the other."""

    def __init__(self, script: Script, device: Device) -> None:
        self._script = script
        self._device = device
        self._host = {name: np.zeros(size, np.uint8) for name, size in script.sizes.items()}
        self._tensors: dict[str, GCTensor] = {}

    def read(self, name: str) -> Array:
        if name not in self._host:
            self._host[name] = self._tensors[name].numpy()
        return self._host[name]

    def change(self, name: str) -> Array:
        """The bytes, for the caller to write."""
        data = self.read(name)
        self._tensors.pop(name, None)
        return data

    def bind(
        self,
        kernel: KernelState,
        slots: Sequence[Slot],
        bindings: Mapping[Place, Sequence[Descriptor]],
    ) -> list[Contents]:
        """The contents of each slot, for a launch that follows at once."""
        bound = [(slot, _descriptors(slot, bindings) if slot.used else ()) for slot in slots]
        for slot, descriptors in bound:
            for each in descriptors:
                self._extend(slot, each)
        contents = [
            self._contents(slot, descriptors[0]) if slot.used else kernel.stand_in(slot)
            for slot, descriptors in bound
        ]
        for slot, descriptors in bound:
            for each in descriptors if slot.writable else ():
                self._host.pop(each.buffer, None)
        return contents

    def _extend(self, slot: Slot, bound: Descriptor) -> None:
        """Make a buffer that is shorter than its block long enough."""
        name, size = bound.buffer, self._script.sizes[bound.buffer]
        if bound.offset or bound.size or slot.is_array or slot.handle:
            raise UnsupportedError("ranges, arrays of descriptors and images are not supported")
        check_binding(slot, size, self._device.info)
        held = (
            self._tensors[name].info.total_size if name in self._tensors else self.read(name).size
        )
        lacking = max(block.size for block in slot.blocks) - held
        if lacking > 0:
            self._host[name] = np.pad(self.change(name), (0, lacking))

    def _contents(self, slot: Slot, bound: Descriptor) -> Contents:
        name = bound.buffer
        if slot.kind is SlotKind.UNIFORM:
            return self.read(name).tobytes()
        if name not in self._tensors:
            self._tensors[name] = tensor(self.read(name), device=self._device)
        return self._tensors[name]


def _descriptors(
    slot: Slot, bindings: Mapping[Place, Sequence[Descriptor]]
) -> Sequence[Descriptor]:
    if slot.loose:
        raise UnsupportedError("a script cannot set OpenGL's uniforms; put them in a block")
    found = bindings.get(Place(slot.kind, slot.set, slot.binding))
    if found is None:
        others = [kind for kind in SlotKind if Place(kind, slot.set, slot.binding) in bindings]
        raise GCError(
            f"the shader uses {slot.kind} {slot.set}:{slot.binding} ({slot.name}), but the script "
            + (f"binds that as {others[0]}" if others else "binds nothing there")
        )
    return found
