"""Launches, from a sized program to work that is ready to submit, and the hook that sees them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gcrun.backends.protocol import Binding, Command, Commands, Program

if TYPE_CHECKING:
    from gcrun.runtime.device import Device
    from gcrun.runtime.tensor import GCTensor
    from gcrun.shader.compiler import Shader


@dataclass(eq=False, slots=True)
class Dispatch:
    """All of a launch but its buffers, already checked against the device."""

    shader: Shader
    constants: Mapping[str, bool | int | float]
    subgroup_size: int | None
    program: Program
    groups: tuple[int, int, int]
    push: bytes
    is_auxiliary: bool = False  # gcrun's own preparation for the launch that follows

    def changed(self, groups: tuple[int, int, int], push: bytes) -> Dispatch:
        return Dispatch(self.shader, self.constants, self.subgroup_size, self.program, groups, push)


class Launch(NamedTuple):
    """`bindings` follow the shader's slots."""

    dispatch: Dispatch
    bindings: tuple[Binding, ...]
    command: Command


class Work(NamedTuple):
    """Launches and the backend's list of them. It does not keep their memory out of the pool."""

    launches: tuple[Launch, ...]
    commands: Commands


@dataclass(eq=False)
class Setup:
    """Work that happens once: where it first comes up in the order of work, recorded or not."""

    work: Work | None  # None once it has been queued
    tensors: Sequence[GCTensor]

    def finish(self) -> None:
        self.work, self.tensors = None, ()


def make_work(device: Device, calls: Sequence[tuple[Dispatch, Sequence[Binding]]]) -> Work:
    """Bind each dispatch to its buffers. Those with an empty grid are dropped."""
    launches, commands = [], []
    with device.internal.driver as backend:
        for dispatch, bindings in calls:
            if 0 not in dispatch.groups:
                command = backend.dispatch(
                    dispatch.program, bindings, dispatch.push, dispatch.groups
                )
                commands.append(command)
                launches.append(Launch(dispatch, tuple(bindings), command))
        return Work(tuple(launches), backend.commands(commands))


# While set, the hook gets all work in place of the device, with the tensors that the work uses.
# It passes the work on with `device.internal.submit`.
Hook: TypeAlias = Callable[["Device", Work, Sequence["GCTensor"]], None]
hook: ContextVar[Hook | None] = ContextVar("gcrun hook", default=None)
