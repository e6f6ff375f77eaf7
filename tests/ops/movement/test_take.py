import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops, reference
from gcrun.testing import CheckError, check

pytestmark = pytest.mark.nightly_on_gles


@pytest.mark.parametrize(
    "data_type", ["u8", *(pytest.param(t, marks=pytest.mark.nightly) for t in ("f16", "f32"))]
)
def test_take_along_each_axis_of_tensors_and_views(rig, data_type):
    x = rig.random((5, 6, 16), data_type)
    for source in (x, x[::-1, 1:, 3:].T):
        for axis in (0, 1, -1, None):
            for indices in ([[4, -1, 0], [2, 2, -5]], 3, []):
                expected = np.take(source.numpy(), np.int64(indices), axis)
                rig.assert_same(ops.take(source, indices, axis), expected)
    indices, out = rig.tensor(np.int32([0, 9, 3, 9, 1]))[::-2], x[2:, :, 1::2]
    values = x.numpy()
    values[2:, :, 1::2] = values[[1, 3, 0], :, :8]
    ops.take(x[..., :8], indices, out=out)
    rig.assert_same(x, values)


@pytest.mark.parametrize(
    "dtype", ["i8", *(pytest.param(t, marks=pytest.mark.nightly) for t in ("i1", "u2", "u4", "u8"))]
)
def test_an_index_out_of_range_gives_zeros(rig, dtype):
    limits, table = np.iinfo(dtype), rig.random((9, 4))[2:7]
    far = [-1, -5, -6, 5, 2**30, 2**31, 2**32 - 1, 2**32 + 1, -(2**32) + 1, limits.min, limits.max]
    indices = np.array([4, *(n for n in far if limits.min <= n <= limits.max)], dtype)
    expected = [table.numpy()[n] if -5 <= n < 5 else np.zeros(4) for n in indices.tolist()]
    for given in (indices, gcrun.tensor(indices, device=rig.device)):
        rig.assert_same(ops.take(table, given), np.float32(expected))
    rig.assert_same(reference.take(table, indices), np.float32(expected))


def test_check_reports_an_index_out_of_range(rig):
    table, indices = rig.random((5, 4)), rig.tensor(np.int32([[1, 7], [-5, -6]]))
    with check(only="bounds"):
        ops.take(table, indices[::-1, 0])
    with pytest.raises(CheckError, match=r"index 7 of take .* axis of 5, and so are 1 more"):  # noqa: SIM117
        with check(only="bounds"):
            ops.take(table, indices.T)


def test_a_table_larger_than_a_binding(rig):
    table, indices = rig.random((300, 24)), rig.rng.integers(-320, 320, 700)
    with rig.limited(max_storage_bytes=4096):
        rig.assert_same(
            ops.take(table[::-1], indices[:90]), reference.take(table[::-1], indices[:90])
        )
        rig.assert_same(ops.take(table.T[:3], indices, 1), reference.take(table.T[:3], indices, 1))


def test_refusals(rig):
    x = rig.random((2, 3))
    for attempt, reason in [
        (lambda: ops.take(x, x), "plain integers"),
        (lambda: ops.take(x, [True]), "ops.where"),
        (lambda: ops.take(x, [0], axis=2), "axis 2 of take is out of range"),
        (lambda: ops.take(x[:0], [0]), "empty"),
    ]:
        with pytest.raises(GCError, match=reason):
            attempt()
