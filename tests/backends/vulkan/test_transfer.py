import numpy as np
import pytest

import gcrun
from gcrun.backends.protocol import Range
from gcrun.backends.vulkan import _native, transfer

CHUNK = 1 << 15
ROOM = 16 * CHUNK


@pytest.fixture(params=["cpu", "discrete"])
def device(request, open_private, monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK_BYTES", CHUNK)
    opened = open_private(kind=request.param)
    assert opened.internal.backend._staging or request.param == "cpu"
    return opened


def read(backend, buffer, offset, size):
    out = np.empty(size, np.uint8)
    backend.read(buffer, offset, out)
    return out


def test_bytes_come_back_and_their_neighbours_are_untouched(device, gc_rng):
    backend = device.internal.backend
    buffer = backend.allocate(ROOM)
    model = np.zeros(ROOM, np.uint8)
    backend.write(buffer, 0, model)
    for size in (
        1,
        4,
        CHUNK - 1,
        CHUNK + 1,
        65536,
        65540,
        3 * CHUNK,
        3 * CHUNK + 1,
        11 * CHUNK + 7,
    ):
        for offset in (0, 3, 260):
            data = gc_rng.integers(0, 256, size, np.uint8)
            backend.write(buffer, offset, data)
            model[offset : offset + size] = data
            data[:] = 0
            assert read(backend, buffer, offset, size).tobytes() == model[offset:][:size].tobytes()
            assert read(backend, buffer, 0, ROOM).tobytes() == model.tobytes()


def test_writes_launches_and_copies_keep_their_order(device, increment_source):
    backend, size = device.internal.backend, 5 * CHUNK // 4 + 1
    increment = gcrun.Kernel(increment_source, device=device)[2]
    x = gcrun.tensor(np.zeros(size, np.uint32), device=device)
    kept = backend.allocate(256)
    for turn in range(8):
        x.write(np.full(size, 10 * turn, np.uint32))
        increment(x=x)
        copy = _native.Copy(x.internal.range()._replace(offset=4, size=8), Range(kept, 8 * turn, 8))
        backend.submit(backend.commands([copy]))
    pairs = read(backend, kept, 0, 64).view(np.uint32).reshape(8, 2)
    assert pairs.tolist() == [[10 * turn + 1, 10 * turn] for turn in range(8)]


def test_a_copy_that_threads_share_covers_every_byte(monkeypatch, gc_rng):
    monkeypatch.setattr(transfer, "_THREADS", 3)
    monkeypatch.setattr(transfer, "_PARALLEL_BYTES", 100)
    source, target = gc_rng.integers(1, 256, 1001, np.uint8), np.zeros(1001, np.uint8)
    transfer.host_copy(target, source)
    np.testing.assert_array_equal(target, source)


def test_a_range_outside_its_buffer_or_after_release_is_refused(device):
    backend = device.internal.backend
    first, second = backend.allocate(256), backend.allocate(256)
    with pytest.raises(gcrun.GCError, match="outside its buffer"):
        _native.Copy(Range(first, 252, 8), Range(second, 0, 8))
    commands = backend.commands([_native.Copy(Range(first, 0, 8), Range(second, 0, 8))])
    backend.release(first)
    with pytest.raises(gcrun.GCError, match="after it was freed"):
        backend.submit(commands)
