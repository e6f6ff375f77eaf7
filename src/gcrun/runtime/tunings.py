"""The file of tuning results, which the tuner writes and the operators read."""

from __future__ import annotations

import json
import operator
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gcrun import toolchain
from gcrun.backends.info import DeviceInfo
from gcrun.core.documents import read_document
from gcrun.core.errors import GCError, GCWarning
from gcrun.core.files import write_atomically

VERSION = 1
_RECHECK_SECONDS = 0.1  # how long `generation` trusts what it last saw of the file


class Key(NamedTuple):
    """Everything that a result depends on."""

    backend: str
    device: str
    driver: str
    kernel: str
    shader_hash: str
    data_type: str
    shape: tuple[int, ...]


def key_for(
    info: DeviceInfo, kernel: str, shader_hash: str, data_type: str, shape: Sequence[int]
) -> Key:
    device = (info.backend, info.name, info.driver)
    return Key(*device, kernel, shader_hash, str(data_type), tuple(map(int, shape)))


def path() -> Path:
    """$GCRUN_TUNINGS, else tunings.json in the cache folder."""
    chosen = os.environ.get("GCRUN_TUNINGS")
    return Path(chosen).expanduser() if chosen else toolchain.cache_dir() / "tunings.json"


def read(file: Path) -> dict[Key, dict[str, Any]]:
    """The entries of a file; none if it does not exist."""
    if not os.path.exists(file):  # noqa: PTH110 (Path.exists raises for a forbidden folder)
        return {}
    document = read_document(file, "tuning results", VERSION)
    entries = {}
    try:
        for entry in document["entries"]:
            key = Key(*(entry[field] for field in Key._fields))
            key = key._replace(shape=tuple(map(operator.index, key.shape)))
            entries[key] = {**entry, "params": {**entry["params"]}}
    except (KeyError, TypeError) as error:
        raise GCError(f"{file} does not hold tuning results; delete it and tune again") from error
    return entries


class _Loaded:
    """The file as this process last read it."""

    def __init__(self) -> None:
        self.by_problem: dict[Key, dict[tuple[int, ...], dict[str, Any]]] = {}
        self.generation = 0
        self.checked = -_RECHECK_SECONDS
        self._stamp: object = None

    def refresh(self) -> None:
        file = path()
        try:
            status = file.stat()
            stamp: object = (file, status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError:
            stamp = None
        self.checked = time.monotonic()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        found: dict[Key, dict[tuple[int, ...], dict[str, Any]]] = {}
        try:
            for key, entry in read(file).items():
                found.setdefault(key._replace(shape=()), {})[key.shape] = entry
        except GCError as error:
            warnings.warn(f"running untuned: {error}", GCWarning, stacklevel=2)
        finally:
            self.by_problem = found
            self.generation += 1


_loaded = _Loaded()


def generation() -> int:
    """A number that changes whenever `lookup` may answer differently. Cheap to call."""
    if time.monotonic() - _loaded.checked > _RECHECK_SECONDS:
        _loaded.refresh()
    return _loaded.generation


def of_any_shape(key: Key) -> Mapping[tuple[int, ...], Mapping[str, Any]]:
    """By shape, the entries whose keys agree with `key` in everything else."""
    _loaded.refresh()
    return _loaded.by_problem.get(key._replace(shape=()), {})


def lookup(
    info: DeviceInfo, kernel: str, shader_hash: str, data_type: str, shape: Sequence[int]
) -> Mapping[str, Any] | None:
    """The best parameters found for exactly this device, driver, shader, type and shape."""
    key = key_for(info, kernel, shader_hash, data_type, shape)
    entry = of_any_shape(key).get(key.shape)
    return None if entry is None else dict(entry["params"])


def store(key: Key, params: Mapping[str, object], seconds: float | None, **more: object) -> None:
    """Add or replace one result, with `more` fields. Other processes' results are kept."""
    from filelock import FileLock

    file = path()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{file}.lock"):
            entries = read(file)
            entries[key] = {**key._asdict(), "params": dict(params), "seconds": seconds, **more}
            lines = ",\n".join(f" {json.dumps(entry)}" for entry in entries.values())
            write_atomically(file, f'{{"version": {VERSION}, "entries": [\n{lines}\n]}}\n'.encode())
    except OSError as error:
        raise GCError(
            f"cannot write {file}: {error.strerror}; set GCRUN_TUNINGS to a file that you can write"
        ) from error
    _loaded.refresh()
