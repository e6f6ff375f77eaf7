import ml_dtypes
import numpy as np
import pytest

import gcrun


class Exporter:
    """Has DLPack and nothing else."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float64, ml_dtypes.bfloat16])
def test_both_ways_by_copy(gc_device, dtype):
    values = np.arange(12).reshape(3, 4).astype(dtype)
    x = gcrun.tensor(values, device=gc_device)
    back = gcrun.tensor(Exporter(x[::-1].T), device=gc_device)
    assert back.dtype == dtype and np.array_equal(back.numpy(), values[::-1].T)
    if dtype is not ml_dtypes.bfloat16:
        assert np.array_equal(np.from_dlpack(x[1]), values[1])
        assert np.array_equal(gcrun.tensor(Exporter(values.T), device=gc_device), values.T)
    with pytest.raises(BufferError, match="always copies"):
        x.__dlpack__(copy=False)


def test_a_failed_export_names_its_cause():
    with pytest.raises(gcrun.GCError, match="cannot make an array of this Exporter"):
        gcrun.tensor(Exporter(np.array(["text"])))
