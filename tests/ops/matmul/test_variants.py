"""Every shader is exact on small integers, whatever the shape and the layout."""

import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun import GemmVariant, ops
from gcrun.ops.matmul import costs, presets, selection
from gcrun.ops.matmul.matrix_tilings import OnMatrixUnits
from gcrun.ops.matmul.problem import Axes
from gcrun.ops.matmul.tilings import GemmCase, Kind
from gcrun.testing import gemm_tolerance, validate

NIGHTLY = pytest.mark.nightly
KINDS = {"f32": Kind.F32, "f16": Kind.F16, "u8": Kind.I8}
# With this padding no tensor is aligned, so that all shapes share a pipeline.
ODD = (0, 2, 1, 1)


@pytest.mark.parametrize(
    "data_type", ["f16", *(pytest.param(t, marks=NIGHTLY) for t in ("f32", "u8"))]
)
@pytest.mark.nightly_on_gles
def test_each_variant_on_awkward_shapes(products, data_type):
    info = products.device.info
    for name in products.variants(data_type):
        case = GemmCase(KINDS[data_type], Axes(1, 16, 150, 1024), split=True)
        choice = selection.choose(products.device, case, GemmVariant(name))
        variant, step = choice.variant, choice.tiling.tile(info, case.kind)[2]
        for shape in [(16, 150, 1024), (5, 6, 1), (9, 7, step - 1), (9, 7, step + 1), (1, 1, 1)]:
            products.check(data_type, shape, padding=ODD, variant=variant)


@pytest.mark.parametrize(
    "data_type", [pytest.param(t, marks=NIGHTLY) for t in ("f32", "s8")] + ["f16"]
)
@pytest.mark.nightly_on_gles
def test_each_variant_transposed_batched_and_split(products, data_type):
    for name in products.variants(data_type):
        products.check(
            data_type,
            (36, 20, 600 if products.device.info.is_gpu else 72),
            batches=((2, 3), (3,)),
            addend=(20,),
            transposes=(1, 1),
            variant=GemmVariant(name, splits=2),
        )


@NIGHTLY
@pytest.mark.parametrize("data_type", ["f32", "f16", "u8"])
def test_each_variant_on_random_layouts(products, rig, data_type):
    for name in products.variants(data_type):
        for _ in range(3):
            m, n, k = (rig.pick([1, 3, 8, 33, 64, 130]) for _ in range(3))
            batch = rig.pick([(), (2,), (3, 2)])
            products.check(
                data_type,
                (m, n, k),
                batches=(batch, rig.stretchable(batch)),
                addend=rig.pick([None, rig.stretchable((*batch, m, n))]),
                transposes=(rig.pick([0, 1]), rig.pick([0, 1])),
                padding=rig.padding,
                variant=GemmVariant(name, splits=rig.pick([1, 1, 3])),
            )


@NIGHTLY
@pytest.mark.parametrize("data_type", ["f32", "f16", "u8"])
@pytest.mark.parametrize("name", ["tiled", "direct", "gemv", "batched", "dots"])
def test_the_portable_defaults_of_gpus(products, data_type, name):
    case = GemmCase(KINDS[data_type], Axes(1, 261, 132, 300))
    for fitted in costs.fitted(case.kind, False):
        choice = selection.Choice(fitted.name, fitted.tiling)
        if choice.name == name and selection.runs(products.device, case, choice):
            products.check(data_type, case.size[1:], variant=choice.variant)


@pytest.mark.slow
@pytest.mark.parametrize(("data_type", "k"), [("f32", 416), ("f16", 404)])
def test_a_large_product_by_default(products, data_type, k):
    """On lavapipe it takes `swept`, with a last round and a last tile that are partly empty."""
    products.check(data_type, (517, 322, k), addend=(322,), transposes=(0, 1))


@pytest.mark.gc_requires("cooperativeMatrix")
def test_matrix_units_take_the_tile_of_the_device(products):
    products.check("f16", (24, 24, 24), variant="coopmat")
    products.check("u8", (24, 24, 24), variant="packed")
    products.check("f16", (24, 24, 24), variant=GemmVariant("packed", as_held=0))


@pytest.mark.gc_requires("subgroupSizeControl")
def test_every_subgroup_size(products):
    device = products.device
    for size in device.info.subgroup_sizes:
        with device.internal.held_to(dataclasses.replace(device.info, subgroup_sizes=(size,))):
            for name in products.variants("f16"):
                products.check("f16", (65, 33, 17), padding=ODD, variant=name)


def test_nan_around_the_inputs_never_gets_in(products):
    tiles = {"tile_m": 16, "tile_n": 16, "tile_k": 16, "thread_m": 4, "thread_n": 4}
    variant = GemmVariant("tiled", **tiles, lanes=4, slices=1, splits=1)
    for _ in range(20):
        products.check("f32", (2, 5, 8), padding=16, variant=variant)


@pytest.mark.parametrize("data_type", ["f32", "f16"])
def test_random_values_are_within_the_error_bound(gc_device, gc_rng, data_type):
    dtype = gcrun.DataType(data_type).dtype
    a, b = (gc_rng.uniform(-1, 1, shape).astype(dtype) for shape in ((45, 301), (301, 51)))
    for name in gcrun.GCGEMM.variants(gc_device, data_type):
        validate(ops.gemm(a, b, variant=name), a.astype(float) @ b, gemm_tolerance(a, b))


def test_a_variant_that_cannot_run_is_refused_with_the_reason(gc_device):
    a = np.ones((8, 8), np.float32)
    for variant, reason in [
        ("coopmat", "only f16"),
        ("packed", 'precision="split"'),
        (GemmVariant("tiled", tile_m=1024, tile_n=1024), "invocations|shared memory"),
        (GemmVariant("tiled", thread_m=3), "multiples of 4"),
        (GemmVariant("gemv", slices=3), "power of two"),
    ]:
        with pytest.raises(gcrun.UnsupportedError, match=reason):
            ops.gemm(a, a, variant=variant)
    with pytest.raises(gcrun.GCError, match="Did you mean 'tiled'"):
        ops.gemm(a, a, variant="tilde")
    with pytest.raises(gcrun.GCError, match="has no 'tile'"):
        GemmVariant("tiled", tile=4)


@pytest.mark.parametrize("kind", Kind)
def test_every_default_is_one_of_the_presets(kind):
    for fitted in (*costs.fitted(kind, False), *costs.fitted(kind, True)):
        assert fitted.tiling in presets.FOR_GPUS[fitted.name]


@pytest.mark.parametrize(
    "data_type", ["f32", *(pytest.param(t, marks=NIGHTLY) for t in ("f16", "u8"))]
)
def test_a_phone_gets_a_light_tile_within_its_limits(products, rig, data_type):
    limits = {"max_workgroup_invocations": 128, "max_shared_bytes": 16384}
    with rig.limited("integrated", max_storage_bindings=4, **limits):
        info, kind = dataclasses.replace(rig.device.info, matrix_tiles=()), KINDS[data_type]
        for shape in [(1, 1000, 1024), (196, 64, 512), (4096, 4096, 4096), (500, 1, 70)]:
            with rig.device.internal.held_to(info):
                tiling = selection.choose(rig.device, GemmCase(kind, Axes(1, *shape)), None).tiling
            assert tiling.is_light(info, kind) and not isinstance(tiling, OnMatrixUnits)
            assert tiling.threads(info) <= 128 and tiling.shared_bytes(info, kind) <= 16384
        with rig.device.internal.held_to(info):
            products.check(data_type, (40, 36, 50), addend=(36,))


@pytest.mark.parametrize(
    ("batches", "shape"),
    [
        ((), (40, 64, 40)),
        *(pytest.param(*c, marks=NIGHTLY) for c in [((), (32, 100, 40)), ((5,), (32, 32, 40))]),
    ],
)
def test_only_the_tail_of_a_product_is_split(products, batches, shape):
    device, tile = products.device, presets.FOR_CPUS["tiled"][0]
    variant = GemmVariant("tiled", **dataclasses.asdict(tile) | {"splits": 2, "tail": 1})
    with device.internal.held_to(dataclasses.replace(device.info, compute_units=3)):
        products.check("f32", shape, batches=(batches, batches), addend=shape[1:2], variant=variant)
        m, n, k = shape
        a, b = (gcrun.tensor(np.ones((*batches, *s), np.float32)) for s in ((m, k), (k, n)))
        with device.record() as commands:
            ops.gemm(a, b, variant=variant)
    assert len(commands) == 3  # the body, the tail's partial sums, and their addition


@pytest.mark.gc_requires("cooperativeMatrix")
def test_a_variant_that_is_gone_is_still_accepted(products):
    old = GemmVariant("coopmat2", tile_m=128, tile_n=64, tile_k=64, invocations=128, steps=4)
    for variant in ("coopmat2", old):
        products.check("f16", (24, 24, 24), variant=variant)


def test_a_default_that_spills_gives_way_to_the_next(gc_device):
    gpu = dataclasses.replace(gc_device.info, kind="discrete", compute_units=80, matrix_tiles=())
    case = GemmCase(Kind.F32, Axes(1, 4096, 4096, 4096))

    def is_heavy(tiling):
        return not tiling.is_light(gpu, Kind.F32)

    with gc_device.internal.held_to(gpu):
        first = selection.choose(gc_device, case, None)
        assert is_heavy(first.tiling)
        assert not is_heavy(selection.choose(gc_device, case, None, is_heavy).tiling)
        assert selection.choose(gc_device, case, None, lambda _: True) == first
