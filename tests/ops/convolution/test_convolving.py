"""conv2d and its classes."""

import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import GemmVariant, TensorInfo, ops, reference
from gcrun.ops.convolution import convolving
from gcrun.ops.matmul import presets
from gcrun.testing import check, conv2d_tolerance, validate

NIGHTLY = pytest.mark.nightly


def variants(device, data_type):
    return [name for name in gcrun.GCGEMM.variants(device, data_type) if name != "packed"]


def random_case(rig, channels, filters, groups):
    size = [rig.pick([1, 2, 3, 5]) for _ in range(2)]
    dilation = [rig.pick([1, 1, 2]) for _ in range(2)]
    sides = [(n - 1) * d + rig.pick([1, 2, 7]) for n, d in zip(size, dilation, strict=True)]
    options = {
        "stride": [rig.pick([1, 1, 2, 3]) for _ in range(2)],
        "padding": [[rig.pick([0, 1, 4]) for _ in range(2)] for _ in range(2)],
        "dilation": dilation,
        "groups": groups,
    }
    image = (*rig.pick([(), (1,), (3,)]), *sides, channels * groups)
    return image, (filters * groups, *size, channels), options


@pytest.mark.nightly_on_gles
@pytest.mark.parametrize(("channels", "filters", "groups"), [(3, 5, 2), (1, 1, 6)])
def test_any_geometry(convolve, rig, channels, filters, groups):
    for _ in range(6):
        image, weights, options = random_case(rig, channels, filters, groups)
        convolve("f32", image, weights, **options)


@NIGHTLY
@pytest.mark.parametrize("data_type", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("channels", "border"), [(8, 8), (4, 4), (3, 1)])
def test_each_variant_with_each_width_of_load(convolve, rig, data_type, channels, border):
    for name in variants(rig.device, data_type):
        image, weights, options = random_case(rig, channels, 12, rig.pick([1, 2]))
        variant = GemmVariant(name, splits=rig.pick([1, 2]))
        with check():
            convolve(data_type, image, weights, border=border, variant=variant, **options)


@NIGHTLY
@pytest.mark.parametrize("data_type", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("filters", "groups"), [(1, 40), (1, 3), (2, 4)])
def test_depthwise(convolve, rig, data_type, filters, groups):
    image, weights, options = random_case(rig, 1, filters, groups)
    with check():
        convolve(data_type, image, weights, border=4, **options)
    convolve(data_type, (9, 8, groups), (filters * groups, 7, 7, 1), padding="same", groups=groups)


@NIGHTLY
@pytest.mark.parametrize(
    ("image", "weights", "options"),
    [
        ((2, 5, 6, 8), (1, 3, 3, 8), {"padding": 1}),  # one column: A and B change roles
        ((1, 3, 3, 8), (9, 3, 3, 8), {}),  # one row
        ((2, 5, 6, 8), (12, 1, 1, 4), {"groups": 2}),  # a plain product
        ((1, 1, 70_000, 1), (2, 1, 40, 1), {"stride": (1, 9), "padding": (0, 20)}),
        ((1, 4, 4, 0), (3, 3, 3, 0), {}),
        ((0, 4, 4, 2), (3, 3, 3, 2), {}),
        ((1, 6, 5, 4), (4, 4, 2, 4), {"padding": "same", "dilation": (1, 3)}),
    ],
)
def test_edge_shapes(convolve, image, weights, options):
    convolve("f32", image, weights, **options)


@NIGHTLY
@pytest.mark.parametrize("groups", [1, 2, 8])
def test_images_larger_than_a_binding_are_cut_up(convolve, rig, groups):
    with rig.limited(max_storage_bytes=4096), check():
        for image in [(9, 5, 5, 8), (2, 30, 11, 8), (1, 1, 300, 8)]:
            convolve("f32", image, (8, 3, 3, 8 // groups), padding=1, groups=groups)


@NIGHTLY
def test_weights_larger_than_a_binding_and_a_split_tail(convolve, rig):
    with rig.limited(max_storage_bytes=4096):
        convolve("f32", (1, 4, 4, 4), (3, 19, 19, 4), padding=9)
    info = dataclasses.replace(rig.device.info, compute_units=3)
    tile = dataclasses.asdict(presets.FOR_CPUS["tiled"][0]) | {"splits": 2, "tail": 1}
    with rig.device.internal.held_to(info):
        convolve("f32", (2, 7, 9, 4), (8, 3, 3, 4), padding=1, variant=GemmVariant("tiled", **tile))


@NIGHTLY
@pytest.mark.parametrize("channels", [3, 4])
def test_pytorch_s_layouts_as_views_and_padded_tensors(rig, channels):
    nchw, oihw = rig.random((2, channels, 6, 7)), rig.random((4, channels, 3, 3))
    x, w = ops.permute(nchw, (0, 2, 3, 1)), ops.permute(oihw, (0, 2, 3, 1))
    exact, bound = reference.conv2d(x, w, padding=1), conv2d_tolerance(x, w, padding=1)
    out = ops.permute(rig.empty((2, 4, 6, 7), "f32"), (0, 2, 3, 1))
    validate(ops.conv2d(x, w, padding=1, out=out), exact, bound)
    padded = [rig.tensor(each.numpy(), padding=1) for each in (x, w)]
    out = rig.empty(exact.shape, "f32", padding=2)
    validate(ops.conv2d(*padded, padding=1, out=out), exact, bound)
    if channels == 4:
        dense = rig.tensor(x.numpy())
        validate(ops.conv2d(dense, w, padding=1, out=dense), exact, bound)


@pytest.mark.parametrize("groups", [1, *(pytest.param(n, marks=NIGHTLY) for n in (2, 8))])
@pytest.mark.nightly_on_gles
def test_a_residual_is_added_by_the_convolution_s_own_dispatch(rig, groups):
    def block(x, w, bias, gains):
        y = ops.conv2d(x, w, bias, padding=1, groups=groups)
        return ops.activation(y * gains + x, "relu")

    shapes = [(2, 3, 5, 8), (8, 3, 3, 8 // groups), (8,), (2, 1, 5, 8)]
    tensors, fused = [rig.random(shape, "f16") for shape in shapes], gcrun.fuse(block)
    assert fused.workload(*tensors).dispatch_count == 1
    rig.assert_same(fused(*tensors), block(*tensors))


@pytest.mark.nightly_on_gles
def test_no_memory_is_taken_for_patches(gc_device):
    x, w, out = map(TensorInfo, [(1, 56, 56, 64), (2, 3, 3, 64), (1, 54, 54, 2)])
    operation = convolving.operation(False, (1, 0, 1), 1, None, None, False, 0)
    assert sum(operation.plan(gc_device, [x, w], out).scratch) <= 4 * w.total_size


@NIGHTLY
def test_the_classes(rig):
    def run(layer, *tensors, **options):
        dst = gcrun.GCTensor(device=rig.device)
        assert layer.validate(
            *(None if t is None else t.info for t in tensors), dst.info, **options
        )
        layer.configure(*tensors, dst, **options)
        dst.allocate()
        layer.run()
        return dst

    x, w, bias = rig.random((2, 5, 6, 4)), rig.random((4, 3, 3, 4)), rig.random(4)
    expected = ops.conv2d(x, w, bias, stride=2, activation="relu")
    for layer in (gcrun.GCConvolutionLayer(), gcrun.GCDirectConvolutionLayer()):
        rig.assert_same(run(layer, x, w, bias, stride=2, activation="relu"), expected)

    exact, bound = reference.conv2d(x, w), conv2d_tolerance(x, w)
    layer, weights = gcrun.GCConvolutionLayer(), gcrun.tensor(w.numpy(), device=rig.device)
    result = run(layer, x, weights, None, constant_weights=True)
    weights.free()
    layer.run()
    validate(result, exact, bound)

    hwo = rig.random((3, 3, 4))
    expected = ops.conv2d(x, ops.permute(hwo, (2, 0, 1))[..., None], bias, groups=4)
    rig.assert_same(run(gcrun.GCDepthwiseConvolutionLayer3x3(), x, hwo, bias), expected)

    matrix = rig.random((4, 120))
    expected = ops.gemm(x.reshape(2, -1), matrix, bias, transpose_b=True)
    for src in (x, x.reshape(2, -1), rig.tensor(x.numpy(), padding=1)):
        rig.assert_same(run(gcrun.GCFullyConnectedLayer(), src, matrix, bias), expected)


@pytest.mark.parametrize(
    ("image", "weights", "options", "reason"),
    [
        ((1, 3, 8, 8), (4, 3, 3, 3), {}, r"NHWC image .* needs OHWI weights \(.*, 8\)"),
        ((8, 8), (4, 3, 3, 3), {}, "batch, height, width, channels"),
        ((8, 8, 4), (3, 3, 3, 2), {"groups": 2}, "3 filters among 2 groups"),
        ((2, 8, 3), (4, 3, 3, 3), {}, "spans 3x3, more than the padded 2x8"),
        ((8, 8, 3), (4, 3, 3, 3), {"stride": 0}, "stride must be at least 1"),
        ((8, 8, 3), (4, 3, 3, 3), {"padding": (1, 1, 1)}, "one number or two"),
        ((8, 8, 3), (4, 3, 3, 3), {"padding": "same", "stride": 2}, "a stride of 1"),
        ((8, 8, 3), (4, 3, 3, 3), {"padding": 1 << 20}, "at most 2\\^31 pixels"),
    ],
)
def test_mistakes_are_named(gc_device, image, weights, options, reason):
    with pytest.raises(gcrun.GCError, match=reason):
        ops.conv2d(np.zeros(image, np.float32), np.zeros(weights, np.float32), **options)
