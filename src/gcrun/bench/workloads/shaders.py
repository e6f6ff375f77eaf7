"""A user's shader to benchmark or tune: its source, its arguments and its right answer."""

from __future__ import annotations

import dataclasses
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from gcrun.backends.info import DeviceInfo
from gcrun.bench.timing.results import BenchResult
from gcrun.bench.timing.runs import Benchmark, Prepared
from gcrun.bench.workloads import host_copies
from gcrun.bench.workloads.expectation import Expectation
from gcrun.bench.workloads.expressions import Expression, scalars
from gcrun.bench.workloads.grids import Params, Sizer, Task, workgroups
from gcrun.core.errors import CompileError, GCError, GCWarning, did_you_mean
from gcrun.glsl.cache import digest
from gcrun.runtime import tunings
from gcrun.runtime.arguments.flat_names import argument_of
from gcrun.runtime.command_list import CommandList
from gcrun.runtime.device import Device
from gcrun.runtime.kernel import CompiledKernel, Kernel
from gcrun.runtime.launch import Work, as_work, hook
from gcrun.runtime.requirements import check_features
from gcrun.runtime.tensor import GCTensor
from gcrun.shader import compiler
from gcrun.shader.compiled import Shader
from gcrun.testing.validation.arrays import named_leaves
from gcrun.testing.validation.tolerances import Tolerance

SUBGROUP_SIZE = "subgroup_size"


class ShaderCode:
    """A shader with its includes and fixed defines, read once, so that it needs no file again."""

    def __init__(
        self,
        source: compiler.ShaderSource,
        defines: Mapping[str, object] | None,
        include_dirs: compiler.Folders,
        entry_point: str | None = None,
        language: str | None = None,
    ) -> None:
        ordered = dict(sorted(defines.items())) if isinstance(defines, Mapping) else defines
        body, label = compiler.read_shader(
            source,
            defines=ordered,
            include_dirs=include_dirs,
            entry_point=entry_point,
            language=language,
        )
        self._body, self.name = body, Path(label).name.strip("<>")
        parts = [body] if isinstance(body, bytes) else [line.text for line in body.lines]
        self.hash = digest(*parts, *[entry_point] if entry_point else [])

    def is_define(self, name: str) -> bool:
        """Whether a tuning parameter is a define, rather than a specialization constant."""
        if isinstance(self._body, bytes) or re.fullmatch(f"local_size_[xyz]|{SUBGROUP_SIZE}", name):
            return False
        words = set(re.findall(r"\w+", self._body.text))
        if name not in words:
            raise GCError(f"{self.name} makes no use of {name!r}.{did_you_mean(name, words)}")
        declared = rf"constant_id[^;]*\b{name}\s*=|\bCONSTANT\s*\(\s*\w+\s*,\s*\w+\s*,\s*{name}\b"
        return not re.search(declared, self._body.text)

    def compile(self, params: Params, target: str = "vulkan1.3", backend: str = "") -> Shader:
        """With the defines among a candidate's parameters."""
        defines = {name: value for name, value in params.items() if self.is_define(name)}
        body = self._body if isinstance(self._body, bytes) else self._body.with_defines(defines)
        return compiler.compile_for_device(body, self.name, target, backend)

    def signatures(self, candidates: Iterable[Params]) -> Iterator[Kernel]:
        """For those that compile, a kernel without a device, to look up arguments in."""
        first_error, any_compiled = None, False
        for params in candidates:
            try:
                shader = self.compile(params)
            except CompileError as error:
                first_error = first_error or error
            else:
                any_compiled = True
                yield CompiledKernel(shader, cast("Device", None))
        if first_error and not any_compiled:
            raise first_error

    def kernel(self, device: Device, params: Params) -> tuple[Kernel, dict[str, Any]]:
        """The kernel for a candidate, and those of its parameters that go to the launch."""
        shader = self.compile(params, device.info.spirv_target, device.info.backend)
        check_features(shader, device.info)
        constants = {name: value for name, value in params.items() if not self.is_define(name)}
        return CompiledKernel(shader, device, constants.pop(SUBGROUP_SIZE, None)), constants

    def key(self, info: DeviceInfo, arguments: Mapping[str, Any]) -> tunings.Key:
        """Its type lists the arrays' types; its shape, their shapes and the integer arguments."""
        types: list[str] = []
        shape: list[int] = []
        for name, value in named_leaves(host_copies.as_arrays(arguments), sorted):
            if isinstance(value, np.ndarray | GCTensor) and value.shape:
                types.append(f"{name}={value.dtype}[{len(value.shape)}]")
                shape += value.shape
            elif np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iub":
                types.append(f"{name}=int")
                shape.append(int(value))
        return tunings.key_for(info, self.name, self.hash, ",".join(types), shape)


class ShaderWorkload:
    """A shader on host copies of its arguments."""

    def __init__(
        self,
        code: ShaderCode,
        arguments: Mapping[str, Any],
        expect: Mapping[str, Any],
        tolerance: Tolerance | None,
        absolute_fallback: float = 0.0,
    ) -> None:
        self.code, self.arguments = code, host_copies.on_host(arguments)
        self.arrays = host_copies.as_arrays(self.arguments)
        lists = {name: each for name, each in expect.items() if f"{name}[0]" in self.arrays}
        expected = {name: each for name, each in expect.items() if name not in lists}
        expected |= host_copies.as_arrays(lists)
        self.expectation = Expectation(self.arrays, expected, tolerance, absolute_fallback)

    def check_expectation(self, candidates: Iterable[Params]) -> None:
        """Object to one that holds before the launch, since a shader that does nothing meets it."""
        if not self.expectation.values or self.expectation.mismatch(self.arrays):
            return
        names = ", ".join(self.expectation.values)
        if not any(map(self._writes_expected, self.code.signatures(candidates))):
            raise GCError(
                f"the expectation compares nothing: {self.code.name} never writes {names}"
            )
        message = f"what is expected of {names} holds before the launch, so doing nothing passes"
        warnings.warn(message, GCWarning, stacklevel=3)

    def _writes_expected(self, kernel: Kernel) -> bool:
        expected = [f"{leaf}." for leaf in self.expectation.values]
        names = [n for n in self.arrays if any(leaf.startswith(f"{n}.") for leaf in expected)]
        return any(kernel.internal.writes(argument_of(name)) for name in names)

    def prepare(self, device: Device, task: Task) -> Prepared:
        kernel, constants = self.code.kernel(device, task["params"])
        arguments = host_copies.fresh(self.arguments, device) | constants
        groups = workgroups(kernel, task, arguments)
        kernel[groups](**arguments)
        size = re.sub("(x1)+$", "", "x".join(map(str, task.get("invocations") or groups)))
        result = BenchResult(self.code.name, "", size, verdict="unchecked")
        if self.expectation.values:
            if message := self.expectation.mismatch(host_copies.as_arrays(arguments)):
                return Prepared(dataclasses.replace(result, verdict="wrong", message=message))
            result = dataclasses.replace(result, verdict="ok")
        commands = _captured(kernel, groups, host_copies.fresh(self.arguments, device) | constants)
        return Prepared(dataclasses.replace(result, bytes=_traffic(commands)), commands)

    def benchmark(
        self, sizer: Sizer, flops: str, defines: Mapping[str, Any], name: str
    ) -> Benchmark:
        """`flops` is an expression for the operations of a launch."""
        known = scalars({**defines, **self.arguments})
        task, operations = sizer({}, known), Expression(flops)(known)
        if not isinstance(operations, int | float) or not 0 <= operations < math.inf:
            raise GCError(f"--flops must come to a number from 0 up, not {operations!r}")
        self.check_expectation([{}])

        def prepare(device: Device) -> Prepared:
            result, commands = self.prepare(device, task)
            return Prepared(dataclasses.replace(result, op=name, operations=operations), commands)

        return Benchmark(BenchResult(name, "", ""), prepare)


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
            silent = [launch.without_printing(kernel.device) for launch in work.launches]
            commands.internal.add(kernel.device, as_work(kernel.device, silent), tensors)
    return commands


def _traffic(commands: CommandList) -> int:
    """The size of each buffer, once if the shader reads it and once if it writes it."""
    return sum(
        access.range.size * (access.slot.readable + access.slot.writable)
        for launch in commands.internal.launches
        if not launch.dispatch.is_auxiliary
        for access in launch.accesses
    )
