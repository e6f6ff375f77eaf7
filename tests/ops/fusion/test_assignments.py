"""Assignments and `out=` in fused functions do what they do outside."""

import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops

pytestmark = pytest.mark.nightly_on_gles
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


def into_a_cache(x, state):
    before = state + 0
    state[1:, ::2] = x[:2, 1:3]
    return before, state + 0


def by_out(x, state):
    ops.add(x[1:], x[:-1], out=x[1:])
    return (ops.add(state, x, out=state) + 0,)


def into_new_tensors(x, state):
    zeros, uploaded, rows = gcrun.zeros(x.shape), gcrun.tensor(VALUES), gcrun.full(x.shape, x[0])
    zeros[0] += x[1]
    uploaded[:, 0] += 1
    rows[1] = [1, 2, 3, 4]
    return zeros, uploaded, rows


def into_a_full_copy(x, state):
    copied = gcrun.full(x.shape, x)
    copied[...] = 7
    return (copied,)


@pytest.mark.parametrize("function", [into_a_cache, by_out, into_new_tensors, into_a_full_copy])
@pytest.mark.parametrize("recorded", [False, pytest.param(True, marks=pytest.mark.nightly)])
def test_two_calls_do_what_the_function_does(gc_device, function, recorded):
    def outcome(fuse):
        x, state = gcrun.tensor(VALUES), gcrun.tensor(VALUES + 100)
        step = fuse(lambda x: function(x, state))
        if recorded and fuse is gcrun.fuse:
            with gc_device.record() as commands:
                results = step(x)
            commands.run()
            commands.run()
        else:
            _, results = step(x), step(x)
        return [each.numpy().tolist() for each in (*results, x, state)]

    assert outcome(gcrun.fuse) == outcome(lambda plain: plain)


def test_a_function_may_only_write_and_its_number_may_change(gc_device):
    traces = []

    @gcrun.fuse
    def step(x, value):
        traces.append(value)
        x[0] = value

    x, array = gcrun.tensor(VALUES), VALUES.copy()
    assert step(x, 2.0) is None and step(array, 3.0) is None
    assert x.numpy()[:, 1].tolist() == [2, 5, 9] and array[:, 1].tolist() == [3, 5, 9]
    assert len(traces) == 1 and step.workload(x, 1.0).dispatch_count == 2


def test_what_cannot_be_written_is_named(gc_device):
    x = gcrun.tensor(VALUES)
    for function, reason in (
        (lambda x: ops.neg(x, out=VALUES.copy()), "must be an allocated tensor"),
        (lambda x: ops.neg(x, out=x[0]), "must have shape"),
        (lambda x: ops.neg(x, out=ops.broadcast_to(x[0], x.shape)), "broadcast"),
        (lambda y: ops.neg(y, out=x).numpy(), "has not run yet"),
    ):
        with pytest.raises(GCError, match=reason):
            gcrun.fuse(function)(x)
    assert np.array_equal(x, VALUES)
