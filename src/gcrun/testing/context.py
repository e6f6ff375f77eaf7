"""What a stored report says about the run that made it."""

from __future__ import annotations

import datetime
import importlib.metadata

from gcrun.backends.info import DeviceInfo


def run_context(info: DeviceInfo) -> dict[str, object]:
    return {
        "date": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "gcrun": importlib.metadata.version("gcrun"),
        "backend": info.backend,
        "device": info.name,
        "driver": info.driver,
    }
