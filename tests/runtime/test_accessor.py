import numpy as np
import pytest

import gcrun
from gcrun import GCAccessor, GCError, GCTensor, TensorInfo, ops


def allocated(shape, padding=0):
    tensor = GCTensor(TensorInfo(shape, "u8", padding=padding))
    tensor.allocate()
    return tensor


def test_the_view_is_the_valid_region_with_the_tensors_strides(gc_device):
    tensor = allocated((2, 3, 4), padding=(1, 2, 0, 1))
    with GCAccessor(tensor, padding=True) as planes:
        planes[...] = 9
    tensor.write(np.ones((2, 3, 4), np.uint8))
    tensor.info.valid_region = ((1, 1, 0), (1, 2, 3))
    with GCAccessor(tensor) as view:
        assert (view.shape, view.strides) == ((1, 2, 3), tensor.info.strides)
        view += 1
    expected = np.ones((2, 3, 4), np.uint8)
    expected[1, 1:, :3] = 2
    np.testing.assert_array_equal(tensor.numpy(), expected)
    with GCAccessor(tensor, padding=True) as planes:
        framed = np.pad(expected, [(0, 0), (1, 0), (1, 2)], constant_values=9)
        np.testing.assert_array_equal(planes, framed)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_scalars_and_empty_tensors(gc_device, shape):
    tensor = allocated(shape)
    with GCAccessor(tensor) as view:
        view[...] = 7
    np.testing.assert_array_equal(tensor.numpy(), np.full(shape, 7, np.uint8), strict=True)


def test_the_view_outlives_its_tensor_and_its_device(private_device):
    tensor = gcrun.tensor(np.uint8([1, 2, 3]), device=private_device)
    with GCAccessor(tensor) as view:
        pass
    tensor.free()
    gcrun.tensor(np.uint8([9, 9, 9]), device=private_device)
    private_device.close()
    assert view.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 0


def test_freeing_inside_the_block_spoils_no_other_tensor(gc_device):
    tensor = allocated(4)
    with GCAccessor(tensor) as view:
        view[...] = 1
        tensor.free()
        other = gcrun.tensor(np.uint8([2, 2, 2, 2]))
    assert other.numpy().tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize("through", ["itself", "a reshape"])
def test_mapped_memory_is_refused_until_the_block_ends(gc_device, increment_source, through):
    tensor = gcrun.tensor(np.uint32([0]))
    launch = gcrun.Kernel(increment_source)[1]
    add = gcrun.GCArithmeticAddition()
    add.configure(tensor, tensor, tensor)
    with gc_device.record() as commands:
        launch(x=tensor)
    uses = [
        lambda: tensor.write(np.uint32([1])),
        lambda: launch(x=tensor),
        add.run,
        lambda: ops.add(tensor, tensor, out=tensor),
        commands.run,
        tensor.numpy,
    ]
    for use in uses:
        use()
    with GCAccessor(tensor if through == "itself" else ops.reshape(tensor, (1, 1))) as view:
        assert view.item() == 9
        for use in [*uses, GCAccessor(tensor).__enter__]:
            with pytest.raises(GCError, match="mapped by a GCAccessor"):
                use()
        view[...] = 20
    add.run()
    assert tensor.numpy() == 40


def test_an_exception_unmaps(gc_device):
    tensor = gcrun.tensor(np.uint8([1]))
    with pytest.raises(IndexError), GCAccessor(tensor) as view:
        view[1] = 0
    assert tensor.numpy() == 1


def test_only_an_allocated_tensor_can_be_mapped(gc_device):
    with pytest.raises(GCError, match="not allocated"), GCAccessor(GCTensor(TensorInfo(3))):
        pass
    with pytest.raises(GCError, match="takes a GCTensor, not ndarray"):
        GCAccessor(np.zeros(3))
