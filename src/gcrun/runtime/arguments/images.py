"""Turning an argument into an image, a texel buffer or a sampler, and checking that it fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gcrun.backends.protocol import ImageView, Sampling
from gcrun.core import pixels
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.core.formats import Format, FormatUse, as_format
from gcrun.core.images import ImageSpec, Sampler
from gcrun.runtime.arguments.host_memory import check_receives
from gcrun.runtime.contents import Contents, Element, HostImage, ImageArgument, elements
from gcrun.runtime.device import Device
from gcrun.runtime.image import GCImage, ImageState, spec_for, with_channels
from gcrun.runtime.tensor import GCTensor, as_array
from gcrun.spirv.interface import Interface
from gcrun.spirv.slots import Slot, SlotKind

_USES = {
    SlotKind.COMBINED_IMAGE: FormatUse.SAMPLED_IMAGE,
    SlotKind.SAMPLED_IMAGE: FormatUse.SAMPLED_IMAGE,
    SlotKind.STORAGE_IMAGE: FormatUse.STORAGE_IMAGE,
    SlotKind.UNIFORM_TEXELS: FormatUse.UNIFORM_TEXEL_BUFFER,
    SlotKind.STORAGE_TEXELS: FormatUse.STORAGE_TEXEL_BUFFER,
}
_SEEN_AS = {  # the other ways in which a shader may declare an image
    "1d": ("1d_array",),
    "2d": ("2d_array",),
    "cube": ("2d_array", "cube_array"),
    "cube_array": ("2d_array",),
}


def is_pair(value: Any) -> bool:
    """Whether it is an image with its sampler."""
    is_two = isinstance(value, tuple | list) and len(value) == 2
    return is_two and [isinstance(each, Sampler) for each in value] == [False, True]


def image_contents(slot: Slot, name: str, value: Any) -> Element:
    """From what the caller gave for one image or sampler."""
    handle, sampler = slot.handle, None
    assert handle is not None
    if slot.kind is SlotKind.SAMPLER:
        if not isinstance(value, Sampler):
            raise GCError(f"{name!r} takes a gcrun.Sampler, not a {type(value).__name__}")
        return value
    if is_pair(value):
        if slot.kind is not SlotKind.COMBINED_IMAGE:
            advice = "" if handle.is_storage else "; pass a separate sampler by its own name"
            raise GCError(
                f"{name!r} is {handle} in the shader, which takes no sampler with it{advice}"
            )
        value, sampler = value
    if isinstance(value, GCImage):
        return ImageArgument(value.internal, sampler)
    if isinstance(value, GCTensor) and handle.dim == "buffer":
        return ImageArgument(_tensor_as_texels(slot, name, value))
    if isinstance(value, GCTensor | Sampler | str | Mapping):
        raise GCError(
            f"{name!r} is {handle} in the shader, so it takes a gcrun.image() or an array, not a "
            f"{type(value).__name__}"
        )
    values = with_channels(as_array(value), handle.dim, handle.format, repr(name))
    format = handle.format or pixels.own_format(values.dtype, values.shape[-1], handle.dtype)
    if handle.is_shadow:
        format = as_format("d16" if values.dtype == np.uint16 else "d32f")
    if slot.writable:
        writes = f"the shader writes {name!r}"
        if not isinstance(value, np.ndarray):
            raise GCError(f"{writes}, so it must be a NumPy array or a gcrun.image()")
        check_receives(value, writes)
        pixels.check_holds(values.dtype, values.shape[-1], format, writes)
    spec = spec_for(values.shape[:-1], format, handle.dim)
    data = pixels.to_bytes(values, format, repr(name), clamp=not slot.readable)
    output = value if slot.writable else None
    return ImageArgument(HostImage(name, spec, data, output, values.shape[-1]), sampler)


def _tensor_as_texels(slot: Slot, name: str, tensor: GCTensor) -> ImageState:
    assert slot.handle is not None
    channels = tensor.shape[-1] if len(tensor.shape) > 1 and tensor.shape[-1] <= 4 else 1
    format = slot.handle.format or pixels.own_format(tensor.dtype, channels, slot.handle.dtype)
    is_shaped = format.is_packed or channels in (1, len(format.places))
    if tensor.dtype != format.dtype or not is_shaped:
        raise GCError(
            f"{name!r} has texels of the format {format}, and a tensor of {tensor.dtype} "
            f"{tensor.shape} does not lie in memory like that; convert it with "
            f"gcrun.image(t, dim='buffer', format={format.name!r})"
        )
    return as_texels(tensor, format, name)


def as_texels(tensor: GCTensor, format: Format, name: str) -> ImageState:
    """A tensor's own bytes as a texel buffer."""
    size = tensor.internal.bound_size
    if not size or size % format.size:
        raise GCError(f"{name!r} has {size} bytes, and a texel of {format} has {format.size}")
    return ImageState(tensor, ImageSpec(format, "buffer", size // format.size))


def check_image(device: Device, interface: Interface, slot: Slot, spec: ImageSpec) -> None:
    """Refuse an image that is not what the shader declares, or that the device cannot use so."""
    handle, format = slot.handle, spec.format
    assert handle is not None
    if handle.dim != spec.dim and handle.dim not in _SEEN_AS.get(spec.dim, ()):
        why = f"make it with dim={handle.dim!r}"
    elif handle.format not in (None, format):
        why = f"make it with format={str(handle.format)!r}"
    elif handle.dtype != format.shader_dtype:
        why = f"the shader reads {handle.dtype}, and that format gives {format.shader_dtype}"
    elif handle.is_shadow and not format.is_depth:
        why = "a comparison needs a depth format, d32f or d16"
    else:
        why = ""
    if why:
        raise GCError(f"{slot.name!r} is {handle} in the shader, but it got a {spec}; {why}")
    _require(device, slot, format, _USES[slot.kind])
    if slot.blocks[0].variable in interface.handles.atomic:
        is_buffer = spec.dim == "buffer"
        use = FormatUse.TEXEL_BUFFER_ATOMICS if is_buffer else FormatUse.IMAGE_ATOMICS
        _require(device, slot, format, use)
    if spec.dim == "buffer" and spec.width > (limit := device.info.limits.max_buffer_texels):
        raise UnsupportedError(
            f"{slot.name!r} has {spec.width} texels, over the limit of {limit} "
            f"(max_buffer_texels) on {device.info.name}"
        )


def _require(device: Device, slot: Slot, format: Format, use: FormatUse, advice: str = "") -> None:
    with device.internal.driver as backend:
        if use not in backend.format_uses(format):
            what = str(use.name).lower().replace("_", " ")
            raise UnsupportedError(
                f"{slot.name!r} has the format {format}, for which {device.info.name} offers no "
                f"{what}{advice}"
            )


def view_of(slot: Slot, image: ImageState, sampling: Sampling | None) -> ImageView:
    assert slot.handle is not None
    buffer = image.storage.internal.ready(repr(slot.name)).buffer
    levels = 1 if slot.handle.is_storage else image.levels
    return ImageView(buffer, image.spec, slot.handle.dim, image.first_level, levels, sampling)


class Samplings:
    """How each sampler of a launch is bound, given the images that the code reads with it."""

    def __init__(self, device: Device, interface: Interface, contents: Sequence[Contents]) -> None:
        self._device, self._handles = device, interface.handles
        pairs = zip(interface.slots, contents, strict=True)
        self._given = {slot.blocks[0].variable: (slot, each) for slot, each in pairs if slot.handle}

    def combined(self, slot: Slot, argument: ImageArgument) -> Sampling | None:
        """A lone image gets the default sampler, as far as that suits its format."""
        if slot.kind is not SlotKind.COMBINED_IMAGE:
            return None
        assert slot.handle is not None
        variable, format = slot.blocks[0].variable, argument.image.spec.format
        is_filtered = any(variable in each for each in self._handles.filtered)
        is_integer = format.shader_dtype.kind != "f"
        sampler = argument.sampler or Sampler(
            filter="nearest" if is_integer else "linear",
            compare="less_or_equal" if slot.handle.is_shadow else None,
        )
        if any(variable in each for each in self._handles.sampled):
            self._check(slot, argument, sampler, is_filtered)
        if not is_filtered:  # GLES would not even fetch texels that it cannot filter
            sampler = sampler.unfiltered()
        return Sampling(sampler, is_integer)

    def separate(self, slot: Slot, sampler: Sampler) -> Sampling:
        """Which elements of two arrays meet is not known, so only a lone sampler is checked."""
        variable, is_integer = slot.blocks[0].variable, False
        for together in (each for each in self._handles.sampled if variable in each):
            for image_slot, given in (self._given[id_] for id_ in together if id_ in self._given):
                for argument in (
                    each for each in elements(given) if isinstance(each, ImageArgument)
                ):
                    is_integer |= argument.image.spec.format.shader_dtype.kind != "f"
                    if len(together) == 2 and not slot.is_array:
                        is_filtered = together in self._handles.filtered
                        self._check(image_slot, argument, sampler, is_filtered)
        return Sampling(sampler, is_integer)

    def _check(self, slot: Slot, given: ImageArgument, sampler: Sampler, is_filtered: bool) -> None:
        assert slot.handle is not None
        if is_filtered and "linear" in sampler.filters and not sampler.compare:
            advice = "; give it Sampler(filter='nearest')"
            _require(
                self._device, slot, given.image.spec.format, FormatUse.LINEAR_FILTERING, advice
            )
        if slot.handle.is_shadow != bool(sampler.compare):
            needs = "needs a" if slot.handle.is_shadow else "takes no"
            raise GCError(f"{slot.name!r} is {slot.handle} in the shader: it {needs} compare=")
        levels = given.image.levels if isinstance(given.image, ImageState) else 1
        if not sampler.normalized and (slot.handle.dim not in ("1d", "2d") or levels > 1):
            raise GCError(
                f"a sampler with normalized=False reads only one level of a 1d or 2d image, and "
                f"{slot.name!r} is a {given.image.spec}"
            )
