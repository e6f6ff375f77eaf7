"""Layout against NumPy, on an array whose values are their own positions."""

import numpy as np

from gcrun.core.layout import Layout, broadcast_shape, merged_alike


def positions(layout):
    return [layout.position(index) for index in np.ndindex(layout.shape)]


def random_view(rng):
    shape = tuple(rng.choice([1, 2, 3, 4, 6], rng.integers(1, 4)).tolist())
    slices = tuple(slice(rng.integers(n), None, rng.choice([1, 1, 2, -1])) for n in shape)
    axes, new = rng.permutation(len(shape)), rng.integers(-1, len(shape))
    array = np.arange(np.prod(shape)).reshape(shape)[slices].transpose(axes)
    layout = Layout.dense(shape).sliced(slices).permuted(axes).expanded(new)
    stretched = tuple(n if n > 1 else int(rng.integers(1, 3)) for n in (1, *layout.shape))
    return layout.broadcast_to(stretched), np.broadcast_to(np.expand_dims(array, new), stretched)


def test_every_operation_keeps_the_positions_that_numpy_gives(gc_rng):
    for _ in range(300):
        layout, array = random_view(gc_rng)
        flat, numbers = array.ravel().tolist(), Layout.dense(layout.shape)
        assert positions(layout) == positions(layout.merged()) == flat
        assert layout.span() == (min(flat), max(flat))
        first, last = sorted(gc_rng.integers(len(flat), size=2).tolist())
        between = flat[first : last + 1]
        assert layout.bounds(first, last) == (min(between), max(between))
        reshaped = layout.reshaped(layout.shape[::-1])
        assert reshaped is None or positions(reshaped) == flat
        one, other = merged_alike([layout, numbers])
        assert one.shape == other.shape == layout.merged().shape
        assert (positions(one), positions(other)) == (flat, positions(numbers))


def test_a_reshape_needs_dimensions_that_follow_on():
    rows = Layout((4, 6), (10, 1), 3)
    assert rows.reshaped((2, 2, 1, 3, 2)) == Layout((2, 2, 1, 3, 2), (20, 10, 0, 2, 1), 3)
    assert rows.reshaped((24,)) is None and rows.reshaped((6, 4)) is None


def test_shapes_broadcast_as_in_numpy():
    assert broadcast_shape((3, 1), (2, 1, 0)) == (2, 3, 0)
    assert broadcast_shape((), (2,)) == (2,)
    assert broadcast_shape((2, 3), (2,)) is None
