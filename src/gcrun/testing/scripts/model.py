"""What a script says, whatever its syntax."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gcrun.core.errors import GCError
from gcrun.core.formats import Format
from gcrun.core.images import ImageSpec, Sampler
from gcrun.spirv.slots import SlotKind
from gcrun.testing.scripts.requirements import Requirement
from gcrun.testing.scripts.values import Element, Values

MAX_BUFFER_BYTES = 2**30  # of all buffers together


class ScriptShader(NamedTuple):
    """`line` lines of the script come before the text."""

    language: Literal["glsl", "hlsl", "assembly", "binary"]
    body: str | bytes
    line: int = 0
    version: tuple[int, int] | None = None  # of SPIR-V, where the script says
    file: str = ""  # the one of the script's `files` that holds it


class ShaderChoice(NamedTuple):
    """All that a pipeline's SPIR-V is built from."""

    shader: ScriptShader
    entry_point: str | None
    passes: tuple[str, ...]


class Place(NamedTuple):
    """GLES numbers each kind of descriptor apart, and so do scripts."""

    kind: SlotKind
    set: int
    binding: int


class Descriptor(NamedTuple):
    """A buffer from a byte or a mip level on, a sampler, or both."""

    buffer: str = ""
    offset: int = 0
    size: int | None = None
    level: int = 0
    sampler: Sampler | None = None


@dataclass(eq=False)
class Pipeline:
    line: int
    shader: ScriptShader | None = None
    entry_point: str | None = None
    constants: dict[int, np.generic] = field(default_factory=dict)  # by id
    passes: Sequence[str] = ()  # of spirv-opt
    subgroup_size: int | Literal["MIN", "MAX"] | None = None
    full_subgroups: bool = False
    bindings: dict[Place, Sequence[Descriptor]] = field(default_factory=dict)
    push: str | None = None  # a buffer

    @property
    def choice(self) -> ShaderChoice:
        assert self.shader is not None
        return ShaderChoice(self.shader, self.entry_point, tuple(self.passes))


class ProbeTolerance(NamedTuple):
    """How far apart equal numbers may be, for each component of a vector."""

    amounts: tuple[float, ...] = (0.0,) * 4
    percent: tuple[bool, ...] = (False,) * 4
    for_integers: bool = False
    nan_is_equal: bool = False


class WriteValues(NamedTuple):
    line: int
    buffer: str
    values: Values


class WriteSeries(NamedTuple):
    """The sums are made in the type of `start`."""

    line: int
    buffer: str
    element: Element
    length: int
    start: np.number[Any]
    step: np.number[Any]


class Copy(NamedTuple):
    line: int
    source: str
    target: str
    size: int


class Compute(NamedTuple):
    line: int
    pipeline: Pipeline
    groups: tuple[int, int, int]


class ScriptProbe(NamedTuple):
    line: int
    buffer: str
    values: Values
    comparison: str
    tolerance: ProbeTolerance


class ColourProbe(NamedTuple):
    """A rectangle of an image has one colour, of three or four channels from 0 to 1."""

    line: int
    buffer: str
    image: ImageSpec
    rows: slice
    columns: slice
    colour: tuple[float, ...]
    tolerance: ProbeTolerance


class BufferComparison(NamedTuple):
    line: int
    buffer: str
    other: str
    element: Element
    length: int
    measure: Literal["bytes", "rmse", "histograms"]
    tolerance: float = 0.0


Expectation: TypeAlias = ScriptProbe | ColourProbe | BufferComparison
Command: TypeAlias = WriteValues | WriteSeries | Copy | Compute | Expectation


class Repeat(NamedTuple):
    times: int
    commands: Sequence[Command]


@dataclass
class Script:
    """A parser fills it in, and then calls `check`. `name` is its path.

    A buffer is bytes with a name. An image is a buffer that also has an entry in `images`.
    """

    name: str
    requirements: list[Requirement] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # that shaders may include
    pipelines: list[Pipeline] = field(default_factory=list)
    commands: list[Command | Repeat] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    formats: dict[str, Format] = field(default_factory=dict)
    images: dict[str, ImageSpec] = field(default_factory=dict)
    _total: int = 0

    def grow(self, buffer: str, size: int) -> None:
        """Give a buffer at least `size` bytes."""
        before = self.sizes.get(buffer, 0)
        self.sizes[buffer] = max(size, before)
        self._total += self.sizes[buffer] - before
        if self._total > MAX_BUFFER_BYTES:
            raise GCError(
                f"a script's buffers may hold {MAX_BUFFER_BYTES} bytes in all, not {self._total}"
            )

    def steps(self, *, repeating: bool = True) -> Iterator[Command]:
        for command in self.commands:
            if not isinstance(command, Repeat):
                yield command
                continue
            for _ in range(command.times if repeating else 1):
                yield from command.commands

    def check(self) -> None:
        """Refuse a probe of bytes that are not there."""
        for probe in self.steps(repeating=False):
            if not isinstance(probe, ScriptProbe):
                continue
            with self.at_line(probe.line):
                if probe.buffer not in self.sizes:
                    raise GCError(f"no command gives {probe.buffer} a size or data")
                if probe.values.end > self.sizes[probe.buffer]:
                    raise GCError(
                        f"the probe ends at byte {probe.values.end}, past the "
                        f"{self.sizes[probe.buffer]} bytes of {probe.buffer}"
                    )

    @contextlib.contextmanager
    def at_line(self, line: int) -> Iterator[None]:
        """Put the place before the message of a refusal."""
        try:
            yield
        except GCError as error:
            raise placed(error, self.name, line) from error


def placed(error: GCError, name: str, line: int) -> GCError:
    return type(error)(f"{name}:{line}: {error}")
