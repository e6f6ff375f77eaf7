"""Operators written as the manual of gcrun 0.1 says, with the names that its example uses."""

import importlib
from dataclasses import dataclass

import numpy as np
import pytest

import gcrun
from gcrun.core.sizes import ceil_div
from gcrun.ops.operator import Operation, Operator, call
from gcrun.ops.plan import Plan, Step, builtin, fold_grid, streaming_constants, window

RELEASED = {
    "core.errors": "UnsupportedError",
    "core.resources": "SHADERS",
    "core.tensor_info": "TensorInfo",
    "ops.elementwise.base": "Pointwise",
    "ops.plan": "VECTOR_BYTES Window binding_bytes",
    "ops.rearranging": "Pattern Planes matrix_shape plan_rearrangement",
    "runtime.device": "Device",
    "testing.plugin": "gc_device",
}
REVERSE = """#version 310 es
#include "prelude.glsl"
LOCAL_SIZE(64);
layout(std430, binding = 0) readonly buffer Source { uint source[]; };
layout(std430, binding = 1) writeonly buffer Target { uint target[]; };
PARAMS { uint count; };
void main() {
    uint i = flat_group() * THREADS + gl_LocalInvocationID.x;
    if (i < count) target[i] = source[count - 1u - i] + uint(STEP);
}
"""


@dataclass(frozen=True)
class Reverse(Operation):
    name = "reverse"

    def infer(self, inputs, output):
        return gcrun.TensorInfo(inputs[0].shape, inputs[0].data_type)

    def plan(self, device, inputs, output):
        kernel = builtin(device, REVERSE, defines={"STEP": 1})
        *_, count = output._padded_shape()
        constants = streaming_constants(device)
        groups = fold_grid(device, ceil_div(count, constants["THREADS"]))
        dispatch = kernel._dispatch(groups, {**constants, "count": count})
        windows = tuple(window(device, operand, 0, output.total_size) for operand in (0, 1))
        return Plan([Step(dispatch, windows)])


class GCReverse(Operator):
    def configure(self, src, dst):
        self._configure(Reverse(), [src], dst)


def test_an_operation_with_its_own_shader_runs_in_both_forms(gc_device):
    values = np.arange(1000, dtype=np.uint32)
    source, target = gcrun.tensor(values, device=gc_device), gcrun.GCTensor(device=gc_device)
    assert (call(Reverse(), [source]).numpy() == values[::-1] + 1).all()
    layer = GCReverse()
    layer.configure(source, target)
    target.allocate()
    layer.run()
    assert (target.numpy() == values[::-1] + 1).all()


def test_it_gets_copies_of_views_and_may_overwrite_its_input(gc_device):
    values = np.arange(64, dtype=np.uint32)
    x = gcrun.tensor(values, device=gc_device)
    for source, target in ((np.s_[1::2], np.s_[:32]), (np.s_[:], np.s_[:])):
        call(Reverse(), [x[source]], x[target])
        values[target] = values[source][::-1] + 1
        assert (x.numpy() == values).all()


@pytest.mark.parametrize("path", RELEASED)
def test_released_names_import(path):
    module = importlib.import_module(f"gcrun.{path}")
    assert [name for name in RELEASED[path].split() if not hasattr(module, name)] == []
