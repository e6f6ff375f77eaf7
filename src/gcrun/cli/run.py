"""`gcrun run`: a shader with arguments from files, or test scripts."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from typing import Annotated

import typer

from gcrun.cli import launching
from gcrun.cli.common import DeviceOption, JsonOption, write_json
from gcrun.core.errors import GCError, GCWarning

FORMAT_VERSION = 1
_STATUSES = {"error": 2, "fail": 1, "unsupported": 3}  # the gravest first


def command(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="SHADER [NAME=VALUE | FILE.npz]... | SCRIPT...",
            help="A VALUE is a number, 1,2,3, JSON, FILE.npy, FILE.npz:KEY, a PNG or JPEG "
            "file, or zeros:N, ones:N, arange:N or random:N.",
        ),
    ],
    groups: launching.GroupsOption = None,
    invocations: launching.InvocationsOption = None,
    define: launching.DefineOption = None,
    include: launching.IncludeOption = None,
    entry_point: launching.EntryPointOption = None,
    output: Annotated[
        list[str] | None,
        typer.Option(
            "-o",
            "--output",
            metavar="NAME=FILE | FILE.npz",
            help="Save one output as .npy, .png or .jpg, or all.",
        ),
    ] = None,
    expect: launching.ExpectOption = None,
    rtol: launching.RtolOption = None,
    atol: launching.AtolOption = None,
    ulp: launching.UlpOption = None,
    check: Annotated[bool, typer.Option("--check", help="Run the shader checks.")] = False,
    skip_check: launching.SkipCheckOption = None,
    also_check: launching.AlsoCheckOption = None,
    ignore: launching.IgnoreOption = None,
    trace: Annotated[
        str | None,
        typer.Option(metavar="X,Y,Z", help="Print the lines and values of this invocation."),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Hold the device to the minimums of vulkan1.1 or gles3.1."
        ),
    ] = None,
    device: DeviceOption = None,
    json: JsonOption = None,
) -> None:
    """Run a shader once, or test scripts (.shader_test, .vk_shader_test, .vkscript, .amber).

    In a script, -D replaces a token, as VkRunner's does.

    \b
    Example: gcrun run saxpy.comp -D WG=64 x=x.npy y=ones:1000 alpha=2 n=1000 -g 16 -o y=y.npy
    Example: gcrun run tests/*.shader_test --check
    """
    from gcrun.cli import run_scripts, run_shader
    from gcrun.runtime.choice import device as open_device
    from gcrun.testing import checks
    from gcrun.testing.checks.trace import tracing
    from gcrun.testing.scripts import SUFFIXES

    is_script = [word.lower().endswith(SUFFIXES) for word in words]
    if is_script[0]:
        if (
            groups
            or invocations
            or include
            or output
            or expect
            or rtol
            or atol
            or ulp
            or entry_point
        ):
            raise GCError("a script says itself what to launch and expect; drop those options")
        if not all(is_script):
            raise GCError(
                f"{words[is_script.index(False)]!r} is not a script ({', '.join(SUFFIXES)})"
            )
    if (rtol or atol or ulp) and not expect:
        warnings.warn("nothing is compared without --expect", GCWarning, stacklevel=1)
    chosen = launching.check_options(check, skip_check, also_check, ignore)
    checking = functools.partial(checks.check, profile=profile, **chosen)
    checking()  # refuses a misspelt name before any work
    own = launching.ShaderOptions(
        groups, invocations, define, include, expect, rtol, atol, ulp, entry_point
    )
    opened = open_device(device)
    with contextlib.nullcontext() if trace is None else tracing(_invocation(trace)):
        if is_script[0]:
            results = run_scripts.run(words, opened, own.defines, checking)
        else:
            results = [run_shader.run(words, own, output or [], opened, checking)]
    if json:
        report = [result.as_json() for result in results]
        write_json(json, {"version": FORMAT_VERSION, "device": str(opened.info), "results": report})
    verdicts = {result.verdict for result in results}
    raise typer.Exit(next((status for name, status in _STATUSES.items() if name in verdicts), 0))


def _invocation(text: str) -> tuple[int, int, int]:
    words = [word.strip() for word in text.split(",")]
    if len(words) > 3 or not all(re.fullmatch("[0-9]{1,10}", word) for word in words):
        raise GCError(f"--trace takes a gl_GlobalInvocationID such as 17 or 3,2,0, not {text!r}")
    x, y, z, *_ = (*map(int, words), 0, 0)
    return x, y, z
