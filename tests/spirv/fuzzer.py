"""Feeds damaged modules to everything that reads SPIR-V: `python fuzzer.py SEED COUNT [--device]`.

Anything but a GCError ends it with the case's number. With --device, what passes is also launched.
"""

import contextlib
import faulthandler
import random
import resource
import sys
from pathlib import Path

import gcrun
from gcrun.instrument.loop_cap import with_loop_check
from gcrun.instrument.probes import PROBED_CHECKS, Probed
from gcrun.runtime.requirements import check_program
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import compile_shader, load_spirv
from gcrun.shader.signature import Signature
from gcrun.spirv.features import never_supported, required_extensions, required_features
from gcrun.spirv.instruction import Instruction
from gcrun.spirv.limits import check_module
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op

SECONDS_FOR_A_CASE = 30
MEMORY = 2 << 30
EDGES = (0, 1, 2, 3, 4, 8, 16, 32, 64, 255, 65535, 2**20, 2**31 - 1, 2**31, 2**32 - 1)
RICH = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const int N = 4;
layout(constant_id = 2) const bool WIDE = false;
layout(constant_id = 3) const float SCALE = 1;
const ivec2 PAIR = ivec2(N, 3).yx << 1;
struct Item { mat3x2 turn; float weights[N]; };
layout(set = 2, binding = 7, row_major) buffer Items { uint count; Item items[]; };
layout(binding = 1) uniform Settings { vec3 shift; int steps[2][3]; };
layout(push_constant) uniform Push { uint limit; };
shared float tile[(WIDE ? 64 : 32) / N + PAIR.y][gl_WorkGroupSize.x];
float twice(inout float x) { return x *= 2; }
void main() {
    float own[N];
    for (int i = 0; i < min(limit, N); i++) own[i] = twice(items[i].weights[1]) * SCALE;
    tile[0][gl_LocalInvocationID.x] = own[steps[1][2]] + shift.x + items[0].turn[1].y;
    barrier();
    switch (count) { case 7: atomicAdd(count, uint(subgroupAdd(tile[1][0]))); }
}"""


def mutate(module, rng):
    """Mostly keeps the instructions whole, so that the damage gets past the first checks."""
    instructions = module.without_source()
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(module.code_start if rng.random() < 0.7 else len(instructions))
        at %= len(instructions)
        op, args = instructions[at]
        word = rng.choice((rng.choice(EDGES), rng.randrange(module.bound), rng.getrandbits(32)))
        way, place = rng.randrange(10), rng.randrange(len(args) + 1)
        if way == 0:
            del instructions[at]
        elif way == 1:
            instructions.insert(rng.randrange(len(instructions)), instructions[at])
        elif way == 2:
            instructions[at] = Instruction(
                rng.choice((rng.randrange(84), *rng.sample([*Op], 1))), args
            )
        elif way == 3:
            instructions[at] = Instruction(op, args[:place])
        else:
            place = rng.choice((place, max(len(args) - 1, 0)))
            instructions[at] = Instruction(op, (*args[:place], word, *args[place + 1 :]))
    data = bytearray(module.assemble(instructions))
    if rng.random() < 0.1:
        data[rng.randrange(rng.choice((20, len(data))))] = rng.getrandbits(8)
    return bytes(data)


def constants_for(shader, rng):
    def choose(constant):
        if constant.dtype.kind not in "iu" or constant.dtype.itemsize != 4 or rng.random() < 0.7:
            return constant.default
        value = rng.choice(EDGES)
        return value - 2**32 if constant.dtype.kind == "i" and value >> 31 else value

    return {name: choose(each) for name, each in shader.interface.constants.items()}


def read(data, rng):
    """All that can run without spirv-val's word for the module."""
    module = Module(data, "fuzzed")
    check_module(module)
    shader = Shader(module, None)
    never_supported(module), required_extensions(module), required_features(shader.interface)
    constants = constants_for(shader, rng)
    interface = shader.interface.specialized(constants)
    interface.shared_bytes(constants), Signature(interface, "fuzzed")
    Module(shader.frozen_spirv(constants), "frozen")
    return constants


def launch(data, constants, original, device):
    shader = load_spirv(data, "<shader>")
    check_program(shader, constants, None, device.info)
    with_loop_check(shader), Probed(shader, tuple(constants.items()), PROBED_CHECKS, 8)
    # Changed code may loop for ever, and so may the gallery's with other constants.
    if original.source.name == "<shader>" and shader.module.code == bare_code(original):
        interface = shader.interface.specialized(constants)
        names = Signature(interface, shader.name)
        zeros = {
            names.name_of(b, None): bytearray(b.size + 1024 * bool(b.type.unsized))
            for b in interface.blocks
        }
        gcrun.Kernel(data, device=device)[1](**zeros, **constants)
        device.sync()


def bare_code(shader):
    return Module(shader.spirv, "bare").code


def main(seed, count, on_device):
    gallery = Path(__file__).parents[1] / "testing/checks/gallery"
    sources = [RICH, RICH, gallery / "mediump_square.comp", gallery / "histogram_read_early.comp"]
    shaders = [
        compile_shader(source, defines={"BUG": "false"}, target=target)
        for source, target in zip(sources, ["vulkan1.1", "vulkan1.3"] * 2, strict=True)
    ]
    device = on_device and gcrun.device("vulkan")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    accepted = 0
    for case in range(seed, seed + count):
        print("case", case, flush=True)
        faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
        rng = random.Random(case)
        data = mutate((original := rng.choice(shaders)).module, rng)
        with contextlib.suppress(gcrun.GCError):
            constants = read(data, rng)
            if device:
                launch(data, constants, original, device)
            accepted += 1
    print("accepted", accepted)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), "--device" in sys.argv)
