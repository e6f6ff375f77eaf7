"""A product with an epilogue gives the very bits that the separate operators give."""

import dataclasses

import pytest

import gcrun
from gcrun import ops
from gcrun.ops.matmul import operation

NIGHTLY = pytest.mark.nightly


def layer(x, w, bias, residual):
    return ops.activation(x @ w + bias, "relu") + residual


@pytest.fixture
def tilings(monkeypatch):
    """The tiling and the size of each product that is planned."""
    seen, make_plan = [], operation.make_plan

    def note(device, product, problems, tiling):
        seen.append((tiling, [problem.size for problem in problems]))
        return make_plan(device, product, problems, tiling)

    monkeypatch.setattr(operation, "make_plan", note)
    return seen


def as_gpu(device):
    """There the cost model chooses, among large tiles too."""
    changes = {"kind": "discrete", "vendor": "nvidia", "compute_units": 4, "matrix_tiles": ()}
    return device.internal.held_to(dataclasses.replace(device.info, subgroup_size=0, **changes))


@pytest.mark.parametrize(
    ("batch", "m", "side", "padding"),
    [
        ((3, 4), 1, (3, 1, 1, 9), 0),
        pytest.param((5,), 6, (5, 6, 9), 0, marks=NIGHTLY),
        pytest.param((40,), 2, (2, 1), (1, 0, 0, 0), marks=NIGHTLY),
    ],
)
@pytest.mark.nightly_on_gles
def test_sums_of_random_values_round_alike(rig, batch, m, side, padding):
    x, w = rig.random((*batch, m, 300)), rig.random((300, 9))
    tensors = (x, w, rig.random(9), rig.random(side))
    with as_gpu(rig.device):
        out = rig.empty((*batch, m, 9), "f32", padding=padding)
        rig.assert_same(gcrun.fuse(layer)(*tensors, out=out), layer(*tensors))


@pytest.mark.parametrize("padding", [0, (1, 0, 0, 0)])
def test_the_same_shader_is_chosen_for_the_same_work(gc_device, tilings, monkeypatch, padding):
    monkeypatch.setattr(gc_device.internal.backend, "program", lambda *_: None)
    monkeypatch.setattr(gc_device.internal.backend, "statistics", lambda _: {})
    monkeypatch.setattr(gc_device.internal, "cache", {})
    monkeypatch.setitem(
        vars(gc_device.internal), "loop_cap", None
    )  # its probe would need a program
    for shape in [(512, 1, 384), (16, 7, 1000), (1, 512, 64), (1, 2048, 2048)]:
        sketch, (*rows, k) = gcrun.Sketch(gc_device), shape
        infos = [gcrun.TensorInfo(each) for each in (shape, (k, 512), (512,), (*rows, 512))]
        with as_gpu(gc_device):
            gcrun.GCGEMM().configure(*map(gcrun.GCTensor, infos[:2]), None, gcrun.GCTensor())
            (unfused,) = tilings
            result = layer(*map(sketch.input, infos))
            sketch.output(result, gcrun.TensorInfo(result.shape, padding=padding))
            sketch.configure()
        assert tilings[-1][0] == unfused[0]
        assert padding or tilings[-1] == unfused
        tilings.clear()


@pytest.mark.nightly_on_gles
def test_batches_that_are_stacked_but_not_neighbours_find_their_inputs(rig):
    x, w = rig.random((5, 2, 1, 6)), rig.random((2, 6, 9))
    tensors = (x, w, rig.random(9), rig.random((5, 2, 1, 9)))
    rig.assert_same(gcrun.fuse(layer)(*tensors), layer(*tensors))


@pytest.mark.nightly_on_gles
def test_stacked_batches_that_are_cut_into_blocks_find_their_inputs(rig):
    tensors = [rig.random(shape) for shape in ((7, 5, 64), (64, 9), (5, 1), (7, 1, 9))]
    with rig.limited(max_storage_bytes=4096):
        rig.assert_same(gcrun.fuse(layer)(*tensors), layer(*tensors))
