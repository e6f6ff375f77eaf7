"""Users' shaders that run unchanged on both backends."""

import dataclasses
import gc
import runpy
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest

import gcrun
from gcrun import GCError, Kernel, UnsupportedError

EXAMPLES = Path(__file__).parents[2] / "examples"
ES = "#version 310 es\nlayout(local_size_x = 1) in;\n"

VEC3 = (
    ES
    + """
layout(binding = 0) buffer Points { vec3 points[]; };
layout(binding = 1) buffer Count { int count; };
void main() {
    points[gl_WorkGroupID.x] = points[gl_WorkGroupID.x].zyx;
    count = points.length();
}"""
)

PARTICLES = (
    ES
    + """
struct Particle { vec3 position; float mass; vec2 spin; uint tag; };
layout(binding = 0) buffer Swarm { Particle particles[]; };
void main() {
    uint i = gl_WorkGroupID.x;
    particles[i].position += particles[i].mass;
    particles[i].spin = particles[i].spin.yx;
    particles[i].tag += 1u;
}"""
)
PARTICLE = np.dtype([("position", "f4", 3), ("mass", "f4"), ("spin", "f4", 2), ("tag", "u4")])

SUM = (
    ES
    + """
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Total { float total[]; };
uniform int rows, columns;
void main() {
    float sum = 0.0;
    for (int r = 0; r < rows; ++r) {
        for (int c = 0; c < columns; ++c) sum += x[r * columns + c];
    }
    total[0] = sum;
}"""
)


@pytest.fixture
def saxpy(gc_device):
    return Kernel(EXAMPLES / "saxpy.comp", defines={"WG": 64}, device=gc_device)


def floats(*values):
    return np.array(values, np.float32)


def with_limits(device, **limits):
    info = device.info
    return device.internal.held_to(
        dataclasses.replace(info, limits=dataclasses.replace(info.limits, **limits))
    )


@pytest.mark.parametrize(
    ("name", "ending"),
    [("saxpy", "1999.0"), ("reduction", "3 passes sum"), ("blur", "all 8 levels match")],
)
def test_examples_run(gc_device, capsys, name, ending):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert ending in capsys.readouterr().out


def test_strided_swapped_and_read_only_arrays(saxpy):
    x = np.arange(12, dtype=">f4").reshape(3, 4).T
    x.flags.writeable = False
    whole = np.ones((4, 6), ">f4")
    saxpy[1](x=x, y=whole[:, ::2], alpha=2, n=12)
    np.testing.assert_array_equal(whole[:, ::2], 2 * x + 1)
    np.testing.assert_array_equal(whole[:, 1::2], 1)


def test_one_array_as_two_arguments(saxpy):
    x = floats(1, 2)
    saxpy[1](x=x, y=x, alpha=2.0, n=2)
    assert x.tolist() == [3, 6]


def test_empty_arrays_and_grids(saxpy):
    saxpy[0](x=floats(), y=floats(), alpha=2.0, n=0)
    y = floats(5)
    saxpy[1](x=floats(), y=y, alpha=2.0, n=0)
    saxpy[1, 0](x=floats(1), y=y, alpha=2.0, n=1)
    assert y.tolist() == [5]


@pytest.mark.gc_unchecked
def test_a_repeated_launch_builds_nothing(saxpy, gc_device, monkeypatch):
    x, y = (gcrun.tensor(floats(1, 2), device=gc_device) for _ in range(2))
    saxpy[1](x=x, y=y, alpha=1.0, n=2)
    monkeypatch.setattr(gc_device.internal.backend, "program", None)
    saxpy[1](x=x, y=y, alpha=2.0, n=2)
    monkeypatch.setattr(gc_device.internal.backend, "dispatch", None)
    for _ in range(3):
        saxpy[1](x=x, y=y, alpha=1.0, n=2)
    assert y.numpy().tolist() == [7, 14]


def test_a_remembered_launch_follows_its_tensors(saxpy, gc_device):
    x, y = (gcrun.tensor(floats(1, 2), device=gc_device) for _ in range(2))
    saxpy[1](x=x, y=y, alpha=1.0, n=2)
    with gcrun.GCAccessor(y), pytest.raises(GCError, match="'y' is mapped"):
        saxpy[1](x=x, y=y, alpha=1.0, n=2)
    y.free()
    with pytest.raises(GCError, match="'y' was freed"):
        saxpy[1](x=x, y=y, alpha=1.0, n=2)
    squatter = gcrun.tensor(floats(7, 7), device=gc_device)
    y.allocate()
    y.write(floats(10, 20))
    saxpy[1](x=x, y=y, alpha=1.0, n=2)
    assert (y.numpy().tolist(), squatter.numpy().tolist()) == ([11, 22], [7, 7])
    alive = weakref.ref(y)
    del y
    gc.collect()
    assert alive() is None


def test_minus_zero_is_not_taken_for_zero(saxpy, gc_device):
    x, y = gcrun.tensor(floats(1), device=gc_device), gcrun.tensor(floats(0), device=gc_device)
    for alpha in (0.0, -0.0, 0.0):
        y.write(floats(-0.0))
        saxpy[1](x=x, y=y, alpha=alpha, n=1)
        assert np.signbit(y.numpy()[0]) == np.signbit(alpha)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": ...}, r"lacks the argument 'alpha' \(float\)"),
        ({"alpha": ..., "alhpa": 2.0}, "no argument 'alhpa'.*Did you mean 'alpha'"),
        ({"x": np.ones(2)}, r"'x' is float\[\].*float64.*astype\(np.float32\)"),
        ({"y": np.ones(2, np.int32)}, "'y' is float.*int32"),
        ({"x": 1.0}, "'x' is float.*takes an array"),
        ({"x": None}, "'x' is float"),
        ({"x": [[1], [1, 2]]}, "'x' must be numbers in a regular shape"),
        ({"x": np.ma.ones(2, np.float32)}, "'x' is a masked array"),
        ({"y": [1.0, 2.0]}, "writes 'y', so it must be a NumPy array"),
        ({"y": np.broadcast_to(floats(1), 2)}, "writes 'y', but it is read-only"),
        ({"n": 2.0}, "'n' is uint.*cannot be 2.0"),
        ({"n": -1}, "'n' is uint.*0 to 4294967295, not -1"),
        ({"n": 2**80}, "'n' is uint.*0 to 4294967295"),
        ({"alpha": "2"}, "'alpha' is float.*cannot be '2'"),
        ({"alpha": 1e39}, "'alpha' is float.*cannot hold"),
        ({"alpha": [1, 2]}, r"'alpha' is float.*shape \(\), not \(2,\)"),
        ({"X": floats(1, 2)}, "'x' and 'X' set the same thing"),
    ],
)
def test_bad_arguments_are_refused_by_name(saxpy, change, message):
    y = floats(1, 2)
    arguments = {"x": floats(1, 2), "y": y, "alpha": 2.0, "n": 2} | change
    with pytest.raises(GCError, match=message):
        saxpy[1](**{name: value for name, value in arguments.items() if value is not ...})
    assert y.tolist() == [1, 2]


def test_bad_tensors_are_refused_by_name(saxpy, gc_device):
    good = {"x": floats(1), "y": floats(1), "alpha": 1.0, "n": 1}
    with pytest.raises(GCError, match=r"'x' is float\[\].*tensor of int32"):
        saxpy[1](**good | {"x": gcrun.tensor(np.ones(1, np.int32), device=gc_device)})
    with pytest.raises(GCError, match="'x' is not allocated"):
        saxpy[1](**good | {"x": gcrun.GCTensor(gcrun.TensorInfo(1), device=gc_device)})
    with pytest.raises(GCError, match="'alpha' cannot be a GCTensor"):
        saxpy[1](**good | {"alpha": gcrun.tensor(floats(1), device=gc_device)})
    with gc_device.record(), pytest.raises(GCError, match=r"recorded launch cannot update.*'y'"):
        saxpy[1](**good)


def test_misshapen_launches(saxpy):
    for groups in (-1, 1.5, (), (1, 1, 1, 1), "4", True):
        with pytest.raises(GCError, match="workgroups"):
            saxpy[groups]
    with pytest.raises(GCError, match=r"kernel\[groups\]"):
        saxpy(x=1)
    with pytest.raises(GCError, match="by their names"):
        saxpy[1](floats(1))
    with pytest.raises(TypeError):
        list(saxpy)


def test_a_grid_over_the_limit_is_refused(saxpy, gc_device):
    n = 65535 * 64 + 1
    x = np.zeros(n, np.float32)
    with (
        with_limits(gc_device, max_workgroup_count=(65535,) * 3),
        pytest.raises(UnsupportedError, match=r"65536 workgroups in x.*65535.*max_workgroup_count"),
    ):
        saxpy[(n + 63) // 64](x=x, y=x, alpha=1.0, n=n)


def test_a_binding_over_the_limit_is_refused(saxpy, gc_device):
    x = np.broadcast_to(floats(1), 2**25 + 1)
    with (
        with_limits(gc_device, max_storage_bytes=2**27),
        pytest.raises(UnsupportedError, match=r"'x' binds 134217732.*134217728.*max_storage_bytes"),
    ):
        saxpy[1](x=x, y=floats(1), alpha=1.0, n=1)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"max_shared_bytes": 256}, "512 bytes of shared memory.*max_shared_bytes"),
        ({"max_workgroup_invocations": 64}, "128 invocations.*max_workgroup_invocations"),
        ({"max_workgroup_size": (64, 64, 64)}, "local size of 128 in x.*max_workgroup_size"),
        ({"max_storage_bindings": 1}, "2 storage blocks.*max_storage_bindings"),
    ],
)
def test_a_shader_over_a_limit_is_refused(gc_device, limit, message):
    kernel = Kernel(EXAMPLES / "reduction.comp", defines={"WG": 128}, device=gc_device)
    values, sums = (gcrun.tensor(floats(1), device=gc_device) for _ in range(2))
    kernel[1](values=values, sums=sums)
    with with_limits(gc_device, **limit), pytest.raises(UnsupportedError, match=message):
        kernel[1](values=values, sums=sums)


def test_vec3_is_padded_and_unpadded(gc_device):
    kernel = Kernel(VEC3, device=gc_device)
    start = np.arange(12, dtype=np.float32).reshape(4, 3)
    points, count = start.copy(), np.zeros((), np.int32)
    kernel[4](points=points, count=count)
    np.testing.assert_array_equal(points, start[:, ::-1])
    assert count == 4

    with pytest.raises(GCError, match=r"'points' is vec3\[\].*must end in \(3,\)"):
        kernel[1](points=np.zeros((3, 2), np.float32), count=count)
    with pytest.raises(GCError, match=r"'points' is vec3\[\].*kernel.dtype"):
        kernel[4](points=gcrun.tensor(start, device=gc_device), count=count)
    padded = gcrun.GCTensor(gcrun.TensorInfo((4, 3), padding=(0, 1, 0, 0)), device=gc_device)
    padded.allocate()
    padded.write(start)
    kernel[4](points=padded, count=count)
    np.testing.assert_array_equal(padded.numpy(), start[:, ::-1])
    wide = np.zeros(4, kernel.dtype("points"))
    wide[:, :3] = start
    kernel[4](points=wide, count=count)
    np.testing.assert_array_equal(wide[:, :3], start[:, ::-1])


def test_std140_members_land_at_their_offsets(gc_device):
    kernel = Kernel(
        ES
        + """
        layout(binding = 0) uniform Block { vec3 v; float f; float pair[2]; uint u; };
        layout(binding = 0) buffer Out { float seen[]; };
        void main() {
            seen[0] = v.x; seen[1] = v.y; seen[2] = v.z; seen[3] = f;
            seen[4] = pair[0]; seen[5] = pair[1]; seen[6] = float(u);
        }""",
        device=gc_device,
    )
    members = {"v": (1, 2, 3), "f": 4, "pair": np.array([5.0, 6.0]), "u": 7}
    laid_out = np.zeros((), kernel.dtype("Block"))
    laid_out["v"], laid_out["f"], laid_out["u"] = (1, 2, 3), 4, 7
    laid_out["pair"][:, 0] = 5, 6
    assert [laid_out.dtype.fields[name][1] for name in members] == [0, 12, 16, 48]
    tensor = gcrun.tensor(laid_out, device=gc_device)
    for arguments in (
        members,
        *({"Block": x} for x in (members, laid_out, laid_out.tobytes(), tensor)),
    ):
        seen = np.zeros(7, np.float32)
        kernel[1](seen=seen, **arguments)
        assert seen.tolist() == [1, 2, 3, 4, 5, 6, 7]
    with pytest.raises(GCError, match=r"'Block' is too short: it has 48 bytes.*needs 52"):
        kernel[1](seen=seen, Block=bytes(48))
    with pytest.raises(GCError, match="'Block' is too short: it has 16 bytes"):
        kernel[1](seen=seen, Block=gcrun.tensor(np.zeros(16, np.uint8), device=gc_device))


def test_structs_in_every_form(gc_device):
    kernel = Kernel(PARTICLES, device=gc_device)
    start = np.array([((1, 2, 3), 10, (4, 5), 6), ((7, 8, 9), 20, (1, 2), 3)], PARTICLE)
    expected = np.array([((11, 12, 13), 10, (5, 4), 7), ((27, 28, 29), 20, (2, 1), 4)], PARTICLE)

    tight = start.copy()
    kernel[2](particles=tight)
    columns = {name: start[name].copy() for name in PARTICLE.names}
    kernel[2](particles=columns)
    laid_out = start.astype(kernel.dtype("particles"))
    tensor = gcrun.tensor(laid_out, device=gc_device)
    kernel[2](particles=laid_out)
    kernel[2](particles=tensor)
    for result in (tight, columns, laid_out, tensor.numpy()):
        for name in PARTICLE.names:
            np.testing.assert_array_equal(result[name], expected[name])

    with pytest.raises(GCError, match=r"'particles' is Particle\[\].*kernel.dtype"):
        kernel[2](particles=gcrun.tensor(start, device=gc_device))
    with pytest.raises(GCError, match="'particles' lacks 'tag'"):
        kernel[2](particles=start[["position", "mass", "spin"]])
    with pytest.raises(GCError, match=r"'particles.tag'.*shape \(2,\), not \(1,\)"):
        kernel[2](particles=columns | {"tag": columns["tag"][:1]})


def test_loose_uniforms_and_matrices(gc_device):
    kernel = Kernel(
        ES
        + """
        struct Light { vec2 at; int power; };
        uniform mat2x3 turn;
        uniform Light lights[2];
        uniform bool flip;
        layout(row_major) buffer Rows { mat2x3 copy; };
        buffer Out { vec3 turned; int power; };
        buffer Spare { float never_used[]; };
        void main() {
            turned = turn * lights[1].at;
            power = flip ? -lights[0].power : 0;
            copy = turn;
        }""",
        device=gc_device,
    )
    turn = np.arange(6).reshape(2, 3)
    turned, power, copy = floats(0, 0, 0), np.zeros(1, np.int32), np.zeros((2, 3), np.float32)
    lights = [{"at": (0, 0), "power": 9}, {"at": (10, 100), "power": 0}]
    kernel[1](turn=turn, lights=lights, flip=True, turned=turned, power=power, copy=copy)
    np.testing.assert_array_equal(turned, turn.T @ (10, 100))
    np.testing.assert_array_equal(copy, turn)
    assert power == -9


def test_instances_headers_and_packed_bytes(gc_device):
    kernel = Kernel(
        ES
        + """
        layout(binding = 0) buffer Source { uint data[]; } a;
        layout(binding = 1) buffer Target { uint count; uint data[]; } b;
        void main() { b.data[atomicAdd(b.count, 1u)] = a.data[0]; }""",
        device=gc_device,
    )
    count, data = np.zeros(1, np.uint32), np.zeros(3, np.uint32)
    kernel[2](a=[5], b={"count": count, "data": data})
    kernel[1](Source=np.array([1, 1], np.uint16), count=2, **{"b.data": data})
    assert (count.tolist(), data.tolist()) == ([2], [5, 5, 0x10001])
    whole = gcrun.tensor(np.zeros(3, np.uint32), device=gc_device)
    kernel[1](a=[8], b=whole)
    assert whole.numpy().tolist() == [1, 8, 0]
    with pytest.raises(GCError, match=r"'data' is ambiguous.*a.data or b.data"):
        kernel[1](data=data)
    with pytest.raises(GCError, match=r"shares a buffer.* as b="):
        kernel[1](a=[1], count=0, **{"b.data": whole})


@pytest.mark.gc_unchecked
@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(1, 70_000), (300, 300)])
def test_a_long_sum_is_right_or_refused(gc_device, rows, columns, recorded):
    kernel = Kernel(SUM, device=gc_device)
    x = gcrun.tensor(np.ones(rows * columns, np.float32), device=gc_device)
    total = gcrun.tensor(floats(0), device=gc_device)

    def add_up(rows, columns):
        if not recorded:
            kernel[1](x=x, total=total, rows=rows, columns=columns)
            return total.numpy()[0]
        with gc_device.record() as commands:
            kernel[1](x=x, total=total, rows=rows, columns=columns)
        commands.run()
        return total.numpy()[0]

    if gc_device.internal.loop_cap is None:
        assert add_up(rows, columns) == rows * columns
    else:
        with pytest.raises(
            UnsupportedError, match=f"cut short.*{gc_device.internal.loop_cap} iterations"
        ):
            add_up(rows, columns)
    with warnings.catch_warnings(action="error"):
        assert add_up(2, 30_000) == 60_000
