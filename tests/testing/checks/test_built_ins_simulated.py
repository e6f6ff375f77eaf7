"""gcrun's own shaders are clean, and right, on every simulated GPU."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.backends.sim.profiles import NAMES
from gcrun.bench.timing import peaks
from gcrun.core.resources import SHADERS
from gcrun.testing import check

pytestmark = [pytest.mark.nightly, pytest.mark.parametrize("gpu", NAMES)]
UNARY = "abs cos erf exp floor log neg rsqrt sigmoid silu sin sqrt"
BINARY = "absolute_diff add div equal less maximum minimum mul pow prelu squared_diff sub"


@pytest.fixture
def clean(gpu, monkeypatch, gc_rng):
    """Runs an operator under the checks, on small whole numbers, and compares it with its model."""
    monkeypatch.setenv("GCRUN_DEVICE", f"sim:{gpu}")

    def run(name, dtype, shapes, *rest, low=-3, variant=None, **options):
        low = 0 if np.dtype(dtype).kind == "u" else low
        arrays = [gc_rng.integers(low, 4, shape).astype(dtype) for shape in shapes]
        chosen = {"variant": variant} if variant else {}
        with check() as report:
            result = getattr(ops, name)(*arrays, *rest, **options, **chosen).numpy()
        assert (report.passed, report.share, report.waived) == (True, 1, [])
        with np.errstate(all="ignore"):
            expected = getattr(reference, name)(*arrays, *rest, **options)
        np.testing.assert_allclose(result.astype("f8"), expected, 1e-2, 1e-2, err_msg=name)

    return run


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_elementwise(clean, dtype):
    for name in UNARY.split():
        clean(name, dtype, [(3, 7)])
    for name in BINARY.split():
        clean(name, dtype, [(3, 7), (7,)])
    for activation in ("gelu", "tanh", "soft_relu", "elu", "hard_swish"):
        clean("activation", dtype, [(3, 7)], activation)
    for target in ("s32", "u8", "s16", "f16", "f32"):
        clean("cast", dtype, [(3, 7)], target)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
def test_movement(clean, dtype):
    for name in ("transpose", "interleave4x4", "transpose1xw"):
        clean(name, dtype, [(3, 5, 7)])
    clean("take", dtype, [(5, 7)], np.int32([4, 0, -1]))
    clean("pad", dtype, [(3, 7)], ((1, 0), (2, 3)))


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_reductions(clean, dtype):
    for shape, axis in (((3, 7), -1), ((2, 700), -1), ((300, 5), 0), ((20000,), 0)):
        for name in ("sum", "max", "argmax", "softmax"):
            clean(name, dtype, [shape], axis=axis)
    for columns in (7, 700):
        clean("layer_norm", dtype, [(3, columns), (columns,), (columns,)])
        clean("rms_norm", dtype, [(3, columns), (columns,)])


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_windows(clean, dtype):
    image = (1, 7, 6, 8)
    clean("conv2d", dtype, [image, (5, 3, 3, 8), (5,)], padding=1)
    clean("conv2d", dtype, [image, (8, 3, 3, 1), (8,)], groups=8, stride=2)
    clean("max_pool2d", dtype, [image], 3, padding=1)
    clean("avg_pool2d", dtype, [image], 2)
    clean("resize", dtype, [image], (9, 4))


@pytest.mark.parametrize("kind", ["f32", "f16", "u8", "s8"])
def test_gemm_variants(clean, gpu, kind):
    device, dtype = gcrun.device(f"sim:{gpu}"), gcrun.DataType(kind).dtype
    if kind in ("u8", "s8"):
        for variant in gcrun.GCGEMMLowp.variants(device):
            clean("gemmlowp", dtype, [(37, 45), (45, 19)], variant=variant)
        return
    for variant in gcrun.GCGEMM.variants(device, kind):
        clean("gemm", dtype, [(37, 45), (45, 19), (37, 19)], variant=variant)
    clean("gemm", dtype, [(3, 5, 70), (70, 9)], variant=gcrun.GemmVariant("direct", splits=2))


def test_the_other_ways_of_a_product(clean, gpu, gc_rng):
    device, same = gcrun.device(f"sim:{gpu}"), np.testing.assert_array_equal
    a, b, bias = (gc_rng.integers(1, 4, shape).astype("f4") for shape in ((37, 45), (45, 19), 19))
    stage = {"output_stage": gcrun.FixedPointStage(1 << 30, 2, 3)}
    clean("gemmlowp", "u1", [a.shape, b.shape], **stage)
    with check() as report:
        same(gcrun.fuse(lambda a, b, bias: a @ b + bias)(a, b, bias).numpy(), a @ b + bias)
        for variant in gcrun.GCGEMM.variants(device, "f32", precision="split"):
            same(ops.gemm(a, b, variant=variant, precision="split").numpy(), a @ b)
        for kind in ("f16", "bf16"):
            left, right = ops.cast(a, kind)[:, 1:], ops.cast(b.T.copy(), kind).T[1:]
            for variant in gcrun.GCGEMM.variants(device, kind):
                product = ops.gemm(left, right, variant=variant, out_type="f32")
                same(product.numpy(), a[:, 1:] @ b[1:])
    assert (report.passed, report.share) == (True, 1)


def test_views_and_the_preparation_of_arguments(clean):
    x = np.arange(21, dtype="f2").reshape(3, 7)
    double = gcrun.Kernel("""#version 450
        #extension GL_EXT_shader_8bit_storage : require
        layout(binding = 0) buffer Y { uint8_t y[]; };
        layout(binding = 1) buffer N { uint count; };
        void main() { y[2] = uint8_t(uint(y[2]) * ++count); }""")
    bytes_ = gcrun.tensor(np.uint8([1, 2, 3]))
    half, result, gemm = gcrun.tensor(x), gcrun.GCTensor(), gcrun.GCGEMM()
    gemm.configure(gcrun.tensor(x[:, :3]), half, None, result, constant_b=True)
    result.allocate()
    with gcrun.device().record() as commands:
        double[1](y=bytes_, count=1)
    with check() as report:
        joined = ops.concat([ops.where(ops.less(x, 9), x, -x), half[::-1]], axis=1)
        np.testing.assert_array_equal(joined.numpy(), np.hstack([np.where(x < 9, x, -x), x[::-1]]))
        gemm.run()
        commands.run()
        gcrun.Kernel(SHADERS / "clear_tail.comp")[2](words=np.ones(3, np.uint32), end=7)
    assert (report.passed, bytes_.numpy().tolist()) == (True, [1, 2, 6])
    np.testing.assert_array_equal(result.numpy(), x[:, :3] @ x)


def test_the_ceiling_shaders(clean):
    info, folder = gcrun.device().info, SHADERS / "bench"
    data, sums = np.arange(4096, dtype=np.uint32), np.zeros(peaks._THREADS, np.float32)
    with check() as report:
        gcrun.Kernel(folder / "arithmetic.comp")[1](sums=sums, scale=1.0, step=1.0, rounds=2)
        gcrun.Kernel(folder / "copy.comp")[1](source=data, target=-data, THREADS=256, PIECES=4)
        table = np.ones(2**16, np.float32)
        gcrun.Kernel(folder / "calibration.comp")[1](table=table, sums=sums[:64], rounds=2)
        for m, n, k, a, _, total in info.matrix_tiles[:1]:
            types = {"IN": a.internal.glsl, "SUM": total.internal.glsl}
            sums = np.zeros((peaks._THREADS // info.subgroup_size, m, n), total.dtype)
            kernel = gcrun.Kernel(folder / "matrix.comp", defines=types)
            kernel[1](sums=sums, M=m, N=n, K=k, one=1, rounds=2)
    assert report.passed
