"""Reading an image's bytes. Runs on the driver's thread.

glReadPixels takes only formats that can be rendered to, and converts them. An image unit takes
any format that a shader can write as another of the same size, so a shader copies the bits.
"""

from __future__ import annotations

import ctypes

import numpy as np

from gcrun.backends.gles import api
from gcrun.backends.gles.buffers import CHUNK, Buffer, Mapped, Staged
from gcrun.backends.gles.formats import gl_format
from gcrun.backends.gles.gl import GL
from gcrun.backends.gles.images import Image, slices
from gcrun.backends.gles.linking import link
from gcrun.core.dtypes import Array
from gcrun.core.formats import Format, as_format
from gcrun.core.sizes import ceil_div

_BY_SIZE = {1: "r8ui", 2: "r16ui", 4: "r32ui", 8: "rgba16ui", 16: "rgba32ui"}
_GROUP = 64
_SHADER = """#version 310 es
{extension}
layout(local_size_x = {group}) in;
layout({format}, binding = 0) readonly uniform highp uimage2D image;
layout(std430, binding = 0) writeonly buffer Words {{ uint words[]; }};
layout(location = 0) uniform ivec3 given;  // the first row, the words of a row, the first word
const int BITS = {bits}, CHANNELS = {channels};
void main() {{
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x >= given.y) return;
    uint word = 0u;
    for (int i = 0; i < 32 / BITS; i++) {{
        int n = at.x * (32 / BITS) + i;
        word |= imageLoad(image, ivec2(n / CHANNELS, given.x + at.y))[n % CHANNELS] << (i * BITS);
    }}
    words[given.z + at.y * given.y + at.x] = word;
}}"""


class ImageReader:
    def __init__(self, gl: GL, memory: Mapped | Staged) -> None:
        self._gl = gl
        self._memory = memory
        self._programs: dict[Format, int] = {}
        self._scratch: Buffer | None = None

    def read(self, image: Image, offset: int, out: Array) -> None:
        if image.written is not None:
            out[:] = image.written[offset : offset + out.size]
            return
        spec = image.spec
        for level, part in spec.levels_in(offset, out.size):
            rows = out[part].reshape(slices(spec, level) * spec.extent(level)[1], -1)
            step = CHUNK // (4 * ceil_div(rows.shape[1], 4))
            for first in range(0, len(rows), step):
                self._read_rows(image, level, first, rows[first : first + step])

    def _read_rows(self, image: Image, level: int, first: int, out: Array) -> None:
        """Rows are counted through all the layers."""
        gl, height = self._gl, image.spec.extent(level)[1]
        bits = as_format(_BY_SIZE[image.spec.format.size])
        end, words = first + len(out), ceil_div(out.shape[1], 4)
        self._scratch = self._scratch or self._memory.allocate(CHUNK)
        gl.UseProgram(self._program(bits))
        gl.BindBufferRange(api.SHADER_STORAGE_BUFFER, 0, self._scratch.name, 0, CHUNK)
        for layer in range(first // height, ceil_div(end, height)):
            start, stop = max(first, layer * height), min(end, (layer + 1) * height)
            internal = gl_format(bits).internal
            gl.BindImageTexture(0, image.name, level, False, layer, api.READ_ONLY, internal)
            given = (ctypes.c_int * 3)(start % height, words, (start - first) * words)
            gl.Uniform3iv(0, 1, given)
            gl.DispatchCompute(ceil_div(words, _GROUP), stop - start, 1)
        gl.MemoryBarrier(api.BUFFER_UPDATE_BARRIER_BIT)
        padded = out if out.shape[1] % 4 == 0 else np.empty((len(out), 4 * words), np.uint8)
        self._memory.read(self._scratch, 0, padded.reshape(-1))
        if padded is not out:
            out[:] = padded[:, : out.shape[1]]

    def _program(self, bits: Format) -> int:
        if bits not in self._programs:
            text = _SHADER.format(
                extension="#extension GL_NV_image_formats : require" * (bits.size < 4),
                group=_GROUP,
                format=bits,
                bits=bits.fields[0][1],
                channels=len(bits.fields),
            )
            self._programs[bits] = link(self._gl, text, "the shader that reads images", None)
        return self._programs[bits]
