"""The shaders and the choices of an H100, on the simulator."""

import contextlib
import dataclasses
import functools

import numpy as np
import pytest

import gcrun
from gcrun import GemmVariant, TensorInfo, ops, reference
from gcrun.ops.matmul import presets, selection
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind
from gcrun.runtime import choice
from gcrun.testing import check

pytestmark = pytest.mark.nightly


@pytest.fixture
def h100():
    device = choice.open_anew(gcrun.device("sim").info)
    limits = dataclasses.replace(
        gcrun.device("sim:nvidia").info.limits, max_storage_bytes=2**32 - 1
    )
    changes = {"kind": "discrete", "vendor": "nvidia", "compute_units": 132, "limits": limits}
    info = dataclasses.replace(device.info, subgroup_size=32, subgroup_sizes=(32,), **changes)
    with contextlib.closing(device), device.internal.held_to(info):
        yield device


def integers(device, rng, shape, data_type):
    values = rng.integers(-2, 3, shape).astype(gcrun.DataType(data_type).dtype)
    return gcrun.tensor(values, device=device)


@pytest.mark.parametrize(
    ("data_type", "name", "number"),
    [
        *(("f32", "tiled", number) for number in (0, 5, 9)),
        *(("f16", "coopmat", number) for number in (0, 8, 10, 19)),
        *(("f16", "unpacked", number) for number in (2, 8, 9)),
        ("f32", "direct", 2),
        ("bf16", "coopmat", 14),
        ("bf16", "unpacked", 7),
    ],
)
@pytest.mark.parametrize("channels", [40, 7])
def test_presets_convolve_exactly(h100, gc_rng, data_type, name, number, channels):
    variant = GemmVariant(name, **dataclasses.asdict(presets.FOR_GPUS[name][number]))
    shapes = [(2, 6, 7, channels), (20, 3, 3, channels), (20,)]
    tensors = [integers(h100, gc_rng, shape, data_type) for shape in shapes]
    with check():
        result = ops.conv2d(*tensors, padding=1, variant=variant)
    expected = reference.conv2d(*tensors, padding=1).astype(result.dtype)
    np.testing.assert_array_equal(result.numpy(), expected)


@pytest.mark.parametrize("name", ["coopmat", "unpacked", "packed"])
@pytest.mark.parametrize("out_type", ["bf16", "f32"])
def test_bf16_on_matrix_units(h100, gc_rng, name, out_type):
    shapes = [(2, 19, 3, 44), (2, 44, 3, 21), (21,)]
    a, b, c = (integers(h100, gc_rng, shape, "bf16") for shape in shapes)
    a, b = (ops.permute(each, (0, 2, 1, 3)) for each in (a, b))
    with check():
        result = ops.gemm(a, b, c, alpha=2.0**100, beta=2.0**100, out_type=out_type, variant=name)
    expected = reference.gemm(a, b, c, alpha=2.0**100, beta=2.0**100).astype(result.dtype)
    np.testing.assert_array_equal(result.numpy(), expected)


def dispatches(device, function, *shapes, data_type):
    """Without and with an epilogue that has a residual."""
    counts = []
    for has_epilogue in (False, True):
        sketch = gcrun.Sketch(device)
        result = function(*(sketch.input(TensorInfo(shape, data_type)) for shape in shapes))
        if has_epilogue:
            result = ops.activation(result + sketch.input(result.info), "relu")
        sketch.output(result)
        counts.append(sketch.configure().dispatch_count)
    return counts


@pytest.mark.parametrize("data_type", ["f32", "f16"])
def test_an_epilogue_never_adds_a_dispatch(h100, monkeypatch, data_type):
    gcrun.GCGEMM.variants(h100, data_type)  # its probe needs a real program
    monkeypatch.setattr(h100.internal.backend, "program", lambda *_: None)
    case, kinds = GemmCase(Kind(data_type), Axes(1, 6272, 128, 1152), split=True), {}
    for each in selection.every_preset(h100, case):
        kinds.setdefault((each.name, each.tiling.splits > 1, each.tiling.tail), each.variant)
    assert {key[1:] for key in kinds} == {(False, 0), (True, 0), (True, 1)}
    for variant in kinds.values():
        product = functools.partial(ops.gemm, transpose_b=True, precision="split", variant=variant)
        jobs = [(product, (6272, 1152), (128, 1152))]
        if variant.name != "packed":
            convolution = functools.partial(ops.conv2d, padding=1, variant=variant)
            jobs.append((convolution, (8, 28, 28, 128), (128, 3, 3, 128)))
        for job in jobs:
            plain, fused = dispatches(h100, *job, (128,), data_type=data_type)
            assert fused == plain, variant
    if data_type == "f16":  # the result fits a binding, which its sums in F32 would not
        plain, fused = dispatches(h100, ops.gemm, (30_000, 64), (64, 30_000), data_type="f16")
        assert fused == plain
