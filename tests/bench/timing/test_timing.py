import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import gcrun
from gcrun.bench import Ceilings, Timing, ceilings, measure
from gcrun.bench.timing import peaks
from gcrun.bench.timing.noise import paired_change, uncertainty_of
from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.sampling import Rounds, interleave

COUNT = """#version 310 es
layout(local_size_x = 1) in;
layout(std430, binding = 0) buffer Runs { uint runs[]; };
void main() { runs[0]++; }
"""


@pytest.mark.parametrize("timer", [True, False])
def test_every_repeat_that_is_counted_runs(gc_device, timer):
    info = dataclasses.replace(gc_device.info, has_timer=timer and gc_device.info.has_timer)
    runs, kernel = gcrun.tensor(np.zeros(1, np.uint32)), gcrun.Kernel(COUNT)
    with gc_device.internal.held_to(info):
        timing = measure(lambda: kernel[1](runs=runs), seconds=0.02)
    assert timing.on_device == info.has_timer
    assert len(timing.samples) >= 3
    assert runs.numpy()[0] > timing.repeats * len(timing.samples)
    assert min(timing.samples) > 0
    assert timing.median <= timing.wall >= timing.cpu


def test_work_without_a_launch_is_refused(gc_device):
    with pytest.raises(gcrun.GCError, match="launched no shader"):
        measure(lambda: None)


def test_one_outlier_moves_neither_median_nor_spread():
    timing = Timing((0.99e-3, 1e-3, 1e-3, 1.01e-3, 1.0), 1, True, 2e-3, 1e-5)
    assert str(timing) == "1.00 ms +- 1.5% (wall 2.00 ms)"


@pytest.mark.filterwarnings("error::gcrun.GCWarning")
@pytest.mark.slow
def test_the_ceiling_shaders_do_the_work_that_is_counted(gc_device):
    found = ceilings(gc_device, seconds=0)
    assert found.f32 > 0 < found.bandwidth
    for tile in {(tile.a, tile.result) for tile in gc_device.info.matrix_tiles}:
        if tuple(map(str, tile)) in (("f16", "f32"), ("s8", "s32")):
            assert peaks._matrix(*tile, gc_device, 0) > 0


def test_a_share_is_of_the_nearer_ceiling():
    top, second = Ceilings(100, 400, None, 10), Timing((1.0,), 1, True, 1, 1)
    assert BenchResult("", "f32", "", 50, 1, timing=second).share(top) == (0.5, "arithmetic")
    assert BenchResult("", "f16", "", 50, 2, timing=second).share(top) == (0.2, "bandwidth")
    split = BenchResult("", "f32", "", 100, timing=second, split=True)
    assert split.share(top) == (0.75, "arithmetic")


def test_what_is_compared_is_sampled_in_turn_until_it_is_settled():
    order = []

    class Stubborn(Rounds):
        def settled(self):
            return order.count("a") > 20

    a, b, c = (SimpleNamespace(take=lambda name=name: order.append(name)) for name in "abc")
    interleave(Stubborn([a, b], 0, longest=60), Rounds([c], 0))
    pairs = "".join(order).replace("c", "")
    assert {pairs[i : i + 2] for i in range(0, len(pairs), 2)} == {"ab", "ba"}
    assert (order.count("c"), order.index("c")) == (3, 2)
    assert 20 < order.count("a") < 30


def test_pairs_cancel_a_load_that_comes_and_goes(gc_rng):
    load = np.repeat([1, 3, 1.5, 2], 25)
    old, same = (load * gc_rng.lognormal(0, 0.02, load.size) for _ in range(2))
    assert uncertainty_of(old) > 0.1
    assert paired_change("", old, same, 0.05, 1).verdict == "same"
    assert paired_change("", old, 1.1 * same, 0.05, 1).verdict == "slower"
    assert paired_change("", old, same[::-1], 0.05, 1).verdict == "inconclusive"
