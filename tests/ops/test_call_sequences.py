"""Plans, shaders and bindings are reused, but no call may depend on an earlier one."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference

SHAPES = [(), (1,), (5,), (8,), (1, 8), (3, 1), (3, 8), (4, 5), (2, 3, 8), (2, 1, 5)]
PADDINGS = [0, 0, 0, 1, (0, 3, 0, 0), (0, 0, 2, 0), (1, 0, 0, 0)]


def scaled_sum(library, a, b, s, **out):
    return library.add(library.mul(a, s), b, **out)


FUSED = gcrun.fuse(lambda a, b, s: scaled_sum(ops, a, b, s))


def whole_numbers(rig, shape, data_type):
    return rig.rng.integers(0, 5, shape).astype(gcrun.DataType(data_type).dtype)


def elementwise_call(rig, data_type):
    shape = rig.pick(SHAPES)
    shapes = rig.pick([(shape, shape), (shape, rig.stretchable(shape)), ((), shape)])
    a, b = (whole_numbers(rig, each, data_type) for each in shapes)
    x, y = (rig.tensor(each, padding=rig.pick(PADDINGS)) for each in (a, b))
    out = rig.pick([None, None, "own", "in place"])
    if out:
        in_place = out == "in place" and a.shape == shape
        out = x if in_place else rig.empty(shape, data_type, padding=rig.pick(PADDINGS))
    s = int(rig.rng.integers(0, 4))
    way = rig.pick(["add", "number", "fused"])
    if way == "add":
        return ops.add(x, y, out=out), reference.add(a, b)
    if way == "number":
        return ops.mul(y, s), reference.mul(b, s)
    return FUSED(x, y, s, out=out), scaled_sum(reference, a, b, s)


def product_call(rig, data_type):
    m, n, k = (rig.pick([1, 3, 8]) for _ in range(3))
    a, b, c = (whole_numbers(rig, shape, data_type) for shape in ((m, k), (k, n), (n,)))
    alpha, beta = (int(number) for number in rig.rng.integers(0, 3, 2))
    expected = (alpha * (a @ b) + beta * c).astype(a.dtype)
    return ops.gemm(a, b, c, alpha=alpha, beta=beta), expected


@pytest.mark.parametrize(
    ("call", "data_type", "count"),
    [
        (elementwise_call, "f32", 40),
        *(
            pytest.param(*case, marks=pytest.mark.nightly)
            for case in [
                (elementwise_call, "f16", 400),
                (elementwise_call, "u8", 400),
                (product_call, "f32", 100),
            ]
        ),
    ],
)
@pytest.mark.nightly_on_gles
@pytest.mark.slow
def test_any_sequence_of_calls_gives_each_its_own_result(rig, call, data_type, count):
    for _ in range(count):
        result, expected = call(rig, data_type)
        np.testing.assert_array_equal(result.numpy(), expected)
