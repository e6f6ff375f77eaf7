"""What fuses into how many dispatches, and that the results stay the same."""

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference
from gcrun.testing import fill


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check(rig, function, *tensors, dispatches=None):
    """The fused function equals the plain one bit for bit."""
    fused = gcrun.fuse(function)
    for result, expected in zip(
        as_tuple(fused(*tensors)), as_tuple(function(*tensors)), strict=True
    ):
        rig.assert_same(result, expected)
    if dispatches is not None:
        assert fused.workload(*tensors).dispatch_count == dispatches
        assert rig.dispatches(lambda: fused(*tensors)) == dispatches
    return fused.workload(*tensors)


class RandomGraph:
    """Grows a sketch, and beside it the references' values."""

    def __init__(self, rig, data_type):
        self.rig, self.sketch = rig, gcrun.Sketch(rig.device)
        self.inputs, self.values = [], []
        self.new_input(rig.shape(max_rank=3, max_size=200), data_type)

    def new_input(self, shape, data_type):
        tensor = self.rig.random(shape, data_type, self.rig.padding())
        self.inputs.append(tensor)
        self.values.append((self.sketch.input(tensor.info), tensor))
        return self.values[-1]

    def apply(self, name, operands, *args, **options):
        virtual = self.sketch.create_op(
            getattr(ops, name), *(virtual for virtual, _ in operands), *args, **options
        )
        array = getattr(reference, name)(*(known for _, known in operands), *args, **options)
        self.values.append((virtual, self.rig.tensor(array, virtual.qinfo)))

    def partner(self, virtual):
        """An earlier value that can be combined with `virtual`, or a new input."""
        for other in self.values if self.rig.rng.random() < 0.6 else []:
            if self.sketch.validate_op(ops.add, virtual, other[0]) and other[0].info.size < 500:
                return other
        shape = self.rig.stretchable(virtual.shape)
        if virtual.info.size < 500 and self.rig.rng.random() < 0.5:
            shape = tuple(n if n > 1 else self.rig.pick([1, 3]) for n in virtual.shape)
        return self.new_input(shape, virtual.data_type)

    def grow(self, with_layouts):
        rig = self.rig
        value = rig.pick(self.values[-2:])
        virtual = value[0]
        kind = rig.pick(["binary"] * 4 + ["reshape", "reshape", "cast", "relu"] + with_layouts)
        if kind == "binary":
            name = rig.pick(["add", "sub", "mul", "minimum", "maximum", "prelu"])
            operands = [value, self.partner(virtual)][:: rig.pick([1, -1])]
            self.apply(name, operands, out_qinfo=rig.qinfo(virtual.data_type))
        elif kind == "reshape":
            rows = rig.pick([n for n in range(1, 9) if virtual.info.size % n == 0])
            self.apply("reshape", [value], rig.pick([(rows, -1), (-1, 1, rows), (rows, -1, 1)]))
        elif kind == "cast":
            target = rig.pick(rig.TYPES)
            self.apply("cast", [value], target, out_qinfo=rig.qinfo(target))
        elif kind == "relu":
            self.apply("activation", [value], "relu")
        else:
            self.apply(kind, [value])

    def check(self):
        rig = self.rig
        chosen = [self.values[-1], *(rig.pick(self.values) for _ in range(rig.rng.integers(3)))]
        outputs = []
        for virtual, _ in chosen:
            outputs.append(
                rig.empty(virtual.shape, virtual.data_type, virtual.qinfo, rig.padding())
            )
            self.sketch.output(virtual, outputs[-1].info)
        workload = self.sketch.configure()
        workload.run(*self.inputs, *outputs)
        for output, (_, expected) in zip(outputs, chosen, strict=True):
            rig.assert_same(output, expected)
        return workload


def seeds(quick, total):
    slow = [pytest.param(seed, marks=pytest.mark.nightly) for seed in range(quick, total)]
    return pytest.mark.parametrize("seed", [*range(quick), *slow])


@seeds(1, 40)
def test_a_random_elementwise_graph_is_one_dispatch(rig, seed):
    graph = RandomGraph(rig, rig.pick(rig.TYPES))
    for _ in range(7):
        graph.grow([])
    dispatches = graph.check().dispatch_count
    assert dispatches == 1 or rig.device.info.limits.max_storage_bindings < 11


@seeds(1, 40)
def test_a_random_graph_within_small_limits(rig, seed):
    storage_bytes = rig.pick([1 << 27, 8 * max(rig.device.info.limits.binding_alignment, 64)])
    with rig.limited(max_storage_bindings=4, max_storage_bytes=storage_bytes):
        graph = RandomGraph(rig, rig.pick(rig.TYPES))
        for _ in range(10):
            graph.grow(["transpose"])
        graph.check()


@pytest.mark.parametrize("data_type", [pytest.param("f32", marks=pytest.mark.nightly), "f16"])
def test_float_intermediates_are_rounded_as_if_stored(rig, data_type):
    def gate(a, b, c):
        return ops.activation(a * b + c, "tanh")

    check(rig, gate, *(rig.random(3000, data_type) for _ in range(3)), dispatches=1)


def test_a_reshape_that_cuts_across_broadcasts(rig):
    def crossing(module, a, row, b):
        return module.add(module.reshape(module.add(a, row), (3, 1, 2)), b)

    tensors = [rig.random(shape, "s16") for shape in ((2, 3), (3,), (3, 4, 2))]
    fused = gcrun.fuse(crossing)
    rig.assert_same(fused(ops, *tensors), crossing(reference, *tensors))
    assert fused.workload(ops, *tensors).dispatch_count == 1


def test_outputs_of_two_sizes_may_come_in_any_order(rig):
    tensors = rig.random(5), rig.random(9)
    check(rig, lambda a, b: (a + 1, b + 2, a * 3), *tensors, dispatches=1)


def test_more_inputs_than_bindings_are_split(rig):
    tensors = [rig.random(50, "s16") for _ in range(9)]
    with rig.limited(max_storage_bindings=4):
        workload = check(rig, lambda *terms: sum(terms[1:], terms[0]), *tensors, dispatches=4)
        assert len(workload.internal.declared().plan.scratch) == 2


@pytest.mark.nightly
def test_a_very_long_chain_is_split(rig):
    def count(x):
        for _ in range(1200):  # deeper than Python's recursion limit
            x = ops.add(x, 1, policy="wrap")
        return x

    x = rig.random((2, 3), "s32")
    fused = gcrun.fuse(count)
    rig.assert_same(fused(x), reference.add(x, 1200, policy="wrap"))
    assert fused.workload(x).dispatch_count == 6


def whole(rig, shape, data_type="f32", padding=0):
    """Small whole numbers, whose products are exact however they are summed."""
    values = fill(shape, "s8", seed=rig.rng, low=-3, high=3)
    return rig.tensor(values.astype(gcrun.DataType(data_type).dtype), padding=padding)


def gemm_dispatches(rig, a, b):
    return rig.dispatches(lambda: ops.gemm(a, b, activation="relu"))


@pytest.mark.parametrize("data_type", [pytest.param("f32", marks=pytest.mark.nightly), "f16"])
def test_bias_activation_and_residual_are_an_epilogue(rig, data_type):
    def layer(module, x, w, bias, residual):
        product = ops.gemm(x, w, alpha=0.3)
        return module.add(module.activation(module.add(product, bias), "hard_swish"), residual)

    x, w = whole(rig, (2, 3, 9, 5), data_type), whole(rig, (5, 7), data_type)
    bias, residual = rig.random(7, data_type), rig.random((2, 1, 9, 7), data_type, (1, 2, 0, 1))
    tensors, fused = (x, w, bias, residual), gcrun.fuse(layer)
    rig.assert_same(fused(ops, *tensors), layer(reference, *tensors))
    assert all("void part0" not in source for source in fused.workload(ops, *tensors).glsl)


@pytest.mark.parametrize(
    ("a", "b"), [((4,), (3, 4, 5)), ((3, 5, 4), (4,)), ((4,), (4,)), ((3, 0), (0, 2))]
)
def test_epilogues_of_vectors_and_of_empty_sums(rig, a, b):
    x, y = whole(rig, a), whole(rig, b)
    product = x.numpy() @ y.numpy()
    side = rig.random(np.shape(product))
    fused = gcrun.fuse(lambda x, y, side: ops.gemm(x, y, activation="relu") - side)
    rig.assert_same(fused(x, y, side), np.maximum(product, 0) - side.numpy())


@pytest.mark.nightly
@pytest.mark.parametrize(("shape", "side", "extra"), [((2, 3, 4), (4,), 0), ((4, 6), (6,), 1)])
def test_an_epilogue_passes_a_reshape_that_keeps_its_rows(rig, shape, side, extra):
    x, w, bias = whole(rig, (6, 5)), whole(rig, (5, 4)), rig.random(side)
    fused = gcrun.fuse(lambda x, w, bias: ops.reshape(x @ w, shape) + bias)
    rig.assert_same(fused(x, w, bias), (x.numpy() @ w.numpy()).reshape(shape) + bias.numpy())
    assert fused.workload(x, w, bias).dispatch_count == gemm_dispatches(rig, x, w) + extra


@seeds(0, 20)
def test_a_random_graph_after_a_product(rig, seed):
    batch, (m, n, k) = rig.shape(max_rank=2, max_size=8), rig.rng.integers(1, 9, 3).tolist()
    graph = RandomGraph(rig, "f32")
    operands = [whole(rig, shape, padding=rig.padding()) for shape in ((*batch, m, k), (k, n))]
    graph.inputs += operands
    product = ops.gemm(*(graph.sketch.input(tensor.info) for tensor in operands))
    graph.values = [(product, rig.tensor(operands[0].numpy() @ operands[1].numpy()))]
    for _ in range(5):
        graph.grow([])
    graph.check()


def test_a_product_that_is_needed_twice_is_stored(rig):
    def both(x, w):
        product = x @ w
        return product, product + 1

    x, w = whole(rig, (6, 5)), whole(rig, (5, 4))
    check(rig, both, x, w, dispatches=gemm_dispatches(rig, x, w) + 1)


@pytest.mark.nightly
def test_one_product_can_be_an_input_of_anothers_epilogue(rig):
    x, u, v = whole(rig, (6, 5)), whole(rig, (5, 4)), whole(rig, (5, 4))
    dispatches = 2 * gemm_dispatches(rig, x, u)
    check(rig, lambda x, u, v: (x @ u) * (x @ v), x, u, v, dispatches=dispatches)


def test_reshapes_around_a_product_cost_nothing(rig):
    def flat(x, w):
        return ops.reshape(ops.reshape(x, (6, 5)) @ w, (2, 3, 4))

    x, w = whole(rig, (2, 3, 5)), whole(rig, (5, 4))
    check(rig, flat, x, w, dispatches=gemm_dispatches(rig, ops.reshape(x, (6, 5)), w))


@pytest.mark.nightly
def test_an_epilogue_without_bindings_for_its_inputs_is_split(rig):
    tensors = [whole(rig, (4, 4)) for _ in range(5)]
    with rig.limited(max_storage_bindings=4):
        check(rig, lambda a, b, c, d, e: a @ b + c + d + e, *tensors)
