"""The protocol on a GLES context: order, transfers, timing and failures."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gcrun import DeviceLostError, GCError, OutOfMemoryError
from gcrun.backends.gles import api, buffers
from gcrun.backends.gles.binding import entry
from gcrun.backends.protocol import Range
from gcrun.shader.compiler import compile_shader

AFFINE = """#version 310 es
#include "prelude.glsl"
LOCAL_SIZE(1u);
CONSTANT(1, uint, FACTOR, 1u);
PARAMS { uint term; };
layout(binding = 0) buffer X { uint x[]; };
void main() { x[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x] * FACTOR + term; }
"""


def words(*values):
    return np.array(values, np.uint32).view(np.uint8)


@pytest.fixture
def counter(backend):
    """A buffer that starts at 0, and a function that makes commands x = x * factor + term."""
    buffer, programs = backend.allocate(256), {}
    backend.write(buffer, 0, words(0))

    def command(factor, term):
        if factor not in programs:
            programs[factor] = backend.program(compile_shader(AFFINE), {"FACTOR": factor}, None)
        push = words(term).tobytes()
        return backend.dispatch(programs[factor], [Range(buffer, 0, 4)], push, (1, 1, 1))

    return buffer, command


@pytest.mark.parametrize("size", [1, 7, 65536, 65537, buffers.CHUNK, 3 * buffers.CHUNK + 5])
def test_bytes_come_back_and_their_neighbours_are_untouched(backend, read, gc_rng, size):
    expected = gc_rng.integers(0, 256, size + 6, np.uint8)
    buffer = backend.allocate(expected.size)
    backend.write(buffer, 0, expected)
    inner = gc_rng.integers(0, 256, size, np.uint8)
    expected[3:-3] = inner
    backend.write(buffer, 3, inner)
    inner[:] = 0  # the caller's array is free again
    np.testing.assert_array_equal(read(buffer, expected.size), expected)
    np.testing.assert_array_equal(read(buffer, size, offset=5), expected[5:-1])


def test_dispatches_and_writes_keep_their_order_across_batches(backend, read, counter):
    buffer, command = counter
    text = """#version 310 es
        layout(local_size_x = 1) in;
        layout(binding = 0) readonly buffer X { uint x; };
        layout(binding = 1) writeonly buffer History { uint history[]; };
        layout(binding = 2) uniform U { uint step; };
        void main() { history[step] = x; }"""
    history, saving = backend.allocate(4 * 500), backend.program(compile_shader(text), {}, None)
    value, expected = 0, []
    for step in range(500):
        if step % 50 == 49:
            backend.write(buffer, 0, words(value := step))
        factor = (3, 5, 5)[step % 3]
        bindings = [Range(buffer, 0, 4), Range(history, 0, 4 * 500), words(step).tobytes()]
        save = backend.dispatch(saving, bindings, b"", (1, 1, 1))
        backend.submit(backend.commands([command(factor, step // 2), save]))
        expected.append(value := (value * factor + step // 2) % 2**32)
    backend.release(buffer)
    assert read(history, 4 * 500, np.uint32).tolist() == expected


def test_a_uniform_block_can_come_from_a_buffer_that_a_shader_wrote(backend, read, counter):
    buffer, command = counter
    text = """#version 310 es
        layout(local_size_x = 1) in;
        layout(binding = 0) buffer Y { uint y; };
        layout(binding = 1) uniform U { uint u; };
        void main() { y = u; }"""
    result, program = backend.allocate(4), backend.program(compile_shader(text), {}, None)
    reader = backend.dispatch(program, [Range(result, 0, 4), Range(buffer, 0, 4)], b"", (1, 1, 1))
    backend.submit(backend.commands([command(1, 41), reader, command(1, 1), reader]))
    assert read(result, 4, np.uint32) == 42


def test_timing_runs_every_repeat(backend, read, counter):
    buffer, command = counter
    if not backend.info.has_timer:
        pytest.skip("the driver has no timer")
    assert 0 <= backend.time(backend.commands([command(1, 1), command(1, 2)]), 7) < 60
    assert read(buffer, 4, np.uint32) == 21


def test_any_thread_can_call_and_drop(backend, read, counter):
    buffer, _ = counter
    is_program = entry("b:u")(backend._gl.address_of("glIsProgram"))

    def launch():
        program = backend.program(compile_shader(AFFINE), {}, None)
        command = backend.dispatch(program, [Range(buffer, 0, 4)], words(1).tobytes(), (1, 1, 1))
        backend.submit(backend.commands([command]))
        return program.name

    names = []
    for _ in range(3):
        with ThreadPoolExecutor(1) as thread:
            names.append(thread.submit(launch).result())
    gc.collect()
    assert read(buffer, 4, np.uint32) == 3
    backend.sync()
    assert backend._run(lambda: sum(map(is_program, set(names)))) <= 1  # the one in use lingers


@pytest.mark.parametrize(
    ("function", "answer"),
    [("GetError", api.CONTEXT_LOST), ("GetError", api.OUT_OF_MEMORY), ("ClientWaitSync", 0x911D)],
)
def test_a_lost_context_is_an_error_from_then_on(backend, read, counter, function, answer):
    buffer, command = counter
    backend.submit(backend.commands([command(1, 1)]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend._gl, function, lambda *_: answer)
        with pytest.raises(DeviceLostError, match="GLES"):
            read(buffer, 4)
    with pytest.raises(DeviceLostError):
        backend.sync()


def test_a_reset_that_only_the_status_shows_is_noticed(backend, read, counter):
    backend._fences._reset_status = lambda: 0x8253
    with pytest.raises(DeviceLostError, match="reset the device"):
        read(counter[0], 4)


def test_a_fence_that_never_signals_times_out(backend, monkeypatch):
    def never(*_):
        threading.Event().wait(0.01)
        return api.TIMEOUT_EXPIRED

    monkeypatch.setenv("GCRUN_TIMEOUT", "0.1")
    backend._gl.ClientWaitSync = never
    with pytest.raises(DeviceLostError, match=r"within 0\.1 s"):
        backend.sync()
    backend.close()
    assert not backend._thread._thread.is_alive()


def test_a_dispatch_that_never_returns_times_out(backend, counter, monkeypatch):
    backend.submit(backend.commands([counter[1](1, 1)]))
    stuck = threading.Event()
    monkeypatch.setenv("GCRUN_TIMEOUT", "0.1")
    monkeypatch.setattr("gcrun.backends.gles.thread.CLOSE_TIMEOUT", 0.1)
    backend._gl.DispatchCompute = lambda *_: stuck.wait()
    try:
        with pytest.raises(DeviceLostError, match="GCRUN_TIMEOUT"):
            backend.sync()
        backend.close()
        with pytest.raises(GCError, match="closed"):
            backend.sync()
    finally:
        stuck.set()
        backend._thread._thread.join()


def test_a_failed_allocation_leaves_the_context_usable(backend, read, counter):
    buffer, command = counter
    backend.sync()
    answers, real = [api.OUT_OF_MEMORY], backend._gl.GetError
    backend._gl.GetError = lambda: answers.pop() if answers else real()
    with pytest.raises(OutOfMemoryError, match="1,024 bytes"):
        backend.allocate(1024)
    backend.submit(backend.commands([command(1, 9)]))
    assert read(buffer, 4, np.uint32) == 9
