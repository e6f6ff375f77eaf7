"""Random chains of views and operators, which must leave every byte as NumPy does."""

import contextlib

import numpy as np
import pytest

import gcrun
from gcrun import ops, reference

pytestmark = pytest.mark.nightly
SHAPES = [(240,), (12, 20), (4, 6, 10), (2, 3, 5, 8), (15, 16)]


class Chain:
    """Pairs of a tensor and the array that it must equal. Views share memory on both sides."""

    def __init__(self, rig, data_type):
        self.rig, self.rng = rig, rig.rng
        tensors = [rig.random(rig.pick(SHAPES), data_type, rig.padding()) for _ in range(2)]
        self.roots = [(tensor, tensor.numpy()) for tensor in tensors]
        self.results = []

    def key(self, shape):
        items = []
        for extent in shape:
            start, stop = self.rng.integers(-extent - 1, extent + 2, 2)
            step = self.rig.pick([1, 1, 2, 3, -1, -2])
            choices = [np.s_[:], np.s_[::step], np.s_[start::step], np.s_[start:stop:step]]
            items.append(self.rig.pick([*choices, start % extent if extent else np.s_[:]]))
        if len(items) < 4 and self.rng.random() < 0.2:
            items.insert(self.rng.integers(len(items) + 1), None)
        return (*items, ...)

    def view(self):
        tensor, array = self.rig.pick(self.roots + self.results[-2:])
        for _ in range(self.rng.integers(3)):
            key = self.key(array.shape)
            tensor, array = tensor[key], array[key]
            if self.rng.random() < 0.5:
                axes = self.rng.permutation(array.ndim)
                tensor, array = ops.permute(tensor, axes), array.transpose(axes)
        return tensor, array

    def shaped(self, shape):
        """A view with that shape, cut from the start of another, if that is large enough."""
        tensor, array = self.view()
        size = int(np.prod(shape))
        if array.size < size:
            return None
        if array.ndim == len(shape) and all(np.greater_equal(array.shape, shape)):
            key = (*map(slice, shape), ...)
            return tensor[key], array[key]
        flat, flat_tensor = array.reshape(-1), tensor.reshape(-1)
        shares = flat_tensor.internal.memory is tensor.internal.memory
        if shares and not np.shares_memory(flat, array):  # padding has made the strides even
            return None
        flat = flat if shares else flat.copy()
        return flat_tensor[:size].reshape(shape), flat[:size].reshape(shape)

    def operator(self):
        """A function of `ops` or `reference` and two operands of one shape."""
        x, values = self.view()
        axis = int(self.rng.integers(max(values.ndim, 1)))
        choices = [
            lambda lib, a, b: lib.neg(a),
            lambda lib, a, b: lib.maximum(a, b),
            lambda lib, a, b: lib.where(lib.less(a, b), b, a),
            lambda lib, a, b: copied(lib, a),
            lambda lib, a, b: lib.pad(a, (1, 0), 3),
        ]
        if values.ndim and values.size:
            indices = self.rng.integers(-values.shape[axis], values.shape[axis], 3)
            choices += [
                lambda lib, a, b: lib.concat([a, b], axis),
                lambda lib, a, b: lib.take(a, indices, axis),
                lambda lib, a, b: lib.maximum(a, lib.broadcast_to(b[:1], a.shape)),
                lambda lib, a, b: lib.transpose(a),
            ]
        return self.rig.pick(choices), (x, values), self.shaped(values.shape) or (x, values)

    def step(self):
        function, (a, a_values), (b, b_values) = self.operator()
        expected = function(reference, a_values, b_values)
        target = self.shaped(expected.shape) if self.rng.random() < 0.7 else None
        if target is None:
            result = function(ops, a, b)
            if expected.size < 2000:
                self.results.append((result, np.array(expected, order="C")))
            return
        function(Into(target[0]), a, b)
        target[1][...] = expected

    def check(self):
        for tensor, array in self.roots + self.results:
            self.rig.assert_same(tensor, array)
        self.rig.assert_same(*self.view())


def copied(library, x):
    return library.reshape(x, x.size, **({} if library is reference else {"copy": True}))


class Into:
    """`ops`, with an output for all functions but those that only prepare an operand."""

    def __init__(self, out):
        self._out = out

    def __getattr__(self, name):
        options = {} if name in ("less", "broadcast_to") else {"out": self._out}
        return lambda *args, **more: getattr(ops, name)(*args, **more, **options)


@pytest.mark.parametrize(
    ("data_type", "binding"), [("u8", None), ("f16", None), ("bf16", 256), ("f32", 512)]
)
def test_chains(rig, data_type, binding):
    with rig.limited(max_storage_bytes=binding) if binding else contextlib.nullcontext():
        for _ in range(10):
            chain = Chain(rig, data_type)
            for _ in range(25):
                chain.step()
                chain.check()


@pytest.mark.parametrize("data_type", ["u8", "f32"])
def test_fused_chains(rig, data_type):
    for _ in range(12):
        chain = Chain(rig, data_type)
        function, (a, a_values), (b, b_values) = chain.operator()
        expected = function(reference, a_values, b_values)
        key = chain.key(expected.shape)

        def graph(a, b, function=function, key=key):
            return ops.maximum(function(ops, a, b)[key].T.reshape(-1)[::-1], 1)

        rig.assert_same(gcrun.fuse(graph)(a, b), np.maximum(expected[key].T.ravel()[::-1], 1))
