"""`gcrun devices`: the devices with their drivers, limits and features."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from gcrun.cli.common import JsonOption, console, write_json
from gcrun.cli.reports import plain_table
from gcrun.core.errors import UnsupportedError

if TYPE_CHECKING:
    from gcrun.backends.info import DeviceInfo
    from gcrun.backends.sim.describe import SimInfo

JSON_VERSION = 1

_APIS = {"vulkan": "Vulkan", "gles": "OpenGL ES", "sim": "simulated Vulkan"}
_NOTABLE = re.compile(
    r"shader(Float|Int)\d+$|storageBuffer|subgroup(?!Broadcast)|cooperativeMatrix(WorkgroupScope)?$"
    r"|GL_(EXT_buffer_storage|EXT_disjoint_timer_query|KHR_robustness)$"
)


def command(
    name: Annotated[
        str | None,
        typer.Option("--device", metavar="NAME", help="Only this one: vulkan:1, gles, gpu, ..."),
    ] = None,
    all_features: Annotated[
        bool, typer.Option("--features", help="List every feature and extension.")
    ] = False,
    json_file: JsonOption = None,
) -> None:
    """List the devices with their drivers, limits and features.

    Example: gcrun devices --device vulkan --features
    """
    from gcrun.runtime.choice import BACKENDS, _listed, device

    problems: list[str] = []
    infos = list(_listed(BACKENDS, problems)) if name is None else [device(name).info]
    default = _default_id()
    output = console()
    for info in infos:
        mark = "  (default)" if info.id == default else ""
        output.print(f"{info.id}  {info.name}{mark}", style="bold")
        output.print(_table(info, all_features))
        output.print()
    for problem in problems:
        output.print(problem)
    simulated = [] if name else _simulated()
    if simulated:
        output.print("Simulated, for --device (the specification, not a driver's bugs or speed):")
        output.print(_simulated_table(simulated))
    if json_file:
        devices = [_as_json(info) for info in infos]
        report: dict[str, Any] = {"default": default, "devices": devices, "unavailable": problems}
        report["simulated"] = [info.id for info in simulated]
        write_json(json_file, {"version": JSON_VERSION, **report})
    if not infos:
        raise UnsupportedError("there is no device")


def _default_id() -> str | None:
    from gcrun.runtime.choice import device

    try:
        return device().info.id
    except UnsupportedError:
        return None


def _simulated() -> list[SimInfo]:
    from gcrun.backends.sim import describe, profiles

    return [describe.GENERIC, *map(profiles.load, profiles.NAMES)]


def _simulated_table(infos: list[SimInfo]) -> Table:
    table = plain_table("device", "name", "subgroups", ">shared KiB", ">mediump bits")
    for info in infos:
        sizes = ", ".join(map(str, info.subgroup_sizes))
        shared = info.limits.max_shared_bytes // 1024
        name = info.name.removeprefix("simulated ") if info.profile else info.name
        table.add_row(info.id, name, sizes, str(shared), str(info.mediump_bits))
    return table


def _tiles(info: DeviceInfo) -> list[dict[str, Any]]:
    return [
        {key: getattr(value, "value", value) for key, value in tile._asdict().items()}
        for tile in info.matrix_tiles
    ]


def _as_json(info: DeviceInfo) -> dict[str, Any]:
    lists = {"features": sorted(info.features), "matrix_tiles": _tiles(info)}
    return {"id": info.id, **dataclasses.asdict(info), **lists}


def _amount(name: str, value: int | tuple[int, ...]) -> str:
    if isinstance(value, tuple):
        return " x ".join(f"{side:,}" for side in value)
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if name.endswith("bytes") and value >> shift:
            return f"{value:,} ({value / 2**shift:.4g} {unit})"
    return f"{value:,}"


def _table(info: DeviceInfo, all_features: bool) -> Table:
    shown = sorted(name for name in info.features if all_features or _NOTABLE.match(name))
    if hidden := len(info.features) - len(shown):
        shown.append(f"({hidden} more with --features)")
    choices = ", ".join(map(str, info.subgroup_sizes))
    limits = dataclasses.asdict(info.limits)
    rows = {
        "kind": info.kind,
        "driver": info.driver,
        "API": "{} {}.{}".format(_APIS[info.backend], *info.api_version),
        "memory_bytes": info.memory_bytes and _amount("bytes", info.memory_bytes),
        "compute_units": info.compute_units,
        "subgroup_size": info.subgroup_size,
        "subgroup_sizes": choices,
        "timer": "yes" if info.has_timer else "no",
        **{name: _amount(name, value) for name, value in limits.items() if value},
        "matrix tiles": "\n".join(
            "{m}x{n}x{k}  {a} x {b} -> {result}".format(**tile) for tile in _tiles(info)
        ),
        "features": " ".join(shown),
    }
    table = Table.grid(padding=(0, 2), pad_edge=True, collapse_padding=False)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows.items():
        if value:
            table.add_row(label, str(value))
    return table
