"""The GLSL of a reduction program: the parts that shaders/reduction/frame.glsl leaves open."""

from __future__ import annotations

from collections.abc import Iterator

from gcrun.ops.codegen.source import declarations, part_body
from gcrun.ops.reduction.program import ReductionProgram

_SHORT_BODY = 8  # lines, of which even a software driver compiles several copies quickly


def reduction_source(program: ReductionProgram, is_sliced: bool) -> str:
    """The shader, to be compiled as an elementwise one is."""
    statistic = program.statistic
    body = [*_gather(program), "", "void finish(Run run) {", *part_body(program.after), "}"]
    macros = {
        "Term": statistic.glsl_type,
        "EACH": int(program.operation.keeps_shape),
        **({"STATES_BINDING": program.free_binding} if is_sliced else {}),
        **dict(statistic.defines),
    }
    lines = [
        *declarations(program, body, ["#define SHARES_RUNS"]),
        "",
        *(f"#define {name} {value}" for name, value in macros.items()),
        '#include "../reduction/frame.glsl"',
        f'#include "../reduction/{statistic.file}"',
        *body,
        '#include "../reduction/main.glsl"',
    ]
    return "\n".join(lines) + "\n"


def _gather(program: ReductionProgram) -> Iterator[str]:
    """All loads come before any use, so that they are in flight together."""
    numbers, lines = [load.number for load in program.before.loads], program.before.scope.lines
    is_short = len(lines) <= _SHORT_BODY
    yield "void gather() {"
    yield from (f"    uvec4 loaded{number}[HELD];" for number in numbers)
    yield "    UNROLLED for (uint j = 0u; j < HELD; j++) {"
    yield from (f"        loaded{number}[j] = load{number}(runs[j]);" for number in numbers)
    yield "    }"
    yield "    UNROLLED for (uint j = 0u; j < HELD; j++) {"
    yield from (f"        uvec4 in{number} = loaded{number}[j];" for number in numbers)
    count = "RUN" if is_short else "trips(RUN, runs[j].stop)"
    yield f"        UNROLLED for (uint k = 0u; k < {count}; k++) {{"
    yield from (f"            {line}" for line in lines)
    yield f"            terms[j * RUN + k] = {program.term};"
    yield "        }"
    yield "    }"
    yield "}"
