"""The backend protocol on one GLES context."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gcrun.backends.gles import api, buffers, egl, extensions, formats, samplers, timing
from gcrun.backends.gles.buffers import Buffer
from gcrun.backends.gles.encoder import Command, Encoder, GlesDispatch, Release, Write
from gcrun.backends.gles.fences import Fences
from gcrun.backends.gles.gl import Call, new_name
from gcrun.backends.gles.images import Image, Images, needs_own_texture
from gcrun.backends.gles.lengths import with_measured_buffers_read
from gcrun.backends.gles.program import GlesProgram
from gcrun.backends.gles.readback import ImageReader
from gcrun.backends.gles.shared_bounds import with_bounded_indices
from gcrun.backends.gles.source import driver_source
from gcrun.backends.gles.thread import Abandoned, DriverThread
from gcrun.backends.info import DeviceInfo
from gcrun.backends.protocol import (
    Binding,
    Descriptor,
    Grid,
    ImageView,
    buffer_accesses,
    descriptors,
)
from gcrun.backends.statistics import Statistics
from gcrun.core.dtypes import Array
from gcrun.core.errors import DeviceLostError, GCError, UnsupportedError
from gcrun.core.formats import Format, FormatUse
from gcrun.core.images import ImageSpec
from gcrun.spirv.slots import Slot, SlotKind

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

T = TypeVar("T")

_BATCH = 128  # commands that gather before the driver's thread is woken for them
_SMALL_WRITE = 1 << 16  # bytes up to which a write is copied and joins the batch
_TIMER_ATTEMPTS = 5


class GlesBackend:
    """Public methods run on the caller's thread, and hand the driver's work to `_run`."""

    def __init__(self, info: DeviceInfo, display: egl.Display) -> None:
        self.info = info
        self._pending: deque[Command] = deque()
        self._dropped_programs: deque[int] = deque()
        self._failure: DeviceLostError | None = None
        self._closed = False
        self._context: egl.Context | None = None
        self._thread = DriverThread()
        try:
            self._thread.call(lambda: self._open(display), timed=False)
        except BaseException:
            self.close()
            raise

    def allocate(self, size: int) -> Buffer:
        return self._run(lambda: self._memory.allocate(max(size, 1)))

    def allocate_image(self, spec: ImageSpec) -> Image:
        return self._run(lambda: self._images.allocate(spec))

    def format_uses(self, format: Format) -> FormatUse:
        return formats.format_uses(self.info, format)

    def address(self, buffer: Buffer) -> int:
        raise UnsupportedError("GLES has no buffer references; use a Vulkan device")

    def release(self, buffer: Buffer | Image) -> None:
        self._pending.append(Release(buffer))
        if buffer.size > _SMALL_WRITE or len(self._pending) >= _BATCH:
            self._run(self._gl.Flush)

    def write(self, buffer: Buffer | Image, offset: int, data: Array) -> None:
        if isinstance(buffer, Image):
            self._run(lambda: self._images.write(buffer, offset, np.ascontiguousarray(data)))
        elif data.size <= _SMALL_WRITE:
            self.submit((Write(buffer, offset, data.tobytes()),))
        else:
            dense = np.ascontiguousarray(data)
            self._run(lambda: self._memory.write(buffer, offset, dense))

    def read(self, buffer: Buffer | Image, offset: int, out: Array) -> None:
        if not out.size:
            return
        dense = out if out.flags.c_contiguous else np.empty(out.size, np.uint8)
        if isinstance(buffer, Image):
            self._run(lambda: self._reader.read(buffer, offset, dense))
        else:
            self._run(lambda: self._memory.read(buffer, offset, dense))
        if dense is not out:
            out[:] = dense

    def program(
        self, shader: Shader, constants: Constants, subgroup_size: int | None
    ) -> GlesProgram:
        if subgroup_size is not None:
            raise UnsupportedError("GLES cannot choose a subgroup size; use a Vulkan device")
        source = driver_source(shader, constants)
        is_guarded = not (self.info.is_gpu or shader.stays_in_bounds)
        if is_guarded and (shared := shader.interface.shared_types(constants)):
            source = source._replace(text=with_bounded_indices(source.text, shared))
        if self.info.vendor == "nvidia":
            source = source._replace(text=with_measured_buffers_read(source.text, source.interface))
        return self._run(lambda: GlesProgram(self._gl, shader, source, self._dropped_programs))

    def statistics(self, program: GlesProgram) -> Statistics:
        return {}

    def dispatch(
        self, program: GlesProgram, bindings: Sequence[Binding], push: bytes, groups: Grid
    ) -> Command:
        readers = program.readers
        for each in buffer_accesses(program.slots, bindings) if program.has_uniform_blocks else ():
            if each.slot.kind is SlotKind.UNIFORM:
                readers |= api.UNIFORM_BARRIER_BIT
        given: Any = bindings
        if not program.has_only_plain_blocks:
            given = []
            for slot, binding in zip(program.slots, bindings, strict=True):
                checked = [self._checked(slot, each) for each in descriptors(binding)]
                given += checked if slot.is_bound else [None] * slot.count
        given = (*given, push) if program.has_push else tuple(given)
        return GlesDispatch(program, given, groups, readers)

    def commands(self, commands: Sequence[Command]) -> tuple[Command, ...]:
        return tuple(commands)

    def submit(self, commands: tuple[Command, ...]) -> None:
        self._pending.extend(commands)
        if len(self._pending) >= _BATCH:
            self._run(self._gl.Flush)

    def time(self, commands: tuple[Command, ...], repeats: int) -> float:
        for _ in range(_TIMER_ATTEMPTS):
            seconds = self._run(lambda: self._time(commands, repeats))
            if seconds is not None:
                return seconds
        raise GCError(f"the clock of {self.info.name} keeps changing pace, so it cannot time this")

    def sync(self) -> None:
        self._run(self._fences.finish)

    def messages(self) -> list[str]:
        return []

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._thread.close(self._destroy)

    def _checked(self, slot: Slot, view: Descriptor) -> Descriptor:
        if isinstance(view, ImageView):
            lacks = [*samplers.lacking(view.sampling.sampler, self.info)] if view.sampling else []
            if needs_own_texture(view, is_storage=view.sampling is None) and not any(
                extensions.has(self.info, each) for each in ("texture_view", "copy_image")
            ):
                lacks.append(f"GL_OES_copy_image, to take a {view.spec} in part or as another kind")
            if lacks:
                raise UnsupportedError(f"{slot.name!r} needs {lacks[0]}; {self.info.id} lacks that")
        return view

    def _run(self, action: Callable[[], T]) -> T:
        """Issue the pending commands and then run `action`, on the driver's thread."""
        if self._closed:
            raise GCError(f"{self.info.id} is closed")

        def job() -> T:
            if self._failure:  # perhaps met by a job that nobody was waiting for any more
                raise self._failure
            try:
                self._issue_pending()
                self._thread.checkpoint()
                result = action()
                self._gl.check()
            except DeviceLostError as error:
                self._failure = error
                raise
            return result

        return self._thread.call(job)

    # The rest runs on the driver's thread.

    def _open(self, display: egl.Display) -> None:
        # Bounds checks would slow a GPU. On a software driver they guard this process's memory.
        self._context = egl.Context(display, robust=not self.info.is_gpu)
        gl = self._gl = self._context.gl
        self._fences = Fences(gl, self.info, self._thread.checkpoint)
        staged = self.info.is_gpu and "GL_EXT_buffer_storage" in self.info.features
        self._memory = (buffers.Staged if staged else buffers.Mapped)(gl, self._fences)
        self._stream = new_name(gl.GenBuffers)
        extensions.load_functions(gl, self.info)
        self._images, self._reader = Images(gl, self.info), ImageReader(gl, self._memory)
        self._samplers = samplers.Samplers(gl)
        if display.egl.is_desktop:
            gl.Enable(api.TEXTURE_CUBE_MAP_SEAMLESS)  # as GLES always is
        gl.check()

    def _destroy(self) -> None:
        self._pending.clear()
        if self._context:
            self._context.close()

    def _encoder(self) -> Encoder:
        alignment = self.info.limits.binding_alignment
        return Encoder(self._gl, self._stream, alignment, self._images, self._samplers)

    def _make(self, calls: Sequence[Call]) -> None:
        for function, arguments in calls:
            if self._closed:
                raise Abandoned
            function(*arguments)

    def _issue_pending(self) -> None:
        while self._dropped_programs:
            self._gl.DeleteProgram(self._dropped_programs.popleft())
        if self._pending:
            batch = [self._pending.popleft() for _ in range(len(self._pending))]
            encoder = self._encoder()
            calls = encoder.encode(batch) + encoder.finish()
            encoder.upload()
            self._make(calls)
            self._gl.check()

    def _time(self, commands: Sequence[Command], repeats: int) -> float | None:
        """Seconds, or None if the device's clock was disturbed."""
        encoder = self._encoder()
        first, again, last = encoder.encode(commands), encoder.encode(commands), encoder.finish()
        encoder.upload()

        def repeat() -> None:
            try:
                self._make(first)
                for _ in range(repeats - 1):
                    self._thread.checkpoint()
                    self._make(again)
            finally:
                self._make(last)

        if self.info.is_gpu:
            return timing.by_query(self._gl, self._fences, repeat)
        return timing.by_host_clock(self._fences, repeat)
