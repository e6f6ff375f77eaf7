"""The backend protocol on one Vulkan device."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import Binding, Grid, GridBuffer, descriptors
from gcrun.backends.statistics import Statistics
from gcrun.backends.vulkan import _native
from gcrun.backends.vulkan.adapter import Adapter, MemoryFlag
from gcrun.backends.vulkan.addresses import AddressTable
from gcrun.backends.vulkan.discovery import adapters
from gcrun.backends.vulkan.images import Images, VulkanImage
from gcrun.backends.vulkan.programs import Programs, VulkanProgram
from gcrun.backends.vulkan.transfer import Staging, read_mapped, write_mapped
from gcrun.backends.vulkan.uniforms import UniformRange, Uniforms
from gcrun.backends.waiting import CLOSE_TIMEOUT, SLICE, wait_until
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, OutOfMemoryError
from gcrun.core.formats import Format, FormatUse
from gcrun.core.images import ImageSpec
from gcrun.instrument.addresses import with_address_table
from gcrun.instrument.image_indexes import with_bounded_image_indexes

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

_BATCH_COMMANDS = 64
_MAX_RUNNING = 4  # submits that the host may be ahead of the device
_SPIN_SECONDS = 0.002  # waking from a driver's sleep costs more than a small dispatch
_UPDATE_BYTES = 65536
_COHERENT = MemoryFlag.HOST_VISIBLE | MemoryFlag.HOST_COHERENT
# The host reads uncached memory very slowly, so cached memory comes first even if not coherent.
# An old loader causes the first by itself, when the driver has functions that it lacks. The layer
# gives the second, whatever the barriers, for a buffer to which it sees no access in the shader:
# one that is only asked for its length, or is reached by variable pointers or OpCopyMemory.
_FALSE_ALARM = re.compile(
    r"WARNING-vkGetDeviceProcAddr|SYNC-HAZARD.* to VkBuffer .*but layout transition does", re.S
)
_CACHED = (_COHERENT | MemoryFlag.HOST_CACHED, MemoryFlag.HOST_VISIBLE | MemoryFlag.HOST_CACHED)


class _DispatchWithUniforms(_native.Dispatch):
    """A stream keeps its commands until they have run, and so the uniform ranges that they hold."""

    __slots__ = ("uniforms",)
    uniforms: list[UniformRange]


def open_device(index: int, *, validation: str | None = None) -> VulkanBackend:
    """`validation`, else $GCRUN_VALIDATION, loads the Khronos layer in one of its modes."""
    asked = os.environ.get("GCRUN_VALIDATION") or None
    if asked not in (None, "standard"):
        raise GCError(
            f"GCRUN_VALIDATION can only be standard, not {asked!r}. The layer's GPU-assisted mode "
            "is one of the shader checks: use --check or --gc-check"
        )
    adapter = adapters(validation or asked)[index]
    return VulkanBackend(adapter, adapter.info(index))


class VulkanBackend:
    def __init__(self, adapter: Adapter, info: DeviceInfo) -> None:
        self.info = info
        self._adapter = adapter
        self._context = adapter.open()
        self._stream = _native.Stream(self._context, _BATCH_COMMANDS, _SPIN_SECONDS * info.is_gpu)
        self._timer = _native.Timer(self._context) if info.has_timer else None
        self._programs = Programs(adapter, self._context, info)
        self._images = Images(adapter, self._context, info)
        self._memory = MemoryFlag.DEVICE_LOCAL
        self._staging: Staging | None = None
        self._addresses: AddressTable | None = None
        shared = adapter.first_memory(*(self._memory | cached for cached in _CACHED))
        if shared and info.kind != "discrete":
            self._memory = shared
        elif host := adapter.first_memory(*_CACHED, _COHERENT):  # one that only compiles has none
            self._staging = Staging(
                self._stream, lambda size: _native.Buffer(self._context, size, host, True)
            )
        near = adapter.first_memory(MemoryFlag.DEVICE_LOCAL | _COHERENT) or _COHERENT
        self._uniforms = Uniforms(lambda size: _native.Buffer(self._context, size, near, False))

    def messages(self) -> list[str]:
        messages = self._adapter.instance.take_messages()
        return [each for each in messages if not _FALSE_ALARM.match(each)]

    def allocate(self, size: int) -> _native.Buffer:
        try:
            dedicated = size >= self._adapter.dedicated_bytes
            return _native.Buffer(self._context, size, self._memory, dedicated)
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"{self.info.name} is out of memory: it has no room for {size:,} more bytes. "
                f"Free some tensors ({error})"
            ) from None

    def allocate_image(self, spec: ImageSpec) -> VulkanImage:
        image = self._images.create(spec)
        self.submit(_native.CommandList([_native.Transition(image)]))
        return image

    def format_uses(self, format: Format) -> FormatUse:
        return self._adapter.format_uses(format)

    def address(self, buffer: _native.Buffer) -> int:
        return buffer.address() if self.info.is_gpu else self._address_table().address(buffer)

    def _address_table(self) -> AddressTable:
        self._addresses = self._addresses or AddressTable(self)
        return self._addresses

    def release(self, buffer: _native.Buffer | VulkanImage) -> None:
        if self._addresses and isinstance(buffer, _native.Buffer):
            self._addresses.forget(buffer)
        self.sync()
        buffer.release()

    def write(self, buffer: _native.Buffer | VulkanImage, offset: int, data: Array) -> None:
        if isinstance(buffer, VulkanImage):
            for level, part in buffer.spec.levels_in(offset, data.size):
                self.write(texels := self.allocate(data[part].size), 0, data[part])
                self.submit(buffer.copy(level, texels, to_image=True))
        elif data.size <= _UPDATE_BYTES and not (offset | data.size) % 4:
            self.submit(_native.CommandList([_native.Update(buffer, offset, data.tobytes())]))
        elif self._staging:
            self._staging.write(buffer, offset, data)
        else:
            self.sync()
            write_mapped(buffer, offset, data)

    def read(self, buffer: _native.Buffer | VulkanImage, offset: int, out: Array) -> None:
        if isinstance(buffer, VulkanImage):
            for level, part in buffer.spec.levels_in(offset, out.size):
                texels = self.allocate(out[part].size)
                self.submit(buffer.copy(level, texels, to_image=False))
                self.read(texels, 0, out[part])
        elif self._staging:
            self._staging.read(buffer, offset, out)
        else:
            self.sync()
            read_mapped(buffer, offset, out)

    def program(
        self, shader: Shader, constants: Constants, subgroup_size: int | None
    ) -> VulkanProgram:
        has_image_lists = any(slot.handle and slot.is_array for slot in shader.interface.slots)
        if has_image_lists and not self.info.is_gpu:
            shader = with_bounded_image_indexes(shader)
        if shader.interface.references and not self.info.is_gpu:
            shader = with_address_table(shader, shader.interface.evaluator(constants))
        return self._programs.build(shader, constants, subgroup_size)

    def statistics(self, program: VulkanProgram) -> Statistics:
        return self._programs.statistics(program)

    def dispatch(
        self, program: VulkanProgram, bindings: Sequence[Binding], push: bytes, groups: Grid
    ) -> _native.Command:
        """The command notes each range with its slot's access, and gets its barriers from that."""
        grid = groups.range if isinstance(groups, GridBuffer) else groups
        given: Any = bindings
        by_value = program.uniform_slots
        if not program.takes_only_ranges:
            lists = [descriptors(binding) for binding in bindings]
            if program.has_references and not self.info.is_gpu:
                lists.append([self._address_table().range])
            program = self._programs.with_counts(program, tuple(map(len, lists)))
            given = [self._images.native(each) for elements in lists for each in elements]
            by_value = [at for at, each in enumerate(given) if isinstance(each, bytes)]
        if not by_value:
            return _native.Dispatch(program, given, push, grid)
        given, uniforms = [*given], []
        for at in by_value:
            if isinstance(given[at], bytes):
                uniforms.append(self._uniforms.write(given[at]))
                given[at] = uniforms[-1].range
        command = _DispatchWithUniforms(program, given, push, grid)
        command.uniforms = uniforms
        return command

    commands = _native.CommandList

    def submit(self, commands: _native.CommandList) -> None:
        if self._stream.enqueue(commands) > _MAX_RUNNING:
            wait_until(functools.partial(self._stream.wait, self._stream.flush() - _MAX_RUNNING))

    def time(self, commands: _native.CommandList, repeats: int) -> float:
        assert self._timer is not None
        start, stop = (_native.Timestamp(self._timer, index) for index in (0, 1))
        body = [*commands.commands, _native.Barrier()] * repeats
        self._stream.flush()
        self.submit(_native.CommandList([start, *body, stop]))
        self.sync()
        first, last = self._timer.ticks()
        return (last - first) % (1 << self._adapter.timestamp_bits) * self._adapter.tick_seconds

    def sync(self) -> None:
        mark = self._stream.flush()
        if not self._stream.wait(mark, SLICE):
            wait_until(functools.partial(self._stream.wait, mark))

    def close(self) -> None:
        try:
            idle = self._stream.wait(self._stream.flush(), CLOSE_TIMEOUT)
        except GCError:
            idle = False
        self._context.close(idle)
