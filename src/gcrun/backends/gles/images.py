"""Images, and the textures through which shaders see them. Runs on the driver's thread."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gcrun.backends.gles import api
from gcrun.backends.gles.buffers import check_allocation
from gcrun.backends.gles.extensions import has
from gcrun.backends.gles.formats import format_uses, gl_format
from gcrun.backends.gles.gl import GL, Call, delete_name, new_name
from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import ImageView, TexelView
from gcrun.core.dtypes import Array
from gcrun.core.errors import UnsupportedError
from gcrun.core.formats import FormatUse
from gcrun.core.images import ImageSpec

TARGETS = {
    "2d": api.TEXTURE_2D,
    "3d": api.TEXTURE_3D,
    "cube": api.TEXTURE_CUBE_MAP,
    "2d_array": api.TEXTURE_2D_ARRAY,
    "cube_array": api.TEXTURE_CUBE_MAP_ARRAY,
}
_MAX_SIDE = {
    "3d": api.MAX_3D_TEXTURE_SIZE,
    "cube": api.MAX_CUBE_MAP_TEXTURE_SIZE,
    "cube_array": api.MAX_CUBE_MAP_TEXTURE_SIZE,
}


@dataclass(frozen=True, eq=False, slots=True)
class Image:
    """GLES cannot read every format back bit for bit, but it can all that shaders write.

    An image of any other format changes only by `write`, so its bytes are kept in `written`.
    """

    name: int
    size: int
    spec: ImageSpec
    written: Array | None
    textures: dict[Hashable, int] = field(default_factory=dict)  # that stand for parts of it

    def delete(self, gl: GL) -> None:
        for name in (*self.textures.values(), self.name):
            delete_name(gl.DeleteTextures, name)


def slices(spec: ImageSpec, level: int) -> int:
    """The layers or the depth, which GL counts along one axis."""
    return spec.layers * spec.extent(level)[2]


def needs_own_texture(view: ImageView, *, is_storage: bool) -> bool:
    """Only an image unit can choose a level of a texture."""
    return view.dim != view.spec.dim or not (is_storage or view.levels == view.spec.levels)


class Images:
    """Leaves other textures bound than before, so it serves ahead of a batch's calls."""

    def __init__(self, gl: GL, info: DeviceInfo) -> None:
        self._gl = gl
        self._info = info
        self._has_views = has(info, "texture_view")
        gl.PixelStorei(api.UNPACK_ALIGNMENT, 1)

    def allocate(self, spec: ImageSpec) -> Image:
        for why in self._objections(spec):
            raise UnsupportedError(f"{self._info.id} cannot make a {spec}: {why}")
        is_storage = FormatUse.STORAGE_IMAGE in format_uses(self._info, spec.format)
        written = None if is_storage else np.zeros(spec.size, np.uint8)
        return Image(self._create(spec), spec.size, spec, written)

    def write(self, image: Image, offset: int, data: Array) -> None:
        gl, spec, target = self._gl, image.spec, TARGETS[image.spec.dim]
        if image.written is not None:
            image.written[offset : offset + data.size] = data
        kind = gl_format(spec.format)
        gl.BindTexture(target, image.name)
        for level, part in spec.levels_in(offset, data.size):
            (width, height, _), count = spec.extent(level), slices(spec, level)
            if spec.dim in ("2d", "cube"):
                first = api.TEXTURE_CUBE_MAP_POSITIVE_X if spec.dim == "cube" else target
                for face, texels in enumerate(data[part].reshape(count, -1), first):
                    source = kind.layout, kind.type, texels.ctypes.data
                    gl.TexSubImage2D(face, level, 0, 0, width, height, *source)
            else:
                source = kind.layout, kind.type, data[part].ctypes.data
                gl.TexSubImage3D(target, level, 0, 0, 0, width, height, count, *source)

    def of_texels(self, view: TexelView) -> int:
        """The texture that reads a buffer's bytes."""
        gl, (buffer, offset, size) = self._gl, view.range
        key = offset, size, view.format
        if key not in buffer.textures:
            buffer.textures[key] = new_name(gl.GenTextures)
            gl.BindTexture(api.TEXTURE_BUFFER, buffer.textures[key])
            internal = gl_format(view.format).internal
            gl.TexBufferRange(api.TEXTURE_BUFFER, internal, buffer.name, offset, size)
        return int(buffer.textures[key])

    def of_view(self, view: ImageView) -> int:
        """A texture of just the view's levels. Where GL has no views, it needs `copies`."""
        gl, image, spec = self._gl, view.image, view.spec
        key = view.dim, view.first_level, view.levels
        if key not in image.textures:
            part = ImageSpec(
                spec.format, view.dim, *spec.extent(view.first_level), spec.layers, view.levels
            )
            if self._has_views:
                name, internal = new_name(gl.GenTextures), gl_format(spec.format).internal
                ranges = view.first_level, view.levels, 0, spec.layers
                gl.TextureView(name, TARGETS[view.dim], image.name, internal, *ranges)
                self._bind_and_set_up(name, part)
            else:
                name = self._create(part)
            image.textures[key] = name
        return int(image.textures[key])

    def copies(self, view: ImageView, *, back: bool) -> Iterator[Call]:
        """The calls that bring the view's texture up to date, or with `back` the image."""
        spec = view.spec
        for at in range(0 if self._has_views else view.levels):
            level = view.first_level + at
            whole = view.image.name, TARGETS[spec.dim], level, 0, 0, 0
            part = self.of_view(view), TARGETS[view.dim], at, 0, 0, 0
            size = *spec.extent(level)[:2], slices(spec, level)
            yield self._gl.CopyImageSubData, (part + whole if back else whole + part) + size

    def _objections(self, spec: ImageSpec) -> Iterator[str]:
        if not format_uses(self._info, spec.format):
            yield f"this GLES driver lacks the format {spec.format}"
        if spec.dim not in TARGETS:
            yield "GLES has no images of one dimension; use a 2d image that is one texel high"
        if spec.dim == "cube_array" and not has(self._info, "texture_cube_map_array"):
            yield "it lacks GL_OES_texture_cube_map_array"
        if spec.dim == "3d" and spec.format.is_depth:
            yield "GLES has no depth images of three dimensions"
        most = self._gl.integer(_MAX_SIDE.get(spec.dim, api.MAX_TEXTURE_SIZE))
        if max(spec.extent()) > most:
            yield f"it is over the limit of {most} texels on a side"
        most = self._gl.integer(api.MAX_ARRAY_TEXTURE_LAYERS)
        if spec.layers > most:
            yield f"it is over the limit of {most} layers"

    def _create(self, spec: ImageSpec) -> int:
        gl, name = self._gl, new_name(self._gl.GenTextures)
        self._bind_and_set_up(name, spec)
        head = TARGETS[spec.dim], spec.levels, gl_format(spec.format).internal
        if spec.dim in ("2d", "cube"):
            gl.TexStorage2D(*head, spec.width, spec.height)
        else:
            gl.TexStorage3D(*head, spec.width, spec.height, slices(spec, 0))
        check_allocation(gl, spec.size, lambda: delete_name(gl.DeleteTextures, name))
        return name

    def _bind_and_set_up(self, name: int, spec: ImageSpec) -> None:
        """With GL's default filters, an image unit would take a texture of integers for none."""
        gl, target = self._gl, TARGETS[spec.dim]
        gl.BindTexture(target, name)
        gl.TexParameteri(target, api.TEXTURE_MIN_FILTER, api.NEAREST_MIPMAP_NEAREST)
        gl.TexParameteri(target, api.TEXTURE_MAG_FILTER, api.NEAREST)
        if gl_format(spec.format).swaps_red_and_blue:
            gl.TexParameteri(target, api.TEXTURE_SWIZZLE_R, api.BLUE)
            gl.TexParameteri(target, api.TEXTURE_SWIZZLE_B, api.RED)
