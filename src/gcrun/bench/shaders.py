"""A user's shader to benchmark or tune: its source, its arguments and its right answer."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import numbers
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.bench.results import Result
from gcrun.bench.timing import measure
from gcrun.bench.trials import Job, Params
from gcrun.core.dtypes import Array
from gcrun.core.errors import GCError, did_you_mean
from gcrun.runtime import tunings
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import Kernel
from gcrun.runtime.launch import Work, hook
from gcrun.runtime.requirements import check_features
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import compiler
from gcrun.shader.cache import digest
from gcrun.shader.source import Source, join
from gcrun.shader.spirv import is_spirv
from gcrun.shader.text import decode
from gcrun.testing.tolerances import Tolerance
from gcrun.testing.validator import compare

SUBGROUP_SIZE = "subgroup_size"


class Code:
    """A shader with its includes and fixed defines, read once, so that it needs no file again."""

    def __init__(
        self,
        source: compiler.ShaderSource,
        defines: Mapping[str, object] | None,
        include_dirs: compiler.Folders,
    ) -> None:
        data, path = compiler._load(source)
        self.name = path.name if path else "shader"
        self._body: Source | bytes
        if isinstance(data, bytes) and is_spirv(data):
            if defines:
                raise GCError(f"{self.name} is SPIR-V, so defines cannot apply; pass the GLSL")
            self._body, self.hash = data, digest(data)
            return
        label = str(path or "<shader>")
        one = isinstance(include_dirs, str | os.PathLike)
        folders: list[Any] = [include_dirs] if one else [*include_dirs]  # type: ignore[misc]
        folders += [] if path else [Path()]
        ordered = dict(sorted((defines or {}).items()))
        self._body = join(
            decode(data, label), label, path=path, defines=ordered, include_dirs=folders
        )
        self.hash = digest(*(line.text for line in self._body.lines))

    def is_define(self, name: str) -> bool:
        """Whether a tuning parameter is a define, rather than a specialization constant."""
        if isinstance(self._body, bytes) or re.fullmatch(f"local_size_[xyz]|{SUBGROUP_SIZE}", name):
            return False
        words = set(re.findall(r"\w+", self._body.text))
        if name not in words:
            raise GCError(f"{self.name} makes no use of {name!r}.{did_you_mean(name, words)}")
        declared = rf"constant_id[^;]*\b{name}\s*=|\bCONSTANT\s*\(\s*\w+\s*,\s*\w+\s*,\s*{name}\b"
        return not re.search(declared, self._body.text)

    def kernel(self, device: Device, params: Params) -> tuple[Kernel, dict[str, Any]]:
        """The kernel for a candidate, and those of its parameters that go to the launch."""
        defines = {name: value for name, value in params.items() if self.is_define(name)}
        constants = {name: value for name, value in params.items() if name not in defines}
        target = device.info.spirv_target
        if isinstance(self._body, bytes):
            shader = compiler.compile_shader(self._body, name=self.name)
        else:
            target = min(target, compiler.DEFAULT_TARGET) if self._body.is_es else target
            shader = compiler.compile_source(_with_defines(self._body, defines), target)
        check_features(shader, device.info)
        return Kernel._from_shader(shader, device, constants.pop(SUBGROUP_SIZE, None)), constants

    def key(self, info: DeviceInfo, arguments: Mapping[str, Any]) -> tunings.Key:
        """The type is that of each array. The shape is theirs, and the whole numbers among the rest."""
        types: list[str] = []
        shape: list[int] = []
        for name, value in _leaves(arguments):
            if isinstance(value, np.ndarray | GCTensor) and value.shape:
                types.append(f"{name}={value.dtype}[{len(value.shape)}]")
                shape += value.shape
            elif isinstance(value, numbers.Integral):
                types.append(f"{name}=int")
                shape.append(int(value))
        return tunings.key_for(info, self.name, self.hash, ",".join(types), shape)


def _with_defines(source: Source, defines: Mapping[str, object]) -> Source:
    version, _, rest = source.text.partition("\n")
    head = join(version, source.name, defines=defines)
    lines = (source.lines[0], *head.lines[1:], *source.lines[1:])
    problems = {line + len(head.lines) - 1: why for line, why in source.problems.items()}
    return Source(source.name, head.text + rest, lines, problems)


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name in sorted(values):
        if isinstance(values[name], Mapping):
            yield from _leaves(values[name], f"{prefix}{name}.")
        else:
            yield prefix + name, values[name]


def _fields(name: str, got: Array, wanted: Array) -> Iterator[tuple[str, Array, Array]]:
    for field in wanted.dtype.names or ():
        yield from _fields(f"{name}.{field}", got[field], wanted[field])
    if not wanted.dtype.names:
        yield name, got, wanted


class ShaderJob(Job):
    """A task is a candidate's parameters and its grid. `expect` has arguments' right contents."""

    def __init__(
        self,
        code: Code,
        arguments: Mapping[str, Any],
        expect: Mapping[str, Any],
        tolerance: Tolerance | None,
        absolute_fallback: float = 0.0,
    ) -> None:
        super().__init__()
        self.code, self._rule, self._fallback = code, tolerance, absolute_fallback
        self.arguments = {
            name: value.numpy() if isinstance(value, GCTensor) else value
            for name, value in arguments.items()
        }
        self._expect = {name: np.asarray(value) for name, value in expect.items()}
        for name, wanted in self._expect.items():
            given = self.arguments.get(name)
            if not isinstance(given, np.ndarray):
                hint = did_you_mean(name, self.arguments)
                raise GCError(
                    f"{name!r} is expected, but is not an array among the arguments.{hint}"
                )
            if wanted.ndim and wanted.size != given.size:
                raise GCError(
                    f"{name!r} has the shape {given.shape}, but {wanted.shape} is expected"
                )
            self._expect[name] = np.broadcast_to(
                wanted.reshape(given.shape) if wanted.ndim else wanted, given.shape
            )

    def fingerprint(self) -> str:
        """Changes with the data, the answer and the tolerance."""
        total = hashlib.sha256()
        rule = vars(self._rule) if self._rule else {}
        judged = {type(self._rule).__name__: rule, "fallback": self._fallback}
        for name, value in _leaves({"in": self.arguments, "out": self._expect, "rule": judged}):
            total.update(name.encode())
            total.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return total.hexdigest()

    def run(self, device: Device, task: Any, seconds: float) -> Result:
        params, groups = task
        kernel, constants = self.code.kernel(device, params)
        arguments = copy.deepcopy(self.arguments)
        kernel[groups](**arguments, **constants)
        verdict = "ok" if self._expect else "unchecked"
        result = Result(self.code.name, "", "x".join(map(str, groups)), verdict=verdict)
        for argument, expected in self._expect.items():
            for name, got, wanted in _fields(argument, arguments[argument], expected):
                report = compare(got, wanted, self._rule, absolute_fallback=self._fallback)
                if not report:
                    return dataclasses.replace(result, verdict="wrong", message=f"{name}: {report}")
        commands = _captured(kernel, groups, copy.deepcopy(self.arguments) | constants)
        timing = measure(commands, seconds=seconds)
        return dataclasses.replace(result, bytes=_traffic(commands), timing=timing)


def _captured(kernel: Kernel, groups: Sequence[int], arguments: Mapping[str, Any]) -> CommandList:
    """The launch as a command list on its uploaded arguments, which `record` refuses for arrays."""
    caught: list[tuple[Work, Sequence[GCTensor]]] = []
    token = hook.set(lambda _, work, tensors: caught.append((work, tensors)))
    try:
        kernel[groups](**arguments)
    finally:
        hook.reset(token)
    with kernel.device.record() as commands:
        for work, tensors in caught:
            commands._add(kernel.device, work, tensors)
    return commands


def _traffic(commands: CommandList) -> int:
    """The size of each buffer, once if the shader reads it and once if it writes it."""
    return sum(
        binding.size * (slot.readable + slot.writable)
        for dispatch, bindings, _ in commands._launches
        for slot, binding in zip(dispatch.shader.interface.slots, bindings, strict=True)
        if not isinstance(binding, bytes)
    )
