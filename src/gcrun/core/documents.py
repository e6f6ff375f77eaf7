"""Reading the JSON files that gcrun stores, each of which says what version of its format it is."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from gcrun.core.errors import GCError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise GCError(f"cannot read {path}: {error.strerror}") from error


def parse_json(text: str | bytes, path: Path) -> Any:
    try:
        return json.loads(text)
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
