"""Waiting for a device without hanging and without going deaf to Ctrl-C."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from gcrun.core.errors import DeviceLostError, GCError

DEFAULT_TIMEOUT = 600.0
SLICE = 0.05  # seconds that one call into the driver may block
CLOSE_TIMEOUT = 2.0


def timeout() -> float:
    """Seconds that one wait may take: $GCRUN_TIMEOUT, where 0 means no limit."""
    text = os.environ.get("GCRUN_TIMEOUT", "").strip()
    try:
        seconds = float(text) if text else DEFAULT_TIMEOUT
    except ValueError:
        seconds = -1.0
    if not seconds >= 0:
        raise GCError(f"GCRUN_TIMEOUT must be a number of seconds, not {text!r}")
    return seconds or float("inf")


def wait_until(done: Callable[[float], bool]) -> None:
    """Call `done(seconds)`, which blocks for at most that long, until it returns true."""
    if done(SLICE):
        return
    limit, start = timeout(), time.monotonic()
    while not done(SLICE):
        if time.monotonic() - start > limit:
            raise DeviceLostError(
                f"the device did not finish its work within {limit:g} s. A shader may be in an "
                "endless loop; if the work is just long, raise GCRUN_TIMEOUT"
            )
