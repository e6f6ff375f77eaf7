"""Putting the probes into a shader, and reading what they leave in their buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from gcrun.core.dtypes import Array
from gcrun.core.sizes import ceil_div
from gcrun.shader.compiler import Shader
from gcrun.shader.editor import Editor
from gcrun.shader.evaluate import Number
from gcrun.shader.opcodes import BuiltIn, Decoration, Op, Storage
from gcrun.shader.usage import LOADS, STORES
from gcrun.testing.checks.findings import Finding
from gcrun.testing.checks.places import source_line
from gcrun.testing.checks.probes.accesses import Access, access_of
from gcrun.testing.checks.probes.barriers import WORKGROUP_SCOPE, synchronize
from gcrun.testing.checks.probes.bounds import Bounds
from gcrun.testing.checks.probes.pointers import INDEXING, Pointer, Pointers
from gcrun.testing.checks.probes.poison import Poisoner, Variable
from gcrun.testing.checks.probes.precision import probe_precision
from gcrun.testing.checks.probes.races import Races
from gcrun.testing.checks.probes.recorder import Recorder, alarms
from gcrun.testing.checks.probes.shadow import CELL_WORDS

PROBED_CHECKS = frozenset({"bounds", "races", "uninitialized", "mediump"})
MAX_SHADOW_CELLS = 1 << 20  # of all regions together; the rest of a large launch goes unwatched
_DONT_UNROLL = 2
_PREAMBLE = (Op.Function, Op.FunctionParameter, Op.Label, Op.Variable, Op.Line, Op.NoLine)


class Probed:
    """A shader with one more slot, the last, for the buffer that `scratch` makes."""

    def __init__(
        self, shader: Shader, constants: Mapping[str, Number], checks: frozenset[str], lanes: int
    ) -> None:
        self._original, self._checks = shader, checks
        self._editor = editor = Editor(shader)
        self._recorder = recorder = Recorder(editor)
        self._pointers = pointers = Pointers(editor, shader.interface.evaluator(constants))
        self._local_size = math.prod(shader.interface.local_size(constants))
        self.blind_spots: dict[str, str] = {}
        self._accesses: dict[int, Access] = {}  # by position in the code
        self._first_use: dict[int, int] = {}
        self._survey()
        accesses = list(self._accesses.values())
        by_pointer = {a.pointer_id: a for a in sorted(accesses, key=lambda a: a.manner != "read")}
        self._bounds = Bounds(recorder, pointers, by_pointer)
        self._poisoner = Poisoner(recorder, pointers)
        self._races = Races(
            recorder, pointers, shader.interface, accesses if "races" in checks else [], lanes
        )
        # A driver that honoured mediump would overflow before a probe saw the value.
        editor.undecorate(Decoration.RelaxedPrecision)
        self._rewrite()
        self._races.define_functions()
        self._poisoner.define_functions()
        editor.wrap_entry(self._entry)
        self.shader = editor.finish()
        self.variables = self._poisoner.variables
        self.result_words = recorder.words

    def _survey(self) -> None:
        module, pointers = self._editor.module, self._pointers
        for position, (line, (op, args)) in enumerate(module.code_with_lines()):
            pointers.see(op, args)
            access = access_of(op, args, pointers, module)
            if access:
                self._accesses[position] = access
                if access.is_by_workgroup:
                    self._lose_sight_of(access.pointer)
                if access.manner != "write":
                    self._first_use.setdefault(access.pointer.root, line)
            elif op in LOADS or op in STORES or op == Op.FunctionCall:
                operands = args[3:] if op == Op.FunctionCall else [args[2 if op in LOADS else 0]]
                for pointer in filter(None, map(pointers.known.get, operands)):
                    self._first_use.setdefault(pointer.root, line)
                    self._lose_sight_of(pointer)
        shared = [args for args in module.operands(Op.Variable) if args[2] == Storage.Workgroup]
        pointees = [module.declared[args[0]].args[2] for args in shared]
        if sum(Decoration.Block in module.decorations[each] for each in pointees) > 1:
            self.blind_spots["races"] = "has shared blocks that overlap"

    def _lose_sight_of(self, pointer: Pointer) -> None:
        if pointer.storage == Storage.Workgroup:
            self.blind_spots["races"] = f"reaches {pointer.name} in a way that is not followed"

    def _needs_poison(self, args: tuple[int, ...]) -> bool:
        """Whether a variable is read, and starts with no value."""
        pointer = self._pointers.known.get(args[1])
        is_blank = len(args) == 3 and pointer is not None and pointer.kind is not None
        return "uninitialized" in self._checks and is_blank and args[1] in self._first_use

    def _rewrite(self) -> None:
        editor, recorder = self._editor, self._recorder
        declared: list[int] = []
        for position, (op, args) in enumerate(editor.module.code):
            if op == Op.Line:
                recorder.line = args[1]
            elif op == Op.Variable and self._needs_poison(args):
                declared.append(args[1])
            elif op not in _PREAMBLE:
                for variable in declared:
                    self._poisoner.fill_local(variable, self._first_use[variable])
                declared.clear()
            if op == Op.LoopMerge:  # with probes in it, unrolled code takes minutes to compile
                args = (*args[:2], _DONT_UNROLL)
            if op in INDEXING and args[1] in self._pointers.known:
                args = self._bounds.chain(args)
            if access := self._accesses.get(position):
                self._bounds.tile(access)
                self._races.access(access)
            is_barrier = op == Op.ControlBarrier and "races" in self._checks
            if is_barrier and self._pointers.constant(args[0]) == WORKGROUP_SCOPE:
                self._races.barriers.arrive()
            editor.do(op, *args)
            if "mediump" in self._checks:
                probe_precision(recorder, self._pointers, op, args)

    def _entry(self, call_main: Callable[[], object]) -> None:
        editor, recorder = self._editor, self._recorder
        blank = [args for args in editor.module.operands(Op.Variable) if self._needs_poison(args)]

        def fill(storage: Storage) -> None:
            for args in blank:
                if args[2] == storage:
                    self._poisoner.fill_global(args[1], self._first_use[args[1]])

        fill(Storage.Private)
        if any(args[2] == Storage.Workgroup for args in blank):
            local = editor.built_in(BuiltIn.LocalInvocationIndex, editor.uint)
            editor.when(
                recorder.test(Op.IEqual, local, editor.constant(0)), lambda: fill(Storage.Workgroup)
            )
            synchronize(recorder)
        self._races.begin(self._local_size)
        call_main()
        self._races.barriers.end()
        recorder.flush()

    def scratch(
        self, groups: tuple[int, int, int], sizes: Mapping[int, int], poisoned: range
    ) -> Array:
        """The probes' buffer for a launch with bindings of `sizes` bytes, by slot."""
        count, regions = math.prod(groups), self._races.regions
        share = MAX_SHADOW_CELLS // max(len(regions), 1)
        shadows = {}
        for region in regions:
            cells = (
                count * region.cells
                if region.slot is None
                else ceil_div(sizes[region.slot], region.granule)
            )
            shadows[region.settings] = min(cells, share)
        words = np.zeros(self.result_words + CELL_WORDS * sum(shadows.values()), np.uint32)
        start = self.result_words
        for at, cells in shadows.items():
            words[at : at + 2] = start, cells
            start += CELL_WORDS * cells
        words[[self.variables[index].switch for index in poisoned]] = 1
        return words

    def findings(self, words: Array, check: str) -> Iterator[Finding]:
        """At most one for each line and variable."""
        shader, seen = self._original, set()
        for line, message in self._races.barriers.faults(words) if check == "races" else ():
            yield Finding(check, shader.name, message, **source_line(shader, line))
            return  # whatever else the invocations did then says little
        for site, alarm in alarms(self._recorder.sites, words):
            if site.check == check:
                message, name, element = site.describe(alarm)
                if (site.line, name) not in seen:
                    seen.add((site.line, name))
                    yield Finding(
                        check, shader.name, message, name, element, **source_line(shader, site.line)
                    )

    def first_read(self, words: Array, variable: Variable) -> tuple[str, int | None, int]:
        """The path, index and line of a read of a variable that nothing had written."""
        for site, alarm in alarms(self._recorder.sites, words):
            if site.variable == variable.id:
                path, _, element = site.describe(alarm._replace(value=alarm.lowest))
                return path, element, site.line
        return variable.name, None, variable.line


@functools.lru_cache(maxsize=256)
def probed(
    shader: Shader, constants: tuple[tuple[str, Number], ...], checks: frozenset[str], lanes: int
) -> Probed:
    return Probed(shader, dict(constants), checks, lanes)
