"""Reductions and views in fused functions: the same values, in fewer dispatches."""

import numpy as np
import pytest

import gcrun
from gcrun import ops
from gcrun.testing import AbsoluteTolerance, check, validate

CASES = {
    "norm of a difference": (lambda a, b: ops.sqrt(ops.sum((a - b) * (a - b), axis=1)), 1),
    "residual and cast": (lambda a, b: ops.cast(ops.layer_norm(a + b, b, b) * a, "f16"), 1),
    "columns of a view": (lambda a, b: ops.mean((a * b)[::-1, 1:].T, axis=1) + b[1:], 1),
    "a reshape across a broadcast": (lambda a, b: ops.max((a + b).reshape(9, 8), axis=0), 1),
    "two of one value": (lambda a, b: ops.max(a + b, axis=1) - ops.min(a + b, axis=1), 2),
    "centred": (lambda a, b: a - ops.mean(a, axis=1, keepdims=True), 2),
    "also an output": (lambda a, b: (y := ops.rms_norm(a, b), y * 2, y[1]), 2),
    "views alone": (lambda a, b: (a.T[2:] * 2)[::2] + b[:6], 1),
    "a view of a product": (lambda a, b: ops.softmax(ops.gemm(a, a, transpose_b=True)[1:, ::2]), 2),
    "an empty axis": (lambda a, b: ops.sum((a + b)[:, :0], axis=1) + 1, 1),
}
_QUICK = ("norm of a difference",)


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize(
    "name", [n if n in _QUICK else pytest.param(n, marks=pytest.mark.nightly) for n in CASES]
)
def test_work_before_and_after_shares_the_shader(rig, name):
    function, dispatches = CASES[name]
    a, b = rig.random((6, 12)), rig.random(12)
    fused = gcrun.fuse(function)
    results = [
        each if isinstance(each, tuple) else [each] for each in (fused(a, b), function(a, b))
    ]
    for got, expected in zip(*results, strict=True):
        validate(got, expected, AbsoluteTolerance(4e-3 if got.dtype == np.float16 else 2e-5))
    assert fused.workload(a, b).dispatch_count == dispatches


@pytest.mark.nightly
def test_attention_needs_no_copy(rig):
    x, w = (rig.tensor(rig.random(shape).numpy() / 16) for shape in ((2, 8, 8), (8, 24)))
    mask = rig.tensor(np.where(np.tri(8), 0, -np.inf).astype(np.float32))

    def attention(x, w, mask):
        parts = ops.permute((x @ w).reshape(2, 8, 3, 2, 4), (2, 0, 3, 1, 4))
        shares = ops.softmax(parts[0] @ ops.permute(parts[1], (0, 1, 3, 2)) * 0.5 + mask)
        return ops.permute(shares @ parts[2], (0, 2, 1, 3)).reshape(2, 8, 8) @ w

    fused = gcrun.fuse(attention)
    validate(fused(x, w, mask), attention(x, w, mask), AbsoluteTolerance(1e-6))
    names = [each.name for each in fused.workload(x, w, mask).internal.shaders()]
    assert "<fused>" not in names and names.count("<softmax>") == 1


@pytest.mark.nightly
@pytest.mark.parametrize("bindings", [4, 5, 8])
def test_more_than_fits_one_shader_on_a_long_line(rig, bindings):
    def function(a, b, c, d, e):
        return ops.softmax(a * b + c * d + e) * a + b * c - d

    tensors = [rig.tensor(rig.rng.uniform(0, 1, 20_000).astype(np.float32)) for _ in range(5)]
    with rig.limited(max_storage_bindings=bindings):
        validate(gcrun.fuse(function)(*tensors), function(*tensors), AbsoluteTolerance(3e-7))


@pytest.mark.nightly
def test_eps_and_beta_change_without_a_trace(rig):
    traces = []

    def function(x, eps, beta):
        return ops.softmax(ops.rms_norm(x, eps=eps), beta=beta)

    fused, x = gcrun.fuse(lambda *args: (traces.append(1), function(*args))[1]), rig.random((3, 8))
    for numbers in ((1e-6, 2.0), (9.0, 0.5)):
        rig.assert_same(fused(x, *numbers), function(x, *numbers))
    assert len(traces) == 1


def test_types_that_only_kernels_take_pass_through(rig):
    x = rig.tensor(np.arange(6.0).reshape(2, 3))
    same, turned = gcrun.fuse(lambda x: (x, x.T))(x)
    rig.assert_same(same, x)
    rig.assert_same(turned, x.T)


@pytest.mark.nightly_on_gles
def test_outputs_may_interleave_within_words(rig):
    x, pairs = rig.random(9, "f16"), rig.empty(18, "f16")
    both = gcrun.fuse(lambda x: (x, -x))
    with check():
        both(x, out=(pairs[::2], pairs[1::2]))
    rig.assert_same(pairs, np.stack([x.numpy(), -x.numpy()], 1).ravel())
    with pytest.raises(gcrun.GCError, match="share memory"):
        both(x, out=(pairs[:9], pairs[8:17]))


@pytest.mark.nightly_on_gles
def test_a_transpose_of_more_than_a_binding_takes_few_dispatches(rig):
    x, out = rig.random((512, 256)), rig.empty((256, 512), "f32")
    with rig.limited(max_storage_bytes=1 << 17):
        for function, given, target in (
            (lambda x: x.T + 1, x, out),
            (lambda x: x + 1, x.T, out),
            (lambda x: (x + 1).T, x, out),
            (lambda x: x + 1, x, out.T),
        ):
            out[...] = 0
            with rig.device.record() as commands:
                gcrun.fuse(function)(given, out=target)
            commands.run()
            rig.assert_same(out, x.numpy().T + 1)
            assert len(commands) < 80


@pytest.mark.nightly_on_gles
def test_masks_and_tensors_of_other_libraries_are_arguments(rig):
    class Foreign:
        values = np.float32([1, 2])

        def __dlpack__(self, **options):
            return self.values.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.values.__dlpack_device__()

    masked, x = gcrun.fuse(lambda mask, x: ops.where(mask, x, 0)), Foreign()
    assert masked(np.array([True, False]), x).numpy().tolist() == [1, 0]
    x.values = np.float32([3, 4])
    assert masked(np.array([False, True]), x).numpy().tolist() == [0, 4]


@pytest.mark.nightly
def test_64_bit_indices_can_be_reshaped_and_made(rig):
    @gcrun.fuse
    def picked(x, ids):
        flat = ids.T.reshape(-1)
        return ops.take(x, flat[::-1]) + 1, flat, ids.reshape(4), gcrun.full(2, 2**40, "s64")

    x, ids = np.float32([0, 10, 20, 30, 40]), np.int64([[1, 2], [3, 4]])
    results = [each.numpy().tolist() for each in picked(x, ids)]
    assert results == [[41, 21, 31, 11], [1, 3, 2, 4], [1, 2, 3, 4], [2**40] * 2]
    last = gcrun.fuse(lambda ids: ops.take(x, ids[-1, 1:]))
    assert last(np.arange(1000).reshape(-1, 2) % 5).numpy().tolist() == [40]
