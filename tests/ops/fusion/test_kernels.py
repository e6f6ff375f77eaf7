"""Users' kernels in fused functions do what they do outside."""

import numpy as np
import pytest

import gcrun
from gcrun import GCError, ops
from gcrun.testing import check

pytestmark = pytest.mark.nightly_on_gles
SOURCE = """#version 310 es
layout(local_size_x = 8) in;
layout(std430, binding = 0) readonly buffer X { float x[]; };
layout(std430, binding = 1) buffer Y { float y[]; };
layout(std140, binding = 2) uniform Numbers { float scale; float keep; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < uint(y.length())) y[i] = scale * x[i] + (keep != 0.0 ? y[i] : 0.0);
}"""
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def axpy(gc_device):
    launch = gcrun.Kernel(SOURCE, device=gc_device).over(12)
    return lambda x, y, scale=2.0, keep=1.0: launch(x=x, y=y, scale=scale, keep=keep)


def into_new(axpy, x, state):
    y = gcrun.empty(x.shape)
    axpy(x + 1, y, keep=0.0)
    return y * 3 + x, y, y.reshape(-1)[2:]


def into_the_result(axpy, x, state):
    y = gcrun.tensor(VALUES)
    axpy(x, y)
    return (y,)


def into_zeros(axpy, x, state):
    y = gcrun.zeros(x.shape)
    axpy(x, y)
    axpy(x, y)
    return (y,)


def into_uploaded(axpy, x, state):
    y = gcrun.tensor(VALUES)
    earlier, row = y + 0, y[1]
    axpy(x, y.reshape(-1))
    return earlier, row * 1, y


def into_intermediate(axpy, x, state):
    y = x * x
    earlier, turned, copied = y + 1, y.T, ops.reshape(y, -1, copy=True)
    axpy(x, y.reshape(2, 6))
    return earlier, turned + 0, copied, y


def into_input(axpy, x, state):
    earlier = x * 2
    axpy(state, x)
    return earlier, x + earlier, x


def into_state(axpy, x, state):
    earlier = state + x
    axpy(x, state)
    return (earlier,)


@pytest.mark.parametrize(
    "function",
    [
        into_new,
        into_the_result,
        into_zeros,
        into_uploaded,
        into_intermediate,
        into_input,
        into_state,
    ],
)
@pytest.mark.parametrize("recorded", [False, pytest.param(True, marks=pytest.mark.nightly)])
def test_calls_do_what_the_function_does(gc_device, axpy, function, recorded):
    def outcome(fused):
        x, state = gcrun.tensor(VALUES), gcrun.tensor(VALUES + 100)
        step = (gcrun.fuse if fused else lambda plain: plain)(lambda x: function(axpy, x, state))
        if not recorded:
            results = [*step(x), *step(x * 5)]
        elif fused:
            with gc_device.record() as commands:
                results = step(x)
            commands.run()
            commands.run()
        else:
            _, results = step(x), step(x)
        return [each.numpy().tolist() for each in (*results, x, state)]

    assert outcome(fused=True) == outcome(fused=False)


def test_numbers_change_without_a_trace_and_out_is_filled(axpy):
    traces = []

    @gcrun.fuse
    def step(x, scale):
        traces.append(scale)
        y = x + 1
        axpy(x, y, scale / 2)
        return y, y - x

    out = (gcrun.empty((3, 4)), gcrun.empty((4, 3)).T)
    with check():
        for scale in (2.0, 6.0):
            step(VALUES, scale, out=out)
    assert np.array_equal(out[0], 4 * VALUES + 1) and np.array_equal(out[1], 3 * VALUES + 1)
    workload = step.workload(VALUES, 1.0)
    assert len(traces) == 1 and workload.dispatch_count == 3 and "keep" in workload.glsl[1]


def test_an_array_argument_is_updated(axpy):
    y = VALUES.copy()
    gcrun.fuse(lambda x, y: (axpy(x, y), x)[1])(VALUES, y)
    assert np.array_equal(y, 3 * VALUES)


def test_a_sketch_takes_a_launch_and_validating_adds_none(axpy):
    def doubled(x):
        y = x + 0
        axpy(x, y, 1.0)
        return y

    sketch = gcrun.Sketch()
    x = sketch.input(gcrun.TensorInfo((3, 4), "f32"))
    assert sketch.validate_op(doubled, x)
    out = gcrun.GCTensor(sketch.output(sketch.create_op(doubled, x) + 1))
    out.allocate()
    workload = sketch.configure()
    workload.run(VALUES, out)
    assert workload.dispatch_count == 3 and np.array_equal(out, 2 * VALUES + 1)


@pytest.mark.parametrize(
    ("after", "message"),
    [(lambda y: y.numpy(), "has not run yet"), (lambda y: y.write(VALUES), "write from the host")],
)
def test_the_host_cannot_reach_what_a_launch_has_yet_to_write(axpy, after, message):
    def step(x):
        y = gcrun.empty(x.shape)
        axpy(x, y)
        after(y)
        return y

    with pytest.raises(GCError, match=message):
        gcrun.fuse(step)(VALUES)


def test_an_array_from_outside_cannot_be_written(axpy):
    with pytest.raises(GCError, match="cannot update the array 'y'"):
        gcrun.fuse(lambda x: (axpy(x, VALUES.copy()), x)[1])(VALUES)


@pytest.mark.nightly
def test_images_and_a_grid_that_the_graph_computes(gc_device):
    source = """#version 310 es
    layout(local_size_x = 1) in;
    layout(binding = 0) uniform highp sampler2D src;
    layout(binding = 1, r32f) writeonly uniform highp image2D dst;
    layout(std430, binding = 2) buffer Y { float y[]; };
    void main() {
        ivec2 at = ivec2(gl_WorkGroupID.x, 0);
        y[at.x] += texelFetch(src, at, 0).x;
        imageStore(dst, at, vec4(y[at.x]));
    }"""
    kernel, src, dst = gcrun.Kernel(source), gcrun.image(VALUES + 1), gcrun.image(VALUES * 0)

    @gcrun.fuse
    def step(counts, src):
        y = gcrun.full(4, 10)
        kernel[counts + 1](src=(src, gcrun.Sampler(filter="nearest")), dst=dst, y=y)
        return y * 2

    assert step(np.uint32([0, 0, 0]), src).numpy().tolist() == [22, 20, 20, 20]
    assert step(np.uint32([2, 0, 0]), src).numpy().tolist() == [22, 24, 26, 20]
    assert dst.numpy()[0].tolist() == [11, 12, 13, 0]


@pytest.mark.nightly
def test_a_tensor_behind_a_reference_is_new_in_each_call(gc_device):
    if "bufferDeviceAddress" not in gc_device.info.features:
        pytest.skip("the device has no buffer references")
    kernel = gcrun.Kernel("""#version 450
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference, std430) buffer Counter { float value; };
    layout(push_constant) uniform P { Counter counter; };
    void main() { counter.value += 1.0; }""")

    @gcrun.fuse
    def step(x):
        y = gcrun.tensor(np.float32([5]))
        kernel[1](counter=y)
        return x + y

    assert [step(VALUES).numpy()[0, 0] for _ in range(2)] == [6, 6]
    with pytest.raises(GCError, match="counter"):
        gcrun.fuse(lambda x: (kernel[1](counter=np.float32([5])), x)[1])(VALUES)


@pytest.mark.nightly
def test_a_list_of_descriptors_takes_values_of_the_graph(gc_device):
    kernel = gcrun.Kernel("""#version 310 es
    layout(local_size_x = 4) in;
    layout(std430, binding = 0) buffer Row { float v[]; } rows[3];
    void main() {
        uint i = gl_LocalInvocationID.x;
        rows[2].v[i] += rows[0].v[i] * rows[1].v[i];
    }""")
    outside = gcrun.tensor(VALUES[2])

    @gcrun.fuse
    def step(x):
        total = gcrun.tensor(VALUES[0])
        kernel[1](rows=[(x + 1)[1], outside, total])
        return total

    for _ in range(2):
        assert np.array_equal(step(VALUES), VALUES[0] + (VALUES[1] + 1) * VALUES[2])
