"""The block packer, against glslang's own layouts on a device and on random types."""

import random
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcrun
from gcrun import GCError
from gcrun.core.sizes import round_up
from gcrun.shader import packing
from gcrun.shader.memory_layout import element_dtype, memory_dtype
from gcrun.spirv.types import (
    GLSL_NAMES,
    ArrayOf,
    Matrix,
    Member,
    Scalar,
    Struct,
    Vector,
    alignment,
)

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
scalars = st.sampled_from([Scalar(np.dtype(name)) for name in GLSL_NAMES if name != "bool"])
sides = st.integers(2, 4)


def matrix(columns, rows, row_major):
    return Matrix(Scalar(np.dtype("f4")), columns, rows, 16, row_major)


def array(element, length, step):
    return ArrayOf(
        element, length, round_up(memory_dtype(element).itemsize, max(step, alignment(element)))
    )


def record(kinds):
    members, end = [], 0
    for index, kind in enumerate(kinds):
        members.append(Member(f"m{index}", kind, round_up(end, alignment(kind))))
        end = members[-1].offset + memory_dtype(kind).itemsize
    return Struct("S", tuple(members))


types = st.recursive(
    scalars | st.builds(Vector, scalars, sides) | st.builds(matrix, sides, sides, st.booleans()),
    lambda inner: (
        st.builds(array, inner, st.integers(1, 3), st.sampled_from([1, 16]))
        | st.builds(record, st.lists(inner, min_size=1, max_size=3))
    ),
    max_leaves=6,
)


def sample(kind, offset, rng, expected):
    """Nested lists and dictionaries for a type. `expected` gets each number's bytes by offset."""
    if isinstance(kind, Scalar):
        number = rng.randrange(1, 100)
        expected[offset] = np.array(number, kind.dtype).tobytes()
        return number
    if isinstance(kind, Struct):
        return {m.name: sample(m.type, offset + m.offset, rng, expected) for m in kind.members}
    if isinstance(kind, ArrayOf):
        return [
            sample(kind.element, offset + i * kind.stride, rng, expected)
            for i in range(kind.length)
        ]
    if isinstance(kind, Vector):
        return sample(ArrayOf(kind.scalar, kind.count, kind.scalar.size), offset, rng, expected)
    column, row = (4, kind.stride) if kind.row_major else (kind.stride, 4)
    return sample(
        ArrayOf(ArrayOf(kind.scalar, kind.rows, row), kind.columns, column), offset, rng, expected
    )


@seeded
@given(st.builds(record, st.lists(types, min_size=1, max_size=4)), st.integers(0, 999))
def test_every_number_lands_at_its_offset(block, seed):
    numbers = {}
    values = sample(block, 0, random.Random(seed), numbers)
    expected = bytearray(round_up(block.size, 4))
    for offset, data in numbers.items():
        expected[offset : offset + len(data)] = data
    assert packing.pack(block, values) == packing.packer(block)(values) == expected


@seeded
@given(scalars, st.integers(-(2**65), 2**65) | st.floats() | st.booleans())
def test_the_fast_path_agrees_with_the_slow_one(scalar, value):
    block = record([scalar])
    outcomes = []
    for pack in (packing.packer(block), lambda values: packing.pack(block, values)):
        try:
            outcomes.append(pack({"m0": value}))
        except GCError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1] or value != value


def test_large_integers_keep_every_bit():
    block = record([Vector(Scalar(np.dtype("u8")), 2)])
    assert packing.pack(block, {"m0": [2**64 - 1, 1]}) == struct.pack("<2Q", 2**64 - 1, 1)


@pytest.mark.parametrize("layout", ["std140", "std430", "std140, row_major"])
def test_the_device_agrees_on_a_nested_layout(gc_device, layout):
    kernel = gcrun.Kernel(
        f"""#version 310 es
        layout(local_size_x = 1) in;
        struct Inner {{ vec2 pair[2]; int id; }};
        struct Outer {{ float first; Inner inner[2]; mat3x2 turn; vec3 last; }};
        layout({layout}, binding = 0) buffer In {{ uint head; Outer items[]; }};
        layout(binding = 1) buffer Out {{ float seen[]; }};
        void main() {{
            seen[0] = items[1].inner[1].pair[1].y; seen[1] = float(items[1].inner[0].id);
            seen[2] = items[1].turn[2][0]; seen[3] = items[0].last.z;
            seen[4] = float(items.length());
        }}""",
        device=gc_device,
    )
    inner = np.dtype([("pair", "f4", (2, 2)), ("id", "i4")])
    outer = np.dtype(
        [("first", "f4"), ("inner", inner, 2), ("turn", "f4", (3, 2)), ("last", "f4", 3)]
    )
    items = np.arange(40, dtype=np.float32).view(outer)
    items["inner"]["id"] = [[1, 2], [3, 4]]
    seen = np.zeros(5, np.float32)
    kernel[1](head=0, items=items, seen=seen)
    assert seen.tolist() == [29, 3, 35, 19, 2]


def test_a_type_too_large_for_numpy_is_refused():
    word = Scalar(np.dtype("u4"))
    far = Struct("Far", (Member("x", word, 2**31),))
    for kind in (far, ArrayOf(word, None, 2**31), Matrix(word, 4, 4, 2**29)):
        with pytest.raises(GCError, match="2 GiB"):
            element_dtype(kind)
