import numpy as np

from gcrun.core import views
from gcrun.core.layout import Layout
from gcrun.ops.codegen.indexing import IDENTITY


def positions(layout):
    return (np.indices(layout.shape).T @ np.array(layout.strides, int)).T.ravel() + layout.offset


def random_view(rng, size):
    """Some of `size` elements, seen through a random shape."""
    shape = []
    while size > 1 and len(shape) < 3:
        shape.append(int(rng.choice([n for n in range(2, size + 1) if size % n == 0][:4])))
        size //= shape[-1]
    layout = Layout.dense((*shape, size))
    slices = [np.s_[:], np.s_[:], np.s_[::-1], np.s_[::2], np.s_[-2:], np.s_[::-3]]
    key = tuple(slices[rng.integers(len(slices))] for _ in layout.shape)
    layout = views.indexed(layout.shape, key).of(layout)
    if rng.random() < 0.5:
        layout = layout.permuted(rng.permutation(len(layout.shape)))
    if rng.random() < 0.3:
        layout = layout.expanded(int(rng.integers(len(layout.shape) + 1)))
        layout = layout.broadcast_to(tuple(n if n > 1 else 2 for n in layout.shape))
    return layout


def test_a_chain_of_views_keeps_its_positions_rows_and_reach(gc_rng):
    joined = 0
    for _ in range(400):
        layouts = [random_view(gc_rng, 240)]
        for _ in range(gc_rng.integers(1, 3)):
            layouts.insert(0, random_view(gc_rng, int(np.prod(layouts[0].shape))))
        index_map = IDENTITY
        expected = found = np.arange(np.prod(layouts[0].shape))
        for layout in layouts:
            index_map, expected = index_map.then(layout), positions(layout)[expected]
        for layout in index_map:
            found = positions(layout)[found]
        assert np.array_equal(found, expected), layouts
        extent, stride = index_map.row
        assert (np.diff(expected.reshape(-1, extent)) == stride).all(), layouts
        low, high = index_map.reach(0, expected.size - 1)
        assert low <= expected.min() and expected.max() <= high
        joined += len(index_map) == 1
    assert joined > 100
