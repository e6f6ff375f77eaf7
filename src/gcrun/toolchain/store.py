"""The fetched components in the cache folder.

Each is a self-contained folder that can be moved or copied. It is put together elsewhere and
renamed into place, so a reader needs no lock and never sees a part of one.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import uuid
import warnings
from dataclasses import dataclass
from pathlib import Path

from gcrun.core.errors import GCWarning, UnsupportedError
from gcrun.toolchain.components import FOR_USERS, MANIFEST, RECEIPT, Component, release
from gcrun.toolchain.settings import cache_dir, channel, offline

# The version of the folders' format. It is in their path, so releases can share a cache.
FORMAT = 1


@dataclass(frozen=True)
class Tool:
    """`path` is the manifest where there is one, else the program, library or file."""

    path: Path
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        return release(self.version)


def root() -> Path:
    return cache_dir() / "toolchain" / f"v{FORMAT}-{platform.machine()}"


def find(component: Component, binary: str | None = None) -> Tool | None:
    """The cached copy, if its version is in range and every file is there at its full size.

    A copy that an earlier release fetched may lack a `binary`, and serves until that is asked for.
    """
    folder = root() / component.package
    try:
        receipt = json.loads((folder / RECEIPT).read_bytes())
        sizes = receipt["files"]
        whole = all((folder / name).stat().st_size == size for name, size in sizes.items())
        whole &= binary is None or binary in sizes
        main = MANIFEST if component.manifest else (component.binaries + component.data)[0]
        tool = Tool(folder / main, str(receipt["version"]))
        lowest, too_new = map(release, component.versions)
        return tool if whole and sizes and lowest <= tool.release < too_new else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def ensure(component: Component, binary: str | None = None) -> Tool:
    """The cached copy, fetched first if there is none."""
    found = find(component, binary)
    if found:
        return found
    if offline():
        raise _missing(component, "GCRUN_OFFLINE forbids fetching it", "unset GCRUN_OFFLINE")
    try:
        return _fetch_once(component, binary)
    except OSError as error:
        raise _missing(
            component,
            f"the cache folder {cache_dir()} cannot take it ({error.strerror or error})",
            "set GCRUN_CACHE_DIR to a writable folder with free space",
        ) from error


def fetch_all() -> None:
    for component in FOR_USERS:
        ensure(component)


def choose(component: Component, system: Tool | None) -> Tool:
    """The system's copy if it is current, else the cached or fetched one, else the old one."""
    if system and system.release >= release(component.oldest_system):
        return system
    try:
        return ensure(component)
    except UnsupportedError:
        if system is None:
            raise
    if not offline():
        warnings.warn(
            f"using {component.package} {system.version}, which is old, because a newer one could "
            "not be fetched. `gcrun setup --all` shows why; GCRUN_OFFLINE=1 stops these attempts",
            GCWarning,
            stacklevel=2,
        )
    return system


def _missing(component: Component, cause: str, cure: str) -> UnsupportedError:
    return UnsupportedError(
        f"{component.title} is missing, and {cause}. Install {component.system_packages} "
        f"(Debian, Ubuntu) or {component.package} (conda-forge), or {cure}"
    )


def _say(message: str) -> None:
    print(f"gcrun: {message}", file=sys.stderr, flush=True)


def _fetch_once(component: Component, binary: str | None) -> Tool:
    from filelock import FileLock, Timeout

    folder = root() / component.package
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{component.package}.lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        _say(f"waiting for another process that is fetching {component.title}")
        lock.acquire()
    try:
        return find(component, binary) or _fetch(component, folder)
    finally:
        lock.release()


def _fetch(component: Component, folder: Path) -> Tool:
    for abandoned in folder.parent.glob(f".{component.package}.*.tmp"):
        shutil.rmtree(abandoned, ignore_errors=True)
    scratch = folder.with_name(f".{component.package}.{uuid.uuid4().hex}.tmp")
    scratch.mkdir()
    _say(f"fetching {component.title} ({component.package}) from conda-forge into {cache_dir()}")
    try:
        _download(component, scratch)
        if folder.is_symlink() or folder.exists():
            folder.rename(scratch / "damaged")
        (scratch / "result").rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    found = find(component)
    if found is None:
        raise OSError(f"{folder} changed while it was being installed")
    _say(f"installed {component.package} {found.version}")
    return found


def _download(component: Component, scratch: Path) -> None:
    """Run the downloader, whose event loop and native threads stay out of the caller's process."""
    module = "gcrun.toolchain.download"
    result = subprocess.run(
        [sys.executable, "-P", "-m", module, component.package, channel(), str(scratch)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    if result.returncode:
        reason = " ".join(result.stdout.decode(errors="replace").split())
        raise _missing(
            component,
            f"fetching it into {cache_dir()} failed ({reason or f'status {result.returncode}'})",
            "check the network and the free space, then run `gcrun setup`",
        )
