"""`gcrun setup`: fetch now what first use would fetch."""

from __future__ import annotations

from typing import Annotated

import typer

from gcrun.cli.common import console


def command(
    validation: Annotated[
        bool, typer.Option("--validation", help="Also get the Vulkan validation layer.")
    ] = False,
    everything: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Fetch glslang, the loader, lavapipe, llvmpipe and the validation layer even "
            "where the system has its own: for images, and for a cache to copy to another machine.",
        ),
    ] = False,
) -> None:
    """Fetch what this machine lacks from conda-forge, and show what gcrun will use.

    Files go to $GCRUN_CACHE_DIR, else ~/.cache/gcrun, and nothing else is changed.

    Example: gcrun setup --validation
    """
    from rich.table import Table

    from gcrun import toolchain
    from gcrun.backends import gles, vulkan
    from gcrun.core.errors import UnsupportedError

    if everything:
        toolchain.fetch_all()
    compiler = toolchain.glslang()
    rows = [
        ("cache", str(toolchain.cache_dir())),
        ("compiler", f"glslang {compiler.version}, {compiler.path}"),
        ("Vulkan loader", toolchain.vulkan_loader()),
        *(("Vulkan device", str(info)) for info in vulkan.list_devices()),
    ]
    if validation or everything:
        rows.append(("validation layer", str(toolchain.validation_layer())))
    try:
        gles.provide_driver()
        rows += [("GLES device", str(info)) for info in gles.list_devices()]
    except UnsupportedError as error:
        rows.append(("GLES device", f"none; GLES is optional: {error}"))

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)
