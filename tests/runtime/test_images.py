"""Images, samplers and texel buffers as arguments of users' shaders."""

import gc

import numpy as np
import pytest

import gcrun
from gcrun import GCError, Kernel, Sampler, UnsupportedError
from gcrun.core import pixels
from gcrun.core.formats import formats
from gcrun.testing import check

HEAD = "#version 320 es\nprecision highp float;\nlayout(local_size_x = 1) in;\n"
OUT = "layout(std430, binding = 7) writeonly buffer Out { vec4 seen[]; };\n"
INVERT = f"""{HEAD}
layout(binding = 0, rgba8) readonly uniform highp image2D src;
layout(binding = 1, rgba8) writeonly uniform highp image2D dst;
void main() {{
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    imageStore(dst, at, 1.0 - imageLoad(src, at));
}}"""
SAMPLE = f"""{HEAD}{OUT}
layout(binding = 0) uniform highp sampler2D src;
uniform vec3 at;
void main() {{ seen[0] = textureLod(src, at.xy, at.z); }}"""
RAMP = np.uint8([[0, 51, 255, 102]])
rng = np.random.default_rng(1)


def sample(device, src, x, lod=0):
    seen = np.zeros((1, 4), np.float32)
    Kernel(SAMPLE, device=device)[1](src=src, at=(x, 0.5, lod), seen=seen)
    return seen[0]


def test_images_stay_on_the_device_between_launches(gc_device):
    start = rng.integers(0, 256, (5, 7, 4), np.uint8)
    a, b = (gcrun.image(each, device=gc_device) for each in (start, np.zeros_like(start)))
    invert = Kernel(INVERT, device=gc_device)
    with gc_device.record() as commands:
        for src, dst in [(a, b), (b, a), (a, b)]:
            invert.over(7, 5)(src=src, dst=dst)
    del a, src, dst
    gc.collect()
    commands.run()
    assert (b.shape, b.format, b.dim, b.width, b.height) == ((5, 7, 4), "rgba8", "2d", 7, 5)
    np.testing.assert_array_equal(b, 255 - start)


@pytest.mark.parametrize(
    ("dtype", "one", "channels"), [("u1", 255, 4), ("u1", 255, 3), ("f8", 1, 4), ("u2", 65535, 3)]
)
def test_an_array_is_converted_and_updated_in_place(gc_device, dtype, one, channels):
    start = rng.integers(0, 256, (3, 4, channels))
    whole = np.zeros((3, 8, channels), dtype)
    src = (start * one / 255).astype(dtype)
    Kernel(INVERT, device=gc_device).over(4, 3)(src=src, dst=whole[:, ::2])
    np.testing.assert_allclose(whole[:, ::2], (255 - start) * one / 255, rtol=1e-6)
    assert not whole[:, 1::2].any()


@pytest.mark.parametrize(
    ("options", "x", "expected"),
    [
        ({}, 0.5, 0.6),
        ({"filter": "nearest"}, 0.45, 0.2),
        ({}, 1.375, 0.4),
        ({"address": "repeat"}, 1.375, 0.2),
        ({"address": "mirrored_repeat"}, 1.375, 1),
        ({"address": "clamp_to_border", "border": "opaque_white"}, -1, 1),
    ],
)
def test_a_sampler_filters_and_wraps(gc_device, options, x, expected):
    seen = sample(gc_device, (RAMP, Sampler(**options)), x)
    assert seen[0] == pytest.approx(expected, abs=0.005)


def test_a_repeated_launch_follows_its_image_and_its_sampler(gc_device):
    kernel, seen = Kernel(SAMPLE, device=gc_device), gcrun.zeros((1, 4), device=gc_device)
    whole, third = (gcrun.image(each, device=gc_device) for each in (RAMP, RAMP // 3))
    cases = [(whole, "linear", 0.6), (whole, "nearest", 1), (third, "nearest", 1 / 3)]
    for picture, filter, expected in cases * 2:
        kernel[1](src=(picture, Sampler(filter=filter)), at=(0.501, 0.5, 0), seen=seen)
        assert seen.numpy()[0, 0] == pytest.approx(expected, abs=0.01)


def test_levels_are_written_and_sampled_apart_and_together(gc_device):
    chain = gcrun.image(np.zeros((4, 6), np.float16), levels=3, device=gc_device)
    assert [chain.level(n).shape for n in range(3)] == [(4, 6), (2, 3), (1, 1)]
    chain.level(1).write(np.full((2, 3), 8))
    assert [sample(gc_device, chain, 0.5, lod)[0] for lod in (0, 0.5, 1, 2)] == [0, 4, 8, 0]
    assert sample(gc_device, chain.level(1), 0.5)[0] == 8
    with pytest.raises(GCError, match="at most 2, not 3"):
        chain.level(3)


def test_a_launch_reads_one_level_and_writes_the_next(gc_device):
    start = rng.integers(0, 256, (4, 4, 4), np.uint8)
    chain, invert = gcrun.image(start, levels=3, device=gc_device), Kernel(INVERT, device=gc_device)
    for n in (1, 2):
        invert.over(4 >> n, 4 >> n)(src=chain.level(n - 1), dst=chain.level(n))
    np.testing.assert_array_equal(chain.level(1), 255 - start[:2, :2])
    np.testing.assert_array_equal(chain.level(2), start[:1, :1])


def check_format(device, format):
    """The driver's reading of the bits is held to gcrun's own."""
    stored = rng.integers(0, 256, (1, 9, format.size), np.uint8)
    stored = format.encode(np.nan_to_num(format.decode(stored), posinf=1, neginf=-1))
    if format.is_depth:  # neither API promises to keep a depth outside 0 to 1
        stored = format.encode(format.decode(stored).clip(0, 1))
    given = stored.view(format.dtype)
    picture = gcrun.image(given, format=format.name, device=device)
    back = pixels.to_bytes(picture.numpy(), format, "it").reshape(stored.shape)
    np.testing.assert_array_equal(format.decode(back), format.decode(stored), str(format))
    prefix = format.shader_dtype.kind.strip("f")
    source = f"""{HEAD}{OUT.replace("vec4", f"{prefix}vec4")}
    layout(binding = 0) uniform highp {prefix}sampler2D src;
    void main() {{ seen[gl_WorkGroupID.x] = texelFetch(src, ivec2(gl_WorkGroupID.x, 0), 0); }}"""
    seen = np.zeros((9, 4), format.shader_dtype)
    Kernel(source, device=device)[9](src=picture, seen=seen)
    if format.numeric == "srgb":
        np.testing.assert_array_equal(format.encode(seen[None]), stored, str(format))
    count = 1 if format.is_depth else 4
    slack = 0.5 / 255 if format.numeric == "srgb" or format.size <= 2 else 1e-37
    expected = format.decode(stored)[0, :, :count]
    np.testing.assert_allclose(seen[:, :count], expected, 1e-6, slack, err_msg=str(format))


@pytest.mark.parametrize("name", ["rgba8_srgb", "rgb10_a2", "r11f_g11f_b10f", "rg16i", "rgb9_e5"])
def test_a_shader_sees_the_values_of_a_format(gc_device, name):
    check_format(gc_device, formats()[name])


@pytest.mark.nightly
def test_every_format_works_or_is_refused_by_name(gc_device):
    worked = 0
    for format in (each for each in formats().values() if each.shader_dtype.itemsize == 4):
        try:
            check_format(gc_device, format)
            worked += 1
        except UnsupportedError as error:
            assert format.name in str(error)
    assert worked >= 30


@pytest.mark.parametrize(
    ("dim", "kind", "shape"),
    [("3d", "3D", (2, 3, 4)), ("2d_array", "2DArray", (2, 3, 4)), ("cube", "Cube", (6, 3, 3))],
)
def test_images_of_three_coordinates(gc_device, dim, kind, shape):
    source = f"""{HEAD}layout(binding = 0, r32ui) uniform highp uimage{kind} cells;
    void main() {{
        uvec3 at = gl_GlobalInvocationID;
        imageAtomicAdd(cells, ivec3(at), at.x + 10u * at.y + 100u * at.z);
    }}"""
    start = rng.integers(0, 1000, shape, np.uint32)
    cells, array = gcrun.image(start, dim=dim, device=gc_device), start.copy()
    for each in (cells, array):
        Kernel(source, device=gc_device).over(*shape[::-1])(cells=each)
        np.testing.assert_array_equal(
            each, start + np.tensordot([100, 10, 1], np.indices(shape), 1)
        )


def test_texel_buffers_take_tensors_arrays_and_images(gc_device):
    source = f"""{HEAD}layout(binding = 0) uniform highp samplerBuffer src;
    layout(binding = 1, rgba32f) writeonly uniform highp imageBuffer dst;
    void main() {{
        int i = int(gl_WorkGroupID.x);
        imageStore(dst, i, 255.0 * texelFetch(src, i));
    }}"""
    kernel, start = Kernel(source, device=gc_device), rng.integers(0, 256, (5, 4), np.uint8)
    longer = gcrun.tensor(np.concatenate([start[:1], start]), device=gc_device)
    for src, dst in [
        (start, np.zeros(20, np.float32)),
        (longer[1:], gcrun.zeros((7, 4), "f32", device=gc_device)[2:]),
        (gcrun.image(start, dim="buffer", device=gc_device), gcrun.zeros(20, device=gc_device)),
    ]:
        kernel[5](src=src, dst=dst)
        np.testing.assert_allclose(np.reshape(np.asarray(dst), (5, 4)), start, rtol=1e-6)


def test_an_array_of_samplers_is_a_list(gc_device):
    source = f"""{HEAD}{OUT}layout(binding = 0) uniform highp sampler2D maps[2];
    layout(binding = 4) uniform highp sampler3D spare;
    void main() {{
        seen[0] = textureLod(maps[0], vec2(0.5), 0.0) + textureLod(maps[1], vec2(0.45), 0.0);
    }}"""
    kernel, seen = Kernel(source, device=gc_device), np.zeros((1, 4), np.float32)
    kernel[1](maps=[RAMP, (RAMP, Sampler(filter="nearest"))], seen=seen)
    assert seen[0, 0] == pytest.approx(0.8, abs=0.005)
    with pytest.raises(GCError, match="'maps' is an array of 2 descriptors, but the list has 1"):
        kernel[1](maps=[RAMP], seen=seen)


def test_a_shadow_sampler_compares(gc_device):
    source = f"""{HEAD}{OUT}layout(binding = 0) uniform highp sampler2DShadow depths;
    void main() {{ seen[0] = textureGather(depths, vec2(0.5), 0.5); }}"""
    seen, depths = np.zeros((1, 4), np.float32), np.float32([[0.1, 0.9], [0.6, 0.2]])
    Kernel(source, device=gc_device)[1](depths=depths, seen=seen)
    assert seen.tolist() == [[1, 0, 1, 0]]


def test_what_does_not_fit_the_shader_is_refused_by_name(gc_device):
    invert, good = Kernel(INVERT, device=gc_device)[1], np.zeros((2, 2, 4), np.uint8)

    def made(array, **options):
        return gcrun.image(array, device=gc_device, **options)

    for dst, message in [
        (made(good, format="rgba8ui"), r"'dst' is rgba8 image2D.*rgba8ui.*format='rgba8'"),
        (made(good, dim="3d"), r"3d r8 image.*dim='2d'"),
        (gcrun.tensor(good, device=gc_device), r"takes a gcrun.image\(\) or an array"),
        ((made(good), Sampler()), "takes no sampler"),
        (good.tolist(), "writes 'dst', so it must be a NumPy array"),
        (good.astype(np.int32), "an array of int32 cannot hold"),
        (np.broadcast_to(good, good.shape), "read-only"),
        (good[0, 0], r"shape \(4,\), but a 2d image is \(height, width\)"),
    ]:
        with pytest.raises(GCError, match=message):
            invert(src=good, dst=dst)
    with pytest.raises(GCError, match=r"lacks the argument 'src' \(rgba8 image2D\)"):
        invert(dst=good)
    with pytest.raises(GCError, match="reads float32, and that format gives uint32"):
        sample(gc_device, made(good, format="rgba8ui"), 0)
    with gc_device.record(), pytest.raises(GCError, match="recorded launch cannot update"):
        invert(src=good, dst=good)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 4), {"levels": 4}, "at most 3, not 4"),
        ((6, 2, 3), {"dim": "cube"}, "six square faces"),
        ((0, 2), {}, "is not empty"),
        ((2, 2), {"dim": "2D"}, "Did you mean '2d'"),
        ((1, 1 << 20), {}, "over the limit"),
        ((2, 2, 3), {"format": "R64G64B64_SINT"}, "no images of the format rgb64i"),
    ],
)
def test_an_image_that_cannot_be_is_refused(gc_device, shape, options, message):
    with pytest.raises(GCError, match=message):
        gcrun.image(np.zeros(shape, np.uint8), device=gc_device, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"filter": "cubic"},
        {"address": ("repeat", "repeat")},
        {"min_lod": 2, "max_lod": 1},
        {"normalized": False, "address": "repeat"},
    ],
)
def test_a_sampler_that_cannot_be_is_refused(options):
    with pytest.raises(GCError, match=next(iter(options))):
        Sampler(**options)


def test_separate_samplers_unsized_arrays_and_one_dimension():
    source = f"""#version 450
    #extension GL_EXT_nonuniform_qualifier : require
    {OUT}layout(binding = 0) uniform texture1D lines[];
    layout(binding = 1) uniform sampler how;
    layout(binding = 2) writeonly uniform image1DArray rows;
    void main() {{
        uint i = gl_WorkGroupID.x;
        seen[i] = textureLod(sampler1D(lines[nonuniformEXT(i)], how), 1.0, 0);
        imageStore(rows, ivec2(0, i), vec4(i + 1));
    }}"""
    kernel = Kernel(source, device="vulkan")
    for count in (3, 1):
        seen, rows = np.zeros((count, 4), np.float32), np.zeros((count, 1), np.float32)
        lines = [np.float32([0, 2 * n, 9]) for n in range(count)]
        kernel[count](lines=lines, how=Sampler(normalized=False), seen=seen, rows=rows)
        assert seen[:, 0].tolist() == list(range(count)) == (rows[:, 0] - 1).tolist()


def test_a_multisampled_image_is_refused():
    source = f"""{HEAD}{OUT}uniform highp sampler2DMS picture;
    void main() {{ seen[0] = texelFetch(picture, ivec2(0), 1); }}"""
    with pytest.raises(UnsupportedError, match="'picture' is multisampled"):
        Kernel(source)


@pytest.mark.parametrize("name", ["rgba8_unorm", "RGBA8Unorm", "VK_FORMAT_R8G8B8A8_UNORM"])
def test_a_format_has_the_names_of_other_apis(name):
    assert gcrun.image(np.zeros((1, 1, 4), np.uint8), format=name).format == "rgba8"


@pytest.mark.gc_unchecked
@pytest.mark.parametrize("length", ["", "2"])
def test_a_stray_index_into_a_list_of_images_is_harmless_in_software_and_is_found(length):
    source = f"""#version 450
    #extension GL_EXT_nonuniform_qualifier : require
    {OUT}layout(binding = 0) uniform sampler2D pictures[{length}];
    uniform int n;
    void main() {{ seen[0] = texelFetch(pictures[n], ivec2(0), 0); }}"""
    kernel, seen = Kernel(source, device="vulkan"), np.zeros((1, 4), np.float32)
    given = {"pictures": [np.float32([[5]]), [np.float32([[6]]), Sampler()]], "seen": seen}
    for n, expected in [(1, 6), *[(2, 5), (-1, 5)] * (not kernel.device.info.is_gpu)]:
        kernel[1](n=n, **given)
        assert seen[0, 0] == expected
    with pytest.raises(AssertionError, match=r"pictures\[3\] out of bounds"), check():
        kernel[1](n=3, **given)
