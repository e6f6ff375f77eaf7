"""Limits on the shape of a shader. Past them a compiler or a driver hangs or ends the process."""

from __future__ import annotations

import graphlib
import re
from collections import Counter

from gcrun.core.errors import GCError
from gcrun.spirv.module import Module, damaged
from gcrun.spirv.opcodes import Op

MAX_TYPE_DEPTH = 32
MAX_TYPE_MEMBERS = 65_536
MAX_CALL_DEPTH = 256
MAX_INLINED_INSTRUCTIONS = 1_000_000

_STRUCT = re.compile(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}")


def _check_type(shader: str, name: str, depth: int, members: int) -> None:
    if depth > MAX_TYPE_DEPTH:
        raise GCError(
            f"{shader}: the structs and arrays of {name} are nested past the limit of "
            f"{MAX_TYPE_DEPTH} levels"
        )
    if members > MAX_TYPE_MEMBERS:
        raise GCError(
            f"{shader}: {name} is over the limit of {MAX_TYPE_MEMBERS} members, with those of the "
            "structs within it; use arrays"
        )


def check_structs(text: str, shader: str) -> None:
    """Judge the structs of GLSL, on which glslang can take exponential time."""
    depths, members = Counter[str](), Counter[str]()
    for name, body in _STRUCT.findall(text):
        rows = [(re.findall(r"\w+", row), row.count(",") + 1) for row in body.split(";")]
        inner = [(word, count) for words, count in rows for word in words[:1] if word != name]
        depths[name] = 1 + max((depths[word] for word, _ in inner), default=0)
        members[name] = sum(count * (1 + members[word]) for word, count in inner)
        _check_type(shader, f"the type {name}", depths[name], members[name])


def check_module(module: Module) -> None:
    """It takes one pass over the module, so it can go before anything that takes longer."""
    depths, members = Counter[int](), Counter[int]()
    for id_, each in module.declared.items():
        if each.op in (Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray):
            is_struct = each.op == Op.TypeStruct
            parts = each.members if is_struct else [each.element_type]
            depths[id_] = 1 + max((depths[part] for part in parts), default=0)
            members[id_] = sum(is_struct + members[part] for part in parts)
            name = f"the type {module.names.get(id_) or f'%{id_}'}"
            _check_type(module.name, name, depths[id_], members[id_])
    _check_calls(module)


def _check_calls(module: Module) -> None:
    """Drivers put a copy of a function in the place of each call."""
    lengths, depths = Counter[int](), Counter[int]()
    calls: dict[int, list[int]] = {}
    marks, function, start = {Op.Function, Op.FunctionCall, Op.FunctionEnd}, 0, 0
    for position, each in enumerate(module.code):
        if each.op not in marks:
            continue
        if each.op == Op.Function:
            function, start = each.result, position
        elif each.op == Op.FunctionCall:
            calls.setdefault(function, []).append(each.function)
        else:
            lengths[function] = position - start
    try:
        order = list(graphlib.TopologicalSorter(calls).static_order())
    except graphlib.CycleError:
        raise damaged(module.name, "a function calls itself, which Vulkan forbids") from None
    for function in filter(calls.__contains__, order):
        lengths[function] += sum(lengths[called] for called in calls[function])
        depths[function] = 1 + max(depths[called] for called in calls[function])
        if depths[function] > MAX_CALL_DEPTH:
            raise GCError(f"{module.name}: calls are nested past the limit of {MAX_CALL_DEPTH}")
        if lengths[function] > MAX_INLINED_INSTRUCTIONS:
            raise GCError(
                f"{module.name} is over the limit of {MAX_INLINED_INSTRUCTIONS} instructions "
                "once each call is replaced by its function; use loops"
            )
