"""Host access to a tensor's elements."""

from __future__ import annotations

from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError
from gcrun.core.layout import Layout
from gcrun.runtime import transfers
from gcrun.runtime.tensor import GCTensor, view_of


class GCAccessor:
    """`with GCAccessor(tensor) as view` gives a NumPy view of the tensor's valid region.

    The view has the tensor's own strides. It lies in host memory on every device, so that a test
    behaves on a software driver as it does on a GPU: changes reach the device when the block ends,
    and from then on the view is a read-only snapshot. With `padding=True` the view takes in the
    whole of every plane, padding included. Of a view of a tensor, only its own elements are
    copied, and they lie densely.
    """

    def __init__(self, tensor: GCTensor, *, padding: bool = False) -> None:
        if not isinstance(tensor, GCTensor):
            raise GCError(f"GCAccessor takes a GCTensor, not {type(tensor).__name__}")
        self._tensor = tensor
        self._padding = padding

    def __enter__(self) -> Array:
        tensor, info = self._tensor, self._tensor.info
        tensor.internal.check_writable()
        # The tensor may be freed within the block, while another view of its memory lives on.
        shown = info.internal.layout
        if not info.internal.is_view:
            shown = Layout.dense(info.padding.around(info.shape))
        self._twin = view_of(tensor, shown)
        self._elements = transfers.read(self._twin)
        if info.internal.is_view:
            self._view = info.internal.compact().view(self._elements, info.valid_region.slices)
            self._view.flags.writeable = not shown.repeats
        elif self._padding:
            self._view = self._elements.view()
        else:
            self._view = info.internal.view(self._elements, info.valid_region.slices)
        self._memory = tensor.internal.ready()
        tensor.device.internal.mapped.add(self._memory)
        tensor.internal.epoch += 1
        return self._view

    def __exit__(self, *_: object) -> None:
        self._twin.device.internal.mapped.discard(self._memory)
        self._view.flags.writeable = False
        if not self._twin.info.internal.layout.repeats:
            transfers.write(self._twin, self._elements)
        del self._twin, self._elements, self._memory, self._view
