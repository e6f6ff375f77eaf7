"""A new number or shape builds nothing, and gives what a plan of its own would."""

import contextlib
import cProfile
import decimal
import functools
import math
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import gcrun
from gcrun import Activation, GCError, ops, reference
from gcrun.ops.codegen.program import ElementwiseProgram
from gcrun.ops.elementwise.base import Pointwise
from gcrun.ops.matmul import operation
from gcrun.ops.operator import call


@pytest.fixture
def building_nothing(monkeypatch):
    @contextlib.contextmanager
    def block():
        with monkeypatch.context() as patch:
            patch.setattr(ElementwiseProgram, "__init__", None)
            patch.setattr(operation, "make_plan", None)
            yield

    return block


@pytest.mark.parametrize("data_type", ["f32", "f16"])
def test_new_numbers_and_shapes_use_the_first_plan(rig, building_nothing, data_type):
    def work(shape, number):
        x = rig.random(shape, data_type)
        rig.assert_same(x * number, reference.mul(x, number))
        slope = Activation("leaky_relu", min(number, 9))
        rig.assert_same(ops.activation(x, slope), reference.activation(x, slope))

    work(3, 2.0)
    with building_nothing():
        for shape, number in (((), 0.1), ((5, 67), -3), (3, 1e6), (3, np.float32(7.3)), (9, 1e60)):
            work(shape, number)


def test_each_number_is_checked_against_an_integer_type(rig):
    x = rig.tensor(np.uint8([1, 100]))
    assert [(x + n).numpy().tolist() for n in (1, 200.0)] == [[2, 101], [201, 255]]
    for number in (256, 0.5, -1):
        with pytest.raises(GCError, match="u8 cannot hold"):
            x + number
    with pytest.raises(GCError, match="do not broadcast"):
        x + x, x + rig.tensor(np.uint8([1, 2, 3]))


def test_a_list_keeps_the_number_of_each_call(rig):
    x = rig.tensor(np.float32([1]))
    with rig.device.record() as commands:
        for number in (2, 3, 5):
            ops.mul(x, number, out=x)
    commands.run()
    assert x == 30


def test_alpha_and_beta_are_taken_by_each_call(rig, building_nothing):
    a = np.arange(9, dtype=np.float32).reshape(3, 3)
    rig.assert_same(ops.gemm(a, a, a, alpha=2.0, beta=3.0), 2 * a @ a + 3 * a)
    with building_nothing():
        rig.assert_same(ops.gemm(a, a, a, alpha=-0.5, beta=4), 4 * a - 0.5 * a @ a)
    rig.assert_same(ops.gemm(a, a, a * np.nan, alpha=3, beta=1e-60), 3 * a @ a)


@pytest.mark.parametrize("types", [("u8", "s8"), ("s8", "u8")])
def test_offsets_are_taken_by_each_call(rig, building_nothing, types):
    a, b = rig.random((5, 9), types[0]), rig.random((9, 6), types[1])
    fused = gcrun.fuse(ops.gemmlowp)
    ops.gemmlowp(a, b, a_offset=0, b_offset=0), fused(a, b, a_offset=1, b_offset=2)
    with building_nothing():
        for offsets in ({"a_offset": -3, "b_offset": 200}, {"a_offset": 2**30, "b_offset": -1}):
            rig.assert_same(ops.gemmlowp(a, b, **offsets), reference.gemmlowp(a, b, **offsets))
            rig.assert_same(fused(a, b, **offsets), reference.gemmlowp(a, b, **offsets))
    with pytest.raises(GCError, match="b_offset must be an integer"):
        ops.gemmlowp(a, b, a_offset=0, b_offset=0.5)


def test_a_fused_function_takes_new_numbers_without_a_trace(rig):
    traces = []

    @gcrun.fuse
    def layer(x, scale, slope):
        traces.append(isinstance(scale, float))
        y = ops.gemm(x, x, alpha=scale) * (1 - scale / 2)
        return ops.activation(y, Activation("leaky_relu", slope))

    x = rig.random((4, 4))
    for scale, slope in ((0.5, 0.1), (3.0, 0.7), (-0.0, 2.0)):
        fused = layer(x, scale, slope=slope)
        rig.assert_same(fused, layer.__wrapped__(x, scale, slope))
    assert len(traces) == 1 + 3 and all(traces)
    first, out = layer.workload(x, 0.5, slope=0.1), rig.empty((4, 4), "f32")
    layer.workload(x, 9.0, slope=9.0)
    first.run(x, out)
    rig.assert_same(out, layer(x, 0.5, slope=0.1))


FOUR = 4


def is_int(value):
    return type(value) is int


def or_else(compute, fallback):
    try:
        return compute()
    except Exception:
        return fallback


@dataclass(frozen=True)
class Times(Pointwise):
    name = "times"
    factor: int

    def infer(self, inputs, output):
        return inputs[0]

    def glsl(self, scope, values, inputs, output):
        return f"{values[0]} * {self.factor}.0"


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: x * s if s > 2 else x * -s,
        lambda x, s: x * math.sqrt(s),
        lambda x, s: x * float(np.sqrt(s)),
        lambda x, s: x * {1: 5, 4: 6}.get(s, 7),
        lambda x, s: x * len(range(s)),
        lambda x, s: x * s.bit_length(),
        lambda x, s: x * (s << 1),
        lambda x, s: x * np.float32(s),
        lambda x, s: x * (2 if np.array(4) == s else 3),
        lambda x, s: x * (s if type(s) is int else 0),
        lambda x, s: x * (np.float32(2) * s),
        lambda x, s: x * len(f"{s}"),
        lambda x, s: x * (2 if is_int(s) and s > 2 else 3),
        functools.partial(lambda k, x, s: x * (s if is_int(s) else k), 1),
        lambda x, s: gcrun.fuse(lambda y, t: y * (t if is_int(t) else 1))(x, s),
        lambda x, s: x * (2 if s is FOUR else 3),
        lambda x, s: x * (2 if hasattr(s / 2, "__index__") else s),
        lambda x, s: x * (2 if isinstance(2 ** (s - 2), int) else 3),
        lambda x, s: x * or_else(lambda: float(np.sqrt(s)), 1),
        lambda x, s: x * or_else(lambda: float(decimal.Decimal(s)), 1),
        lambda x, s: x * or_else(lambda: 1 / (s - 1), 5),
        lambda x, s: or_else(lambda: ops.cast(x, "u8") + 20 * s, x),
        lambda x, s: call(Times(s), [x]),
    ],
)
def test_python_may_use_a_number_in_any_way(rig, function):
    x, fused = rig.random(4), gcrun.fuse(function)
    for number in (1, 4, 16, 1):
        rig.assert_same(fused(x, number), function(x, number))


def test_plain_helpers_take_new_numbers_without_a_trace_and_a_profiler_goes_on(rig):
    traces, inner = [], gcrun.fuse(lambda x, s, bias=None: x * s if bias is None else bias)

    @gcrun.fuse
    def layer(x, s):
        traces.append((x.data_type.value, x.dtype.name))
        return ops.activation(inner(x, s / 2), gcrun.Activation("leaky_relu", s))

    x = rig.tensor(np.float32([-1]))
    with cProfile.Profile():
        before = sys.getprofile()
        assert layer(x, 2.0) == -2 and sys.getprofile() is before
    assert layer(x, 4.0) == -8 and len(traces) == 1


def test_more_numbers_than_push_constants_hold_are_still_one_dispatch(rig):
    def count(x, step):
        for index in range(40):
            x = x + step * index
        return x

    x, fused = rig.tensor(np.float32([0])), gcrun.fuse(count)
    assert [fused(x, step).numpy()[0] for step in (1, 2)] == [780, 1560]
    assert fused.workload(x, 1).dispatch_count == 1
