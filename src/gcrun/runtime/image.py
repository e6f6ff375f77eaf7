"""Images on a device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from gcrun.core import pixels as conversion
from gcrun.core.arguments import as_int
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.formats import Format, FormatUse, as_format
from gcrun.core.images import CUBE_FACES, DIMS, ImageSpec, check_choice
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.temporaries import Bytes
from gcrun.runtime.tensor import GCTensor, as_array
from gcrun.runtime.tracing import refuse_in_trace

_AS_IMAGE = FormatUse.SAMPLED_IMAGE | FormatUse.STORAGE_IMAGE
_AS_TEXELS = FormatUse.UNIFORM_TEXEL_BUFFER | FormatUse.STORAGE_TEXEL_BUFFER


class ImageState(NamedTuple):
    """Some levels of an image. Launches, lists and checks know it by `storage`, its bytes."""

    storage: GCTensor
    spec: ImageSpec
    first_level: int = 0
    levels: int = 1
    has_channel_axis: bool = True

    def read(self) -> Array:
        """The bytes of the first level."""
        start = self.spec.offset(self.first_level)
        stop = start + self.spec.level_size(self.first_level)
        return self.storage.internal.read_storage(start, stop)


class GCImage:
    """Pixels on a device, for a shader's images and samplers. `gcrun.image` makes one."""

    def __init__(self, internal: ImageState) -> None:
        self.internal = internal

    @property
    def device(self) -> Device:
        return self.internal.storage.device

    @property
    def format(self) -> str:
        return self.internal.spec.format.name

    @property
    def dim(self) -> str:
        return self.internal.spec.dim

    @property
    def levels(self) -> int:
        return self.internal.levels

    @property
    def width(self) -> int:
        return self.internal.spec.extent(self.internal.first_level)[0]

    @property
    def height(self) -> int:
        return self.internal.spec.extent(self.internal.first_level)[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of `numpy()`."""
        _, spec, level, _, has_channel_axis = self.internal
        return spec.shape(level) + (len(spec.format.places),) * has_channel_axis

    @property
    def dtype(self) -> np.dtype[Any]:
        return conversion.array_dtype(self.internal.spec.format)

    def level(self, number: int) -> GCImage:
        """One mip level, as an image that shares this one's memory."""
        state = self.internal
        number = as_int(number, f"a level of a {state.spec}", -state.levels, state.levels - 1)
        first = state.first_level + number % state.levels
        return GCImage(state._replace(first_level=first, levels=1))

    def numpy(self) -> Array:
        """A copy of the first level's pixels, once earlier work has finished."""
        format = self.internal.spec.format
        values = conversion.from_bytes(self.internal.read(), format, self.dtype, len(format.places))
        return values.reshape(self.shape)

    def write(self, pixels: npt.ArrayLike) -> None:
        """Replace the first level's pixels."""
        storage, spec, level, _, _ = self.internal
        values = with_channels(as_array(pixels), spec.dim, spec.format, "the array")
        if values.shape[:-1] != spec.shape(level):
            raise GCError(
                f"cannot write an array of {np.shape(pixels)} to an image of {self.shape}"
            )
        data = conversion.to_bytes(values, spec.format, "the array")
        storage.internal.check_writable()
        storage.internal.write_storage(data, spec.offset(level))

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a GCImage lives on its device, so reading it always copies")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        _, spec, first, levels, _ = self.internal
        part = f"level {first} of a " * (levels < spec.levels)
        return f"<GCImage: {part}{spec} on {self.device.info.id}>"

    def __reduce__(self) -> Any:
        raise GCError("a GCImage cannot be copied or pickled; use its numpy()")


def with_channels(pixels: Array, dim: str, format: Format | None, what: str) -> Array:
    """The array with a last axis of channels. A texel buffer may also be one run of numbers."""
    axes = DIMS[dim]
    if dim == "buffer" and format and pixels.ndim == 1:
        channels = 1 if format.is_packed and pixels.dtype == format.dtype else len(format.places)
        pixels = pixels if pixels.size % channels else pixels.reshape(-1, channels)
    if pixels.ndim == len(axes):
        pixels = pixels[..., None]
    if pixels.ndim != len(axes) + 1 or pixels.shape[-1] > 4 or not pixels.size:
        raise GCError(
            f"{what} has the shape {pixels.shape}, but a {dim} image is ({', '.join(axes)}) with "
            "or without a last axis of up to 4 channels, and is not empty"
        )
    return pixels


def spec_for(shape: tuple[int, ...], format: Format, dim: str, levels: int = 1) -> ImageSpec:
    """For so many texels along each axis of `dim`."""
    spec = ImageSpec(format, dim, **dict(zip(DIMS[dim], shape, strict=True)))
    is_cubic = spec.width == spec.height and spec.layers % CUBE_FACES == 0
    if dim.startswith("cube") and (not is_cubic or (dim == "cube" and spec.layers > CUBE_FACES)):
        raise GCError(
            f"a cube has six square faces, so a {dim} image cannot have the shape {shape}"
        )
    most = 1 if dim == "buffer" else max(spec.extent()).bit_length()
    return spec._replace(levels=as_int(levels, f"the levels of a {spec}", 1, most))


def allocate(spec: ImageSpec, device: Device, kind: type[Bytes] = Bytes) -> ImageState:
    """With undefined contents."""
    refuse_in_trace("making an image")
    what, uses = ("texel buffers", _AS_TEXELS) if spec.dim == "buffer" else ("images", _AS_IMAGE)
    with device.internal.driver as backend:
        if not backend.format_uses(spec.format) & uses:
            raise UnsupportedError(f"{device.info.name} has no {what} of the format {spec.format}")
        memory = None if spec.dim == "buffer" else device.internal.pool.take_image(backend, spec)
    return ImageState(kind(spec.size, device, memory), spec, 0, spec.levels)


def image(
    pixels: npt.ArrayLike,
    *,
    format: str | None = None,
    dim: str | None = None,
    levels: int = 1,
    device: DeviceLike = None,
) -> GCImage:
    """An image whose first level holds a copy of `pixels`; any other levels hold zeros.

    By default it is "2d", from (height, width, channels), in the format of the array's type.
    """
    if isinstance(pixels, GCImage):
        format, dim = format or pixels.format, dim or pixels.dim
    if isinstance(pixels, GCImage | GCTensor):
        device = device or pixels.device
    check_choice(dim := "2d" if dim is None else dim, tuple(DIMS), "an image's dim")
    given, chosen = as_array(pixels), None if format is None else as_format(format)
    values = with_channels(given, dim, chosen, "the array")
    chosen = chosen or conversion.own_format(values.dtype, values.shape[-1])
    spec = spec_for(values.shape[:-1], chosen, dim, levels)
    data = conversion.to_bytes(values, chosen, "the array")
    state = allocate(spec, as_device(device))
    state.storage.internal.write_storage(data)
    state.storage.internal.write_storage(np.zeros(spec.size - data.size, np.uint8), data.size)
    has_channel_axis = given.ndim > len(DIMS[dim]) or len(chosen.places) > 1
    return GCImage(state._replace(has_channel_axis=has_channel_axis))
