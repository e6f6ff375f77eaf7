"""Running glslang and spirv-val, through the cache, and making their complaints readable."""

from __future__ import annotations

import math
import os
import re
import resource
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from gcrun import toolchain
from gcrun.core.errors import CompileError, GCError, UnsupportedError
from gcrun.glsl import es
from gcrun.glsl.cache import cached, digest
from gcrun.glsl.source import Source
from gcrun.spirv.limits import check_structs
from gcrun.spirv.module import damaged, is_spirv

DEFAULT_TIMEOUT = 120.0
MAX_TOOL_MEMORY = 4 * 2**30
_SHOWN_ERRORS = 8
_SHOWN_WIDTH = 200

_INPUT = ("--stdin", "-S", "comp")
_COMPILE = (*_INPUT, "-V", "--amb", "-g")  # --amb accepts blocks with no binding, as GLES does
# As in Direct3D, an RWTexture takes any format (--nsf), and min and max pass over a NaN.
# -Od leaves legalizing to spirv-opt, which can keep the resources that the code never uses.
_COMPILE_HLSL = (*_INPUT, "-D", "-V", "--amb", "--nsf", "--nan-clamp", "-g", "-Od")
_ERROR = re.compile(r"^ERROR: (?:(?:stdin|\d+):(\d+): )?(.*)$", re.M)
_PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma\b.*", re.M)
_STRUCT_IN_MACRO = re.compile(r"^[ \t]*#[ \t]*define(?:.|\\\n)*?\bstruct\b", re.M)
_NOISE = re.compile(r"compilation terminated|compilation errors?\.|missing #endif")

ToolResult = subprocess.CompletedProcess[bytes]


class _InvalidError(Exception):
    """Keeps a refusal out of the cache, as a newer spirv-val may not repeat it."""


def _timeout() -> float:
    text = os.environ.get("GCRUN_COMPILE_TIMEOUT", "").strip()
    with suppress(ValueError):
        seconds = float(text or DEFAULT_TIMEOUT)
        if 0 < seconds < math.inf:
            return min(seconds, 1e6)
    raise GCError(f"GCRUN_COMPILE_TIMEOUT must be a number of seconds above 0, not {text!r}")


def _run(
    command: Sequence[str | Path], data: bytes, name: str, files: Sequence[int] = ()
) -> ToolResult:
    limit, pipe = _timeout(), subprocess.PIPE
    try:
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=files)
    except OSError as error:
        raise UnsupportedError(f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            with suppress(OSError, ValueError):  # a lower limit may be in force already
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (MAX_TOOL_MEMORY,) * 2)
            output, errors = process.communicate(data, timeout=limit)
        except subprocess.TimeoutExpired:
            raise CompileError(
                f"{name} did not compile within {limit:g} s; if it is just large, "
                "raise GCRUN_COMPILE_TIMEOUT"
            ) from None
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def _scratch_file() -> IO[bytes]:
    """A file in memory where Python offers one, so that a full disk does not matter."""
    if hasattr(os, "memfd_create"):
        with suppress(OSError):
            return os.fdopen(os.memfd_create("spirv"), "w+b")
    return tempfile.TemporaryFile()


def _failure(source: Source, result: ToolResult) -> CompileError:
    log = (result.stdout + result.stderr).decode(errors="replace")
    errors = list(dict.fromkeys(_ERROR.findall(log)))
    errors = [error for error in errors if not _NOISE.search(error[1])] or errors[:1]
    located = [error for error in errors if error[0]]
    if not errors:
        detail = log.removeprefix("stdin").strip()[-1000:] or "it may be too deeply nested"
        return CompileError(
            f"{source.name}: glslang stopped with status {result.returncode}: {detail}"
        )
    report = []
    for number, message in (located or errors)[:_SHOWN_ERRORS]:
        message = " ".join(message.removeprefix("'' :").split())
        if not number:
            report.append(f"{source.name}: {message}")
            continue
        line = source.line(int(number))
        report.append(f"{line}: {source.problems.get(int(number), message)}")
        if line.text.strip():
            report.append(f"    {line.text.strip()[:_SHOWN_WIDTH]}")
    if len(located) > _SHOWN_ERRORS:
        report.append(f"and {len(located) - _SHOWN_ERRORS} more")
    if source.lacks_version:
        version = source.text.partition("\n")[0]
        report.append(f"It has no #version number, so it was compiled with '{version}'")
    return CompileError("\n".join(report))


def _glslang(source: Source, text: str, flags: Sequence[str], files: Sequence[int] = ()) -> bytes:
    command = [str(toolchain.glslang().path), *flags]
    result = _run(command, text.encode(errors="replace"), source.name, files)
    if result.returncode:
        raise _failure(source, result)
    return result.stdout


def _key(source: Source, flags: Sequence[str]) -> str:
    return digest(toolchain.glslang().version, *flags, source.text)


def preprocess(source: Source, *, vulkan: bool = False) -> str:
    """The text with macros and conditionals resolved. Lines keep their numbers."""
    flags = (*_INPUT, "-E", *["-DVULKAN=100"] * vulkan, *["-D"] * source.is_hlsl)
    given = es.IMAGE_FORMATS.sub(rf"\1{es.HIDDEN_EXTENSION}", source.text)
    output = cached(_key(source, flags), lambda: _glslang(source, given, flags))
    # glslang drops the spaces within a pragma, and drivers need them.
    written = {"".join(line.split()): line for line in _PRAGMA.findall(given)}
    text = output.decode(errors="replace")
    text = _PRAGMA.sub(lambda line: written.get("".join(line[0].split()), line[0]), text)
    return text.replace(es.HIDDEN_EXTENSION, "extension")


def _translate(source: Source, text: str, flags: Sequence[str]) -> bytes:
    with _scratch_file() as file:
        _glslang(source, text, (*flags, "-o", f"/dev/fd/{file.fileno()}"), [file.fileno()])
        return file.read()


def hlsl_to_spirv(source: Source, target: str, entry: str) -> bytes:
    flags = (*_COMPILE_HLSL, "--target-env", target, "-e", entry)
    return cached(_key(source, flags), lambda: _translate(source, source.text, flags))


def to_spirv(source: Source, target: str, *, relaxed: bool = True) -> bytes:
    """SPIR-V with the line numbers of `source.text`. Only `relaxed` takes loose uniforms."""
    has_counters = "atomic_uint" in source.text
    flags = (
        *_COMPILE,
        *["-R"] * relaxed,
        "--target-env",
        target,
        *es.COUNTER_MACROS * has_counters,
    )

    def build() -> bytes:
        has_macros = _STRUCT_IN_MACRO.search(source.text)
        check_structs(preprocess(source, vulkan=True) if has_macros else source.text, source.name)
        if has_counters and es.COUNTER_PARAMETER.search(preprocess(source, vulkan=True)):
            raise UnsupportedError(
                f"{source.name} has an atomic_uint as a parameter, which glslang cannot compile; "
                "name the counter in the function, or make the function a macro"
            )
        if es.IMAGE_FORMATS.search(source.text):
            return _translate(source, es.for_image_formats(preprocess(source, vulkan=True)), flags)
        try:
            return _translate(source, source.text, flags)
        except CompileError as error:
            # Before 450, glslang takes packUint2x32 for a function of this extension alone.
            if "requested: GL_NV_gpu_shader5" in str(error) and "_int64" in source.text:
                return _translate(source, source.with_version("460").text, flags)
            # GLSL ES has ##, but glslang allows it there only when it just preprocesses.
            if "token pasting" not in str(error):
                raise
        return _translate(source, preprocess(source, vulkan=True), flags)

    return cached(_key(source, flags), build)


def objection(data: bytes, name: str, version: tuple[int, int], *, required: bool) -> str:
    """What spirv-val holds against SPIR-V for Vulkan, if anything. Drivers crash on that."""
    target = "vulkan1.3" if version > (1, 5) else "vulkan1.2"
    flags = ("--target-env", target, "--scalar-block-layout", "--workgroup-scalar-block-layout")

    def build() -> bytes:
        tool = toolchain.spirv_tool("spirv-val", required=required)
        if tool is None:
            raise UnsupportedError(
                f"{name} is SPIR-V, which is checked with spirv-val before a driver sees it. "
                "Install the package spirv-tools, or pass the GLSL"
            )
        result = _run((tool, *flags, "--allow-localsizeid", "-"), data, name)
        if result.returncode:
            log = (result.stderr + result.stdout).decode(errors="replace").strip()
            first = log.partition("\n")[0].removeprefix("error: ").rstrip(".")
            raise _InvalidError(f"spirv-val says: {first[:400] or 'it cannot be read'}")
        return b""

    try:
        cached(digest("spirv-val", *flags, data), build)
    except _InvalidError as error:
        return str(error)
    except UnsupportedError:
        if required:
            raise
    return ""


def validate(data: bytes, name: str, version: tuple[int, int]) -> None:
    if why := objection(data, name, version, required=True):
        raise damaged(name, why)


def assemble(text: str, name: str, target: str = "vulkan1.1") -> bytes:
    """SPIR-V from its assembly, in the newest version that `target` takes."""
    flags = ("--target-env", target, "-o", "-", "-")

    def build() -> bytes:
        tool = toolchain.spirv_tool("spirv-as")
        if tool is None:
            raise UnsupportedError(f"{name} has SPIR-V assembly; install the package spirv-tools")
        result = _run((tool, *flags), text.encode(errors="replace"), name)
        if result.returncode:
            log = result.stderr.decode(errors="replace").strip()
            raise CompileError(f"{name}:{log.removeprefix('error: ')[:400]}")
        return result.stdout

    return cached(digest("spirv-as", *flags, text), build)


def optimize(data: bytes, name: str, passes: Sequence[str]) -> bytes:
    """SPIR-V after some passes of spirv-opt, which does not validate it."""
    flags = (*passes, "--skip-validation", "--preserve-bindings", "-o", "-", "-")

    def build() -> bytes:
        tool = toolchain.spirv_tool("spirv-opt")
        if tool is None:
            raise UnsupportedError(f"{name} needs spirv-opt; install the package spirv-tools")
        result = _run((tool, *flags), data, name)
        if result.returncode or not is_spirv(result.stdout):
            log = result.stderr.decode(errors="replace").strip().removeprefix("error: ")
            raise CompileError(f"{name}: spirv-opt says: {log[:400] or 'nothing, and it failed'}")
        return result.stdout

    return cached(digest("spirv-opt", *flags, data), build)
