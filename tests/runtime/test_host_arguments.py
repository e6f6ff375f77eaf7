"""What a shader writes reaches the caller, whatever holds it, or the launch is refused."""

import array
import ctypes

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import gcrun
from gcrun import GCError, Kernel, ops

ES = "#version 310 es\nlayout(local_size_x = 1) in;\n"
PAIR = (
    ES
    + "layout(binding = 0) buffer A { float a[]; };\nlayout(binding = 1) buffer B { float b[]; };\n"
)
WRITE_BOTH = PAIR + "void main() { a[0] = 1.0; b[1] = 2.0; }"
READ_AFTER_WRITE = PAIR + "void main() { a[1] = 5.0; a[0] = b[1]; }"
SHIFT = PAIR + "void main() { a[gl_WorkGroupID.x] = b[gl_WorkGroupID.x]; }"
COUNTER = (
    ES
    + """layout(binding = 0) buffer S { uint seed; uint calls; };
layout(binding = 1) buffer Y { uint y[]; };
void main() { y[0] += seed++; calls++; }"""
)
RECORDS = (
    ES
    + """struct Item { float mass; uint tag; };
layout(binding = 0) buffer Items { Item items[]; };
void main() { items[0].mass = 3.0; }"""
)
ITEM = np.dtype([("mass", "f4"), ("tag", "u4")])
WORDS = (
    ES
    + """layout(binding = 0) buffer X { uint x[]; };
layout(binding = 1) buffer Total { uint total; };
void main() { total = x[x.length() - 1]; x[x.length() - 1] += 0x01010101u; }"""
)


@pytest.fixture
def launch(gc_device):
    return lambda source, groups=1: Kernel(source, device=gc_device)[groups]


@pytest.mark.gc_unchecked  # it leaves elements unwritten
def test_memory_that_starts_together_is_one_buffer(launch):
    write_both = launch(WRITE_BOTH)
    for view in (lambda x: x[:2], lambda x: x.reshape(2, 2), memoryview, np.ndarray.view):
        x = np.zeros(4, "f4")
        write_both(a=x, b=view(x))
        assert x.tolist() == [1, 2, 0, 0]
    x, data = np.zeros(8, "f4"), bytearray(8)
    write_both(a=x[::2], b=x[::2])
    write_both(a=data, b=data)
    assert (x[:4].tolist(), np.frombuffer(data, "f4").tolist()) == ([1, 0, 2, 0], [1, 2])
    launch(READ_AFTER_WRITE)(a=x, b=x.reshape(2, 4))
    assert x[:2].tolist() == [5, 5]


@pytest.mark.gc_unchecked  # it leaves elements unwritten
def test_interleaved_views_share_nothing(launch):
    x = np.zeros(4, "f4")
    launch(WRITE_BOTH)(a=x[::2], b=x[1::2])
    assert x.tolist() == [1, 0, 0, 2]


@pytest.mark.gc_unchecked  # it leaves elements unwritten
def test_an_input_that_overlaps_an_output_in_another_way_is_a_copy(launch):
    x = np.arange(5, dtype="f4")
    launch(SHIFT, 4)(a=x[1:], b=x[:-1])
    launch(SHIFT, 5)(a=x, b=x[::-1])
    assert x.tolist() == [3, 2, 1, 0, 0]
    total = "void main() { float s = 0.0; for (int i = 0; i < 5; i++) s += b[i]; a[0] = s; }"
    launch(PAIR + total)(a=x[4:], b=x)
    assert x[4] == 6
    for code in (
        "void main() { for (int i = 0; i < 4; i++) a[i] = b[i]; }",
        "void copy(int i) { a[i] = b[i]; }\nvoid main() { copy(0); copy(1); }",
    ):
        x = np.arange(5, dtype="f4")
        launch(PAIR + code)(a=x[1:], b=x)
        assert x[:3].tolist() == [0, 0, 1]
    for written, read in ((slice(2), slice(4)), (slice(4), slice(2))):
        x = np.arange(4, dtype="f4")
        launch(READ_AFTER_WRITE)(a=x[written], b=x[read])
        assert x.tolist() == [1, 5, 2, 3]


def test_other_overlaps_of_two_outputs_are_refused(launch):
    x = np.zeros(4, "f4")
    for other in (x[1:], x[::2], x[::-1], x.reshape(2, 2).T, x.view(">f4"), memoryview(x)[1:]):
        with pytest.raises(GCError, match=r"'[ab]' and '[ab]' overlap"):
            launch(WRITE_BOTH)(a=x, b=other)
    column = np.zeros(2, "u4")
    with pytest.raises(GCError, match="overlap"):
        launch(RECORDS)(items={"mass": column.view("f4"), "tag": column})
    with pytest.raises(GCError, match="overlap"):
        launch(COUNTER)(seed=column[:1], calls=column[:1], y=np.zeros(1, "u4"))
    assert not x.any() and not column.any()


def test_an_output_whose_elements_overlap_is_refused(launch):
    x = np.zeros(8, "f4")
    for shape, strides in (((4,), (0,)), ((2, 3), (4, 4)), ((2, 2), (16, 2))):
        out = as_strided(x, shape, strides)
        with pytest.raises(GCError, match="elements overlap"):
            launch(WRITE_BOTH)(a=out, b=np.zeros(2, "f4"))
        with pytest.raises(GCError, match="elements overlap"):
            ops.add(np.ones(shape, "f4"), 1, out=out)
    with pytest.raises(GCError, match="masked"):
        ops.add(x, 1, out=np.ma.zeros(8, "f4"))
    ops.add(x[:-1], np.arange(7, dtype="f4"), out=x[1:])
    assert x.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]


@pytest.mark.gc_unchecked  # it leaves elements unwritten
def test_containers_with_memory_are_written_back(launch):
    floats, spaced = array.array("f", [0, 0]), np.zeros(4, "f4")
    launch(WRITE_BOTH)(a=floats, b=memoryview(spaced[::2]))
    assert (floats.tolist(), spaced.tolist()) == ([1, 0], [0, 0, 2, 0])
    seed, calls = ctypes.c_uint32(7), array.array("I", [0])
    launch(COUNTER)(seed=seed, calls=calls, y=np.zeros(1, "u4"))
    assert (seed.value, calls[0]) == (8, 1)
    records = np.zeros(2, ITEM)
    launch(RECORDS)(items=[records[1]])
    assert records["mass"].tolist() == [0, 3]


def test_containers_that_cannot_be_written_back_are_refused(launch):
    class Convertible:
        def __array__(self, dtype=None, copy=None):
            return np.zeros(1, "u4")

    y, counter = np.zeros(1, "u4"), launch(COUNTER)
    for seed in ([0], (0,), Convertible(), array.array("h", [0]), range(1)):
        with pytest.raises(
            GCError, match=r"writes 'seed', so it must be a NumPy array, .* bytearray"
        ):
            counter(seed=seed, calls=0, y=y)
    with pytest.raises(GCError, match=r"writes 'items\[0\].mass'"):
        launch(RECORDS)(items=[{"mass": 1.0, "tag": 2}])
    with pytest.raises(GCError, match="read-only"):
        counter(seed=1, calls=0, y=memoryview(bytes(4)))


def test_a_number_in_a_dictionary_is_a_start_value(launch):
    y, calls = np.zeros(1, "u4"), np.zeros(1, "u4")
    launch(COUNTER)(S={"seed": 7, "calls": calls}, y=y)
    assert (y[0], calls[0]) == (7, 1)


def test_each_run_of_a_list_fills_the_last_word_up_again(launch, gc_device):
    x, total = gcrun.tensor(np.full(257, 2, "u1")), gcrun.tensor(np.zeros(1, "u4"))
    with gc_device.record() as commands:
        launch(WORDS)(X=x, total=total)
        launch(WORDS)(X=x, total=total)
    for expected in (3, 5):
        commands.run()
        assert total.numpy()[0] == expected
    assert len(commands) == 2


@pytest.mark.parametrize("count", [1, 5, 258])
def test_the_last_word_is_filled_up_with_zeros(launch, count):
    gcrun.tensor(np.full(count + 3, 255, "u1"))  # leaves its bytes in the pool
    values, total = np.full(count, 2, "u1"), np.zeros(1, "u4")
    expected = np.where(np.arange(count) < count // 4 * 4, 2, 3).tolist()
    for data in (gcrun.tensor(values), values.copy(), bytearray(values)):
        launch(WORDS)(X=data, total=total)
        assert np.asarray(data).tolist() == expected
        assert total[0] == int.from_bytes(b"\2" * (count % 4), "little")


def test_recorded_numbers_are_the_same_in_every_run(launch, gc_device):
    y = gcrun.tensor(np.zeros(1, "u4"))
    with gc_device.record() as commands:
        launch(COUNTER)(seed=7, calls=0, y=y)
    with gc_device.record() as twice:
        commands.run()
        commands.run()
    for each in (commands, twice, commands):
        each.run()
    assert y.numpy()[0] == 4 * 7
    assert (len(commands), len(twice)) == (1, 2)


def test_the_host_cannot_overtake_an_outer_list(gc_device):
    x = gcrun.tensor(np.ones(2, "f4"))
    with gc_device.record() as commands:
        y = x + x
        with pytest.raises(GCError, match="cannot update an array"):
            ops.add(x, x, out=np.ones(2, "f4"))
        with gc_device.record():
            with pytest.raises(GCError, match="not recorded"):
                x.write(np.zeros(2, "f4"))
            with pytest.raises(GCError, match="read it after"):
                y.numpy()
    assert len(commands) == 1


def test_a_repeated_launch_takes_new_grids_numbers_and_tensors(gc_device):
    kernel = Kernel(
        PAIR + "uniform vec2 v;\nvoid main() { a[gl_WorkGroupID.x] = v.x + v.y * b[0]; }",
        device=gc_device,
    )
    a = gcrun.tensor(np.zeros(3, "f4"))
    for groups, scale in ((3, 1), (2, 2), (0, 3), (1, 4)):
        kernel[groups](a=a, b=gcrun.tensor(np.float32([scale])), v=(1, scale))
    assert a.numpy().tolist() == [17, 5, 2]
