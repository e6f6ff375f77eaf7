"""Any axes of any layouts, shared out as on a CPU and as on a GPU, and within small limits."""

import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import ops
from gcrun.testing import check

FOLDS = ["sum", "mean", "max", "min", "argmax"]


def random_view(rig, shape, data_type, *, repeats):
    """Dense, padded, or permuted with gaps and reversals; perhaps broadcast."""
    if rig.rng.random() < 0.4:
        return rig.random(shape, data_type, rig.padding())
    order = rig.rng.permutation(len(shape))
    steps = [rig.pick([1, 1, 1, 2, -1]) for _ in shape]
    own = rig.stretchable(shape) if repeats and rig.rng.random() < 0.2 else shape
    own = (1,) * (len(shape) - len(own)) + own
    whole = rig.random([own[axis] * abs(steps[axis]) for axis in order], data_type)
    view = ops.permute(whole, np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
    return ops.broadcast_to(view, shape)


def random_case(rig, verify, name, data_type):
    shape = rig.shape(4) or (rig.pick([1, 2999]),)
    x = random_view(rig, shape, data_type, repeats=True)
    others, options = [], {}
    if name.endswith("norm"):
        row = shape[-rig.pick([1, 1, 2]) :]
        count = rig.rng.integers(2 + (name == "layer_norm"))
        others = [random_view(rig, row, data_type, repeats=True) for _ in range(count)]
    else:
        options["axis"] = tuple(axis for axis in range(len(shape)) if rig.rng.random() < 0.5)
    if name in FOLDS:
        options["keepdims"] = rig.pick([False, True])
    result = verify(name, x, *others, **options)
    if result.ndim and not result.qinfo:
        out = random_view(rig, result.shape, result.data_type, repeats=False)
        verify(name, x, *others, **options, out=out)


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize("name", ["sum", "softmax"])
def test_a_random_case(rig, verify, name):
    random_case(rig, verify, name, "f16")


@pytest.mark.nightly
@pytest.mark.parametrize("name", [*FOLDS, "softmax", "layer_norm", "rms_norm"])
@pytest.mark.parametrize("kind", ["cpu", "discrete"])
def test_random_cases(rig, verify, name, kind):
    types = ["f32", "f16", "bf16"] + ["qasymm8"] * (not name.endswith("norm"))
    with rig.limited(kind):
        for _ in range(4):
            data_type = rig.pick([*types, "s8", "u32"] if name in FOLDS else types)
            random_case(rig, verify, name, data_type)


@pytest.mark.nightly
@pytest.mark.parametrize("name", ["sum", "argmax", "softmax"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 20_001), 1), ((700, 33), 1), ((9000, 5), 0), ((2, 9001), 0), ((9, 70, 24), 1)],
)
def test_tensors_larger_than_a_binding_and_grids_that_fold(rig, verify, name, shape, axis):
    x = rig.random(shape, "f16")
    with rig.limited(max_storage_bytes=8192, max_workgroup_count=(3, 2, 1)):
        verify(name, x, axis=axis)
        with rig.device.record() as commands:
            getattr(ops, name)(x, axis=axis)
    launches = commands.internal.launches
    assert max(each.range.size for launch in launches for each in launch.accesses) <= 8192


@pytest.mark.nightly
def test_long_lines_stay_under_a_loop_cap(rig, verify):
    x = rig.tensor(rig.rng.integers(0, 3, 3_000_000).astype(np.float32))
    for view, axis in ((x, None), (x.reshape(-1, 3), 0), (x.reshape(3, -1)[:, ::2], 1)):
        verify("sum", view, axis=axis)
    verify("layer_norm", x)


@pytest.mark.nightly
def test_a_norm_fits_four_bindings(rig, verify):
    x, weight, bias = rig.random((2, 9000)), rig.random(9000), rig.random(9000)
    with rig.limited(max_storage_bindings=4):
        verify("layer_norm", x, weight, bias)


@pytest.mark.nightly
def test_the_output_may_be_the_input(rig):
    x = rig.random((6, 6))
    rig.assert_same(ops.softmax(x).numpy(), ops.softmax(x, out=x))
    rig.assert_same(ops.sum(x, axis=1).numpy(), ops.sum(x, axis=1, out=x[2]))


@pytest.mark.nightly
@pytest.mark.parametrize(("shape", "axis"), [((5, 37), 1), ((37, 5), 0), ((2, 9001), 1)])
@pytest.mark.parametrize("name", ["sum", "argmax", "softmax", "layer_norm"])
def test_the_shaders_are_clean(rig, verify, name, shape, axis):
    x = rig.random(shape, "f16")
    with check():
        if name == "layer_norm":
            verify(name, x if axis else x.T)
        else:
            verify(name, x, axis=axis)


@pytest.mark.nightly
def test_a_gpu_reads_a_row_once_and_splits_only_long_lines(rig):
    def launches(function, shape, **options):
        x = gcrun.empty(shape)
        gpu = dataclasses.replace(rig.device.info, kind="discrete", compute_units=64)
        with rig.device.internal.held_to(gpu), rig.device.record() as commands:
            function(x, **options)
        return [launch.dispatch for launch in commands.internal.launches]

    (softmax,) = launches(ops.softmax, (4, 16384))
    assert softmax.constants["THREADS"] * softmax.constants["HELD"] * 4 == 16384
    assert len(launches(ops.mean, (128, 384), axis=0)) == 1
    for shape, axis in (((2**22,), 0), ((2**15, 128), 0)):
        first, _ = launches(ops.sum, shape, axis=axis)
        assert first.groups.x >= 128
