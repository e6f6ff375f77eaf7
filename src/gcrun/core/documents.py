"""Reading the JSON files that gcrun stores, each of which says what version of its format it is."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gcrun.core.errors import GCError


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(-1 if limit is None else limit + 1)
    except (OSError, ValueError) as error:
        raise GCError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
    if limit is not None and len(data) > limit:
        raise GCError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    return data


def checked_float(text: str) -> float:
    """A number in digits, which must not turn into an infinity or 0."""
    value = float(text)
    if math.isinf(value) or (not value and re.match("[^eE]*?[1-9]", text)):
        raise GCError(f"{text[:40]} is outside the range of a 64-bit float")
    return value


def unique_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise GCError(f"the key {key[:80]!r} appears twice")
        fields[key] = value
    return fields


def parse_json(text: str | bytes, path: Path | str, *, strict: bool = False) -> Any:
    """`strict` is for what people type: it refuses a repeated key and a number out of range."""
    try:
        if strict:
            return json.loads(text, object_pairs_hook=unique_keys, parse_float=checked_float)
        return json.loads(text)
    except GCError as error:
        raise GCError(f"{path}: {error}") from None
    except json.JSONDecodeError as error:
        raise GCError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise GCError(f"{path} is not valid JSON: {error}") from error


def check_version(version: object, path: Path, what: str, newest: int) -> None:
    if isinstance(version, bool) or not isinstance(version, int) or version < 1:
        raise GCError(f"{path} does not hold {what}: it has no format version")
    if version > newest:
        raise GCError(
            f"{path} holds {what} in format version {version}, and this gcrun reads up to "
            f"version {newest}; upgrade gcrun"
        )


def read_document(path: Path, what: str, newest: int) -> dict[str, Any]:
    """A JSON object whose "version" is at most `newest`."""
    document = parse_json(read_bytes(path), path)
    fields = document if isinstance(document, dict) else {}
    check_version(fields.get("version"), path, what, newest)
    return fields
