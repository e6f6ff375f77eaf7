"""Images, and the views and samplers that descriptors hold."""

from __future__ import annotations

import cachetools

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Descriptor, ImageView, Sampling, TexelView
from gcrun.backends.vulkan import _native
from gcrun.backends.vulkan.adapter import Adapter
from gcrun.core.errors import OutOfMemoryError, UnsupportedError
from gcrun.core.formats import FormatUse
from gcrun.core.images import ADDRESSES, BORDERS, COMPARISONS, DIMS, FILTERS, ImageSpec

_CUBE_COMPATIBLE = 0x10
_TRANSFERS = 0x3
_USAGES = {FormatUse.SAMPLED_IMAGE: 0x4, FormatUse.STORAGE_IMAGE: 0x8}
_SIDES = ("width", "height", "depth", "layers", "levels")
_KEPT_VIEWS = 64  # of each image; and as many samplers, of which a device allows only 4,000


class VulkanImage(_native.Image):
    spec: ImageSpec
    views: cachetools.LRUCache[object, _native.View]

    def copy(self, level: int, buffer: _native.Buffer, *, to_image: bool) -> _native.CommandList:
        extent = self.spec.extent(level)
        return _native.CommandList([_native.ImageCopy(buffer, self, level, extent, to_image)])

    def release(self) -> None:
        self.views.clear()  # they refer to the image
        super().release()


class Images:
    def __init__(self, adapter: Adapter, context: _native.Context, info: DeviceInfo) -> None:
        self._adapter, self._context, self._info = adapter, context, info
        self._samplers = cachetools.LRUCache[Sampling, _native.Sampler](_KEPT_VIEWS)

    def create(self, spec: ImageSpec) -> VulkanImage:
        """An image with every use that its format has on the device."""
        name, uses = self._info.name, self._adapter.format_uses(spec.format)
        info = _native.ImageInfo(
            _CUBE_COMPATIBLE * spec.dim.startswith("cube"),
            sum(axis != "layers" for axis in DIMS[spec.dim]) - 1,
            spec.format.number,
            spec.extent(),
            spec.levels,
            spec.layers,
            _TRANSFERS + sum(bit for use, bit in _USAGES.items() if use in uses),
        )
        limits = self._adapter.image_limits(info)
        if not any(limits) or (spec.dim == "cube_array" and not self._has("imageCubeArray")):
            raise UnsupportedError(f"{name} has no {spec.dim} images of the format {spec.format}")
        for side, limit in zip(_SIDES, limits, strict=True):
            if getattr(spec, side) > limit:
                raise UnsupportedError(f"a {spec} is over the limit of {limit} ({side}) on {name}")
        try:
            image = VulkanImage(self._context, info, spec.format.is_depth)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(f"{name} has no room for a {spec} ({error})") from None
        image.spec, image.views = spec, cachetools.LRUCache(_KEPT_VIEWS)
        return image

    def native(self, descriptor: Descriptor) -> Descriptor | _native.View:
        """As a dispatch takes it."""
        if isinstance(descriptor, Sampling):
            return _native.View(self._context, self._sampler(descriptor))
        if isinstance(descriptor, TexelView):
            return _native.View(self._context, descriptor.range, descriptor.format.number)
        if not isinstance(descriptor, ImageView):
            return descriptor
        image: VulkanImage = descriptor.image
        _, _, dim, first_level, levels, sampling = descriptor
        if (key := descriptor[2:]) not in image.views:
            sampler, kind = sampling and self._sampler(sampling), list(DIMS).index(dim)
            image.views[key] = _native.View(
                self._context, sampler, image, kind, first_level, levels
            )
        return image.views[key]

    def _has(self, feature: str) -> bool:
        return feature in self._info.features

    def _sampler(self, sampling: Sampling) -> _native.Sampler:
        sampler, is_integer = sampling
        if sampling not in self._samplers:
            is_optional = ADDRESSES[-1] in sampler.addresses
            if is_optional and not self._has("VK_KHR_sampler_mirror_clamp_to_edge"):
                raise UnsupportedError(f"{self._info.name} lacks the address mode {ADDRESSES[-1]}")
            self._samplers[sampling] = _native.Sampler(
                self._context,
                [FILTERS.index(each) for each in sampler.filters],
                [ADDRESSES.index(each) for each in sampler.addresses],
                COMPARISONS.index(sampler.compare) if sampler.compare else -1,
                sampler.lods,
                2 * BORDERS.index(sampler.border) + is_integer,
                sampler.normalized,
            )
        return self._samplers[sampling]
