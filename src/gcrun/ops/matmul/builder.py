"""Collects a GEMM's steps: picks each shader's defines, and fills its parameters from views."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from gcrun.core.resources import SHADERS
from gcrun.ops.matmul.problem import Axes, K, M, N, Problem, View
from gcrun.ops.matmul.tilings import Kind, Tiling
from gcrun.ops.plan import (
    VECTOR_BYTES,
    Epilogue,
    Plan,
    Step,
    Window,
    binding_bytes,
    builtin,
    fold_grid,
    pack_rounds,
    window,
)
from gcrun.runtime.device import Device

# The members of problem.glsl's PARAMS. A shader reads only some of them.
_STRIDES = (  # which may be negative
    *("a_stride", "b_stride", "c_row", "c_column", "d_row"),
    *(f"{side}_{name}" for side in "abcd" for name in ("batch", "repeat")),
)
_UNUSED_PARAMS = dict.fromkeys(
    (
        *("m", "n", "k", "batches", "splits", "depth", "alpha", "beta", *_STRIDES),
        *("a_offset", "b_offset", "c_offset", "d_offset", "a_last", "b_last", "d_split"),
        *("first_batch", "batch_step", "first_row", "first_column"),
    ),
    0,
)


@dataclass(frozen=True)
class Product:
    """What is computed, apart from where the operands lie."""

    kind: Kind
    alpha: float  # for 8-bit products, the offsets that are added to A and to B
    beta: float
    first_scratch: int  # the operand number
    signed: tuple[bool, bool] = (True, True)
    constant_b: bool = False
    epilogue: Epilogue | None = None
    epilogue_windows: tuple[Window | bytes, ...] = ()


class Builder:
    def __init__(self, device: Device, product: Product) -> None:
        self.device = device
        self.product = product
        limits = device.info.limits
        slack = max(limits.binding_alignment, VECTOR_BYTES) + 2 * VECTOR_BYTES
        self.limit = binding_bytes(limits) - slack
        self._steps: list[Step] = []
        self._once: list[Step] = []
        self._scratch: dict[Hashable, tuple[int, int]] = {}

    def plan(self) -> Plan:
        return Plan(self._steps, [size for _, size in self._scratch.values()], self._once)

    def has_scratch(self, key: Hashable) -> bool:
        return key in self._scratch

    def scratch(self, key: Hashable, size: int) -> int:
        """The operand number of a temporary buffer. Those with one key are one buffer."""
        number, before = self._scratch.get(
            key, (self.product.first_scratch + len(self._scratch), 0)
        )
        self._scratch[key] = (number, max(before, size))
        return number

    def window(self, view: View, size: Axes) -> tuple[Window, int]:
        """What to bind for a view, and the view's offset in that."""
        return self.window_over(view, *view.layout(size).span())

    def window_over(self, view: View, low: int, high: int) -> tuple[Window, int]:
        """The same, for the elements from `low` to `high`."""
        size = view.element_size
        bound = window(self.device, view.operand, low * size, (high + 1) * size)
        return bound, view.offset - bound.offset // size

    def result_bindings(self, block: Problem) -> int:
        """The storage bindings that result.glsl takes."""
        extra = sum(isinstance(item, Window) for item in self.product.epilogue_windows)
        return 1 + extra + self._binds_c(block)

    def result(self, block: Problem) -> tuple[list[Window | bytes], dict[str, object]]:
        """result.glsl's bindings, D first, and its values."""
        d, d_offset = self.window(block.d, block.size)
        windows: list[Window | bytes] = [d]
        values: dict[str, object] = {
            "d_offset": d_offset,
            "d_row": block.d.strides.m,
            "d_batch": block.d.strides.batch,
            "d_repeat": block.d.repeat_stride,
            "D_ALIGNED": block.d.is_aligned(N) and block.size.n % 4 == 0,
            "D_BYTES": block.d.element_size == 1,
            **pack_rounds(self.device),
            "first_batch": block.origin.batch,
            "first_row": block.origin.m,
            "first_column": block.origin.n,
            "batch_step": block.batch_step,
        }
        if block.c:
            c, c_offset = self.window(block.c, block.size)
            windows.append(c)
            batch, row, column, _ = block.c.strides
            values |= {"HAS_C": True, "c_offset": c_offset}
            values |= {"c_batch": batch, "c_row": row, "c_column": column}
            values["c_repeat"] = block.c.repeat_stride
        if epilogue := self.product.epilogue:
            values |= epilogue.constants
            values["STACKED_ROWS"] = block.stacked_rows if epilogue.inputs else 0
            values["REPEAT_STEP"] = block.repeat_step if epilogue.inputs else 0
        return [*windows, *self.product.epilogue_windows], values

    def add(
        self,
        shader: str,
        groups: int,
        values: Mapping[str, object],
        windows: Sequence[Window | bytes],
        *,
        finishes: Problem | None = None,
        tiling: Tiling | None = None,
        once: bool = False,
        repeats: int = 1,
    ) -> None:
        """Add a dispatch. `finishes` is the block whose results it stores, if it does."""
        product, info = self.product, self.device.info
        defines: dict[str, int | str] = {product.kind.name: 1}
        if info.vendor == "google" and not info.is_gpu:  # SwiftShader would compile for ever
            defines["NEVER_UNROLL"] = 1
        patches = values.get("patches")
        wanted = {"REPEATED": repeats > 1, "CONVOLUTION": patches}
        if finishes:
            wanted["GROUPED"] = finishes.is_grouped and product.epilogue
            for name, view in (("F32_C", finishes.c), ("F32_D", finishes.d)):
                wanted[name] = product.kind.element_size == 2 and view and view.element_size == 4
        defines |= {name: 1 for name, is_wanted in wanted.items() if is_wanted}
        includes = {}
        if finishes and product.epilogue:
            defines |= {"EPILOGUE": 1} if self._binds_c(finishes) else {"EPILOGUE": 1, "NO_C": 1}
            includes["epilogue.glsl"] = product.epilogue.source
        defines |= tiling.defines(info, product.kind) if tiling else {}
        subgroup_size = tiling.subgroup_size(info) if tiling else None
        kernel = builtin(
            self.device,
            SHADERS / "gemm" / f"{shader}.comp",
            defines=defines,
            includes=includes,
            subgroup_size=subgroup_size,
            portable=subgroup_size is None,
        )
        common = {"alpha": product.alpha, "beta": product.beta}
        common |= {"A_SIGNED": product.signed[0], "B_SIGNED": product.signed[1]}
        common["UNROLL"] = info.is_gpu
        given = {**_UNUSED_PARAMS, **common, **values}
        given |= {name: value % 2**32 for name in _STRIDES if isinstance(value := given[name], int)}
        dispatch = kernel.dispatch((*fold_grid(self.device, groups)[:2], repeats), given)
        last = [patches] if isinstance(patches, bytes) else []
        # An absent C is never read, but its binding needs a buffer: the one before it serves.
        spare = len(dispatch.shader.interface.slots) - len(windows) - len(last)
        step = Step(dispatch, (*windows, *[windows[-1]] * spare, *last))
        (self._once if once else self._steps).append(step)

    def _binds_c(self, block: Problem) -> bool:
        return block.c is not None or self.product.epilogue is None


def operand_values(
    builder: Builder, side: str, view: View, size: Axes, line_axis: int | None = None
) -> tuple[Window, dict[str, object]]:
    """The binding and the values by which operands.glsl reads `view` as side "a" or "b"."""
    line_axis = line_axis or (M if side == "a" else N)
    along_k = view.runs_along_k(line_axis)
    bound, offset = builder.window(view, size)
    inner = K if along_k else line_axis
    return bound, {
        f"{side.upper()}_ALONG_K": along_k,
        f"{side.upper()}_ALIGNED": view.is_aligned(inner),
        f"{side.upper()}_OCTETS": view.is_aligned(inner, 8),
        f"{side}_offset": offset,
        f"{side}_stride": view.strides[line_axis if along_k else K],
        f"{side}_batch": view.strides.batch,
        f"{side}_repeat": view.repeat_stride,
        f"{side}_last": bound.size // 4 - 1,
    }


def a_values(builder: Builder, block: Problem) -> tuple[Window, dict[str, object]]:
    """The same for a block's A, which patches.glsl reads if the product is a convolution."""
    if block.patches is None:
        return operand_values(builder, "a", block.a, block.size)
    _, line, _, k = block.origin
    bound, origin = builder.window_over(
        block.a, *block.patches.pixels.span(line, line + block.size.m)
    )
    grain = math.gcd(block.patches.grain(), k, block.size.k)
    return bound, {
        "A_ALIGNED": grain % 4 == 0,
        "A_OCTETS": grain % 8 == 0,
        "a_batch": block.a.strides.batch,
        "patches": block.patches.block(origin, line, k),
    }
