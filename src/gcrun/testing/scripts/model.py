"""What a script says, whatever its syntax."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gcrun.core.errors import GCError
from gcrun.testing.scripts.values import Values

MAX_BUFFER_BYTES = 2**30  # of all buffers together


class Requirement(NamedTuple):
    """What the device must have. `text` is how the script put it."""

    line: int
    text: str
    feature: str | None = None
    vulkan: tuple[int, int] | None = None
    matrix: Mapping[str, str] | None = None  # sizes and GLSL types of a cooperative matrix product


class ScriptShader(NamedTuple):
    """Text keeps the line numbers that it has in the script."""

    language: Literal["glsl", "assembly", "binary"]
    body: str | bytes


class BufferName(NamedTuple):
    kind: str  # ssbo, ubo or push
    set: int = 0
    binding: int = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.set}:{self.binding}"


class ProbeTolerance(NamedTuple):
    """What `~=` lets pass, for each component of a vector."""

    amounts: tuple[float, ...] = (0.01,) * 4
    percent: tuple[bool, ...] = (False,) * 4


class WriteValues(NamedTuple):
    line: int
    buffer: BufferName
    values: Values


class Compute(NamedTuple):
    line: int
    groups: tuple[int, int, int]
    entry_point: str | None


class ScriptProbe(NamedTuple):
    line: int
    buffer: BufferName
    values: Values
    comparison: str
    tolerance: ProbeTolerance


PUSH = BufferName("push")


@dataclass
class Script:
    """A parser fills it in, and then calls `check`. `name` is its path."""

    name: str
    requirements: list[Requirement] = field(default_factory=list)
    subgroup_size: int | None = None
    shader: ScriptShader | None = None
    commands: list[WriteValues | Compute | ScriptProbe] = field(default_factory=list)
    sizes: dict[BufferName, int] = field(default_factory=dict)
    _total: int = 0

    def grow(self, buffer: BufferName, size: int) -> None:
        """Give a buffer at least `size` bytes."""
        before = self.sizes.get(buffer, 0)
        self.sizes[buffer] = max(size, before)
        self._total += self.sizes[buffer] - before
        if self._total > MAX_BUFFER_BYTES:
            raise GCError(
                f"a script's buffers may hold {MAX_BUFFER_BYTES} bytes in all, not {self._total}"
            )

    def check(self) -> None:
        """Refuse a command that no device could carry out."""
        for command in self.commands:
            with self.at_line(command.line):
                if isinstance(command, Compute) and self.shader is None:
                    raise GCError("there is no [compute shader] section to run")
                if not isinstance(command, ScriptProbe):
                    continue
                if command.buffer not in self.sizes:
                    raise GCError(f"no command gives {command.buffer} a size or data")
                if command.values.end > self.sizes[command.buffer]:
                    raise GCError(
                        f"the probe ends at byte {command.values.end}, past the "
                        f"{self.sizes[command.buffer]} bytes of {command.buffer}"
                    )

    @contextlib.contextmanager
    def at_line(self, line: int) -> Iterator[None]:
        """Put the place before the message of a refusal."""
        try:
            yield
        except GCError as error:
            raise type(error)(f"{self.name}:{line}: {error}") from error
