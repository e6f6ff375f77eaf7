"""Images, arrays and counters, where GLES has ways or limits of its own."""

import contextlib
import dataclasses

import numpy as np
import pytest

import gcrun
from gcrun.backends import gles
from gcrun.backends.gles import readback
from gcrun.backends.gles.backend import GlesBackend
from gcrun.core.formats import FormatUse, as_format, formats
from gcrun.core.images import ImageSpec
from gcrun.runtime.device import Device

HEAD = "#version 310 es\nlayout(local_size_x = 1) in;\n"
OUT = "buffer Out { uint o[]; };\n"


def reopened(*lacking, **changes):
    """The GLES device, as if it had no extensions whose names end so."""
    info, display = gles._devices()[0]
    features = frozenset(name for name in info.features if not name.endswith(lacking))
    backend = GlesBackend(dataclasses.replace(info, features=features, **changes), display)
    return contextlib.closing(Device(backend))


def run(device, text, size=1, head=HEAD, **arguments):
    out = np.zeros(size, np.uint32)
    gcrun.Kernel(head + OUT + text, device=device)[1](o=out, **arguments)
    return out.tolist()


def words(*values, shape=(1, -1)):
    return np.uint32(values).reshape(shape)


def round_trip(backend, spec):
    data = np.random.default_rng(0).integers(0, 256, spec.size, np.uint8)
    image, back = backend.allocate_image(spec), np.zeros_like(data)
    backend.write(image, 0, data)
    last = spec.offset(spec.levels - 1)
    backend.read(image, 0, back[:last])
    backend.read(image, last, back[last:])
    backend.release(image)
    np.testing.assert_array_equal(back, data, err_msg=str(spec))


def test_any_bits_of_any_format_come_back(backend):
    offered = [each for each in formats().values() if backend.format_uses(each)]
    assert {"rgb9_e5", "rgb8_snorm", "bgra8_srgb", "rgb565", "d16"} <= {*map(str, offered)}
    for each in offered:
        round_trip(backend, ImageSpec(each, "2d", 7, 5, levels=3))


@pytest.mark.parametrize(
    ("dim", "depth", "layers"),
    [("3d", 5, 1), ("2d_array", 1, 3), ("cube", 1, 6), ("cube_array", 1, 12)],
)
def test_layers_come_back_in_pieces_that_cut_across_them(backend, monkeypatch, dim, depth, layers):
    monkeypatch.setattr(readback, "CHUNK", 256)
    for name in ("rgba8", "r8", "rgba16f"):
        round_trip(backend, ImageSpec(as_format(name), dim, 7, 7, depth, layers, levels=3))


@pytest.mark.parametrize("lacking", [(), ("texture_view",)])
def test_parts_of_one_image_meet_in_a_launch(gles_device, lacking):
    text = """
        uniform highp usampler2D coarse, coarser;
        uniform highp usampler2DArray whole;
        layout(r32ui) writeonly uniform highp uimage2DArray fine;
        void main() {
            uint sum = texelFetch(coarse, ivec2(1), 0).x + texelFetch(coarser, ivec2(0), 0).x;
            imageStore(fine, ivec3(3, 3, 0), uvec4(sum));
            o[0] = uint(textureSize(coarse, 0).x) + 10u * texelFetch(whole, ivec3(0), 2).x;
        }"""
    with reopened(*lacking) as device:
        image = gcrun.image(np.full((4, 4), 9, np.uint32), levels=3, device=device)
        image.level(1).write(words(1, 2, 3, 4, shape=(2, 2)))
        parts = {"coarse": image.level(1), "coarser": image.level(2), "whole": image}
        for value in (20, 30):
            image.level(2).write(words(value))
            assert run(device, text, fine=image.level(0), **parts) == [2 + 10 * value]
            assert image.numpy().ravel().tolist() == [9] * 15 + [4 + value]


def test_a_driver_with_only_the_core_of_3_1_names_what_it_lacks(gles_device):
    text = "uniform sampler2D tex; void main() { o[0] = uint(texture(tex, vec2(0)).x); }"
    ones = np.ones((2, 2, 4), np.float32)
    with reopened("", api_version=(3, 1)) as device:
        image = gcrun.image(ones, format="rgba8", levels=2, device=device)
        assert run(device, text, tex=image) == [1]
        for tex, cause in [
            (image.level(1), "GL_OES_copy_image"),
            ((image, gcrun.Sampler(address="clamp_to_border")), "GL_EXT_texture_border_clamp"),
            (ones, "rgba32f.*linear filtering"),
            (np.ones((2, 2), np.uint16), "r16"),
        ]:
            with pytest.raises(gcrun.UnsupportedError, match=cause):
                run(device, text, tex=tex)
        with device.internal.driver as backend:
            uses = {name: backend.format_uses(each) for name, each in formats().items()}
        assert (
            sum(FormatUse.STORAGE_IMAGE in uses[name] for name in uses if "pack" not in name) == 13
        )


def test_what_gles_lacks_is_refused_by_name(gles_device):
    with pytest.raises(gcrun.UnsupportedError, match="one dimension"):
        gcrun.image(np.zeros(4, np.float32), dim="1d", device=gles_device)
    with pytest.raises(gcrun.UnsupportedError, match="r64ui"):
        gcrun.image(np.zeros((1, 1), np.uint64), format="r64ui", device=gles_device)
    pixel, counting = words(1), gcrun.Sampler(filter="nearest", normalized=False)
    text = "void main() { o[0] = textureLod(tex, vec2(0), 0.0).x; }"
    with pytest.raises(gcrun.UnsupportedError, match=r"'tex' needs.*normalized=False"):
        run(gles_device, "uniform highp usampler2D tex;" + text, tex=(pixel, counting))
    text = "uniform highp utexture2D t; uniform highp sampler s;" + text.replace(
        "(tex,", "(usampler2D(t, s),"
    )
    with pytest.raises(gcrun.UnsupportedError, match="no separate images and samplers"):
        run(gles_device, text, t=pixel, s=gcrun.Sampler(filter="nearest"))
    assert run(gles_device, "void main() { o[0] = 1u; }") == [1]


def test_everything_gets_a_binding_of_its_own(gc_device):
    text = """
        precision highp usampler2D; precision highp uimage2D;
        layout(binding = 0) readonly buffer Pair { uint p; } pair[2];
        layout(binding = 1) readonly buffer Next { uint next; };
        uniform Few { uint f; } few[2];
        layout(binding = 0) uniform usampler2D first;
        layout(binding = 0) uniform usampler2D same;
        uniform usampler2D unused, several[2];
        layout(r32ui) readonly uniform
            uimage2D a, b[2],
            c;
        layout(binding = 1, r32ui) readonly uniform uimage2D d;
        uniform uint loose;
        #define T(name) texelFetch(name, ivec2(0), 0).x
        #define I(name) imageLoad(name, ivec2(0)).x
        void main() {
            uint all[] = uint[](pair[0].p, pair[1].p, next, few[0].f, few[1].f, T(first), T(same),
                T(several[0]), T(several[1]), I(a), I(b[0]), I(b[1]), I(c), I(d), loose);
            for (int i = 0; i < 15; i++) o[i] = all[i];
        }"""
    n = [words(value) for value in range(15)]
    blocks = {"pair": [n[0][0], n[1][0]], "next": 2, "few": [n[3][0], n[4][0]], "loose": 14}
    images = {"first": n[5], "same": n[6], "several": n[7:9], "a": n[9], "b": n[10:12]}
    assert run(gc_device, text, 15, **blocks, **images, c=n[12], d=n[13]) == [*range(15)]


def test_a_sampler_in_a_struct_goes_by_its_path(gc_device):
    text = """
        struct Layer { highp usampler2D map; uint gain; };
        uniform Layer layer;
        void main() { o[0] = layer.gain * texelFetch(layer.map, ivec2(0), 0).x; }"""
    assert run(gc_device, text, **{"layer.map": words(6), "layer": {"gain": 7}}) == [42]


def test_atomic_counters_go_by_their_names(gc_device):
    text = """
        layout(binding = 0, offset = 8) uniform atomic_uint up;
        layout(binding = 0, offset = 0) uniform atomic_uint down;
        layout(binding = 1) uniform atomic_uint bins[2], spare;
        void main() {
            o[atomicCounterIncrement(up)] += 1u;
            atomicAdd(o[atomicCounterDecrement(down)], 10u);
            if (gl_WorkGroupID.x < 2u) atomicCounterIncrement(bins[1]);
        }"""
    up, down, bins, out = (
        words(0, shape=1),
        words(11, shape=1),
        np.zeros(2, "u4"),
        np.zeros(12, "u4"),
    )
    gcrun.Kernel(HEAD + OUT + text, device=gc_device)[5](up=up, down=down, bins=bins, o=out)
    assert (up.item(), down.item(), bins.tolist()) == (5, 6, [0, 2])
    assert out.tolist() == [1] * 5 + [0] + [10] * 5 + [0]


def test_a_counter_in_a_tensor_can_be_the_next_grid(gc_device):
    text = "layout(binding = 0) uniform atomic_uint n; void main() { atomicCounterIncrement(n); }"
    count = gcrun.Kernel(HEAD + text, device=gc_device)
    grid = gcrun.tensor(np.uint32([0, 1, 1]), device=gc_device)
    total = gcrun.tensor(np.uint32([0]), device=gc_device)
    with gc_device.record() as commands:
        count[3](n=grid[:1])
        count[grid](n=total)
    commands.run()
    commands.run()
    assert total.numpy() == 3 + 6


def test_a_counter_as_a_parameter_is_refused_by_name(gc_device):
    text = """
        layout(binding = 0) uniform atomic_uint n;
        uint next(atomic_uint counter) { return atomicCounterIncrement(counter); }
        void main() { o[0] = next(n); }"""
    with pytest.raises(gcrun.UnsupportedError, match="atomic_uint as a parameter"):
        run(gc_device, text, n=0)


def test_an_extension_gives_es_shaders_the_other_storage_formats(gc_device):
    text = """#version 310 es
        #extension GL_NV_image_formats : require
        #extension GL_OES_shader_image_atomic : require
        layout(local_size_x = 1) in;
        layout(rg8) writeonly uniform mediump image2D pair;
        layout(r32ui) uniform highp uimage2D count;
        void main() {
            imageStore(pair, ivec2(gl_WorkGroupID.x, 0), vec4(0.2, 1, 0, 0));
            imageAtomicAdd(count, ivec2(0), 2u);
        }"""
    pair, count = np.zeros((1, 3, 2), np.uint8), words(1)
    gcrun.Kernel(text, device=gc_device)[3](pair=pair, count=count)
    assert (pair.tolist(), count.item()) == ([[[51, 255]] * 3], 7)


def test_each_barrier_that_a_reader_needs_comes_before_it(gles_device, monkeypatch):
    """llvmpipe needs none, so look at the calls."""
    head = HEAD.replace("310", "320")
    store = (
        "layout(r32ui) uniform highp uimage2D i; void main() { imageAtomicAdd(i, ivec2(0), 1u); }"
    )
    fetch = """
        uniform highp usampler2D t; layout(binding = 0) uniform atomic_uint n;
        void main() { if (texelFetch(t, ivec2(0), 0).x > 0u) atomicCounterIncrement(n); }"""
    api, calls = gles.api, []
    with reopened() as device:
        image = gcrun.image(words(0), device=device)
        grid, n = (gcrun.tensor(np.uint32(each), device=device) for each in ([1, 1, 1], [0]))
        with device.record() as commands:
            for _ in range(2):
                gcrun.Kernel(head + store, device=device)[1](i=image)
            gcrun.Kernel(head + fetch, device=device)[grid](t=image, n=n)
        gl = device.internal.backend._gl
        monkeypatch.setattr(gl, "MemoryBarrier", lambda bits: calls.append(calls.pop() | bits))
        for name in ("DispatchCompute", "DispatchComputeIndirect"):
            monkeypatch.setattr(gl, name, lambda *_: calls.append(0))
        commands.run()
        device.sync()
    needs = [
        api.SHADER_IMAGE_ACCESS_BARRIER_BIT,
        api.TEXTURE_FETCH_BARRIER_BIT | api.ATOMIC_COUNTER_BARRIER_BIT | api.COMMAND_BARRIER_BIT,
        api.TEXTURE_UPDATE_BARRIER_BIT | api.SHADER_IMAGE_ACCESS_BARRIER_BIT,
    ]
    assert [bits & need for bits, need in zip(calls, needs, strict=True)] == needs
