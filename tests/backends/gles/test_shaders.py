"""What GLES makes of a user's shader."""

import dataclasses

import numpy as np
import pytest

import gcrun

HEAD = "#version 310 es\nlayout(local_size_x = 1) in;\n"
PRELUDE = '#version 310 es\n#include "prelude.glsl"\nLOCAL_SIZE(1u);\n'
OUT = "layout(binding = 0) buffer Out { uint o[]; };\n"


def run(device, text, size=1, dtype=np.uint32, **arguments):
    out = np.zeros(size, dtype)
    gcrun.Kernel(text, device=device)[1](o=out, **arguments)
    return out


def test_loose_uniforms_of_every_shape_arrive(gc_device):
    text = """
        struct Light { vec3 color; bool on; int steps[2]; };
        uniform Light lights[2];
        uniform float table[2][3];
        uniform mat2x3 turns[2];
        uniform uvec2 pair;
        uniform float unused;
        layout(binding = 0) buffer Out { float o[]; };
        void main() {
            int n = 0;
            for (int i = 0; i < 2; i++) {
                for (int j = 0; j < 3; j++) o[n++] = lights[i].color[j];
                o[n++] = float(lights[i].on);
                for (int j = 0; j < 2; j++) o[n++] = float(lights[i].steps[j]);
            }
            for (int j = 0; j < 6; j++) o[n++] = table[j / 3][j % 3];
            for (int j = 0; j < 12; j++) o[n++] = turns[j / 6][j / 3 % 2][j % 3];
            o[n++] = float(pair.x);
            o[n++] = float(pair.y);
        }"""
    lights = [
        {"color": (1, 2, 3), "on": True, "steps": (-4, 5)},
        {"color": (6, 7, 8), "on": False, "steps": (9, -10)},
    ]
    table = np.arange(11, 17, dtype=np.float32).reshape(2, 3)
    turns = np.arange(17, 29, dtype=np.float32).reshape(2, 2, 3)
    values = {"lights": lights, "table": table, "turns": turns, "pair": (29, 30), "unused": 0.0}
    out = run(gc_device, HEAD + text, 32, np.float32, **values)
    assert out.tolist() == [1, 2, 3, 1, -4, 5, 6, 7, 8, 0, 9, -10, *range(11, 31)]


def test_each_recorded_launch_keeps_its_own_uniforms(gc_device):
    text = HEAD + OUT + "uniform uint digit; void main() { o[0] = o[0] * 10u + digit; }"
    kernel = gcrun.Kernel(text, device=gc_device)
    out = gcrun.tensor(np.zeros(1, np.uint32), device=gc_device)
    with gc_device.record() as commands:
        for digit in (1, 2, 2, 1):
            kernel[1](o=out, digit=digit)
    commands.run()
    commands.run()
    assert out.numpy() == 12211221


@pytest.mark.parametrize(
    ("i", "u", "f"), [(-(2**31), 2**32 - 1, 0.1), (-1, 0, -np.inf), (2**31 - 1, 7, -3.4028235e38)]
)
def test_constants_arrive_bit_for_bit(gc_device, i, u, f):
    text = """
        CONSTANT(1, int, I, 0); CONSTANT(2, uint, U, 0u);
        CONSTANT(3, float, F, 0.0); CONSTANT(7, bool, B, false);
        void main() { o[0] = uint(I); o[1] = U; o[2] = floatBitsToUint(F); o[3] = uint(B); }"""
    out = run(gc_device, PRELUDE + OUT + text, 4, I=i, U=u, F=f, B=True)
    assert out.tolist() == [i % 2**32, u, np.float32(f).view(np.uint32), 1]


def test_params_make_room_for_a_uniform_block_at_binding_0(gc_device):
    text = """
        PARAMS { uint a; };
        layout(binding = 0) uniform Block { uint b; };
        layout(binding = 1) buffer Out { uint o[]; };
        void main() { o[0] = a * 10u + b; }"""
    assert run(gc_device, PRELUDE + text, a=4, b=2) == 42


def test_push_constants_can_be_loose_uniforms_on_gles(gc_device):
    text = """
        #ifdef VULKAN
        layout(push_constant) uniform Push { uint a; uint b[2]; };
        #else
        uniform uint a; uniform uint b[2];
        #endif
        void main() { o[0] = a * 100u + b[0] * 10u + b[1]; }"""
    assert run(gc_device, HEAD + OUT + text, a=1, b=(2, 3)) == 123


@pytest.mark.parametrize(
    ("text", "arguments", "reason"),
    [
        (HEAD + OUT + "layout(push_constant) uniform P { uint v; };", {"v": 1}, "push_constant"),
        (HEAD + OUT + "layout(constant_id = 3) const uint v = 1u;", {}, "constant_id"),
        (HEAD + OUT.replace("(", "(set = 1, ") + "const uint v = 1u;", {}, "uses set"),
        (HEAD.replace("310 es", "450") + OUT + "const uint v = 1u;", {}, "#version 450"),
        (HEAD + OUT.replace("0", "999") + "const uint v = 1u;", {}, "binding = 999"),
        (PRELUDE + OUT + "PARAMS { uint v; uint w[2]; };", {"v": 1, "w": (1, 2)}, "'w' is uint"),
        (
            HEAD + OUT + "#ifdef VULKAN\nconst uint v = 1u;\n#else\nuniform uint v;\n#endif",
            {},
            "uses 'v' on GLES",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_gles_cannot_do_is_refused_by_name(gles_device, text, arguments, reason):
    with pytest.raises(gcrun.UnsupportedError, match=reason):
        run(gles_device, text + "\nvoid main() { o[0] = v; }", **arguments)


def test_a_variable_may_be_called_set(gles_device):
    text = "void main() { uint set = 3u, push_constant = 4u; o[0] = set + push_constant; }"
    assert run(gles_device, HEAD + OUT + text) == 7


def test_a_driver_error_names_the_authors_line(gles_device, tmp_path):
    path = tmp_path / "mine.comp"
    path.write_text(
        PRELUDE + OUT + "void main() {\n#ifndef VULKAN\no[0] = nothing;\n#endif\no[0]++;}"
    )
    with pytest.raises(gcrun.CompileError, match=r"mine\.comp:7: .*nothing"):
        run(gles_device, path)
    assert run(gles_device, HEAD + OUT + "void main() { o[0] = 5u; }") == 5


SHARED = """
    struct Cell { uint n; uvec4 lanes[2]; };
    shared uint plain[3], grid[2][3];
    shared struct Pair { mat2 m; } pairs[2];
    shared Cell cell;
    uniform uint i;
    #define AT(array, index) ((array))[index]
    uint[3] same(uint plain[3]) { return plain; }
    uint hidden() {
        uint first = 1u, grid[1];
        uvec2 plain;
        uint[1] pairs[2];
        for (uint k = 0u; k < 2u; k++) { plain[k] = k; } grid[0] = pairs[i % 2u][0] = first;
        return plain[1] + grid[0];
    }
    void main() {
        AT(plain, i) = 2u;
        if (i > 0u) { o[0] = 0u, grid[i][plain[i]] = 3u; } else grid[0][0] = 0u;
        { o[0] = 0u; } cell.lanes[i][i] = 4u;
        pairs[i].m[i][i] = 5.0;
        barrier();
        o[0] = same(plain)[i];
        o[1] = atomicAdd((grid[i])[2], 1u);
        o[2] = cell.lanes[o[4], i].xyzw[i];
        o[3] = uint(pairs[i].m[i][i]);
        o[4] = hidden();
    }"""


@pytest.mark.gc_unchecked  # it strays on purpose
def test_a_stray_index_into_shared_memory_stays_in_it_on_a_software_driver(gc_device):
    assert run(gc_device, HEAD + OUT + SHARED, 5, i=1).tolist() == [2, 3, 4, 5, 2]
    if not gc_device.info.is_gpu:
        for stray in (100_000_001, 2**32 - 2):
            assert run(gc_device, HEAD + OUT + SHARED, 5, i=stray)[4] == 2


def test_buffers_that_are_only_measured_have_their_lengths(gles_device, monkeypatch):
    """On any driver, with the text that NVIDIA's needs."""
    with gles_device.internal.driver as backend:
        monkeypatch.setattr(backend, "info", dataclasses.replace(backend.info, vendor="nvidia"))
    text = """
        struct Pair { vec2 halves[2]; };
        layout(binding = 1) readonly writeonly buffer A { Pair pairs[]; };
        layout(binding = 2) buffer B { writeonly uint words[]; } several[2];
        layout(binding = 4) readonly buffer C { uint spared[]; } named;
        layout(binding = 0, r32ui) writeonly uniform highp uimage2D unused;
        void main(void) {
            barrier();
            o[0] = uint(pairs.length());
            o[1] = uint(several[1].words.length());
            o[2] = uint((named.spared).length());
            if (false) o[3] = named.spared[0];
        }"""
    pairs, words = np.zeros((3, 4), np.float32), [np.zeros(n, np.uint32) for n in (1, 5)]
    found = run(gles_device, HEAD + OUT + text, 3, A=pairs, several=words, spared=words[0])
    assert found.tolist() == [3, 5, 1]
