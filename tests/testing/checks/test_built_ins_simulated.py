"""gcrun's own shaders are clean, and right, on every simulated GPU."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.backends.sim.profiles import NAMES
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
