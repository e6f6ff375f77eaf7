"""Plans, kept with the device by the signature of the call that they serve."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gcrun.core.layout import broadcast_shape
from gcrun.core.tensor_info import TensorInfo, check_not_repeated, info_with
from gcrun.core.variables import Numbers, named
from gcrun.ops.operation import Operation, result_info
from gcrun.ops.plan import Plan
from gcrun.ops.view_copies import plan_with_copies
from gcrun.runtime.device import Device
from gcrun.runtime.recent import remember
from gcrun.runtime.tensor import GCTensor

_MAX_PLANS = 2048


class Planned(NamedTuple):
    operation: Operation
    result: TensorInfo
    plan: Plan


def itself(operation: Operation) -> Operation:
    """The `build` of an operation that is built already."""
    return operation


def built(build: Callable[..., Operation], options: tuple[Any, ...], numbers: Numbers) -> Operation:
    """With a `Variable` for each number, so that its plan serves any values."""
    return build(*options, **{name: named(name) for name in numbers})


def planned(
    device: Device,
    build: Callable[..., Operation],
    options: tuple[Any, ...],
    numbers: Numbers,
    inputs: Sequence[GCTensor],
    out: GCTensor | None,
) -> Planned:
    """The operation, its result's info and its plan: from an earlier call if one was alike."""
    state = device.internal
    key: tuple[Hashable, ...] = (build, options, state.info, *numbers)
    for value in inputs:
        key += (value.internal.info.internal.key,)
    key += (None if out is None else out.internal.info.internal.key,)
    plans: dict[Hashable, Planned | None] = state.cache.setdefault(__name__, {})
    try:
        if found := plans.get(key):
            return found
    except TypeError:  # an unhashable option, which `build` refuses by its name
        built(build, options, numbers)
        raise
    family, infos = key[: -1 - len(inputs)], []
    for value in inputs:
        info = value.internal.info
        family += (info.internal.dtype, info.internal.qinfo)
        infos.append(info)
    output = None if out is None else out.info
    if output is not None:
        check_not_repeated("the output of an operator", output)
    family += (output and (output.is_blank, output.dtype, output.qinfo, output.padding),)
    if (like := plans.get(family)) and (found := _reshaped(like, infos, output)):
        # Many shapes come only once, and keeping a plan costs half as much as making this one.
        remember(plans, key, found if key in plans else None, _MAX_PLANS)
        return found
    operation = built(build, options, numbers)
    info = result_info(operation, infos, output).copy()
    if output is not None:
        padded = info.internal.with_padding(output.padding)
        info.internal = padded if output.is_blank else output.internal
    plan = plan_with_copies(operation, device, infos, info) if info.size else Plan(())
    found = Planned(operation, info, plan)
    for each in (key, family) if plan.for_shapes else (key,):
        remember(plans, each, found, _MAX_PLANS)
    return found


def _reshaped(
    like: Planned, inputs: Sequence[TensorInfo], output: TensorInfo | None
) -> Planned | None:
    """From the plan of a call that differed only in its shapes, unless these are amiss."""
    first, result = (inputs[0] if inputs else output or like.result).internal, like.result.internal
    shape: tuple[int, ...] | None = None if first.is_blank else first.shape
    for info in inputs[1:]:
        spec = info.internal
        shape = None if shape is None or spec.is_blank else broadcast_shape(shape, spec.shape)
    if shape is None or 0 in shape or like.plan.for_shapes is None:
        return None
    if output is not None and not output.is_blank:
        result = output.internal
    elif shape == first.shape and first.is_dense and first.key[1:] == result.key[1:]:
        result = first
    else:
        result = result.with_shape(shape)
    if result.shape != shape:
        return None
    info = info_with(result)
    return Planned(like.operation, info, like.plan.for_shapes(inputs, info))
