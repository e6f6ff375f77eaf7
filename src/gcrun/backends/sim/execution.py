"""Running the lanes of some workgroups until they end, or wait in a loop for others."""

from __future__ import annotations

import copy
import enum
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.functions import Block, Edge, Function
from gcrun.backends.sim.lanes import Mask
from gcrun.backends.sim.loops import Loop
from gcrun.backends.sim.observer import Use
from gcrun.backends.sim.program import Code
from gcrun.backends.sim.values import as_unsigned, leaves
from gcrun.backends.sim.variables import Cell, Local
from gcrun.core.dtypes import Array
from gcrun.spirv.opcodes import Op

MAX_ROUNDS = 1 << 21  # of one loop, each time that it is entered
_FIRST_LOOK = 1024  # rounds before a loop that polls nothing is examined
_POLLS_BETWEEN_LOOKS = 16
_POLLS_BEFORE_WAITING = 64
_WITHOUT_OPERANDS = (Op.Phi, Op.FunctionCall)


class Pause(enum.Enum):
    """Why lanes stopped: at the head of a loop, or at a barrier."""

    POLLING = enum.auto()  # they may be waiting for other lanes
    STUCK = enum.auto()  # they can go on only if other lanes change memory
    ENDLESS = enum.auto()  # nothing can end it
    TOO_LONG = enum.auto()
    BARRIER = enum.auto()  # other executions have the rest of their workgroup


@dataclass
class _Rounds:
    count: int = 0
    polls: int = 0
    next_look: int = 2
    before: tuple[int, list[bytes]] | None = None  # the changes of memory, and the loop's state


@dataclass
class _Frame:
    """A call in progress. `pending` has the lanes that wait at each block."""

    function: Function
    registers: list[Any]
    pending: dict[int, Mask]
    result: Cell | None
    last: int = -1  # the block that ran last
    rounds: dict[int, _Rounds] = field(default_factory=dict)


class Execution:
    """Some or all of a batch's lanes. `check_limits` is called now and then.

    If it has only some subgroups of a workgroup with barriers, `part_of` is that workgroup.
    """

    def __init__(
        self, code: Code, batch: Batch, values: dict[int, Any], check_limits: Callable[[], None]
    ) -> None:
        self.batch = batch
        self.part_of: tuple[Batch, int] | None = None
        self._code = code
        self._check_limits = check_limits
        self._private = [each for each in values.values() if isinstance(each, Local)]
        self._templates: dict[int, list[Any]] = {}
        for id_, function in code.functions.items():
            template = self._templates[id_] = [None] * function.registers
            for each, register in function.globals.items():
                template[register] = values[each]
        self._frames: list[_Frame] = []
        self._call(code.entry, [], None)

    def _call(self, id_: int, arguments: list[Any], result: Cell | None) -> None:
        function, registers, mask = (
            self._code.functions[id_],
            self._templates[id_][:],
            self.batch.mask,
        )
        for register, argument in zip(function.parameters, arguments, strict=True):
            registers[register] = argument
        for register in function.cells:
            registers[register] = Cell(mask)
        self._frames.append(_Frame(function, registers, {0: mask}, result))

    def run(self) -> Pause | None:
        batch, frames, launch, listeners = (
            self.batch,
            self._frames,
            self.batch.launch,
            self.batch.listeners,
        )
        while frames:
            frame = frames[-1]
            if not frame.pending:
                frames.pop()
                continue
            at = min(frame.pending)
            block, registers = frame.function.blocks[at], frame.registers
            batch.mask = frame.pending[at]
            if block.loop is not None and (pause := self._begin_round(frame, at, block.loop)):
                return pause
            del frame.pending[at]
            frame.last = at
            launch.steps += len(block.sites)
            if launch.steps > launch.next_check:
                self._check_limits()
            if listeners.block:
                batch.tell(listeners.block, block.sites, batch.mask)
            if listeners.executed:
                self._run_observed(block, registers)
            else:
                for run, operands, result, _ in block.steps:
                    registers[result] = run(batch, *operands(registers))
            self._leave(frame, block)
            if block.barrier:
                if self.part_of:
                    return Pause.BARRIER
                block.barrier(batch)
        return None

    def _run_observed(self, block: Block, registers: list[Any]) -> None:
        batch = self.batch
        for run, operands, result, site in block.steps:
            given = operands(registers)
            registers[result] = value = run(batch, *given)
            if site is not None:
                given = () if site.instruction.op in _WITHOUT_OPERANDS else given
                batch.tell(batch.listeners.executed, site, batch.mask, given, value)

    def _leave(self, frame: _Frame, block: Block) -> None:
        batch, mask, end = self.batch, self.batch.mask, block.end.instruction
        if end.op == Op.Branch or block.barrier:
            _follow(frame, block.edges[0], mask)
            return
        operands = [frame.registers[each] for each in block.operands]
        if end.op == Op.FunctionCall:
            _follow(frame, block.edges[0], mask)
            self._call(end.function, operands[1:], operands[0])
        elif block.edges:
            batch.use(operands[0].undefined, block.end, Use.BRANCH)
            taken = _divided(mask, operands[0].data, block)
            if batch.listeners.branch:
                batch.tell(batch.listeners.branch, block.end, taken)
            for edge, lanes in zip(block.edges, taken, strict=True):
                if lanes is not None:
                    _follow(frame, edge, lanes)
        elif end.op == Op.Unreachable or frame.result is None:
            if end.op == Op.Unreachable:
                batch.misuse(mask.on, block.end, "code that is declared unreachable is reached")
            batch.ended = batch.ended | mask.on
            for caller in self._frames[:-1]:
                caller.pending = _only(caller.pending, ~mask.on)
        elif operands:
            frame.result.store(mask, operands[0])

    def _begin_round(self, frame: _Frame, at: int, loop: Loop) -> Pause | None:
        batch = self.batch
        if frame.last < at:
            frame.rounds[at] = _Rounds(polls=batch.polls)
            return None
        rounds = frame.rounds[at]
        rounds.count += 1
        has_polled, rounds.polls = rounds.polls != batch.polls, batch.polls
        if rounds.count > MAX_ROUNDS:
            return Pause.TOO_LONG
        if rounds.before is not None:
            (changes, state), rounds.before = rounds.before, None
            if state == self._state(frame, loop):
                if not loop.control.depends_on_memory:
                    return Pause.ENDLESS
                if changes == batch.launch.changes:
                    rounds.next_look, rounds.polls = 0, -1
                    return Pause.STUCK
            if has_polled and rounds.count >= _POLLS_BEFORE_WAITING:
                return Pause.POLLING
        elif rounds.count >= rounds.next_look and (has_polled or rounds.count >= _FIRST_LOOK):
            rounds.next_look = rounds.count + (_POLLS_BETWEEN_LOOKS if has_polled else _FIRST_LOOK)
            batch.compares_stores = True
            rounds.before = (batch.launch.changes, self._state(frame, loop))
        return None

    def _state(self, frame: _Frame, loop: Loop) -> list[bytes]:
        """All that the loop's branches depend on, but for memory."""
        batch, state = self.batch, [self.batch.mask.on.tobytes()]
        holders = [frame.registers[each] for each in loop.control.registers]
        for holder in (*holders, *self._private * loop.control.depends_on_memory):
            cells = leaves(holder.cells if isinstance(holder, Local) else holder)
            for cell in (each for each in cells if isinstance(each, Cell)):
                for value in leaves(cell.load(batch.mask)):
                    data = batch.active(value.data)
                    is_uniform = (data == data[..., :1]).all()
                    state.append((data[..., :1] if is_uniform else data).tobytes())
        return state

    @property
    def loop(self) -> tuple[Loop, Mask, int]:
        """After a pause: the loop, the lanes in it, and its rounds so far."""
        frame = self._frames[-1]
        at = min(frame.pending)
        loop = frame.function.blocks[at].loop
        assert loop is not None
        return loop, frame.pending[at], frame.rounds[at].count

    @property
    def last_blocks(self) -> tuple[Block, ...]:
        """The one that ran last in each call in progress."""
        return tuple(frame.function.blocks[frame.last] for frame in self._frames)

    def split_off(self, stays: Array) -> Execution | None:
        """After a pause, take out the other lanes, if there are any."""
        frames = [
            replace(
                frame,
                registers=frame.registers[:],
                pending=_only(frame.pending, ~stays),
                rounds={at: replace(each, before=None) for at, each in frame.rounds.items()},
            )
            for frame in self._frames
        ]
        if not any(frame.pending for frame in frames):
            return None
        for frame in self._frames:
            frame.pending = _only(frame.pending, stays)
        others = copy.copy(self)
        others._frames = frames  # noqa: SLF001
        return others


def _only(pending: dict[int, Mask], condition: Array) -> dict[int, Mask]:
    return {at: left for at, mask in pending.items() if (left := mask.where(condition))}


def _divided(mask: Mask, selector: Array, block: Block) -> list[Mask | None]:
    """The lanes that take each edge."""
    if block.end.instruction.op == Op.BranchConditional:
        first = mask.where(selector)
        return [first, None if first is mask else mask.where(~selector) if first else mask]
    matches = [as_unsigned(selector) == each for each in block.cases]
    return [
        mask.where(~np.any([np.zeros_like(selector, bool), *matches], 0)),
        *map(mask.where, matches),
    ]


def _follow(frame: _Frame, edge: Edge, mask: Mask) -> None:
    registers, waiting = frame.registers, frame.pending.get(edge.target)
    for cell, value in edge.moves:
        registers[cell].store(mask, registers[value])
    frame.pending[edge.target] = mask if waiting is None else waiting.joined(mask)
