"""Sketch, Workload and fuse as a user meets them."""

import numpy as np
import pytest

import gcrun
from gcrun import GCError, GCTensor, TensorInfo, ops


def sketch_of_sum(device):
    sketch = gcrun.Sketch(device)
    a, b = sketch.input(TensorInfo(4)), sketch.input(TensorInfo(4))
    sketch.output(sketch.create_op(ops.add, a, b))
    return sketch


def test_a_sketch_of_a_reshape(rig):
    sketch = gcrun.Sketch(rig.device)
    x = sketch.input(TensorInfo((3, 7, 5, 9)))
    assert "945" in sketch.validate_op(ops.reshape, x, (21, 5, 8)).reason
    assert sketch.validate_op(ops.reshape, x, (21, 5, 9))
    info = sketch.output(sketch.create_op(ops.reshape, x, (21, 5, 9)))
    assert info == TensorInfo((21, 5, 9))
    workload = sketch.configure()
    src, dst = rig.random((3, 7, 5, 9)), rig.empty((21, 5, 9), "f32", padding=1)
    workload.run(src, dst)
    rig.assert_same(dst, src.numpy().reshape(21, 5, 9))
    assert workload.dispatch_count == 1


def test_validate_op_changes_and_runs_nothing(rig):
    sketch, real = sketch_of_sum(rig.device), rig.random(4)
    before = sketch.configure().glsl
    assert rig.dispatches(lambda: sketch.validate_op(ops.mul, real, real)) == 0
    assert sketch.configure().glsl == before
    assert "real_add(v0, v1)" in before[0]


def test_validate_op_reports_every_kind_of_mistake(rig):
    sketch = gcrun.Sketch(rig.device)
    x, foreign = sketch.input(TensorInfo(4)), gcrun.Sketch(rig.device).input(TensorInfo(4))
    for arguments, options, reason in (
        ((ops.add, x), {}, "missing a required argument"),
        ((ops.add, x, x), {"polcy": "wrap"}, "polcy"),
        ((ops.add, x, x), {"out": rig.random(4)}, "takes no out="),
        ((ops.add, x, foreign), {}, "another Sketch"),
        ((ops.add, x, np.ones(4)), {}, "float64"),
        ((ops.gemm, x, np.ones((3, 3), np.float32)), {}, "gemm"),
        (("add", x, x), {}, "functions of gcrun.ops"),
        ((gcrun.GCArithmeticAddition, x, x), {}, "functions of gcrun.ops"),
    ):
        assert reason in sketch.validate_op(*arguments, **options).reason


def test_sketch_refusals(rig):
    sketch = gcrun.Sketch(rig.device)
    x = sketch.input(TensorInfo(4))
    for attempt, reason in (
        (sketch.configure, "no output"),
        (lambda: sketch.input(TensorInfo()), "with a shape"),
        (lambda: sketch.input(TensorInfo(2, "s64")) + 1, "int32"),
        (lambda: sketch.output(3), "result of an operator"),
        (lambda: sketch.output(x, TensorInfo(5)), "must have shape"),
        (lambda: np.asarray(x), "no values"),
        (lambda: bool(x), "no values"),
    ):
        with pytest.raises(GCError, match=reason):
            attempt()


def test_workload_refusals(rig):
    workload, a = sketch_of_sum(rig.device).configure(), rig.random(4)
    for tensors, reason in (
        ((a, a), "2 inputs and then 1 outputs, but got 2"),
        ((a, rig.random(5), a), "input 2 of the workload must have shape"),
        ((a, a, rig.random(4, "f16")), "output 1 of the workload must have data type"),
        ((a, a, GCTensor(TensorInfo(4), device=rig.device)), "not allocated"),
        ((a, a, np.zeros(4, np.float32)), "must be a GCTensor"),
    ):
        with pytest.raises(GCError, match=reason):
            workload.run(*tensors)


def test_a_workload_takes_arrays_and_fills_in_a_blank_output(rig):
    x, dst = np.float32([1, 2, 3, 4]), GCTensor(device=rig.device)
    sketch_of_sum(rig.device).configure().run(x, x, dst)
    rig.assert_same(dst, 2 * x)


def test_a_function_is_traced_once_for_each_signature(rig):
    traces = []

    @gcrun.fuse
    def scaled(x, factor=2.0):
        """Its own docstring."""
        traces.append((x.shape, factor))
        return x * factor

    x = np.float32([1, 2])
    for _ in range(2):
        assert scaled(x).numpy().tolist() == [2, 4]
        assert scaled(rig.tensor(x)).numpy().tolist() == [2, 4]
        assert scaled(x[:1], factor=3.0).numpy().tolist() == [3]
    assert traces == [((2,), 2.0), ((1,), 3.0)]
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Its own docstring.")


def test_tensors_of_a_closure_are_read_by_every_run(rig):
    class Layer:
        def __init__(self):
            self.weight = rig.tensor(np.float32([1, 2]))

        @gcrun.fuse
        def forward(self, x):
            return x + self.weight * 10

    layer, x = Layer(), rig.tensor(np.float32([1, 1]))
    assert layer.forward(x).numpy().tolist() == [11, 21]
    layer.weight.write(np.float32([3, 4]))
    assert layer.forward(x).numpy().tolist() == [31, 41]


def test_fused_functions_nest_and_take_containers(rig):
    double = gcrun.fuse(lambda x: x + x)
    outer = gcrun.fuse(lambda pair, named: [double(pair[0]) - pair[1], named["x"]])
    a, b = np.float32([5]), np.float32([1])
    results = outer((a, b), {"x": b})
    assert [result.numpy().tolist() for result in results] == [[9], [1]]
    assert outer.workload((a, b), {"x": b}).dispatch_count == 1


def test_outputs_may_replace_inputs(rig):
    x, y = rig.random((4, 4)), rig.random((4, 4))
    a, b = x.numpy(), y.numpy()
    butterfly = gcrun.fuse(lambda x, y: (x + y, x - y))
    assert rig.dispatches(lambda: butterfly(x, y, out=(y, x))) == 1
    butterfly(x, y, out=(y, x))
    rig.assert_same(y, a + b)
    rig.assert_same(x, a - b)

    # Here the first output is written before its tensor is read for the second.
    gcrun.fuse(lambda x: (ops.transpose(x), x + x))(x, out=(x, y))
    rig.assert_same(x, (a - b).T)
    rig.assert_same(y, 2 * (a - b))


def test_fuse_refusals(rig):
    x, pair = rig.random(4), gcrun.fuse(lambda x: (x, x))
    for attempt, reason in (
        (lambda: gcrun.fuse(3), "takes a function"),
        (lambda: gcrun.fuse(lambda x: None)(x), "must return a tensor"),
        (lambda: gcrun.fuse(lambda x: x.numpy())(x), "no values"),
        (lambda: gcrun.fuse(lambda x, y: x)(x, {1}), "hashable"),
        (lambda: pair(x, out=x), "2 results"),
        (lambda: pair(x, out=(x, x)), "share memory"),
    ):
        with pytest.raises(GCError, match=reason):
            attempt()
    rig.assert_same(x + x, 2 * x.numpy())  # a failed trace has ended


def test_work_that_cannot_join_a_graph_is_refused(rig, increment_source):
    x, counts = rig.random(4), rig.tensor(np.uint32([0]))
    kernel, add = gcrun.Kernel(increment_source, device=rig.device), gcrun.GCArithmeticAddition()
    add.configure(counts, counts, counts)
    with rig.device.record() as commands:
        kernel[1](x=counts)
        add.run()
    for work in (
        add.run,
        commands.run,
        counts.free,
        lambda: counts.write(np.uint32([1])),
        gcrun.GCAccessor(counts).__enter__,
    ):
        with pytest.raises(GCError, match="cannot be part of a fused function"):
            gcrun.fuse(lambda x, work: (work(), x + x)[1])(x, work)
        assert "cannot be part" in gcrun.Sketch(rig.device).validate_op(lambda w: w(), work).reason
    assert counts == 0
    with pytest.raises(GCError, match="no values"):
        gcrun.fuse(lambda x: x if x == 0 else x + x)(x)


def test_a_tensor_that_the_function_reads_on_the_host_is_read_by_every_call(rig):
    x, flag = rig.tensor(np.float32([3])), rig.tensor(np.uint8([0]))
    fused = gcrun.fuse(lambda x: x + gcrun.tensor(np.float32([1 if flag else 2])))
    for value, expected in ((0, 5), (1, 4), (0, 5)):
        flag.write(np.uint8([value]))
        assert fused(x) == expected
