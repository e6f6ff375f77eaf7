"""Programs that use a device roughly: `python scenarios.py NAME [ARGUMENT...]`.

Each runs on $GCRUN_DEVICE, checks its own results and prints its figures as JSON.
"""

import ctypes
import errno
import gc
import json
import multiprocessing
import os
import resource
import sys
import threading
import time
from pathlib import Path

import numpy as np

import gcrun
from gcrun import ops

COUNT = """#version 310 es
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { uint x[]; };
uniform uint amount;
void main() { x[0] += amount; }
"""
# The loop stays below the count at which older Mesa cuts loops short.
CHURN = """#version 310 es
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { uint x[]; };
void main() {
    uint v = gl_GlobalInvocationID.x + gl_GlobalInvocationID.y + x[1];
    for (int i = 0; i < 20000; i++) v = v * v + (v >> 3) + 12345u;
    if (v == 0xdeadbeefu) x[1] = v;
    if (gl_GlobalInvocationID == uvec3(0u)) x[0] += 1u;
}
"""


def counter():
    return gcrun.tensor(np.zeros(4, np.uint32))


def check_that_the_device_works():
    x = counter()
    gcrun.Kernel(COUNT)[1](x=x, amount=7)
    assert x.numpy()[0] == 7


def status_bytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def growth(step, rounds):
    """What `rounds` calls add to the process once a tenth as many have warmed it up."""

    def after(numbers):
        for number in numbers:
            step(number)
        gcrun.device().sync()
        gc.collect()
        return status_bytes("VmRSS"), len(gc.get_objects()), len(list(Path("/dev/fd").iterdir()))

    warm_up = rounds // 10
    before, start = after(range(warm_up)), time.perf_counter()
    added = np.subtract(after(range(warm_up, warm_up + rounds)), before).tolist()
    figures = dict(zip(("bytes", "objects", "files"), added, strict=True))
    return figures | {"microseconds_each": (time.perf_counter() - start) / rounds * 1e6}


def launches(rounds):
    """Every launch has another argument, so nothing that is kept per launch goes unnoticed."""
    kernel, x, rounds = gcrun.Kernel(COUNT), counter(), int(rounds)
    figures = growth(lambda number: kernel[1](x=x, amount=number), rounds)
    assert x.numpy()[0] == sum(range(rounds + rounds // 10)) % 2**32
    return figures


def allocations(rounds):
    kernel = gcrun.Kernel(COUNT)

    def step(number):
        x = gcrun.tensor(np.full(1 + number * 7919 % 50_000, number, np.uint32))
        kernel[1](x=x, amount=1)
        assert x.numpy()[0] == number + 1
        if number % 2:
            x.free()
        if number % 100 == 99:
            gcrun.device().trim()

    return growth(step, int(rounds))


def exit_with_live_objects(how):
    """Leaves tensors, a view, a command list and unfinished work to the interpreter's shutdown."""
    kernel, x = gcrun.Kernel(COUNT), counter()
    with gcrun.device().record() as commands:
        kernel[1](x=x, amount=1)
    with gcrun.GCAccessor(counter()) as view:
        view[...] = 1
    cycle = sys.kept = [kernel, x, commands, view, counter()]
    cycle.append(cycle)

    def keep_busy():
        try:
            while True:
                commands.run()
                x.numpy()
        except gcrun.GCError:
            pass  # the device was closed at exit

    if how == "thread":
        threading.Thread(target=keep_busy, daemon=True).start()
    for _ in range(300):
        commands.run()
    if how == "close":
        gcrun.device().close()
    if how == "exception":
        raise ValueError("on purpose")
    if how == "exit":
        sys.exit(7)


def long_work(seconds):
    """A function that starts one dispatch of about `seconds`, and the tensor that counts those."""
    kernel, x, device = gcrun.Kernel(CHURN), counter(), gcrun.device()

    def seconds_for(groups):
        start = time.perf_counter()
        kernel[groups](x=x)
        device.sync()
        return time.perf_counter() - start

    groups = 1
    seconds_for(groups)
    while seconds_for(groups) < 0.05 and groups < 32768:
        groups *= 2
    took = min(seconds_for(groups) for _ in range(5))  # other processes may share the device
    x.write(np.zeros(4, np.uint32))
    return lambda: kernel[groups, int(seconds / took) + 1](x=x), x


def interrupted(then):
    launch, x = long_work(1.5)
    try:
        print("running", flush=True)
        launch()
        gcrun.device().sync()
    except KeyboardInterrupt:
        if then == "exit":
            raise
        heard = time.monotonic()
        assert x.numpy()[0] == 1  # the work was not lost
        check_that_the_device_works()
        return {"heard_at": heard, "finished_at": time.monotonic()}
    raise AssertionError("the dispatch ended before Ctrl-C was heard")


def timed_out(seconds, then):
    launch, x = long_work(float(seconds))
    os.environ["GCRUN_TIMEOUT"] = "0.1"
    messages = []
    for use in (lambda: (launch(), x.device.sync()), x.numpy):
        try:
            use()
        except gcrun.DeviceLostError as error:
            messages.append(str(error))
    del os.environ["GCRUN_TIMEOUT"]
    if then == "reopen":
        check_that_the_device_works()
    return {"messages": messages}


def forked(marker):
    """An exit handler that removes `marker` stands for the driver's: Mesa's would do no harm."""
    kernel, x = gcrun.Kernel(COUNT), counter()
    kernel[1](x=x, amount=1)
    libc, pointer = ctypes.CDLL(None), ctypes.c_void_p
    libc.strdup.restype = libc.fopen.restype = pointer
    path = pointer(libc.strdup(os.fsencode(marker)))
    libc["__cxa_atexit"](libc.unlink, path, None)
    uses = (x.numpy, lambda: kernel[1](x=x, amount=1), x.device.sync, counter, gcrun.devices)
    receiver, sender = multiprocessing.Pipe()
    if (child := os.fork()) == 0:
        messages = []
        for use in uses:
            try:
                use()
            except gcrun.GCError as error:
                messages.append(str(error))
        sender.send(messages)
        libc.fputs(b"buffered", pointer(libc.fopen(path, b"w")))
        sys.exit(5)  # an orderly exit, which must not touch the parent's device either
    sender.close()
    messages, status = receiver.recv(), os.waitpid(child, 0)[1]
    assert Path(marker).exists(), "the child ran its parent's exit handlers"
    assert Path(marker).read_text() == "buffered"
    assert x.numpy()[0] == 1
    worker = multiprocessing.get_context("spawn").Process(target=check_that_the_device_works)
    worker.start()
    worker.join()
    return {"messages": messages, "statuses": [os.waitstatus_to_exitcode(status), worker.exitcode]}


def add_and_count():
    check_that_the_device_works()
    values = np.arange(100, dtype=np.float32)
    assert (ops.add(values, values).numpy() == 2 * values).all()
    return {"right": True}


def unwritable_cache(error_name):
    """Permissions mean nothing to root, so writes under the cache folder are failed from here."""
    folder, refused = os.environ["GCRUN_CACHE_DIR"], []

    def refuse(event, arguments):
        writes = event in ("os.mkdir", "os.rename") or (event == "open" and arguments[2] & 3)
        if writes and str(arguments[0]).startswith(folder):
            refused.append(event)
            raise OSError(getattr(errno, error_name), error_name)

    sys.addaudithook(refuse)
    return add_and_count() | {"refused": len(refused)}


def out_of_memory():
    """Really runs out where that is safe. Elsewhere, asks for more than one buffer can hold."""
    kept, info = counter(), gcrun.device().info
    check_that_the_device_works()
    size, room = info.limits.max_buffer_bytes + 1, 0
    if not info.is_gpu:
        size, room = 96 << 20, 288 << 20
        limit = status_bytes("VmSize") + room + size // 2
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    elif info.kind == "discrete" and info.memory_bytes:
        size, room = min(1 << 30, size - 1), info.memory_bytes
    hoard = []
    try:
        while len(hoard) * size <= 1.25 * room:
            hoard.append(gcrun.GCTensor(gcrun.TensorInfo((size // 1024 + 1, 256), "f32")))
            hoard[-1].allocate()
    except gcrun.OutOfMemoryError as error:
        message, held = str(error), (len(hoard) - 1) * size
    else:
        raise AssertionError("the device gave out more memory than it has")
    hoard.clear()
    assert not kept.numpy().any()
    # Another size, so the pool has to give back what it holds.
    gcrun.GCTensor(gcrun.TensorInfo((max(held // 8192, 1), 256), "u8")).allocate()
    check_that_the_device_works()
    return {"message": message, "bytes_held": held}


if __name__ == "__main__":
    import warnings

    warnings.simplefilter("ignore", gcrun.GCWarning)  # of a driver's loop cap
    warnings.filterwarnings("ignore", r".*use of fork\(\)")
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
