"""`gcrun compile`: GLSL or HLSL to SPIR-V, and what the shader asks of its caller."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gcrun.cli.common import JsonOption, console, write_json
from gcrun.cli.launching import DefineOption, EntryPointOption, IncludeOption, parse_defines
from gcrun.core.errors import GCError
from gcrun.core.files import write_file

if TYPE_CHECKING:
    from gcrun.shader.compiled import Shader

FORMAT_VERSION = 1


def command(
    shader: Annotated[Path, typer.Argument(metavar="SHADER", help="A GLSL, HLSL or SPIR-V file.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Default: the shader's name with .spv, in the current folder.",
        ),
    ] = None,
    define: DefineOption = None,
    include: IncludeOption = None,
    entry_point: EntryPointOption = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="ENV",
            help="From vulkan1.0 to vulkan1.4. Default: that of --device, else vulkan1.1.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Build it here too, and print the driver's statistics."),
    ] = None,
    json: JsonOption = None,
) -> None:
    """Compile a shader to SPIR-V and print its interface. For SPIR-V, only print it.

    Example: gcrun compile saxpy.comp -D WG=64 -o saxpy.spv
    """
    from gcrun.runtime import choice
    from gcrun.runtime.kernel import CompiledKernel, Kernel
    from gcrun.shader.compiler import DEFAULT_TARGET, compile_shader

    options: dict[str, Any] = {"defines": parse_defines(define), "include_dirs": include or ()}
    options["entry_point"] = entry_point
    if device is not None and target is None:
        compiled = Kernel(shader, device=device, **options).internal.shader
    else:
        compiled = compile_shader(shader, target=target or DEFAULT_TARGET, **options)
    report = _describe(compiled)
    if device is not None:
        kernel = CompiledKernel(compiled, choice.device(device))
        report |= {"device": str(kernel.device.info), "statistics": kernel.build().statistics}
    if output is None and compiled.source is not None:
        output = Path(shader.name).with_suffix(".spv")
    if output is not None:
        if output.exists() and output.samefile(shader):
            raise GCError(f"{output} is the shader itself; name another file with -o")
        write_file(output, compiled.spirv)
    if json:
        write_json(json, report)
    _print(report)
    if output is not None:
        print(f"wrote {output} ({len(compiled.spirv)} bytes)")


def _describe(shader: Shader) -> dict[str, Any]:
    import math

    from gcrun.shader.signature import Parameter, Signature
    from gcrun.spirv.features import required_features

    interface = shader.interface
    signature = Signature(interface, shader.name)
    blocks = [(slot, block) for slot in interface.slots for block in slot.blocks]
    pushed = [(None, interface.push)] if interface.push else []
    return {
        "version": FORMAT_VERSION,
        "shader": shader.name,
        "spirv_version": ".".join(map(str, shader.module.version)),
        "entry_point": interface.entry_point,
        "local_size": interface.local_size(),
        "shared_bytes": interface.shared_bytes(),
        "features": [" or ".join(names) for names in required_features(interface)],
        "arguments": [
            {
                "name": signature.name_of(block, member),
                "type": str(member.type),
                "kind": "push" if slot is None else "loose" if slot.loose else slot.kind,
                "block": block.name,
                "set": slot and slot.set,
                "binding": slot and slot.binding,
                "count": slot.count if slot and slot.is_array else None,
                "offset": member.offset,
                "stride": getattr(member.type, "stride", None),
                "used": block.used,
                "written": Parameter(slot, block, member).is_written,
            }
            for slot, block in [*blocks, *pushed]
            for member in block.type.members
        ],
        "constants": [
            {
                "name": name,
                "id": each.id,
                "dtype": each.dtype.name,
                "default": each.default if math.isfinite(each.default) else str(each.default),
            }
            for name, each in interface.constants.items()
        ],
    }


def _print(report: dict[str, Any]) -> None:
    from rich.table import Table

    from gcrun.spirv.types import GLSL_NAMES

    size = " x ".join(map(str, report["local_size"]))
    print(f"{report['shader']}: SPIR-V {report['spirv_version']}, local size {size}, ", end="")
    print(f"{report['shared_bytes']} bytes of shared memory")
    if report["features"]:
        print("needs", ", ".join(report["features"]))
    table = Table("argument", "type", "where", "offset", "stride", "note", box=None, pad_edge=False)
    for each in report["arguments"]:
        is_block = each["kind"] in ("storage", "uniform", "push", "loose")
        what = (
            f"{each['kind']} block {each['block']}" if is_block else each["kind"].replace("_", " ")
        )
        if each["count"] is not None:
            what += f", a list of {each['count'] or 'any length'}"
        where = {"push": "push constant", "loose": "uniform"}.get(each["kind"]) or (
            f"{what}, set {each['set']}, binding {each['binding']}"
        )
        offset = str(each["offset"]) if is_block else ""
        note = "written" if each["written"] else "" if each["used"] else "unused"
        table.add_row(each["name"], each["type"], where, offset, str(each["stride"] or ""), note)
    for each in report["constants"]:
        where, note = f"specialization constant {each['id']}", f"default {each['default']}"
        table.add_row(each["name"], GLSL_NAMES[each["dtype"]][0], where, "", "", note)
    if table.row_count:
        console().print(table)
    if "device" in report:
        remark = "" if report["statistics"] else ", whose driver reports no statistics"
        print(f"built on {report['device']}{remark}")
        for name, value in report["statistics"].items():
            print(f"  {name}: {value}")
