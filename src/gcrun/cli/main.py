"""The entry point: finds the subcommand and turns errors into messages and exit statuses."""

from __future__ import annotations

import importlib
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from gcrun.core.errors import GCError, UnsupportedError

COMMANDS = ("bench", "validate", "run", "tune", "compare", "compile", "devices", "setup")
BAD_INPUT, UNSUPPORTED = 2, 3


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("gcrun", version("gcrun"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
) -> None:
    """Run, test and tune GLSL compute shaders on Vulkan and GLES.

    Exit status: 0 passed, 1 a check failed, 2 bad usage or input, 3 no such device or feature.

    Example: gcrun bench --shape 512x512x512
    """


def _app(arguments: Sequence[str]) -> typer.Typer:
    """The application, with only the command that was asked for imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        app.command(name)(importlib.import_module(f"gcrun.cli.{name}").command)
    return app


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    rest = [argument for argument in given if argument != "--debug"]
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and source lines outside the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _app(rest)(rest, prog_name="gcrun")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception as error:
        if rest != given:
            raise
        expected = isinstance(error, GCError | OSError)
        hint = "" if expected else f" ({type(error).__name__}; --debug shows the traceback)"
        print(f"error: {error}{hint}", file=sys.stderr)
        return UNSUPPORTED if isinstance(error, UnsupportedError) else BAD_INPUT
    return 0
