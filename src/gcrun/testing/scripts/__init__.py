"""Test scripts. A parser makes a `Script`, the executor runs it, and the verifier judges it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from gcrun.glsl.text import decode, read_limited
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.testing.scripts import verifier
from gcrun.testing.scripts.amber import parser as amber
from gcrun.testing.scripts.executor import ScriptExecutor
from gcrun.testing.scripts.vkrunner import parser as vkrunner

SUFFIXES = (".shader_test", ".vk_shader_test", ".vkscript", ".amber")
_SHOWN_PROBES = 20


def run_script(
    path: str | os.PathLike[str],
    device: DeviceLike = None,
    *,
    replace: Mapping[str, object] | None = None,
) -> int:
    """Run a script, with each token of `replace` substituted, and return its number of probes.

    Raises AssertionError if a probe fails, UnsupportedError if the script needs graphics, another
    API or something that the device lacks, and GCError if it is malformed.
    """
    __tracebackhide__ = True
    name = str(path)
    text = decode(read_limited(Path(path)), name)
    for token, replacement in (replace or {}).items():
        text = text.replace(token, str(replacement))
    parse = amber.parse if amber.is_amber_script(text) else vkrunner.parse
    executor = ScriptExecutor(parse(text, name), as_device(device))
    failures, probes, failed = [], 0, 0
    for expectation in executor.run():
        probes += 1
        if failure := verifier.failure(expectation, executor.read):
            failed += 1
            failures += [f"{name}:{expectation.line}: {failure}"] * (failed <= _SHOWN_PROBES)
    if failed > _SHOWN_PROBES:
        failures.append(f"and {failed - _SHOWN_PROBES} more probes")
    if failures:
        raise AssertionError("\n".join(failures))
    return probes
