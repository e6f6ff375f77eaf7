"""What one invocation does, line by line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gcrun.backends.sim.lanes import Lanes, Mask, Triple
from gcrun.backends.sim.observer import Barrier, Observer, OutOfBounds, Site
from gcrun.backends.sim.values import Value
from gcrun.instrument.pointers import Pointers
from gcrun.spirv.module import Module
from gcrun.spirv.opcodes import Op, StorageClass
from gcrun.spirv.types import ArrayOf, Matrix, Scalar, Struct, Type, Vector
from gcrun.spirv.usage import ATOMICS

_OWN = (StorageClass.Function, StorageClass.Private)
_IMAGE_READS = {op for op in Op if op.name.startswith(("ImageSample", "ImageRead", "ImageFetch"))}
_MOST_SHOWN = 16


class Trace(Observer):
    """`tell(line, deeds)` hears of each line that the invocation runs, when it leaves it."""

    def __init__(
        self,
        module: Module,
        pointers: Pointers,
        invocation: Triple,
        tell: Callable[[int, list[str]], None],
    ) -> None:
        self._module, self._pointers = module, pointers
        self._invocation, self._tell = np.array(invocation)[:, None], tell
        self._batch: Lanes | None = None
        self._lane = 0
        self._values: dict[int, Any] = {}  # by id, the last result of each instruction
        self._line = 0
        self._deeds: list[str] = []

    def begin(self, batch: Lanes) -> None:
        for lane in np.flatnonzero((batch.global_id == self._invocation).all(axis=0)).tolist():
            self._batch, self._lane = batch, lane

    def flush(self) -> None:
        if self._line or self._deeds:
            self._tell(self._line, self._deeds)
        self._line, self._deeds = 0, []

    def _is_at(self, batch: Lanes, site: Site, active: Mask) -> bool:
        if batch is not self._batch or not active.on[self._lane]:
            return False
        if site.line != self._line or len(self._deeds) >= _MOST_SHOWN:
            self.flush()
        self._line = site.line
        return True

    def branch(self, batch: Lanes, site: Site, taken: Sequence[Mask | None]) -> None:
        for way, mask in enumerate(taken):
            if mask and self._is_at(batch, site, mask) and site.instruction.op != Op.Switch:
                self._deeds.append("false" if way else "true")

    def barrier(self, batch: Lanes, barrier: Barrier) -> None:
        self._is_at(batch, barrier.site, barrier.active)

    def out_of_bounds(self, batch: Lanes, fault: OutOfBounds) -> None:
        if batch is self._batch and self._lane in fault.lanes:
            if fault.site.line != self._line:
                self.flush()
            self._line = fault.site.line
            self._deeds.append(f"out of bounds of {fault.name}")

    def executed(
        self, batch: Lanes, site: Site, active: Mask, operands: Sequence[Any], result: Any
    ) -> None:
        if not self._is_at(batch, site, active):
            return
        each = site.instruction
        self._values[each.result] = result
        if each.op == Op.Store and (name := self._name(each.pointer)) != "param":
            self._deeds.append(f"{name} = {self._shown(operands[1], each.object)}")
        elif each.op == Op.Load and self._is_memory(each.pointer):
            self._deeds.append(f"{self._name(each.pointer)} is {self._shown(result, each.result)}")
        elif each.op in ATOMICS:
            self._deeds.append(f"{self._name(each.pointer)} was {self._shown(result, each.result)}")
        elif each.op in _IMAGE_READS:
            at = self._shown(operands[1], each.coordinate)
            self._deeds.append(f"the texel at {at} is {self._shown(result, each.result)}")
        elif each.op == Op.ImageWrite:
            at = self._shown(operands[1], each.coordinate)
            self._deeds.append(f"the texel at {at} = {self._shown(operands[2], each.texel)}")

    def _is_memory(self, pointer: int) -> bool:
        storage = self._module.declared[self._module.value_types[pointer]].storage_class
        return storage not in (*_OWN, StorageClass.Input, StorageClass.UniformConstant)

    def _name(self, pointer: int) -> str:
        known = self._pointers.known.get(pointer)
        if known is None:
            return "memory"
        name = known.name or f"%{known.root}"
        for index, _ in known.terms:
            value = self._values.get(index)
            text = self._shown(value, index) if value else self._pointers.constant(index)
            name = name.replace("[]", f"[{'?' if text is None else text}]", 1)
        return name

    def _shown(self, value: Any, id_: int) -> str:
        return self._text(value, self._pointers.layout(self._module.value_types[id_]))

    def _text(self, value: Any, kind: Type | None) -> str:
        while isinstance(kind, ArrayOf | Vector | Matrix):
            kind = kind.element if isinstance(kind, ArrayOf) else kind.scalar
        if isinstance(value, tuple) and isinstance(kind, Struct):
            pairs = zip(kind.members, value, strict=True)
            return "{" + ", ".join(f"{m.name}: {self._text(v, m.type)}" for m, v in pairs) + "}"
        if not isinstance(value, Value):
            return "..."
        data = value.data[..., self._lane % value.data.shape[-1]]
        if isinstance(kind, Scalar) and kind.dtype.itemsize == data.dtype.itemsize:
            data = data.view(kind.dtype)
        words = [str(number).lower() for number in data.ravel()[:_MOST_SHOWN]]
        if (marks := value.undefined) is not None:
            marks = np.broadcast_to(marks[..., self._lane % marks.shape[-1]], data.shape)
            words = ["undefined" if m else w for w, m in zip(words, marks.flat, strict=False)]
        words += ["..."] * (data.size > _MOST_SHOWN)
        return f"({', '.join(words)})" if data.ndim else words[0]
