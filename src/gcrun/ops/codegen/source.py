"""The GLSL of a program. It depends on the operations and types, and not on shapes or scalars."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gcrun.core.sizes import ceil_div
from gcrun.ops.codegen import scalars
from gcrun.ops.codegen.program import PUSHED_WORDS, ElementwiseProgram, Part, TensorAccess

_AXES_PER_ACCESS = 8  # six dimensions and the row; only reshapes between broadcasts need more
_FIRST_KIND_ID = 3  # after the constants of frame.glsl
_VECTORS = {4: "uint", 8: "uvec2", 16: "uvec4"}


def table_sizes(program: ElementwiseProgram) -> dict[str, int]:
    """The length of each array of the table in frame.glsl, in order."""
    sizes = {
        "PARTS": program.part_vectors,
        "CONSTANTS": max(1, ceil_div(len(program.constants), 4)),
        "ACCESSES": len(program.accesses),
    }
    is_dense = not any(access.index_map for access in program.accesses)
    words = 4 * sum(sizes.values()) + len(program.variables)
    if is_dense and not program.may_broadcast and words <= PUSHED_WORDS:
        return sizes
    return sizes | {"AXES": max(program.axes, _AXES_PER_ACCESS * len(program.accesses))}


def _pushed(program: ElementwiseProgram) -> Iterator[str]:
    """PARAMS: the table if it has no axes, vector by vector as GLES needs it, and the numbers."""
    sizes, members = table_sizes(program), []
    for array, length in () if "AXES" in sizes else sizes.items():
        names = ", ".join(f"{array.lower()}{index}" for index in range(length))
        members.append(f"uvec4 {names};")
        yield f"#define {array.lower()} uvec4[]({names})"
    members += [f"uint number{index};" for index in range(len(program.variables))]
    if members:
        yield f"PARAMS {{ {' '.join(members)} }};"


def kind_name(access: TensorAccess) -> str:
    """The specialization constant that says how a load's runs lie in memory."""
    return f"KIND_{access.number}"


def shader_source(program: ElementwiseProgram) -> str:
    """The shader, to be compiled with shaders/elementwise on the include path."""
    parts = list(program.parts.values())
    body = [line for number, part in enumerate(parts) for line in _part(number, part)]
    calls = [f"    part{number}();" for number in range(len(parts))]
    return "\n".join([*declarations(program, body), *body, "", "void main() {", *calls, "}\n"])


def declarations(
    program: ElementwiseProgram, body: Sequence[str], macros: Sequence[str] = ()
) -> list[str]:
    """All that precedes `body`: the table, the libraries, and the loads and stores."""
    return [
        "#version 310 es",
        *macros,
        f"#define RUN {program.run}u",
        *(f"#define {name} {size}" for name, size in table_sizes(program).items()),
        '#include "frame.glsl"',
        *scalars.includes_for("".join(body)),
        *_pushed(program),
        "",
        *dict.fromkeys(_buffer(access, program.run) for access in program.accesses),
        *(line for access in program.accesses for line in _accessor(access, program.run)),
    ]


def _vector(access: TensorAccess, run: int) -> str | None:
    """The type that holds a run. A padded output or a view has none: it is written by words."""
    size = run * access.tensor.info.element_size
    return None if access.is_store and access.index_map else _VECTORS[size]


def _buffer(access: TensorAccess, run: int) -> str:
    binding, qualifier = access.binding, "" if access.is_store else "readonly "
    return (
        f"layout(std430, binding = {binding}) {qualifier}buffer Tensor{binding} "
        f"{{ {_vector(access, run) or 'uint'} data{binding}[]; }};"
    )


def _accessor(access: TensorAccess, run: int) -> Iterator[str]:
    verb = "store" if access.is_store else "load"
    macros = {
        "NAME": f"{verb}{access.number}",
        "DATA": f"data{access.binding}",
        "BYTES": f"{access.tensor.info.element_size}u",
        "ACCESS": str(access.number),
    }
    yield ""
    if not access.is_store:
        macros["KIND"] = kind_name(access)
        if _vector(access, run) == "uint":
            macros["ONE_WORD"] = "1"
        yield f"CONSTANT({_FIRST_KIND_ID + access.number}, uint, {kind_name(access)}, DENSE);"
    elif vector := _vector(access, run):
        macros["VECTOR"] = vector
        macros["VECTOR_WORDS"] = str(run * access.tensor.info.element_size // 4)
    yield from (f"#define {name} {value}" for name, value in macros.items())
    yield f'#include "{verb}.glsl"'
    yield from (f"#undef {name}" for name in macros)


def _part(number: int, part: Part) -> Iterator[str]:
    yield ""
    yield f"void part{number}() {{"
    yield f"    Run run = run_of(parts[{number}]);"
    yield "    if (run.stop == 0u) return;"
    yield from part_body(part)
    yield "}"


def part_body(part: Part) -> Iterator[str]:
    """The statements that load, compute and store `run`."""
    for load in part.loads:
        yield f"    uvec4 in{load.number} = load{load.number}(run);"
    for store, _ in part.stores:
        yield f"    uvec4 out{store.number} = uvec4(0u);"
    yield "    UNROLLED for (uint k = 0u; k < trips(RUN, run.stop); k++) {"
    yield from (f"        {line}" for line in part.scope.lines)
    for store, value in part.stores:
        info = store.tensor.info
        bits = scalars.row_of(info).store.format(value)
        yield f"        word_put(out{store.number}, k, {info.element_size}u, {bits});"
    yield "    }"
    for store, _ in part.stores:
        yield f"    store{store.number}(run, out{store.number});"
