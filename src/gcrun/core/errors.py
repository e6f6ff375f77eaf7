"""The errors gcrun raises, and the Status that `validate` methods return in their place."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass


class GCError(Exception):
    """A refusal. The message names the cause and, where there is one, the cure."""


class CompileError(GCError):
    """A shader did not compile."""


class UnsupportedError(GCError):
    """A device, driver, tool or device feature that the work needs is not there."""


class OutOfMemoryError(GCError):
    """The device cannot hold a buffer. It stays usable."""


class DeviceLostError(GCError):
    """The device failed or never finished its work. Its tensors are gone."""


class GCWarning(UserWarning):
    """The work ran, but something about it deserves a look."""


@dataclass(frozen=True)
class Status:
    """True when an operator can run; otherwise false, with the reason."""

    reason: str = ""

    def __bool__(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        return self.reason or "ok"


def status_of(check: Callable[[], object]) -> Status:
    """Run `check` and turn its refusal, if any, into a Status."""
    try:
        check()
    except GCError as error:
        return Status(str(error))
    return Status()


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence for the end of a message that suggests the nearest known name, or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""
