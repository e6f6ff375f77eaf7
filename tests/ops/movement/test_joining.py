import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops, reference

pytestmark = pytest.mark.nightly_on_gles


@pytest.mark.parametrize(
    "data_type", ["u8", *(pytest.param(t, marks=pytest.mark.nightly) for t in ("f16", "f32"))]
)
def test_concat_and_pad_are_numpys(rig, data_type):
    x = rig.random((3, 5, 7), data_type, rig.padding())
    values = x.numpy()
    for axis in (0, 1, -1, None):
        none = (slice(None),) * ((axis or 0) % 3) + (slice(0),)
        result = ops.concat([x, x[none], values, x[::-1, ::-1]], axis)
        rig.assert_same(result, np.concatenate([values, values, values[::-1, ::-1]], axis))
    for widths in (0, 2, (1, 0), [(0, 1), (2, 0), (1, 3)], [[1], [0], [2]]):
        rig.assert_same(ops.pad(x.T, widths, 3), np.pad(values.T, widths, constant_values=3))
    rig.assert_same(ops.pad(x[:0], 1), np.pad(values[:0], 1))


def test_the_output_may_hold_the_inputs(rig):
    x = rig.random(10)
    values = np.roll(x.numpy(), 3)
    rig.assert_same(ops.concat([x[7:], x[:7]], out=x), values)
    rig.assert_same(ops.pad(x[:8], 1, -np.inf, out=x), reference.pad(values[:8], 1, -np.inf))


def test_quantized_tensors_keep_their_real_values(rig):
    a = rig.tensor(np.uint8([10, 14]), gcrun.QuantizationInfo(0.5, 10))
    b = rig.tensor(np.uint8([3]), gcrun.QuantizationInfo(2))
    for library in (ops, reference):
        assert np.asarray(library.concat([a, b])).tolist() == [10, 14, 22]
        assert np.asarray(library.pad(a, (1, 0))).tolist() == [10, 10, 14]


def test_within_a_fused_function(rig):
    def rotated(library, x, value):
        halves = library.concat([-x[:, 4:], x[:, :4]], 1)
        return library.pad(library.take(halves, [2, 0]) * 2, 1, value)

    x, fused = rig.random((3, 8)), gcrun.fuse(lambda x, value: rotated(ops, x, value))
    for value in (1.5, -2.0):
        rig.assert_same(fused(x, value), rotated(reference, x.numpy(), value))


def test_refusals(rig):
    x = rig.random((2, 3), "u8")
    for attempt, reason in [
        (lambda: ops.concat([]), "one or more"),
        (lambda: ops.concat([x, x.T]), "only along axis 0"),
        (lambda: ops.concat([x, x[0]], 1), "only along axis 1"),
        (lambda: ops.concat([x, np.float32([[1, 2, 3]])]), "one type"),
        (lambda: ops.pad(x, -1), "at least 0"),
        (lambda: ops.pad(x, 2**31), "too large"),
        (lambda: ops.pad(x, (1, 2, 3)), "widths of pad"),
        (lambda: ops.pad(x, [(1, 1)] * 3), "not 3 pairs"),
        (lambda: ops.pad(x, 1, -1), "u8 cannot hold -1"),
        (lambda: ops.pad(x, 1, "edge"), "real number"),
    ]:
        with pytest.raises(GCError, match=reason):
            attempt()
