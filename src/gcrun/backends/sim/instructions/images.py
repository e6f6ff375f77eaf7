"""Instructions on images and texel buffers. A handle may be another in each lane."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gcrun.backends.sim.batch import Batch
from gcrun.backends.sim.instructions.derivatives import gradients
from gcrun.backends.sim.instructions.formulas import conformed
from gcrun.backends.sim.memory import STRAY
from gcrun.backends.sim.observer import OutOfBounds, Use
from gcrun.backends.sim.operation import Operation, Run, builds
from gcrun.backends.sim.sampling import Lookup
from gcrun.backends.sim.texels import Texels
from gcrun.backends.sim.transfers import Transfer, gathered, of_lanes
from gcrun.backends.sim.values import (
    Tree,
    Value,
    any_part,
    as_signed,
    at_lanes,
    leaves,
    stacked,
    widened,
)
from gcrun.core.dtypes import Array
from gcrun.core.images import CUBE_FACES
from gcrun.spirv.instruction import operands_of
from gcrun.spirv.opcodes import Op, Scope

# The bits of ImageOperands that bring ids, with a name for each id.
_OPTIONS = {
    1: ["bias"],
    2: ["level_of_detail"],
    4: ["dx", "dy"],
    8: ["offset"],
    16: ["offset"],
    32: ["offset"],
    64: ["sample"],
    128: ["least_detail"],
    256: ["scope"],
    512: ["scope"],
    65536: ["offset"],
}
_NON_PRIVATE, _VOLATILE = 1024, 2048


class _Call:
    """The lanes that share an instruction's handles, with its other operands by name."""

    def __init__(
        self, batch: Batch, lanes: Array, handles: list[Any], given: dict[str, Value]
    ) -> None:
        self.batch = batch
        self.lanes = lanes
        self.texels: Texels = handles[0]
        self.sampler = handles[-1]
        self.given = given

    def numbers(self, name: str, *, is_float: bool = False) -> Array:
        """(components, lanes), and zeros if the operand is left out."""
        data = self.given[name].data if name in self.given else np.zeros(1, np.int64)
        data = at_lanes(data if is_float else as_signed(data), self.lanes)
        data = data.astype(np.float64 if is_float else np.int64)
        return widened(np.atleast_2d(data), len(self.lanes))


def _calls(batch: Batch, handles: Tree, given: dict[str, Value]) -> Iterator[_Call]:
    lanes = batch.mask.lanes
    numbers = which = stacked(*(batch.active(each.data) for each in leaves(handles)))
    choices = numbers
    if numbers.shape[1] > 1:
        choices, which = np.unique(numbers, axis=1, return_inverse=True)
    for at, choice in enumerate(choices.T):
        own = lanes if choices.shape[1] == 1 else lanes[which.ravel() == at]
        yield _Call(batch, own, [batch.launch.handles[each] for each in choice], given)


def _projected(op: int, given: dict[str, Value]) -> Value:
    value = given["coordinate"]
    return Value(value.data / value.data[-1], value.undefined) if "Proj" in Op(op).name else value


def _on_images(*ops: int) -> Callable[[Callable[[Operation, Transfer], Run]], Any]:
    """Registers a builder whose function takes a _Call, and returns a value for its lanes."""

    def register(builder: Callable[[Operation, Transfer], Run]) -> Any:
        def build(operation: Operation) -> Run:
            each, site = operation.instruction, operation.site
            flags = getattr(each, "image_operands", None) or 0
            names = [
                o.name for o in operands_of(each.op) if o.form == "i" and "result" not in o.name
            ]
            names += [name for bit, brought in _OPTIONS.items() if flags & bit for name in brought]
            scope: int | None = Scope.QueueFamily if flags & _VOLATILE else None
            if "scope" in names:
                scope = operation.constant(operation.inputs[names.index("scope")])
            serve = builder(operation, Transfer(site, scope, bool(flags & _NON_PRIVATE), True))
            kind = operation.kind if each.result else None
            is_implicit = "Implicit" in Op(each.op).name or each.op == Op.ImageQueryLod
            differentiate = gradients(operation) if is_implicit else None

            def run(batch: Batch, handles: Tree, *operands: Value) -> Value | None:
                given = dict(zip(names[1:], operands, strict=True))
                if differentiate:
                    given["dx"], given["dy"] = differentiate(batch, _projected(each.op, given))
                if each.op == Op.ImageTexelPointer:
                    handles = handles.cells.load_part(batch.mask, handles.path)
                for name in given.keys() - {"texel"}:
                    batch.use(any_part(given[name]), site, Use.INDEX)
                found = [(call.lanes, serve(call)) for call in _calls(batch, handles, given)]
                if kind is None:
                    return None
                rows: Any = slice(*kind.shape) if kind.shape else 0
                for _, value in found:
                    value.data = conformed(value.data[rows], kind.dtype)
                    value.undefined = None if value.undefined is None else value.undefined[rows]
                return gathered(batch, found, kind.shape, kind.dtype)

            return run

        return builds(*ops)(build)

    return register


def _located(call: _Call, operation: Operation, *, writes: bool) -> tuple[Array, Array]:
    texels, place = call.texels, call.numbers("coordinate")
    layer = place[texels.axes] if texels.is_array or texels.is_cube else 0
    moved = place[: texels.axes] + call.numbers("offset")
    offsets, exists = texels.locate(moved, layer, call.numbers("level_of_detail")[0])
    if texels.is_buffer and not exists.all():
        region, indexes = texels.region, place[0, ~exists]
        fault = OutOfBounds(
            *(operation.site, call.lanes[~exists], region.name, region, writes, indexes),
            *(int(texels.extents[0, 0]), "texel", indexes * texels.format.size),
        )
        call.batch.tell(call.batch.listeners.out_of_bounds, fault)
    return offsets, exists


def _undefined_unless(
    call: _Call, operation: Operation, value: Value, holds: Array, why: str
) -> Value:
    if holds.all():
        return value
    batch = call.batch
    whole = gathered(batch, [(call.lanes, value)], value.data.shape[:-1], value.data.dtype)
    fails = np.isin(batch.lanes.index, call.lanes[~holds])
    return of_lanes(batch, batch.marked(whole, fails, operation.site, why), call.lanes)


@_on_images(Op.ImageRead, Op.ImageFetch)
def _read(operation: Operation, transfer: Transfer) -> Run:
    def serve(call: _Call) -> Value:
        offsets, exists = _located(call, operation, writes=False)
        call.batch.polls += transfer.scope is not None or call.texels.region.is_coherent
        value = call.texels.read(call.batch, transfer, call.lanes, offsets, exists)
        why = f"a texel from outside {call.texels.region.name}"
        return _undefined_unless(call, operation, value, exists | call.texels.is_buffer, why)

    return serve


@_on_images(Op.ImageWrite)
def _write(operation: Operation, transfer: Transfer) -> Run:
    def serve(call: _Call) -> None:
        offsets, exists = _located(call, operation, writes=True)
        if len(lanes := call.lanes[exists]):
            texels = of_lanes(call.batch, call.given["texel"], lanes)
            call.texels.write(call.batch, transfer, lanes, offsets[exists], texels)

    return serve


@_on_images(Op.ImageTexelPointer)
def _pointer(operation: Operation, transfer: Transfer) -> Run:
    def serve(call: _Call) -> Value:
        offsets, exists = _located(call, operation, writes=True)
        address = call.batch.addresses.address_of(call.texels.region)
        return Value(address + np.where(exists, offsets, STRAY)[None])

    return serve


@_on_images(Op.ImageQuerySize, Op.ImageQuerySizeLod)
def _size(operation: Operation, transfer: Transfer) -> Run:
    def serve(call: _Call) -> Value:
        texels, (level,) = call.texels, call.numbers("level_of_detail")
        layers = np.full(len(level), texels.layers // (CUBE_FACES if texels.is_cube else 1))
        value = Value(np.vstack([texels.extents.take(level, 1, mode="clip"), layers]))
        why = "the size of a level that the image does not have"
        return _undefined_unless(
            call, operation, value, (level >= 0) & (level < texels.levels), why
        )

    return serve


@_on_images(Op.ImageQueryLevels)
def _levels(operation: Operation, transfer: Transfer) -> Run:
    return lambda call: Value(np.array([[call.texels.levels]]))


@_on_images(
    *range(Op.ImageSampleImplicitLod, Op.ImageSampleProjDrefExplicitLod + 1),
    *(Op.ImageGather, Op.ImageDrefGather, Op.ImageQueryLod),
)
def _sample(operation: Operation, transfer: Transfer) -> Run:
    name = Op(operation.instruction.op).name

    def serve(call: _Call) -> Value:
        def floats(name: str) -> Array:
            return call.numbers(name, is_float=True)

        coordinate = floats("coordinate")
        divisor = coordinate[call.texels.axes] if "Proj" in name else 1
        reference = floats("d_ref")[0] / divisor if "Dref" in name else None
        lookup = Lookup(
            *(call.batch, transfer, call.lanes, call.texels, call.sampler),
            *(coordinate / divisor, reference),
        )
        if "Gather" in name:
            channel = int(call.numbers("component")[0, 0])
            why = "the channel of a gather is not one of 0 to 3"
            call.batch.misuse(np.array([channel not in range(4)]), operation.site, why)
            return lookup.gather(channel % 4, call.numbers("offset"))
        detail = floats("level_of_detail")[0]
        if "dx" in call.given:
            detail = lookup.level_of_detail(floats("dx"), floats("dy")) + floats("bias")[0]
        if "Query" in name:
            return Value(stacked(lookup.level(detail), detail))
        if "least_detail" in call.given:
            detail = np.maximum(detail, floats("least_detail")[0])
        return lookup.sample(detail, call.numbers("offset"))

    return serve


@builds(Op.SampledImage)
def _combine(operation: Operation) -> Run:
    return lambda batch, image, sampler: (image, sampler)


@builds(Op.Image)
def _image_of(operation: Operation) -> Run:
    return lambda batch, both: both[0]
