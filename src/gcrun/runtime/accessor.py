"""Host access to a tensor's elements."""

from __future__ import annotations

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.runtime.tensor import GCTensor


class GCAccessor:
    """`with GCAccessor(tensor) as view` gives a NumPy view of the tensor's valid region.

    The view has the tensor's own strides. It lies in host memory on every device, so that a test
    behaves on a software driver as it does on a GPU: changes reach the device when the block ends,
    and from then on the view is a read-only snapshot. With `padding=True` the view takes in the
    whole of every plane, padding included.
    """

    def __init__(self, tensor: GCTensor, *, padding: bool = False) -> None:
        if not isinstance(tensor, GCTensor):
            raise GCError(f"GCAccessor takes a GCTensor, not {type(tensor).__name__}")
        self._tensor = tensor
        self._padding = padding

    def __enter__(self) -> Array:
        tensor, info = self._tensor, self._tensor.info
        tensor.internal.check_writable()
        self._storage = tensor.internal.read_storage()
        self._memory = tensor.internal.ready()
        if self._padding:
            self._view = self._storage.view(info.dtype).reshape(info.padding.around(info.shape))
        else:
            self._view = info.internal.view(self._storage, info.valid_region.slices)
        tensor.device.internal.mapped.add(self._memory)
        tensor.internal.epoch += 1
        return self._view

    def __exit__(self, *_: object) -> None:
        tensor = self._tensor
        tensor.device.internal.mapped.discard(self._memory)
        self._view.flags.writeable = False
        # Not through the tensor: it may have been freed, while a reshaped twin lives on.
        with tensor.device.internal.driver as backend:
            if self._storage.size:
                backend.write(self._memory.buffer, 0, self._storage)
        self._memory.fresh = False
        del self._storage, self._memory, self._view
