"""A shader on a device, launched with arguments that go by their names in the GLSL."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from gcrun.backends.protocol import Program
from gcrun.backends.statistics import corrected
from gcrun.core.arguments import as_int
from gcrun.core.errors import GCError, did_you_mean
from gcrun.runtime import requirements
from gcrun.runtime.arguments.references import target_of
from gcrun.runtime.choice import DeviceLike, as_device
from gcrun.runtime.device import Device
from gcrun.runtime.kernel_state import Groups, KernelState, as_groups
from gcrun.runtime.tensor import GCTensor, TensorBase
from gcrun.shader.compiled import Shader
from gcrun.shader.compiler import Folders, ShaderSource, compile_for_device, read_shader
from gcrun.shader.memory_layout import element_dtype
from gcrun.spirv.handles import Handle
from gcrun.spirv.types import Reference, Struct


class Pipeline:
    """A kernel as the driver has compiled it for one set of specialization constants."""

    def __init__(self, device: Device, program: Program) -> None:
        self._device, self._program = device, program

    @functools.cached_property
    def statistics(self) -> dict[str, int | float | bool]:
        """What the driver's compiler reports, under the driver's own names. It may be nothing."""
        with self._device.internal.driver as backend:
            return corrected(backend.statistics(self._program))


class Kernel:
    """A compute shader, from a path, GLSL or HLSL text, or SPIR-V bytes.

    `kernel[groups](x=x, alpha=2.0)` launches it on an int or an (x, y, z) of workgroups. Arrays
    that the shader writes are updated in place. With GCTensors alone, the launch is only queued.
    """

    def __init__(
        self,
        source: ShaderSource,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Folders = (),
        device: DeviceLike = None,
        subgroup_size: int | None = None,
        entry_point: str | None = None,
        language: str | None = None,
    ) -> None:
        opened = as_device(device)
        body, label = read_shader(
            source,
            defines=defines,
            include_dirs=include_dirs,
            entry_point=entry_point,
            language=language,
        )
        shader = compile_for_device(body, label, opened.info.spirv_target, opened.info.backend)
        requirements.check_features(shader, opened.info)
        size = None if subgroup_size is None else as_int(subgroup_size, "subgroup_size", 1)
        self.internal = KernelState(shader, opened, size)

    @property
    def device(self) -> Device:
        return self.internal.device

    @property
    def local_size(self) -> tuple[int, int, int]:
        """The invocations of a workgroup, with specialization constants at their defaults."""
        return self.internal.shader.interface.local_size()

    def dtype(self, name: str, length: int | None = None) -> np.dtype[Any]:
        """The NumPy type that lies in memory as an argument does; for an array, as one element.

        A block that ends in an unsized array gets `length` elements of it. For a buffer
        reference, this is the type of what it leads to.
        """
        parameter = self.internal.signature.lookup(name)
        kind = parameter.only.type if parameter.only else parameter.block.type
        if isinstance(kind, Reference):
            kind = target_of(kind, self.internal.shader.interface.evaluator())
        if isinstance(kind, Handle):
            raise GCError(f"{name!r} is {kind}, whose layout in memory is the driver's own")
        if length is not None and not (isinstance(kind, Struct) and kind.unsized):
            raise GCError(f"{name!r} is not a block with a header and an unsized array")
        return element_dtype(kind, None if length is None else as_int(length, "length", 0))

    def build(self, /, **constants: object) -> Pipeline:
        """Compile the pipeline for these specialization constants now, and not at a launch."""
        shader = self.internal.shader
        known = shader.interface.constants
        for name in constants.keys() - known:
            raise GCError(
                f"{shader.name} has no specialization constant {name!r}; it has "
                f"{', '.join(known) or 'none'}.{did_you_mean(name, known)}"
            )
        return Pipeline(self.device, self.internal.dispatch(1, constants, b"").program)

    def over(self, *invocations: Groups) -> Callable[..., None]:
        """Like `kernel[groups]`, on as many whole workgroups as hold (x, y, z) invocations."""
        state = self.internal
        size = as_groups(invocations[0] if len(invocations) == 1 else invocations, "invocations")

        def launch(*unnamed: Any, **arguments: Any) -> None:
            state.launch(state.covering(size, arguments), *unnamed, **arguments)

        return launch

    def __getitem__(self, groups: Groups | GCTensor) -> Callable[..., None]:
        if isinstance(groups, TensorBase):  # in a fused function it may be a stand-in
            return functools.partial(self.internal.launch_indirect, groups)
        return functools.partial(self.internal.launch, as_groups(groups))

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise GCError("a launch needs its number of workgroups, as in kernel[groups](x=x)")

    __iter__ = None  # Python would otherwise iterate for ever through __getitem__

    def __repr__(self) -> str:
        return f"<Kernel {self.internal.shader.name} on {self.internal.device.info.id}>"


class CompiledKernel(Kernel):
    """The kernel of a shader that is compiled already, as an operation's plan uses it."""

    def __init__(self, shader: Shader, device: Device, subgroup_size: int | None = None) -> None:
        self.internal = KernelState(shader, device, subgroup_size)
        self.dispatch = self.internal.dispatch
        self._dispatch = self.dispatch  # its name in the example of gcrun 0.1
