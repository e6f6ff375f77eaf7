"""Script files as pytest tests, one for each device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from gcrun.core.errors import GCError, UnsupportedError
from gcrun.testing.scripts import run_script


class ScriptFile(pytest.File):
    def __init__(self, *, devices: dict[str, Any], **options: Any) -> None:
        """`devices` has, by name, a function that opens the device."""
        super().__init__(**options)
        self._devices = devices

    def collect(self) -> Iterator[pytest.Item]:
        for name, open_device in self._devices.items():
            yield ScriptItem.from_parent(self, name=name, open_device=open_device)


class ScriptItem(pytest.Item):
    """To the plugin's hooks it looks like a test function that takes `gc_device`."""

    fixturenames = ("gc_device",)

    def __init__(self, *, open_device: Any, **options: Any) -> None:
        super().__init__(**options)
        self._open_device = open_device

    def setup(self) -> None:
        self.funcargs = {"gc_device": self._open_device()}

    def runtest(self) -> None:
        try:
            run_script(self.path, self.funcargs["gc_device"])
        except UnsupportedError as error:
            if self.config.getoption("gc_profile"):
                raise  # finding what the profile lacks is the point
            pytest.skip(str(error))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        expected = isinstance(excinfo.value, AssertionError | GCError)
        return str(excinfo.value) if expected else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"{self.path.name}[{self.name}]"
