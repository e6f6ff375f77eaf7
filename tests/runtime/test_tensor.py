import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import gcrun
from gcrun import DataType, GCError, GCTensor, QuantizationInfo, TensorInfo, ops

TYPES = [kind for kind in DataType if kind is not DataType.STRUCT]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
ARRAYS = {
    "strided": GRID[::2, 1::3],
    "reversed": GRID[::-1, ::-1],
    "transposed": GRID.T,
    "broadcast and read-only": np.broadcast_to(GRID[0], (3, 6)),
    "other byte order": GRID.astype(GRID.dtype.newbyteorder()),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
    "0-d": np.array(2.5, np.float32),
    "scalar": np.float32(2.5),
    "6-d": GRID.reshape(1, 2, 3, 1, 2, 2),
    "empty": GRID[:0],
    "empty rows": GRID[:, :0],
}


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_every_type_comes_back_bit_for_bit(gc_device, gc_rng, kind):
    qinfo = QuantizationInfo(0.5) if kind.is_quantized else None
    noise = gc_rng.integers(0, 256, 70_001 * kind.dtype.itemsize, np.uint8).view(kind.dtype)
    for values in (np.arange(7, dtype=kind.dtype), noise):
        tensor = gcrun.tensor(values, qinfo=qinfo)
        assert (tensor.data_type, tensor.qinfo, tensor.device) == (kind, qinfo, gc_device)
        back = tensor.numpy()
        assert (back.dtype, back.tobytes()) == (values.dtype, values.tobytes())


def test_structs_come_back_in_the_hosts_byte_order(gc_device):
    values = np.array([(1, (2, 3)), (4, (5, 6))], [("id", ">u4"), ("at", ">f4", 2)])
    back = gcrun.tensor(values).numpy()
    assert back.dtype == values.dtype.newbyteorder("=")
    np.testing.assert_array_equal(back, values)


@pytest.mark.parametrize("padding", [0, (1, 2, 3, 4)])
@pytest.mark.parametrize("name", ARRAYS)
def test_any_array_just_works(gc_device, name, padding):
    values = ARRAYS[name]
    tensor = GCTensor(TensorInfo(values.shape, values.dtype, padding=padding))
    tensor.allocate()
    tensor.write(values)
    expected = np.array(values, np.float32)
    np.testing.assert_array_equal(np.asarray(tensor), expected, strict=True)
    np.testing.assert_array_equal((tensor + values).numpy(), expected * 2, strict=True)


def test_uploads_and_downloads_are_copies(gc_device):
    values = GRID.copy()
    tensor = gcrun.tensor(values)
    twin = gcrun.tensor(tensor)
    values[:] = tensor.numpy()[:] = -1
    np.testing.assert_array_equal(tensor.numpy(), GRID)
    tensor.write(values)
    np.testing.assert_array_equal(twin.numpy(), GRID)
    with pytest.raises(ValueError, match="always copies"):
        np.asarray(tensor, copy=False)


def test_a_tensor_moves_to_another_device_with_its_qinfo(gc_device, private_device):
    here = gcrun.tensor(np.uint8([1, 2]), qinfo=QuantizationInfo(0.5, 1))
    there = gcrun.tensor(here, device=private_device)
    assert (there.device, there.info, there.numpy().tolist()) == (private_device, here.info, [1, 2])
    with pytest.raises(GCError, match="different devices"):
        ops.add(here, there)


def test_an_array_on_the_left_still_computes_on_the_device(gc_device):
    assert isinstance(GRID + gcrun.tensor(GRID), GCTensor)


def test_the_lifecycle(gc_device):
    info = TensorInfo((4, 6))
    tensor = GCTensor(info)
    tensor.free()
    for state in ("is not allocated", "was freed"):
        assert tensor.info.is_resizable
        assert not tensor.is_allocated
        for use in (GCTensor.numpy, lambda t: t.write(GRID), lambda t: t + t):
            with pytest.raises(GCError, match=rf"{state}; call allocate\(\)"):
                use(tensor)
        tensor.info.extend_padding(tensor.info.padding.top + 1)
        tensor.allocate()
        assert not tensor.info.is_resizable
        with pytest.raises(GCError, match="already allocated"):
            tensor.allocate()
        with pytest.raises(GCError, match="padding cannot change"):
            tensor.info.extend_padding(9)
        tensor.write(GRID)
        np.testing.assert_array_equal(tensor.numpy(), GRID)
        tensor.free()
    assert info == TensorInfo((4, 6))


def test_work_that_is_queued_survives_freeing_its_input(gc_device):
    source = gcrun.tensor(GRID)
    doubled = source + source
    source.free()
    gcrun.tensor(np.zeros_like(GRID))  # takes over the freed buffer
    np.testing.assert_array_equal(doubled.numpy(), 2 * GRID)


def test_everything_is_refused_after_close(private_device, increment_source):
    tensor = gcrun.tensor(np.uint32([0]), device=private_device)
    launch = gcrun.Kernel(increment_source, device=private_device)[1]
    with private_device.record() as commands:
        launch(x=tensor)
    launch(x=tensor)
    private_device.close()
    private_device.close()
    for use in (
        *(tensor.numpy, private_device.sync, private_device.trim, commands.run),
        lambda: tensor.write(np.uint32([1])),
        lambda: tensor + tensor,
        lambda: launch(x=tensor),
        lambda: gcrun.GCAccessor(tensor).__enter__(),
        lambda: gcrun.tensor(GRID, device=private_device),
    ):
        with pytest.raises(GCError, match="is closed"):
            use()
    tensor.free()


def test_a_tensor_that_is_too_large_is_refused_before_it_is_copied(gc_device):
    size = gc_device.info.limits.max_buffer_bytes + 1
    with pytest.raises(gcrun.OutOfMemoryError, match=f"{size:,} bytes.*max_buffer_bytes"):
        gcrun.tensor(np.broadcast_to(np.uint8(1), size))
    np.testing.assert_array_equal(gcrun.tensor(GRID).numpy(), GRID)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda t: t.write(GRID.T), r"float32 \(6, 4\) into a tensor of float32 \(4, 6\)"),
        (lambda t: t.write(GRID.astype(np.int32)), "cannot write int32"),
        (lambda t: t + GRID.astype(np.float64), "pass float32"),
        (lambda t: gcrun.tensor([[1], [2, 3]]), "cannot make an array"),
        (lambda t: gcrun.tensor(GRID > 0), "cannot hold bool"),
        (lambda t: gcrun.tensor(np.ma.masked_less(GRID, 3)), "no mask"),
        (lambda t: gcrun.tensor(np.zeros((1,) * 7)), "at most 6"),
        (lambda t: GCTensor(GRID), r"use gcrun.tensor\(array\)"),
        (lambda t: GCTensor().allocate(), "blank"),
        (copy.copy, "cannot be copied"),
        (pickle.dumps, "cannot be copied"),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(gc_device, use, message):
    tensor = gcrun.tensor(GRID)
    with pytest.raises(GCError, match=message):
        use(tensor)
    np.testing.assert_array_equal(tensor.numpy(), GRID)


def test_a_tensor_of_one_element_is_true_or_false_by_its_value(gc_device):
    tenths = gcrun.QuantizationInfo(0.1, 128)
    assert gcrun.tensor(np.float16([[2]])) and not gcrun.tensor(np.float32(0))
    assert not gcrun.tensor(np.uint8([128]), qinfo=tenths)
    assert all(gcrun.tensor(np.zeros(size, np.float32)) for size in (0, 2))
    assert gcrun.GCTensor() and gcrun.GCTensor(gcrun.TensorInfo(1))


def test_equality_compares_values_with_numbers_and_arrays_and_identity_otherwise(gc_device):
    values = np.float32([0, 2])
    t, twin = gcrun.tensor(values), gcrun.tensor(values)
    assert (t == 0).tolist() == (np.float32(2) != t).tolist() == [True, False]
    assert (values == t).all() and (t == [0, 2]).all() and not (t != values).any()
    assert t == t and t != twin and t not in (None, "t", twin) and len({t, twin, t}) == 2
    assert t in [(twin, twin), (), [t], [None, 1], (1, 2, 3), [[0, 2], [0]], t]
    assert (t != (), t == [t], t == [t, t], gcrun.GCTensor() == 0) == (True, False, False, False)
    with pytest.raises(ValueError, match="cannot compare") as refusal:
        assert t == np.zeros(3)
    assert isinstance(refusal.value, gcrun.GCError)
    halves = gcrun.tensor(np.uint8([3, 7]), qinfo=gcrun.QuantizationInfo(0.5, 3))
    assert (halves == values).all() and (halves == halves.numpy()).all()
    assert (halves == 2).tolist() == [False, True]


def test_a_users_shader_takes_bf16_as_words(gc_device):
    negate = gcrun.Kernel(
        """#version 310 es
        layout(local_size_x = 2) in;
        layout(std430, binding = 0) buffer X { uint pairs[]; };
        layout(std140, binding = 1) uniform U { vec2 factors; };
        void main() { if (factors.y == -1.0) pairs[gl_GlobalInvocationID.x] ^= 0x80008000u; }
        """,
        device=gc_device,
    )
    values = np.array([1, -1, 2.5, 3e38], ml_dtypes.bfloat16)
    for x in (values.copy(), gcrun.tensor(values, device=gc_device)):
        negate[1](X=x, factors=values[:2])
        assert np.array_equal(x, -values)
