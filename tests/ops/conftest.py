"""Random tensors with poisoned padding, and devices held to small limits."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

import gcrun
from gcrun.core.dtypes import as_data_type
from gcrun.testing import fill


class Rig:
    """Makes tensors on one device, and remembers what their padding held."""

    TYPES = (
        *("f32", "f16", "bf16", "u8", "s8", "u16", "s16", "u32", "s32"),
        *("qasymm8", "qasymm8_signed", "qsymm16"),
    )

    def __init__(self, device, rng):
        self.device, self.rng = device, rng
        self._poisoned = []

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def qinfo(self, data_type):
        kind = as_data_type(data_type)
        if not kind.is_quantized:
            return None
        scale = self.pick([0.25, 0.5, 0.1, 5 / 255, self.rng.uniform(0.01, 1)])
        if kind is gcrun.DataType.QSYMM16:
            return gcrun.QuantizationInfo(scale / 256)
        return gcrun.QuantizationInfo(scale, int(fill((), kind, seed=self.rng)))

    def shape(self, max_rank=6, max_size=3000):
        while True:
            rank = self.rng.integers(0, max_rank + 1)
            shape = [self.pick([1, 2, 3, 4, 5, 7]) for _ in range(rank)]
            if rank and self.rng.random() < 0.7:
                shape[-1] = self.pick([8, 15, 16, 17, 32, 37, 48, 67])
            if np.prod(shape) <= max_size:
                return tuple(shape)

    def stretchable(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.rng.integers(len(shape) + 1) :] if self.rng.random() < 0.4 else shape
        return tuple(n if self.rng.random() < 0.7 else 1 for n in kept)

    def padding(self):
        if self.rng.random() < 0.5:
            return 0
        return [self.pick([0, 0, 1, 2, 3, 16]) for _ in range(4)]

    def tensor(self, array, qinfo=None, padding=0):
        result = self.empty(np.shape(array), array.dtype, qinfo, padding)
        result.write(array)
        return result

    def random(self, shape, data_type="f32", padding=0):
        span = {"low": -8, "high": 8} if as_data_type(data_type).is_float else {}
        values = fill(shape, data_type, seed=self.rng, **span)
        return self.tensor(values, self.qinfo(data_type), padding)

    def empty(self, shape, data_type, qinfo=None, padding=0):
        """A tensor of random bytes, padding included."""
        info = gcrun.TensorInfo(shape, data_type, qinfo=qinfo, padding=padding)
        result = gcrun.GCTensor(info, device=self.device)
        result.allocate()
        poison = self.rng.integers(0, 256, info.total_size, np.uint8)
        result.internal.write_storage(poison)
        self._poisoned.append((result, poison))
        return result

    def assert_padding_untouched(self):
        for tensor, poison in self._poisoned:
            stored = tensor.internal.read_storage()
            tensor.info.internal.view(poison)[...] = tensor.info.internal.view(stored)
            assert np.array_equal(stored, poison), f"the padding of {tensor} was written"
        self._poisoned.clear()

    def limited(self, kind=None, **limits):
        """Within the block, the device has these limits, or passes for this kind."""
        info = self.device.info
        lesser = dataclasses.replace(info.limits, **limits)
        return self.device.internal.held_to(
            dataclasses.replace(info, limits=lesser, kind=kind or info.kind)
        )

    def dispatches(self, work):
        with self.device.record() as commands:
            work()
        return len(commands)

    @staticmethod
    def assert_same(result, expected, what=""):
        """Equal in shape, type and value, where a NaN equals a NaN."""
        result, expected = np.asarray(result), np.asarray(expected)
        if result.dtype == expected.dtype == ml_dtypes.bfloat16:  # NumPy sees no NaN in it
            result, expected = result.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_array_equal(result, expected, what, strict=True)


@pytest.fixture
def rig(gc_device, gc_rng):
    made = Rig(gc_device, gc_rng)
    yield made
    made.assert_padding_untouched()
