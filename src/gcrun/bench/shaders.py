"""A user's shader to benchmark or tune: its source, its arguments and its right answer."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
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
from gcrun.testing.arrays import named_leaves, numeric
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
        ordered = dict(sorted(defines.items())) if isinstance(defines, Mapping) else defines
        body, label = compiler.read_shader(source, defines=ordered, include_dirs=include_dirs)
        self._body, self.name = body, Path(label).name.strip("<>")
        parts = [body] if isinstance(body, bytes) else [line.text for line in body.lines]
        self.hash = digest(*parts)

    def is_define(self, name: str) -> bool:
        """Whether a tuning parameter is a define, rather than a specialization constant."""
        if isinstance(self._body, bytes) or re.fullmatch(f"local_size_[xyz]|{SUBGROUP_SIZE}", name):
            return False
        words = set(re.findall(r"\w+", self._body.text))
        if name not in words:
            raise GCError(f"{self.name} makes no use of {name!r}.{did_you_mean(name, words)}")
        declared = rf"constant_id[^;]*\b{name}\s*=|\bCONSTANT\s*\(\s*\w+\s*,\s*\w+\s*,\s*{name}\b"
        return not re.search(declared, self._body.text)

    def compile(self, params: Params, target: str = "vulkan1.3") -> compiler.Shader:
        """With the defines among a candidate's parameters."""
        defines = {name: value for name, value in params.items() if self.is_define(name)}
        body = self._body if isinstance(self._body, bytes) else _with_defines(self._body, defines)
        return compiler.compile_for_device(body, self.name, target)

    def kernel(self, device: Device, params: Params) -> tuple[Kernel, dict[str, Any]]:
        """The kernel for a candidate, and those of its parameters that go to the launch."""
        shader = self.compile(params, device.info.spirv_target)
        check_features(shader, device.info)
        constants = {name: value for name, value in params.items() if not self.is_define(name)}
        return Kernel._from_shader(shader, device, constants.pop(SUBGROUP_SIZE, None)), constants

    def key(self, info: DeviceInfo, arguments: Mapping[str, Any]) -> tunings.Key:
        """Its type lists the arrays' types; its shape, their shapes and the integer arguments."""
        types: list[str] = []
        shape: list[int] = []
        for name, value in named_leaves(arguments, sorted):
            if isinstance(value, np.ndarray | GCTensor) and value.shape:
                types.append(f"{name}={value.dtype}[{len(value.shape)}]")
                shape += value.shape
            elif np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iub":
                types.append(f"{name}=int")
                shape.append(int(value))
        return tunings.key_for(info, self.name, self.hash, ",".join(types), shape)


def _with_defines(source: Source, defines: Mapping[str, object]) -> Source:
    version, _, rest = source.text.partition("\n")
    head = join(version, source.name, defines=defines)
    lines = (source.lines[0], *head.lines[1:], *source.lines[1:])
    problems = {line + len(head.lines) - 1: why for line, why in source.problems.items()}
    return Source(source.name, head.text + rest, lines, problems)


def _fitted(name: str, wanted: Array, arguments: Mapping[str, Any]) -> Array:
    """An expected value in its argument's shape. A number stands for every element."""
    given = arguments.get(name)
    if not isinstance(given, np.ndarray):
        hint = did_you_mean(name, arguments)
        raise GCError(f"{name!r} is expected, but is not an array among the arguments.{hint}")
    if wanted.size == 1:
        return np.broadcast_to(wanted.reshape(()), given.shape)
    flat = wanted.size == given.size and min(wanted.ndim, given.ndim) == 1
    if wanted.shape != given.shape and not flat:
        raise GCError(f"{name!r} has the shape {given.shape}, but {wanted.shape} is expected")
    return wanted.reshape(given.shape)


class ShaderJob(Job):
    """A task is a candidate's params and its groups or invocations."""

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
        leaves = dict(named_leaves(self.arguments))
        self._expect = {
            name: _fitted(name, numeric(value, name), leaves)
            for name, value in named_leaves(expect, sorted)
        }

    def fingerprint(self) -> str:
        """Changes with the data, the answer and the tolerance."""
        total = hashlib.sha256()
        rule = vars(self._rule) if self._rule else {}
        judged = {type(self._rule).__name__: rule, "fallback": self._fallback}
        everything = {"in": self.arguments, "out": self._expect, "rule": judged}
        for name, value in named_leaves(everything, sorted):
            total.update(name.encode())
            total.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return total.hexdigest()

    def run(self, device: Device, task: Any, seconds: float) -> Result:
        kernel, constants = self.code.kernel(device, task["params"])
        arguments = copy.deepcopy(self.arguments) | constants
        groups = task.get("groups") or kernel._covering(task["invocations"], arguments)
        kernel[groups](**arguments)
        size = re.sub("(x1)+$", "", "x".join(map(str, task.get("invocations", groups))))
        result = Result(self.code.name, "", size, verdict="ok" if self._expect else "unchecked")
        got = dict(named_leaves(arguments))
        for name, wanted in self._expect.items():
            report = compare(got[name], wanted, self._rule, absolute_fallback=self._fallback)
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
