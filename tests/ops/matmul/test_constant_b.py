"""With constant_b, B is what it was at `prepare` or the first run, in the order of work."""

import numpy as np
import pytest

import gcrun
from gcrun import ops
from gcrun.testing import check


class Product:
    """Ones times a B of `value`, so that every result is `depth * value`."""

    def __init__(self, device, dtype, value=1, depth=8, **options):
        self.dtype, self.depth = dtype, depth
        self.a = gcrun.tensor(np.ones((3, depth), dtype), device=device)
        self.b = gcrun.tensor(np.full((depth, 5), value, dtype), device=device)
        self.d = gcrun.GCTensor(device=device)
        self.operator = gcrun.GCGEMMLowp() if dtype == "u1" else gcrun.GCGEMM()
        self.operator.configure(self.a, self.b, None, self.d, constant_b=True, **options)
        self.d.allocate()

    def write_b(self, value):
        self.b.write(np.full(self.b.shape, value, self.dtype))

    def used(self, value):
        return (self.d.numpy() == self.depth * value).all()


@pytest.fixture(params=["f4", pytest.param("u1", marks=pytest.mark.nightly)])
def product(gc_device, request):
    return Product(gc_device, request.param)


def test_a_list_takes_b_where_its_first_run_comes_to_it(gc_device, product):
    with gc_device.record() as inner:
        ops.add(product.b, 1, out=product.b)
        product.operator.run()
    with gc_device.record() as outer:
        inner.run()
        inner.run()
    product.write_b(4)
    for run in (outer.run, inner.run, product.operator.run):
        run()
        assert product.used(5)


def test_a_run_that_comes_before_the_list_is_the_first(gc_device, product):
    with gc_device.record() as commands:
        ops.add(product.b, 1, out=product.b)
        product.operator.run()
    product.operator.run()
    commands.run()
    assert product.used(1)


def test_timing_a_list_is_a_run_and_b_may_be_freed_before_it(gc_device, product):
    with gc_device.record() as commands:
        product.operator.run()
    product.b.free()
    litter = gcrun.tensor(np.full(product.b.shape, 9, product.dtype))
    commands.time(2) if gc_device.info.has_timer else commands.run()
    assert product.used(1) and (litter == 9).all()


def test_a_new_plan_still_has_the_first_b(gc_device, product, monkeypatch):
    product.operator.prepare()
    product.write_b(2)
    with check(profile="gles3.1", only=()):
        product.operator.run()
    assert product.used(1)
    product.b.free()
    monkeypatch.setattr(gc_device.internal, "cache", {})
    product.d.free()
    product.d.info.extend_padding(4)
    product.d.allocate()
    product.operator.run()
    assert product.used(1)


def test_a_refused_run_is_not_the_first(product):
    product.d.free()
    with pytest.raises(gcrun.GCError, match="output"):
        product.operator.run()
    product.d.allocate()
    product.write_b(3)
    product.operator.run()
    assert product.used(3)


def test_a_b_of_no_depth_may_be_freed(gc_device):
    product = Product(gc_device, "f4", depth=0)
    product.operator.prepare()
    product.b.free()
    product.operator.run()
    assert product.used(0)


@pytest.mark.nightly
@pytest.mark.parametrize("dtype", ["f4", "f2", "u1"])
def test_every_variant_keeps_b(gc_device, dtype):
    lowp = dtype == "u1"
    names = (
        gcrun.GCGEMMLowp.variants(gc_device)
        if lowp
        else gcrun.GCGEMM.variants(gc_device, np.dtype(dtype))
    )
    for name in names:
        product = Product(gc_device, dtype, variant=name)
        product.operator.prepare()
        product.write_b(2)
        product.operator.run()
        assert product.used(1), name
