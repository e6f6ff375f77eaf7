"""The checks that need only the device itself: they run a launch several times and compare.

Bytes that should not matter, the guards around each buffer and memory that nobody has written,
hold zeros in one run and ones in another. All ones is a NaN in every float type.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from gcrun.backends.protocol import Buffer, BufferAccess
from gcrun.core.dtypes import Array
from gcrun.testing.checks.copies import RunResult, differences, run_on_copies
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.places import only_access, source_line
from gcrun.testing.checks.sandbox import Sandbox

_REPEATS = 2


class Reruns:
    """What lands in a `scratch` buffer is no result: it is judged when it is read again.

    `written` marks the bytes that the launch stores, in the buffers for which that is known.
    """

    def __init__(
        self, box: Sandbox, scratch: Collection[Buffer], written: Mapping[Buffer, Array]
    ) -> None:
        self._written = written
        self._box = box
        self._scratch = scratch

    @cached_property
    def _zeros(self) -> RunResult:
        return run_on_copies(self._box, guarded=())

    @cached_property
    def _ones(self) -> RunResult:
        return run_on_copies(self._box, poisoned=self._box.spans, guarded=self._box.spans)

    @cached_property
    def _unsteady(self) -> dict[Buffer, Array]:
        """Bytes that differ between identical runs."""
        for _ in range(_REPEATS):
            if changed := differences(self._zeros, run_on_copies(self._box, guarded=())):
                return changed
        return {}

    def untouched(self, buffer: Buffer) -> Array:
        """The unknown bytes of an output's span that the launch leaves as they were."""
        return ~self._written[buffer] if buffer in self._written else self._kept(self._ones, buffer)

    def tainted(self, buffer: Buffer) -> Array:
        """The bytes of an output's span that the launch computes from unknown ones."""
        result: Array = self._zeros.spans[buffer] != self._ones.spans[buffer]
        return result & ~self.untouched(buffer)

    def _kept(self, poisoned: RunResult, buffer: Buffer) -> Array:
        clean, dirty = self._box.filling(buffer, False), self._box.filling(buffer, True)
        kept = (self._zeros.spans[buffer] == clean) & (poisoned.spans[buffer] == dirty)
        result: Array = kept & self._box.unknown(buffer)
        return result

    def _changed(self, run: RunResult, poisoned: Collection[Buffer]) -> tuple[Buffer, int] | None:
        """The first result that differs from the run with zeros."""
        for buffer, mask in differences(self._zeros, run).items():
            if buffer in poisoned:
                mask &= ~self._kept(run, buffer)
            if mask.any() and buffer not in self._scratch:
                return buffer, int(mask.argmax())
        return None

    def _finding(
        self, check: str, message: str, access: BufferAccess, offset: int, *, store: bool
    ) -> Finding:
        """`message` has a {} for the element at `offset` of the access."""
        shader, slot = self._box.shader, access.slot
        name, path, element = self._box.target(access).at(offset)
        line = source_line(shader, only_access(shader, slot, store=store))
        return Finding(check, shader.name, message.replace("{}", path), name, element, **line)

    def strays(self) -> Iterator[Finding]:
        yield from self._stray_writes()
        yield from self._stray_reads()

    def _stray_writes(self) -> Iterator[Finding]:
        for buffer in self._box.outputs:
            (low0, high0), (low1, high1) = self._zeros.guards[buffer], self._ones.guards[buffer]
            low, high = (low0 != 0) | (low1 != 0xFF), (high0 != 0) | (high1 != 0xFF)
            size = self._box.spans[buffer].data.size
            for at in (np.flatnonzero(low)[-1:] - low.size, np.flatnonzero(high)[:1] + size):
                if at.size:
                    access, offset = self._box.locate(buffer, int(at[0]))
                    message = f"writes {{}} out of bounds: the buffer has {access.range.size} bytes"
                    yield self._finding("bounds", message, access, offset, store=True)

    def _is_disturbed(self) -> bool:
        return self._changed(self._ones, self._box.spans) is not None and not self._unsteady

    def _stray_reads(self) -> Iterator[Finding]:
        box = self._box
        for buffer, span in box.spans.items() if self._is_disturbed() else ():
            readers = [each for each in span.accesses if each.slot.readable and span.guard_bytes]
            if readers and (changed := self._changed(run_on_copies(box, guarded=[buffer]), ())):
                slot, shader = readers[0].slot, box.shader
                name = box.target(readers[0]).at(span.data.size).name
                message = (
                    f"reads {name} out of bounds: {box.path_to(*changed)} depends on what lies "
                    "beside that buffer"
                )
                line = source_line(shader, only_access(shader, slot, store=False))
                yield Finding("bounds", shader.name, message, name, **line)

    def uninitialized(self, give_up: Callable[[str, str], None]) -> Iterator[Finding]:
        """`give_up` hears if results change with the poison, but also by themselves."""
        box = self._box
        suspects = {
            buffer: span
            for buffer, span in box.spans.items()
            if buffer not in box.write_only and span.undefined.any()
        }
        for buffer, span in suspects.items() if suspects and self._is_disturbed() else ():
            if changed := self._changed(
                run_on_copies(box, poisoned=[buffer], guarded=()), [buffer]
            ):
                is_own = changed[0] == buffer and span.undefined[changed[1]]
                access, offset = box.locate(
                    buffer, changed[1] if is_own else int(span.undefined.argmax())
                )
                result = box.path_to(*changed)
                message = f"{result} depends on memory that nobody initialized, from {{}} on"
                yield self._finding("uninitialized", message, access, offset, store=False)
        if suspects and self._changed(self._ones, box.spans) and self._unsteady:
            give_up("uninitialized", f"the results of {box.shader.name} vary by themselves")

    def repeatable(self) -> Iterator[Finding]:
        for buffer, mask in self._unsteady.items():
            access, offset = self._box.locate(buffer, int(mask.argmax()))
            count = np.count_nonzero(mask)
            message = f"{{}} differs between runs on the same input ({count} bytes differ)"
            yield self._finding("repeatable", message, access, offset, store=True)
