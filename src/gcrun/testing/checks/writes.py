"""Remembering, from launch to launch, which bytes of a tensor have never been written."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gcrun.backends.protocol import Buffer
from gcrun.core.dtypes import Array
from gcrun.runtime.memory import Memory
from gcrun.runtime.temporaries import Scratch, Upload
from gcrun.runtime.tensor import GCTensor
from gcrun.shader.compiled import Shader
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.places import (
    Target,
    access_lines,
    main_block,
    number_bytes,
    only_access,
    source_line,
)
from gcrun.testing.checks.reruns import Reruns
from gcrun.testing.checks.sandbox import Sandbox

_POISON = 0xFF


@dataclass(eq=False)
class _Output:
    """Masks over a tensor's bytes: those that launches should fill, and those that they have."""

    expected: Array
    written: Array
    bindings: list[tuple[Shader, Target, int, int]] = field(default_factory=list)

    def finding(self) -> tuple[Shader, Finding] | None:
        missing = self.expected & ~self.written
        if not missing.any():
            return None
        first = int(missing.argmax())
        shader, target, start, size = next(b for b in self.bindings if 0 <= first - b[2] < b[3])
        last = start + size - 1 - int(missing[start : start + size][::-1].argmax())
        name, path, element = target.at(first - start)
        final = target.at(last - start).path
        share = f"{np.count_nonzero(missing)} of {np.count_nonzero(self.expected)} bytes"
        rest = "" if final == path else f"; nor are others up to {final}"
        line = source_line(shader, only_access(shader, target.slot, store=True))
        message = f"{path} is never written{rest} ({share})"
        return shader, Finding("unwritten", shader.name, message, name, element, **line)


@dataclass(eq=False)
class _Entry:
    """Of one memory, which several views may share."""

    size: int
    undefined: Array | None = None
    checksum: int = 0  # of the bytes as last seen; another one means that the host wrote them
    output: _Output | None = None


class WriteTracker:
    def __init__(self) -> None:
        self._entries = weakref.WeakKeyDictionary[Memory, _Entry]()
        self._open: dict[Buffer, tuple[GCTensor, _Entry]] = {}
        self._tensors: Sequence[GCTensor] = ()
        self._outputs: list[_Output] = []

    def begin(self, tensors: Sequence[GCTensor]) -> None:
        """Take up the tensors of some work."""
        self._open, self._tensors = {}, tensors
        for tensor in sorted(tensors, key=lambda each: -each.info.total_size):
            memory = tensor.internal.memory
            if memory is None or memory.buffer in self._open or not tensor.info.total_size:
                continue
            entry = self._entries.get(memory)
            if entry is None or entry.size != tensor.info.total_size:
                entry = self._entries[memory] = _Entry(tensor.info.total_size)
            if memory.fresh:
                entry.undefined = np.ones(tensor.info.total_size, bool)
                tensor.internal.write_storage(np.full(tensor.info.total_size, _POISON, np.uint8))
            elif entry.undefined is not None and entry.checksum != _checksum(tensor):
                entry.undefined = None
                if entry.output:
                    entry.output.written[...] = True
            self._open[memory.buffer] = (tensor, entry)

    def undefined(self) -> dict[Buffer, Array]:
        """A mask over each tensor's bytes. Whatever a binding holds past them is undefined too."""
        return {
            buffer: np.zeros(tensor.info.total_size, bool)
            if entry.undefined is None
            else entry.undefined
            for buffer, (tensor, entry) in self._open.items()
        }

    def scratch(self) -> set[Buffer]:
        return {buffer for buffer, (each, _) in self._open.items() if isinstance(each, Scratch)}

    def note(self, box: Sandbox, reruns: Reruns) -> None:
        """Enter what a launch reads and writes."""
        for buffer, span in box.spans.items():
            if buffer not in self._open:
                continue
            tensor, entry = self._open[buffer]
            # Of an intermediate result, what matters is only whether a gap in it is read.
            is_loaded = any(access_lines(box.shader, a.slot, store=False) for a in span.accesses)
            if entry.output and entry.undefined is not None and is_loaded:
                entry.output.expected[...] = False
            if buffer not in box.outputs:
                continue
            size = tensor.info.total_size
            part = slice(span.start, min(span.start + span.data.size, size))
            untouched = reruns.untouched(buffer)[: part.stop - part.start]
            if isinstance(tensor, Scratch):
                entry.undefined = (
                    np.zeros(size, bool) if entry.undefined is None else entry.undefined
                )
                tainted = reruns.tainted(buffer)[: untouched.size]
                entry.undefined[part] = entry.undefined[part] & untouched | tainted
                continue
            # Narrow values are stored with atomics, which makes their buffer a read one.
            if buffer in box.write_only or (entry.undefined is not None and not is_loaded):
                self._expect(box, buffer, tensor, entry).written[part] |= ~untouched
            if entry.undefined is not None:
                entry.undefined[part] &= untouched

    def _expect(self, box: Sandbox, buffer: Buffer, tensor: GCTensor, entry: _Entry) -> _Output:
        info = tensor.info
        if entry.output is None:
            entry.output = _Output(*np.zeros((2, info.total_size), bool))
        if entry.output not in self._outputs:
            self._outputs.append(entry.output)
        valid = np.zeros(info.total_size, np.uint8)
        for each in self._tensors:
            if each.internal.memory is tensor.internal.memory:
                own = each.info
                shape, strides = (*own.shape, own.element_size), (*own.strides, 1)
                np.ndarray(shape, np.uint8, valid, own.offset, strides)[own.valid_region.slices] = 1
        for access in box.spans[buffer].accesses:
            slot, (_, start, size) = access.slot, access.range
            block, part = main_block(slot), slice(start, start + size)
            for member in block.type.members:
                if member.name in block.written:
                    numbers = (
                        slot.handle is not None or number_bytes(member, size)[: valid[part].size]
                    )
                    entry.output.expected[part] |= numbers & valid[part].view(bool)
            binding = (box.shader, box.target(access), start, size)
            if slot.writable and binding not in entry.output.bindings:
                entry.output.bindings.append(binding)
        return entry.output

    def end(self) -> list[tuple[Shader, Finding]]:
        """Put the work's tensors down. An array that was passed in gets no further launch."""
        due = []
        for tensor, entry in self._open.values():
            if entry.undefined is not None and not entry.undefined.any():
                entry.undefined = None
            if entry.undefined is not None:
                entry.checksum = _checksum(tensor)
            if entry.output in self._outputs and entry.output is not None:
                finding = entry.output.finding()
                if finding is None or isinstance(tensor, Upload):
                    self._outputs.remove(entry.output)
                    due += [finding] if finding else []
        self._open, self._tensors = {}, ()
        return due

    def unwritten(self) -> Iterator[tuple[Shader, Finding]]:
        """Gaps in tensors that no launch has filled."""
        return filter(None, map(_Output.finding, self._outputs))


def _checksum(tensor: GCTensor) -> int:
    return zlib.crc32(tensor.internal.read_storage().data)
