"""The table behind the addresses of a software driver; see instrument/addresses.py."""

from __future__ import annotations

from collections import deque

import numpy as np

from gcrun.backends.protocol import Backend, Range
from gcrun.backends.vulkan import _native
from gcrun.core.errors import UnsupportedError
from gcrun.instrument.addresses import ROW_WORDS, ROWS, table_row

_ROW_BYTES = 4 * ROW_WORDS
_SPARE_BYTES = 1 << 20  # more than any one access can take


class AddressTable:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._rows: dict[_native.Buffer, int] = {}
        self._free = deque(range(1, ROWS))  # a row is taken again as late as can be
        self._spare = backend.allocate(_SPARE_BYTES)
        self.range = Range(backend.allocate(ROWS * _ROW_BYTES), 0, ROWS * _ROW_BYTES)
        backend.write(self.range.buffer, 0, np.zeros(self.range.size, np.uint8))
        self._set(0, self._spare.address(), 0)

    def address(self, buffer: _native.Buffer) -> int:
        if buffer not in self._rows:
            if not self._free:
                raise UnsupportedError(
                    f"at most {ROWS - 1} tensors can have an address at once on a software driver"
                )
            self._rows[buffer] = self._free.popleft()
            self._set(self._rows[buffer], buffer.address(), buffer.size)
        return self._rows[buffer] << 32

    def forget(self, buffer: _native.Buffer) -> None:
        if (row := self._rows.pop(buffer, None)) is not None:
            self._set(row, 0, 0)
            self._free.append(row)

    def _set(self, row: int, real_address: int, size: int) -> None:
        self._backend.write(self.range.buffer, row * _ROW_BYTES, table_row(real_address, size))
