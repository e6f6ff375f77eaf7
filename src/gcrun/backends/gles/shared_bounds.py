"""Keeping indices into shared memory in range, which llvmpipe does not do even when asked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from gcrun.spirv.types import ArrayOf, Matrix, Struct, Type, Vector

_TOKEN = re.compile(r"\w+|\S")


def with_bounded_indices(text: str, shared: Mapping[str, Type]) -> str:
    """Preprocessed GLSL in which `s[i]` is `s[uint((i)) % uint(s.length())]`, on the same lines."""
    tokens, changed = [*_TOKEN.findall(text), ";"], {}
    closers, opened = {}, []
    for at, token in enumerate(tokens):
        if token in "([{":
            opened.append(at)
        elif token in ")]}":
            closers[opened.pop()] = at
    for root in _uses(tokens, closers):
        for start, length in _indices(tokens, closers, root, shared.get(tokens[root])):
            changed[start], changed[closers[start]] = "[uint((", f")) % uint({length})]"
    replacements = (changed.get(at, token) for at, token in enumerate(tokens))
    return _TOKEN.sub(lambda _: next(replacements), text)


def _ends_type_or_name(token: str) -> bool:
    return token == "]" or (token.isidentifier() and token not in ("return", "else", "do", "case"))


def _uses(tokens: Sequence[str], closers: Mapping[int, int]) -> Iterator[int]:
    """Where a global name is used: not declared, not a member's, and not hidden by a local one."""
    hidden_until: dict[str, int] = {}
    ends, is_declaring = [0], [False]  # for each bracket that is open
    for at, token in enumerate(tokens):
        before = tokens[at - 1]
        if at in closers:
            if token == "{":  # names may follow a struct's body, and no other
                is_declaring[-1] = "struct" in tokens[at - 2 : at]
            ends.append(closers[at])
            is_declaring.append(False)
        elif token in ")]}":
            del ends[-1], is_declaring[-1]
        elif token == ";":
            is_declaring[-1] = False
        elif not token.isidentifier() or before == ".":
            continue
        elif _ends_type_or_name(before) or (before in ",}" and is_declaring[-1]):
            is_declaring[-1], end = True, ends[-1]
            while end and tokens[end] not in ";}":  # a parameter lasts to the end of the body
                end = closers.get(end, end + 1)
            hidden_until[token] = max(end, hidden_until.get(token, 0))
        elif at > hidden_until.get(token, 0):
            yield at


def _indices(
    tokens: Sequence[str], closers: Mapping[int, int], root: int, kind: Type | None
) -> Iterator[tuple[int, int | str]]:
    """Each `[` that follows from a variable, as in `(s[i]).m[j]`, with the length that it has."""
    path, before, at = tokens[root], root - 1, root + 1
    while kind:
        if tokens[at] == "[":
            if isinstance(kind, ArrayOf):
                yield at, f"{path}.length()"
                kind = kind.element
            elif isinstance(kind, Matrix):  # Mesa knows length() only of arrays
                yield at, kind.columns
                kind = Vector(kind.scalar, kind.rows)
            elif isinstance(kind, Vector):
                yield at, kind.count
            path, at = f"{path}[0]", closers[at] + 1
        elif tokens[at] == ".":
            name = tokens[at + 1]
            if isinstance(kind, Struct):
                kind = next((each.type for each in kind.members if each.name == name), None)
            elif isinstance(kind, Vector):
                kind = Vector(kind.scalar, len(name))
            path, at = f"{path}.{name}", at + 2
        elif (
            tokens[at] == ")"
            and closers.get(before) == at
            and not _ends_type_or_name(tokens[before - 1])
        ):
            before, at = before - 1, at + 1
        else:
            return
