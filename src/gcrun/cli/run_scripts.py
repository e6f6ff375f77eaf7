"""`gcrun run` on scripts: one verdict each, whatever happens to the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from gcrun.cli.run_result import CheckFactory, FileResult
from gcrun.core.errors import GCError, UnsupportedError
from gcrun.runtime.choice import device as open_device
from gcrun.runtime.device import Device
from gcrun.testing.scripts import run_script


def run(
    paths: Sequence[str], device: Device, tokens: Mapping[str, str], checking: CheckFactory
) -> list[FileResult]:
    results = []
    for path in paths:
        result = FileResult(path)
        try:
            with checking() as result.checks:
                # By its name, so that a device that one script loses is opened again for the next.
                run_script(path, open_device(device.info.id), replace=tokens)
        except AssertionError as error:
            result.verdict, result.message = "fail", str(error)
        except GCError as error:
            result.verdict = "unsupported" if isinstance(error, UnsupportedError) else "error"
            result.message = str(error)
        results.append(result.conclude())
    counts = Counter(result.verdict for result in results)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()), "on", device.info)
    return results
