"""Shapes, broadcasts, padding and splitting: seeded, against the references."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.glsl import tools
from gcrun.ops.codegen.indexing import IndexMap

EXACT = ["add", "sub", "mul", "div", "minimum", "maximum", "squared_diff", "prelu"]


def seeds(quick, total):
    slow = [pytest.param(seed, marks=pytest.mark.nightly) for seed in range(quick, total)]
    return pytest.mark.parametrize("seed", [*range(quick), *slow])


def check_random_call(rig, name, data_type, **options):
    shape = rig.shape()
    a, b = (rig.random(rig.stretchable(shape), data_type, rig.padding()) for _ in range(2))
    shape = np.broadcast_shapes(a.shape, b.shape)
    fresh = rig.empty(shape, data_type, rig.qinfo(data_type), rig.padding())
    out = rig.pick([fresh, fresh, *(each for each in (a, b) if each.shape == shape)])
    expected = getattr(reference, name)(a, b, out_qinfo=out.qinfo, **options)
    assert getattr(ops, name)(a, b, out=out, **options) is out
    rig.assert_same(out, expected)
    rig.assert_padding_untouched()


@seeds(2, 60)
def test_random_operator_and_type(rig, seed):
    name, data_type = rig.pick(EXACT), rig.pick(rig.TYPES)
    options = {"policy": rig.pick(["wrap", "saturate"])} if name in EXACT[:3] else {}
    for _ in range(2):
        check_random_call(rig, name, data_type, **options)


@pytest.mark.parametrize(
    "data_type", ["u8", *(pytest.param(name, marks=pytest.mark.nightly) for name in ("f16", "f32"))]
)
@pytest.mark.nightly_on_gles
def test_random_shapes_within_small_limits(rig, data_type):
    """A binding of two alignments and a grid of two columns make nearly every call split."""
    alignment = max(rig.device.info.limits.binding_alignment, 64)
    for storage_bytes in (2 * alignment, 1 << 27):
        with rig.limited(
            kind="integrated",
            max_storage_bytes=storage_bytes,
            max_storage_bindings=4,
            max_workgroup_invocations=32,
            max_workgroup_count=(2, 3, 1),
        ):
            for _ in range(40):
                check_random_call(rig, "sub", data_type, policy="wrap")


@pytest.mark.parametrize(
    ("source", "target"), [("u8", "f32"), pytest.param("s16", "s8", marks=pytest.mark.nightly)]
)
def test_types_of_different_widths(rig, source, target):
    for _ in range(12):
        x = rig.random(rig.shape(), source, rig.padding())
        out = ops.cast(x, target, out=rig.empty(x.shape, target, padding=(1, 2, 0, 1)))
        rig.assert_same(out, reference.cast(x, target))


def test_more_workgroups_than_one_grid_dimension_holds(rig):
    x = np.arange(65535 * 64 * 4 + 1, dtype=np.int32)
    with rig.limited(max_workgroup_count=(65535,) * 3, max_workgroup_invocations=64):
        rig.assert_same(ops.add(rig.tensor(x), 1), x + 1)


def test_a_tensor_larger_than_one_binding(rig):
    x = rig.rng.random(2**25 + 1, np.float32)
    a = gcrun.tensor(x, device=rig.device)
    with rig.limited(max_storage_bytes=2**27):
        assert rig.dispatches(lambda: ops.add(a, a, out=a)) == 2
        assert np.array_equal(ops.add(a, a, out=a).numpy(), 2 * x)


def test_a_broadcast_row_larger_than_one_binding(rig):
    a, row = rig.random((3, 5001), "u8"), rig.random(5001, "u8")
    with rig.limited(max_storage_bytes=4096):
        assert rig.dispatches(lambda: ops.add(a, row)) <= 6
        rig.assert_same(ops.add(a, row), reference.add(a, row))


def test_long_rows_and_columns_do_not_meet_a_drivers_loop_cap(rig):
    for shape in ((70_000, 1), (1, 70_000), (300, 300)):
        ones = rig.tensor(np.ones(shape, np.uint8), padding=1)
        assert ops.add(ones, ones).numpy().sum() == 2 * ones.info.size


def test_new_shapes_and_numbers_compile_nothing(rig, monkeypatch):
    def work(shape, other, number):
        a, b = rig.random(shape, "qasymm8"), rig.random(other, "qasymm8")
        rig.assert_same(ops.sub(a, b) + number, reference.add(ops.sub(a, b), number))
        rig.assert_same(ops.transpose(a), reference.transpose(a))

    def refuse(*args, **kwargs):
        raise AssertionError("a shader was compiled")

    work((2, 3), (2, 3), 1.0)
    monkeypatch.setattr(tools, "to_spirv", refuse)
    monkeypatch.setattr(tools, "preprocess", refuse)
    work((1000,), (1000,), 2.5)
    work((2, 3, 2, 3, 2, 5), (3, 1, 3, 1, 5), -7)


def test_index_maps_follow_numpy_through_broadcasts_and_reshapes(gc_rng):
    """Builds a tensor from a padded one in NumPy, then maps its elements back."""
    for _ in range(300):
        info = gcrun.TensorInfo(gc_rng.integers(1, 5, 3), "u8", padding=gc_rng.integers(0, 3, 4))
        positions = np.lib.stride_tricks.as_strided(
            np.arange(info.total_size)[info.offset :], info.shape, [8 * n for n in info.strides]
        )
        steps = []
        for _ in range(gc_rng.integers(1, 4)):
            rows = gc_rng.choice([n for n in range(1, 13) if positions.size % n == 0])
            source = np.expand_dims(positions.reshape(rows, -1), gc_rng.integers(3))
            shape = [n if n > 1 else gc_rng.integers(1, 4) for n in source.shape]
            positions = np.broadcast_to(source, shape)
            steps.append((gcrun.TensorInfo(source.shape), positions.shape))
        index_map = IndexMap()
        for step in reversed(steps):
            index_map = index_map.broadcast_from(*step)
        index_map, positions = index_map.stored_as(info), positions.ravel()

        some = np.sort(gc_rng.integers(0, positions.size, 6)).tolist()
        assert [index_map.reach(i, i) for i in some] == [(positions[i],) * 2 for i in some]
        low, high = index_map.reach(some[1], some[4])
        covered = positions[some[1] : some[4] + 1]
        assert low <= covered.min() <= covered.max() <= high
        if index_map:
            extent, stride = index_map.row
            assert (np.diff(positions.reshape(-1, extent)) == stride).all()


def test_operators_follow_any_strides(rig):
    x, target = rig.random((9, 20)), gcrun.tensor(np.zeros((9, 20), "f4"), device=rig.device)
    part = np.s_[1::2, 17:2:-3]
    source = x[part].T
    expected = np.zeros((9, 20), "f4")
    expected[:5, 3:11:2] = x.numpy()[part].T * 2
    ops.add(source, source, out=target[:5, 3:11:2])
    rig.assert_same(target, expected)
    # The shader that stores by strides must not serve the next call, whose output is dense.
    rig.assert_same(ops.add(x, rig.tensor(x.numpy()[0]), out=target), x.numpy() + x.numpy()[0])
