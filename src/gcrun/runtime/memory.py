"""Pooled device memory."""

from __future__ import annotations

import math
import re
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from pathlib import Path

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Backend, Buffer
from gcrun.core.errors import OutOfMemoryError
from gcrun.core.images import ImageSpec
from gcrun.core.sizes import round_up

GRANULE = 256  # every buffer is a multiple of this, so shaders may load whole vectors at its end
_SMALL_POOL_BYTES = 1 << 30
_CHECKED_HOST_BYTES = 64 << 20
_MAX_IDLE_BUFFERS = 1024  # each is an object of the driver's, however small


class Memory:
    """A buffer from a pool. It goes back when the last tensor or list lets go of it."""

    __slots__ = ("__weakref__", "_returned", "buffer", "capacity", "fresh")

    def __init__(self, buffer: Buffer, capacity: int, returned: deque[tuple[Buffer, int]]) -> None:
        self.buffer = buffer
        self.capacity = capacity
        self.fresh = True  # no upload or launch has touched it
        self._returned = returned

    def __del__(self) -> None:
        # This runs on any thread and at any moment, so it takes no lock and calls no driver.
        self._returned.append((self.buffer, self.capacity))


class Pool:
    """Reuses buffers by size class. Work runs in order, so reuse never has to wait.

    Every operator's output passes through here, and cachetools would take six times as long.
    """

    def __init__(self, info: DeviceInfo) -> None:
        own_memory = info.kind == "discrete" and info.memory_bytes
        self._max_idle_bytes = info.memory_bytes // 4 if own_memory else _SMALL_POOL_BYTES
        self._returned: deque[tuple[Buffer, int]] = deque()
        self._idle: defaultdict[int, deque[Buffer]] = defaultdict(deque)  # each oldest first
        self._by_age: OrderedDict[Buffer, int] = OrderedDict()
        self._dropped_images: deque[tuple[Buffer, int]] = deque()
        self.idle_bytes = 0

    def take_dropped(self, size: int) -> Memory | None:
        """In a loop, a result mostly takes the place of the one that was just dropped."""
        if len(self._returned) == 1:
            buffer, capacity = self._returned[0]
            if 0 <= capacity - size < (size >> 3 if size > 8 * GRANULE else GRANULE):
                self._returned.popleft()
                return Memory(buffer, capacity, self._returned)
        return None

    def take(self, backend: Backend, size: int) -> Memory:
        capacity = min(_size_class(size), buffer_limit(backend.info, size))
        self._collect()
        buffer = self._pop(capacity, deque.pop) if capacity in self._idle else None
        self.trim(backend, self._max_idle_bytes)
        if buffer is None:
            try:
                buffer = _allocate(backend, capacity)
            except OutOfMemoryError:
                self.trim(backend, 0)
                buffer = _allocate(backend, capacity)
        return Memory(buffer, capacity, self._returned)

    def take_image(self, backend: Backend, spec: ImageSpec) -> Memory:
        """Images are not reused."""
        self.trim(backend, self._max_idle_bytes)
        _check_host_has(backend, spec.size)
        try:
            image = backend.allocate_image(spec)
        except OutOfMemoryError:
            self.trim(backend, 0)
            image = backend.allocate_image(spec)
        return Memory(image, spec.size, self._dropped_images)

    def trim(self, backend: Backend, keep_bytes: int) -> None:
        """Release the longest-idle buffers until at most `keep_bytes` are idle."""
        while self._dropped_images:
            backend.release(self._dropped_images.popleft()[0])
        self._collect()
        while self.idle_bytes > keep_bytes or len(self._by_age) > _MAX_IDLE_BUFFERS:
            backend.release(self._pop(next(iter(self._by_age.values())), deque.popleft))

    def _collect(self) -> None:
        while self._returned:
            buffer, capacity = self._returned.popleft()
            self._idle[capacity].append(buffer)
            self._by_age[buffer] = capacity
            self.idle_bytes += capacity

    def _pop(self, capacity: int, end: Callable[[deque[Buffer]], Buffer]) -> Buffer:
        buffer = end(self._idle[capacity])
        if not self._idle[capacity]:
            del self._idle[capacity]
        del self._by_age[buffer]
        self.idle_bytes -= capacity
        return buffer


def buffer_limit(info: DeviceInfo, size: int) -> int:
    """The most bytes that a tensor may have. It refuses a `size` above that."""
    limit = info.limits.max_buffer_bytes // GRANULE * GRANULE
    if size > limit:
        raise OutOfMemoryError(
            f"a tensor of {size:,} bytes is too large for {info.name}: one buffer "
            f"holds at most {limit:,} bytes (max_buffer_bytes)"
        )
    return limit


def _allocate(backend: Backend, size: int) -> Buffer:
    _check_host_has(backend, size)
    return backend.allocate(size)


def _check_host_has(backend: Backend, size: int) -> None:
    # A software driver grants any amount, and the process is killed when it touches too much.
    is_on_host = backend.info.is_simulated or not backend.info.is_gpu
    if size >= _CHECKED_HOST_BYTES and is_on_host and size > (free := _host_bytes()):
        raise OutOfMemoryError(
            f"{backend.info.name} is out of memory: {size:,} bytes are needed, and the host has "
            f"{free:,.0f} left. Free some tensors"
        )


def _host_bytes() -> float:
    try:
        report = Path("/proc/meminfo").read_text()
    except OSError:
        return math.inf
    kilobytes = re.findall(r"(?:MemAvailable|SwapFree):\s+(\d+)", report)
    return sum(map(int, kilobytes)) * 1024 or math.inf


def _size_class(size: int) -> int:
    """`size` rounded up by at most an eighth."""
    step = max(GRANULE, 1 << max(size.bit_length() - 4, 0))
    return max(GRANULE, round_up(size, step))
