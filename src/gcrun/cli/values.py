"""A launch's arguments as the command line spells them."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcrun.cli import image_values
from gcrun.cli.array_files import load
from gcrun.cli.launching import THOUSANDS, parse_sizes
from gcrun.core import pictures
from gcrun.core.documents import checked_float, parse_json
from gcrun.core.errors import GCError, did_you_mean
from gcrun.core.images import DIMS
from gcrun.runtime.arguments.flat_names import SAMPLER, argument_of
from gcrun.runtime.arguments.references import target_of
from gcrun.runtime.kernel import Kernel
from gcrun.shader import packing
from gcrun.spirv.handles import Handle
from gcrun.spirv.types import ArrayOf, Reference, Scalar, Struct, Type

_NAMED = re.compile(r"([A-Za-z_][\w.]*(?:\[[0-9]+\][\w.]*)?)=(.*)", re.S)
_FILL = re.compile(r"(zeros|ones|arange|random):(.*)")
_KEYED = re.compile(r"(.+\.npz):([^/]+)", re.I)


def split_named(word: str) -> tuple[str | None, str]:
    """NAME=VALUE as its two parts. Anything else is a value with no name."""
    match = _NAMED.fullmatch(word)
    return (match[1], match[2]) if match and not Path(word[:255]).is_file() else (None, word)


def parse_arguments(kernel: Kernel, words: Sequence[str] | None) -> dict[str, Any]:
    """Values by flat name, from NAME=VALUE words and .npz files. Later words replace earlier ones.

    Whatever the shader writes becomes an array, which a launch then updates.
    """
    arguments: dict[str, Any] = {}
    for word in words or ():
        name, text = split_named(word)
        if name is not None:
            arguments[name] = _value(kernel, name, text)
            continue
        arrays = load(Path(text)) if text.lower().endswith(".npz") else None
        if not isinstance(arrays, dict):
            raise GCError(f"{word!r} must be NAME=VALUE, NAME=FILE.npy or a .npz file of arguments")
        arguments.update(arrays)
    return arguments


def type_of(kernel: Kernel, name: str) -> Type | None:
    """Of the argument behind a flat name. A specialization constant has none."""
    name, signature = argument_of(name), kernel.internal.signature
    if name in kernel.internal.shader.interface.constants:
        return None
    parameter = signature.lookup(name)
    return parameter.only.type if parameter.only else parameter.block.type


def _is_sampler(kernel: Kernel, name: str) -> bool:
    is_paired = name.endswith(SAMPLER) and name not in kernel.internal.signature.parameters
    kind = type_of(kernel, name.removesuffix(SAMPLER) if is_paired else name)
    return isinstance(kind, Handle) and (is_paired or not kind.dim)


def is_output(kernel: Kernel, name: str) -> bool:
    is_data = not _is_sampler(kernel, name) and type_of(kernel, name) is not None
    return is_data and kernel.internal.writes(argument_of(name))


def _value(kernel: Kernel, name: str, text: str) -> Any:
    keyed = _KEYED.fullmatch(text)
    if keyed or text.lower().endswith((".npy", ".npz")):
        path, key = keyed.groups() if keyed else (text, None)
        loaded = load(Path(path))
        if key is not None and not isinstance(loaded, dict):
            raise GCError(f"{path} holds a single array, so it has none called {key!r}")
        if not isinstance(loaded, dict) or (key is None and name not in loaded):
            return loaded
        if (key or name) not in loaded:
            raise GCError(f"{path} has no array {key!r}." + did_you_mean(str(key), loaded))
        return loaded[key or name]
    if _is_sampler(kernel, name):
        return image_values.sampler(name, text)
    if (kind := type_of(kernel, name)) is None:
        return _literal(name, text)
    if pictures.is_picture_name(text):
        if not isinstance(kind, Handle):
            raise GCError(f"{name!r} is {kind} in the shader, so it cannot be the picture {text}")
        return image_values.picture(Path(text), kind)
    if isinstance(kind, Reference):
        kind = _behind(kernel, kind)
    fill = _FILL.fullmatch(text)
    shape = parse_sizes(fill[2], f"the shape of {name}") if fill else ()
    if isinstance(kind, Handle):
        shape += (image_values.channel_count(kind),) * (len(shape) == len(DIMS[kind.dim]))
        kind = ArrayOf(Scalar(image_values.dtype_of(kind) if fill else kind.dtype), None, 0)
    if fill:
        return _filled(kind, fill[1], shape, name)
    return _as_arrays(kind, _literal(name, text), name)


def _behind(kernel: Kernel, reference: Reference) -> Type:
    """The array that a reference leads to."""
    kind = target_of(reference, kernel.internal.shader.interface.evaluator())
    if isinstance(kind, Struct) and len(kind.members) == 1:
        return ArrayOf(kind.members[0].type, None, 0)
    return kind


def _literal(name: str, text: str) -> Any:
    """JSON, or numbers with commas between them."""
    if text.lstrip().startswith(("[", "{")):
        return parse_json(text, f"the value of {name}", strict=True)
    if THOUSANDS.fullmatch(text):
        raise GCError(f"{name}={text} could be one number or a list; write it as in 1024 or 1,24")
    try:
        numbers = [_number(word.strip().lower()) for word in text.split(",")]
    except ValueError:
        raise GCError(
            f"{name}={text[:80]} is not a number, a list such as 1,2,3, JSON, a .npy or .npz file, "
            "a PNG or JPEG picture for an image, or zeros:N, ones:N, arange:N or random:N"
        ) from None
    return numbers if len(numbers) > 1 else numbers[0]


def _number(word: str) -> bool | int | float:
    if word in ("true", "false"):
        return word == "true"
    if re.fullmatch(r"[+-]?(0x[0-9a-f]+|[0-9]+)u?", word):
        return int(word.removesuffix("u"), 16 if "x" in word else 10)
    return float(word) if "inf" in word else checked_float(word.removesuffix("f"))


def _as_arrays(kind: Any, value: Any, name: str) -> Any:
    """A literal with its numbers in arrays of the shader's types."""
    inner, _ = packing.descend(kind, packing.Grid())
    if isinstance(inner, Scalar):
        array = packing.convert(value, inner.dtype, repr(name))
        return np.atleast_1d(array) if isinstance(kind, ArrayOf) else array
    if isinstance(value, list):
        items = [packing.fields(inner, item, name) for item in value]
        value = {each.name: [item[each.name] for item in items] for each in inner.members}
    given = packing.fields(inner, value, name)
    return {m.name: _as_arrays(m.type, given[m.name], f"{name}.{m.name}") for m in inner.members}


def _filled(kind: Any, how: str, shape: tuple[int, ...], name: str) -> Any:
    """An array of `shape` elements: a vector or a struct counts as one."""
    inner, grid = packing.descend(
        kind.element if isinstance(kind, ArrayOf) else kind, packing.Grid()
    )
    shape += grid.shape
    if not isinstance(inner, Scalar):
        wrapped = {each.name: ArrayOf(each.type, None, 0) for each in inner.members}
        return {key: _filled(each, how, shape, f"{name}.{key}") for key, each in wrapped.items()}
    try:
        if how == "arange":
            return np.arange(math.prod(shape)).astype(inner.dtype).reshape(shape)
        if how == "random":
            generator = np.random.default_rng(zlib.crc32(name.encode()))
            high = 1 if inner.dtype.kind == "f" else 100
            return (generator.random(shape) * high).astype(inner.dtype)
        return (np.ones if how == "ones" else np.zeros)(shape, inner.dtype)
    except (MemoryError, ValueError):
        raise GCError(f"{name}: an array of the shape {shape} does not fit in memory") from None
