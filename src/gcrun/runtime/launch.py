"""Launches, from a sized program to work that is ready to submit, and the hook that sees them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gcrun.backends.protocol import (
    NO_SLOT,
    Binding,
    BufferAccess,
    Command,
    Commands,
    Grid,
    GridBuffer,
    GridSize,
    Program,
    Range,
    buffer_accesses,
)
from gcrun.spirv.slots import outside_slot

if TYPE_CHECKING:
    from gcrun.runtime.device import Device
    from gcrun.runtime.tensor import GCTensor
    from gcrun.shader.compiled import Shader
    from gcrun.spirv.evaluate import Constants

_GRID = outside_slot("the grid", is_written=False)


@dataclass(eq=False, slots=True)
class Dispatch:
    """All of a launch but its buffers, already checked against the device."""

    shader: Shader
    constants: Constants
    subgroup_size: int | None
    program: Program
    groups: Grid
    push: bytes
    is_auxiliary: bool = False  # gcrun's own preparation for the launch that follows
    silent: Dispatch | None = None  # if it prints: the user's own shader, with no record buffer
    reachable: tuple[Range, ...] = ()  # what its buffer references may lead to

    def changed(self, groups: tuple[int, int, int] | Grid, push: bytes) -> Dispatch:
        grid = groups if isinstance(groups, (GridSize, GridBuffer)) else GridSize(*groups)
        return Dispatch(self.shader, self.constants, self.subgroup_size, self.program, grid, push)


class Launch(NamedTuple):
    """`bindings` follow the shader's slots."""

    dispatch: Dispatch
    bindings: tuple[Binding, ...]
    command: Command

    @property
    def accesses(self) -> list[BufferAccess]:
        """What it reads and writes. Most launches are never asked, so it is not made ahead."""
        dispatch, interface = self.dispatch, self.dispatch.shader.interface
        found = buffer_accesses(interface.slots, self.bindings)
        if isinstance(dispatch.groups, GridBuffer):
            found.append(BufferAccess(NO_SLOT, _GRID, dispatch.groups.range))
        if slot := interface.references:
            found += [BufferAccess(NO_SLOT, slot, each) for each in dispatch.reachable]
        return found

    def without_printing(self, device: Device) -> Launch:
        """The launch as the checks examine it, and as it is timed."""
        if not (dispatch := self.dispatch).silent:
            return self
        silent = replace(dispatch.silent, groups=dispatch.groups, reachable=dispatch.reachable)
        return make_work(device, [(silent, self.bindings[:-1])]).launches[0]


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


_new = tuple.__new__  # a named tuple's own constructor takes twice as long


def make_work(device: Device, calls: Sequence[tuple[Dispatch, Sequence[Binding]]]) -> Work:
    """Bind each dispatch to its buffers. Those with an empty grid are dropped."""
    launches, commands = [], []
    with device.internal.driver as backend:
        for dispatch, bindings in calls:
            if 0 not in (groups := dispatch.groups):
                command = backend.dispatch(dispatch.program, bindings, dispatch.push, groups)
                commands.append(command)
                launches.append(_new(Launch, (dispatch, tuple(bindings), command)))
        return _new(Work, (tuple(launches), backend.commands(commands)))


def with_push(device: Device, launch: Launch, push: bytes) -> Work:
    """The launch with other push constants, quicker than by `make_work`."""
    like, bindings, _ = launch
    program, groups = like.program, like.groups
    dispatch = Dispatch(like.shader, like.constants, like.subgroup_size, program, groups, push)
    with device.internal.driver as backend:
        command = backend.dispatch(program, bindings, push, groups)
        commands = backend.commands((command,))
    return _new(Work, ((_new(Launch, (dispatch, bindings, command)),), commands))


def as_work(device: Device, launches: Sequence[Launch]) -> Work:
    with device.internal.driver as backend:
        return Work(tuple(launches), backend.commands([launch.command for launch in launches]))


# While set, the hook gets all work in place of the device, with the tensors that the work uses.
# It passes the work on with `device.internal.submit`.
Hook: TypeAlias = Callable[["Device", Work, Sequence["GCTensor"]], None]
hook: ContextVar[Hook | None] = ContextVar("gcrun hook", default=None)
