"""What a profile refuses beyond its limits and features."""

import pytest

from gcrun import UnsupportedError
from gcrun.shader.compiler import compile_shader
from gcrun.testing import check


def es(declarations="", value="1.0", *, version="310 es", head="", layout="binding = 0"):
    return f"""#version {version}
{head}
#include "prelude.glsl"
layout(local_size_x = 1) in;
layout({layout}) buffer B {{ float v; }};
{declarations}
void main() {{ v = {value}; }}"""


def uniform_blocks(count):
    return "".join(f"layout(binding = {i}) uniform U{i} {{ float u{i}; }};" for i in range(count))


def held(device, profile, source, target="vulkan1.1"):
    shader = compile_shader(source, target=target)
    with check(profile=profile, only=()):
        device.info.check_profile(shader, {})


GPU_SHADER5 = "#extension GL_EXT_gpu_shader5 : enable"
BEYOND_GLES = {
    "320 es": es(version="320 es"),
    "#version 450": es(version="450"),
    "GL_EXT_gpu_shader5": es(value="fma(v, v, v)", head=GPU_SHADER5),
    "storage bindings end at 3": es(layout="binding = 4"),
    "uniform bindings end at 35": es("layout(binding = 36) uniform U { float u; };", "u"),
    "13 uniform blocks": es(uniform_blocks(12) + "PARAMS { float p; };", "p"),
    "1028 uniform components": es("uniform vec4 u[257];", "u[int(v)].x"),
    "location 1024": es("layout(location = 1024) uniform float u;", "u"),
    "push_constant": es("layout(push_constant) uniform P { float p; };", "p"),
}
WITHIN_GLES = {
    "last bindings": es("layout(binding = 35) uniform U { float u; };", "u", layout="binding = 3"),
    "optional extension": es(head=f"#ifdef GL_EXT_gpu_shader5\n{GPU_SHADER5}\n#endif"),
    "all components": es("uniform vec4 u[256];", "u[int(v)].x"),
}


@pytest.mark.parametrize("cause", BEYOND_GLES)
def test_what_gles_3_1_need_not_run_is_refused(gc_device, cause):
    with pytest.raises(UnsupportedError, match=cause) as raised:
        held(gc_device, "gles3.1", BEYOND_GLES[cause])
    assert "gles3.1" in str(raised.value)


@pytest.mark.parametrize("name", WITHIN_GLES)
def test_what_gles_3_1_promises_is_taken(gc_device, name):
    assert held(gc_device, "gles3.1", WITHIN_GLES[name]) is None


def test_gles_takes_no_spirv(gc_device):
    with pytest.raises(UnsupportedError, match="takes only source"):
        held(gc_device, "gles3.1", compile_shader(es()).spirv)


def test_vulkan_1_1_has_four_descriptor_sets(gc_device):
    held(gc_device, "vulkan1.1", es(layout="set = 3, binding = 9"), "vulkan1.3")
    with pytest.raises(UnsupportedError, match=r"vulkan1\.1.*set 4"):
        held(gc_device, "vulkan1.1", es(layout="set = 4, binding = 0"))


def test_a_held_device_names_the_version_that_it_is_held_to(gc_device):
    with check(profile="vulkan1.1", only=()):
        assert gc_device.info.api_version in ((1, 1), (3, 1))
