import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops, reference
from gcrun.ops import plan
from gcrun.ops.codegen import launching
from gcrun.testing import check

KEYS = [
    np.s_[1],
    np.s_[-1, 2, 3],
    np.s_[..., 1:9:2],
    np.s_[::-1, None, 1:, ::-3],
    np.s_[:, 2:2],
    np.s_[1:, :, 4:12],
    np.s_[np.int64(1), ..., None],
    np.s_[:, 1:100:7],
]


@pytest.mark.parametrize(
    "data_type", ["u8", *(pytest.param(t, marks=pytest.mark.nightly) for t in ("f16", "f32"))]
)
def test_views_share_memory_and_are_read_and_written(rig, data_type):
    x = rig.random((3, 5, 13), data_type, rig.padding())
    for key in KEYS:
        values = x.numpy()
        assert rig.dispatches(lambda key=key: ops.broadcast_to(x[key].T, x[key].T.shape)) == 0
        rig.assert_same(x[key], values[key])
        rig.assert_same(ops.maximum(x[key].T, 3), np.maximum(values[key].T, 3))
        for store in (lambda v, new: v.write(new), lambda v, new: ops.maximum(new, new, out=v)):
            values[key] = new = rig.random(values[key].shape, data_type).numpy()
            store(x[key], new)
            rig.assert_same(x, values)


@pytest.mark.nightly_on_gles
def test_an_output_that_overlaps_an_input_gives_numpys_result(rig):
    x = rig.random((67, 67))
    values = x.numpy()
    for lib, a in ((ops, x), (np, values)):
        lib.add(a[1:], a[:-1], out=a[1:])
        lib.add(a, a.T, out=a)
        lib.add(a, a[0], out=a)
        a[::-1] = a
    rig.assert_same(x, values)
    rig.assert_same(ops.transpose(x, out=x), values.T)
    assert rig.dispatches(lambda: ops.add(x[:, :8], x[:, 8:16], out=x[:, :8])) == 1


@pytest.mark.nightly
def test_layout_operators_and_products_take_views(rig):
    x = rig.tensor(rig.rng.integers(-4, 4, (2, 9, 12)).astype(np.float16))
    for key in (np.s_[:, 1:, 3:], np.s_[::-1, ::2, ::-1], np.s_[1, :, 2]):
        view, values = x[key], x.numpy()[key]
        rig.assert_same(ops.interleave4x4(view), reference.interleave4x4(values))
        expected = reference.transpose(values)
        out = rig.empty((*expected.shape[:-1], 2 * expected.shape[-1]), "f16")[..., ::2]
        assert rig.dispatches(lambda view=view, out=out: ops.transpose(view, out=out)) == 1
        rig.assert_same(ops.transpose(view, out=out), expected)
    values = x.numpy()
    ops.gemm(x[0, :, :9], x[1, ::-1, :9].T, out=x[1, :, 3:])
    values[1, :, 3:] = values[0, :, :9] @ values[1, ::-1, :9].T
    rig.assert_same(x, values)


@pytest.mark.nightly_on_gles
def test_reshape_is_a_view_where_numpys_is(rig):
    x = rig.random((4, 6, 8))
    for view, values in ((x[1:3, :, ::2], x.numpy()[1:3, :, ::2]), (x.T, x.numpy().T)):
        expected = values.reshape(-1, 4)
        copies = not np.shares_memory(values, expected)
        assert rig.dispatches(lambda view=view: view.reshape(-1, 4)) == copies
        rig.assert_same(view.reshape(-1, 4), expected)


@pytest.mark.nightly_on_gles
def test_a_transposed_view_of_more_than_a_binding_takes_few_dispatches(rig):
    x = rig.random((100, 120))
    values = x.numpy()
    with rig.limited(max_storage_bytes=16384):
        for work, expected in (
            (lambda: ops.maximum(x.T, x[:, 0]), np.maximum(values.T, values[:, 0])),
            (lambda: x.T.reshape(-1), values.T.ravel()),
        ):
            assert rig.dispatches(work) <= 16
            rig.assert_same(work(), expected)


@pytest.mark.nightly_on_gles
def test_new_views_compile_nothing(rig, monkeypatch):
    x, out = rig.random((8, 9, 10)), rig.empty((8, 9, 10), "f32")
    ops.neg(x[1:], out=out[1:])
    monkeypatch.setattr(plan, "compile_shader", None)
    monkeypatch.setattr(launching, "shader_source", None)
    for key in KEYS:
        rig.assert_same(ops.neg(x[key].T, out=out[key].T), -x.numpy()[key].T)


@pytest.mark.nightly_on_gles
def test_views_within_a_fused_function(rig):
    def function(a, b):
        return (a + b)[1:, ::-1].T * b[0, :3], a[2]

    a, b = rig.random((8, 6))[::2], rig.random((6, 4)).T
    for result, expected in zip(
        gcrun.fuse(function)(a, b), function(a.numpy(), b.numpy()), strict=True
    ):
        rig.assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["f8", "u1", [("a", "u1"), ("b", "<u2")]])
def test_transfers_move_only_the_views_bytes(gc_device, monkeypatch, dtype):
    dtype = np.dtype(dtype)
    values = (np.arange(300 * 100) % 251).astype(dtype).reshape(300, 100)
    x = gcrun.tensor(values, device=gc_device)
    moved, backend = [], gc_device.internal.backend
    for name in ("read", "write"):

        def counted(buffer, offset, data, transfer=getattr(backend, name)):  # noqa: B008
            moved.append(data.size)
            transfer(buffer, offset, data)

        monkeypatch.setattr(backend, name, counted)
    for key in (np.s_[:, 7], np.s_[5:9], np.s_[200:100:-1, ::-1]):
        moved.clear()
        with gcrun.GCAccessor(x[key]) as view:
            assert np.array_equal(view, values[key])
            view[...] = values[key] = values[key][::-1].copy()
        assert moved == [values[key].nbytes] * 2
        assert np.array_equal(x.numpy(), values)
    moved.clear()
    assert np.array_equal(ops.broadcast_to(x[:, :1], (300, 50)), values[:, [0] * 50])
    assert moved == [300 * dtype.itemsize]


@pytest.mark.nightly_on_gles
def test_assignment_converts_and_broadcasts(gc_device):
    x, values = gcrun.zeros((4, 5), "s16", device=gc_device), np.zeros((4, 5), np.int16)
    for a in (x, values):
        a[1] = 7
        a[2:, ::2] = [1.9, -2.9, 3]
        a[0] = gcrun.full((1, 5), 2.5, device=gc_device)
        a[:, 4] += a[:, 0]
    assert np.array_equal(x, values) and (x.ndim, x.size, len(x)) == (2, 20, 4)
    assert [row.numpy().tolist() for row in x] == values.tolist()
    assert (float(x[0, 0]), int(x[2, 2]), x[1:2, 0].item()) == (2, -2, 7)
    q = gcrun.zeros(3, "u8", qinfo=gcrun.QuantizationInfo(0.5, 10), device=gc_device)
    q[1], q[2:] = 2, np.uint8([3])
    assert q.numpy().tolist() == [10, 14, 3]


@pytest.mark.nightly_on_gles
def test_a_recorded_fill_and_assignment_happen_in_every_run(gc_device):
    step = gcrun.full(3, 2, device=gc_device)
    with gc_device.record() as commands:
        total = gcrun.zeros(3, device=gc_device)
        total[1:] += step[1:]
    commands.run()
    commands.run()
    assert total.numpy().tolist() == [0, 2, 2]


@pytest.mark.nightly_on_gles
def test_a_view_outlives_its_tensor_and_its_info_makes_a_dense_one(gc_device):
    x = gcrun.full((4, 4), 3, device=gc_device)
    view = x[::2, 1]
    x.free()
    assert view.numpy().tolist() == [3, 3] and (view.info.strides, view.info.offset) == ((32,), 4)
    assert gcrun.GCTensor(view.info, device=gc_device).info == gcrun.TensorInfo((2,))


def test_refusals(gc_device):
    x = gcrun.zeros((2, 3), "u8", device=gc_device)
    stretched = ops.broadcast_to(x, (4, 2, 3))
    for attempt, reason in [
        (lambda: x[2], "index 2 is out of range for axis 0"),
        (lambda: float(x), "not one number"),
        (lambda: x[0, 0, 0], "too many"),
        (lambda: x[..., ...], "one ellipsis"),
        (lambda: x[::0], "cannot be zero"),
        (lambda: x[[0, 1]], "ops.take"),
        (lambda: x[True], "not by this bool"),
        (lambda: x[(None,) * 5], "at most 6 dimensions"),
        (lambda: len(x[0, 0]), "no length"),
        (lambda: ops.permute(x, (0, 0)), "each axis"),
        (lambda: ops.broadcast_to(x, (3, 3)), "does not broadcast"),
        (lambda: ops.add(stretched, 1, out=stretched), "read-only"),
        (lambda: stretched.write(stretched.numpy()), "read-only"),
        (lambda: x.__setitem__(0, 256), "cannot hold 256"),
        (lambda: x.__setitem__(0, "1"), "real numbers"),
    ]:
        with pytest.raises(GCError, match=reason):
            attempt()


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize("key", [np.s_[::2], np.s_[1:], np.s_[:39]])
def test_an_update_in_place_of_elements_that_share_words_is_no_race(gc_device, key):
    values = np.arange(40, dtype=np.uint8)
    x = gcrun.tensor(values)
    with check():
        ops.add(x[key], 1, out=x[key])
        gcrun.fuse(lambda x: x + 1)(x[key], out=x[key])
    values[key] += 2
    assert np.array_equal(x, values)


def test_more_of_what_arrays_have(gc_device):
    values = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    x = gcrun.tensor(values)
    assert np.array_equal(x.mT, values.mT)
    halves = values.astype(gcrun.DataType.BF16.dtype)
    assert (gcrun.tensor(halves) == halves[0, 0, 1]).sum() == 1
    with pytest.raises(gcrun.GCError, match="two dimensions"):
        _ = x[0, 0].mT


@pytest.mark.nightly
def test_powers(gc_device):
    x = gcrun.tensor(np.float32([3, 4]))
    assert (x**2).numpy().tolist() == [9, 16] and (2**x).numpy().tolist() == [8, 16]
