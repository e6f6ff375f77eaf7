"""The module built from native/."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, overload

FeatureFlags: TypeAlias = list[tuple[int, list[bool]]]
_Range: TypeAlias = tuple[Buffer, int, int]

def trace_kompute(on: bool, /) -> list[str]:
    """Start or stop noting the functions of Kompute that run. Returns those noted so far."""

class Instance:
    def __init__(self, loader: str, layers: Sequence[str], /) -> None: ...
    def device_count(self) -> int: ...
    def describe(self, index: int, /) -> dict[str, Any]: ...
    def features(self, index: int, wanted: FeatureFlags, /) -> FeatureFlags: ...
    def properties(self, index: int, structure_type: int, count: int, /) -> list[int]: ...
    def matrix_tiles(self, index: int, /) -> list[list[int]]: ...
    def format_features(self, index: int, format: int, /) -> tuple[int, int]: ...
    def image_limits(self, index: int, info: ImageInfo, /) -> list[int]: ...
    def take_messages(self) -> list[str]: ...

class Context:
    def __init__(
        self,
        instance: Instance,
        index: int,
        queue_family: int,
        extensions: Sequence[str],
        features: FeatureFlags,
        has_addresses: bool,
        /,
    ) -> None: ...
    def close(self, idle: bool, /) -> None: ...

class Buffer:
    size: int
    def __init__(
        self, context: Context, size: int, memory_flags: int, dedicated: bool, /
    ) -> None: ...
    def address(self) -> int: ...
    def flush(self, offset: int, size: int, /) -> None: ...
    def invalidate(self, offset: int, size: int, /) -> None: ...
    def release(self) -> None: ...
    def mapped(self) -> memoryview: ...

class ImageInfo:
    def __init__(
        self,
        flags: int,
        type: int,
        format: int,
        extent: Sequence[int],
        levels: int,
        layers: int,
        usage: int,
        /,
    ) -> None: ...

class Image:
    def __init__(self, context: Context, info: ImageInfo, is_depth: bool, /) -> None: ...
    def release(self) -> None: ...

class Sampler:
    def __init__(
        self,
        context: Context,
        filters: Sequence[int],
        addresses: Sequence[int],
        compare: int,  # -1: none
        lods: tuple[float, float],
        border: int,
        normalized: bool,
        /,
    ) -> None: ...

class View:
    @overload
    def __init__(self, context: Context, sampler: Sampler, /) -> None: ...
    @overload
    def __init__(
        self,
        context: Context,
        sampler: Sampler | None,
        image: Image,
        type: int,
        first_level: int,
        levels: int,
        /,
    ) -> None: ...
    @overload
    def __init__(self, context: Context, range: _Range, format: int, /) -> None: ...

class Program:
    has_references: bool
    def __init__(
        self,
        context: Context,
        spirv: bytes,
        entry_point: str,
        slots: Sequence[tuple[int, int, bool]],  # type, count and whether it is written
        push_bytes: int,
        constants: Mapping[int, bytes],
        subgroup_size: int,
        full_subgroups: bool,
        no_bounds_checks: bool,
        cached: bytes,
        capture_statistics: bool,
        /,
    ) -> None: ...
    def cache_data(self) -> bytes: ...
    def statistics(self) -> dict[str, int | float | bool]: ...

class Timer:
    def __init__(self, context: Context, /) -> None: ...
    def ticks(self) -> tuple[int, int]: ...

class Command: ...

class Dispatch(Command):
    def __init__(
        self,
        program: Program,
        descriptors: Sequence[_Range | View],
        push: bytes,
        grid: tuple[int, int, int] | _Range,
        /,
    ) -> None: ...

class Copy(Command):
    def __init__(self, source: _Range, target: _Range, /) -> None: ...

class ImageCopy(Command):
    def __init__(
        self, buffer: Buffer, image: Image, level: int, extent: Sequence[int], to_image: bool, /
    ) -> None: ...

class Transition(Command):
    def __init__(self, image: Image, /) -> None: ...

class Update(Command):
    def __init__(self, buffer: Buffer, offset: int, data: bytes, /) -> None: ...

class Barrier(Command): ...

class Timestamp(Command):
    def __init__(self, timer: Timer, index: int, /) -> None: ...

class CommandList:
    def __init__(self, commands: Sequence[Command], /) -> None: ...
    @property
    def commands(self) -> list[Command]: ...

class Stream:
    def __init__(self, context: Context, batch_size: int, spin: float, /) -> None: ...
    def enqueue(self, commands: CommandList, /) -> int: ...
    def flush(self) -> int: ...
    def wait(self, mark: int, seconds: float, /) -> bool: ...
