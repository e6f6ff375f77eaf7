"""`@gcrun.fuse`: a Python function as a Sketch."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from gcrun.core.errors import GCError
from gcrun.core.variables import Numbers, exact
from gcrun.ops.fusion.launches import replaced
from gcrun.ops.fusion.sketch import Sketch, check_arguments
from gcrun.ops.fusion.traced_numbers import NUMBER_TYPES, Tape, TracedNumber
from gcrun.ops.fusion.watching import watched
from gcrun.ops.fusion.workload import Workload
from gcrun.ops.operator import device_of, info_of, trace_of
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor, TensorBase, as_array

_MAX_SIGNATURES = 64
_MAX_TRACES = 64  # of one signature


class _TracedCall(NamedTuple):
    workload: Workload
    returned: Callable[[list[GCTensor]], Any]  # gives the results the form that the function did
    tape: Tape
    by_value: bool


class _Arguments:
    """A call's tensors and arrays, its numbers, and all else that a trace depends on."""

    def __init__(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        self._name = name
        self.tensors: list[Any] = []
        self.numbers: list[Any] = []
        self.signature = (*map(self._describe, args), self._describe(kwargs) if kwargs else None)

    def _describe(self, value: Any) -> Any:
        kind = type(value)
        if kind is GCTensor:
            self.tensors.append(value)
            return value.internal.info.internal.key
        if kind in NUMBER_TYPES or kind is TracedNumber:
            self.numbers.append(value)
            return kind
        if _is_tensor(value):
            self.tensors.append(_as_input(value))
            return info_of(self.tensors[-1]).internal.key
        if isinstance(value, tuple | list):
            return (kind, *map(self._describe, value))
        if isinstance(value, dict):
            return (dict, *((key, self._describe(item)) for key, item in value.items()))
        try:
            hash(value)
        except TypeError:
            raise GCError(
                f"{self._name} takes tensors, arrays and hashable values, not a {kind.__name__}"
            ) from None
        return (kind, exact(value))


class FusedFunction:
    """What `fuse` returns. Call it as the function itself, with `out=` if you like."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise GCError(f"gcrun.fuse takes a function, not {function!r}")
        functools.update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "the fused function")
        self._has_own_out = "out" in inspect.signature(function).parameters
        self._traces = LRUCache[Hashable, list[_TracedCall]](_MAX_SIGNATURES)
        self._lock = threading.Lock()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        out = None if self._has_own_out else kwargs.pop("out", None)
        found = _Arguments(self._name, args, kwargs)
        if trace_of(found.tensors) is not None:
            if out is not None:
                raise GCError(f"within another graph, assign the result of {self._name}, not out=")
            return self._function(*args, **kwargs)
        given = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
        device = device_of(self._name, found.tensors + given)
        (workload, returned, _, _), numbers = self._traced(device, found, args, kwargs)
        count = len(workload.internal.results)
        if out is not None and len(given) != count:
            raise GCError(f"{self._name} has {count} results, but out= holds {len(given)}")
        return returned(workload.internal.run(found.tensors, given or [None] * count, numbers))

    def workload(self, *args: Any, **kwargs: Any) -> Workload:
        """The workload for such arguments, to inspect or to run. Its inputs are their tensors."""
        found = _Arguments(self._name, args, kwargs)
        trace, numbers = self._traced(device_of(self._name, found.tensors), found, args, kwargs)
        return Workload(trace.workload.internal, numbers) if found.numbers else trace.workload

    def _traced(
        self, device: Device, found: _Arguments, args: Any, kwargs: dict[str, Any]
    ) -> tuple[_TracedCall, Numbers]:
        key = (device, found.signature)
        with self._lock:
            try:
                traces = self._traces[key]
            except KeyError:
                traces = []
        for trace in traces:
            if (numbers := trace.tape.replay(found.numbers)) is not None:
                return trace, numbers
        check_arguments(self._function, args, kwargs)
        new = None
        if found.numbers and not (traces and traces[0].by_value):
            # If it fails, the function needs the numbers themselves, or fails again just below.
            with contextlib.suppress(Exception):
                new = self._trace(device, found.numbers, args, kwargs, stand_ins=True)
        trace = new or self._trace(device, found.numbers, args, kwargs, stand_ins=False)
        with self._lock:
            self._traces[key] = [trace, *traces[: _MAX_TRACES - 1]]
        return trace, {trace.tape: trace.tape.values}

    def _trace(
        self, device: Device, numbers: Sequence[Any], args: Any, kwargs: Any, *, stand_ins: bool
    ) -> _TracedCall:
        sketch, tape = Sketch(device), Tape(numbers)
        given = (
            tape.stand_ins if stand_ins else [tape.observe(lambda n: n, n) for n in tape.stand_ins]
        )
        positional, named = replaced(
            (args, kwargs), functools.partial(_virtual, sketch, iter(given))
        )
        call = functools.partial(self._function, *positional, **named)
        try:
            returned = sketch.internal.apply(
                functools.partial(watched, call) if stand_ins else call, tape.observe
            )
            only_writes = returned is None and bool(sketch.internal.calls)
            for value in () if only_writes else self._results(returned):
                sketch.output(value)
            workload = sketch.configure()  # a user's own operation may look at a number only now
        finally:
            tape.is_open = False
        form = next((kind for kind in (tuple, list) if isinstance(returned, kind)), _single)
        return _TracedCall(workload, form, tape, by_value=not stand_ins)

    def _results(self, returned: Any) -> Iterator[Any]:
        for value in returned if isinstance(returned, tuple | list) and returned else [returned]:
            if not isinstance(value, TensorBase):
                raise GCError(
                    f"{self._name} must return a tensor or a tuple of tensors, not this "
                    f"{type(value).__name__}"
                )
            yield value


def fuse(function: Callable[..., Any]) -> FusedFunction:
    """Run the operators that `function` calls as one graph.

    It is traced once for each signature: the shapes and types of its tensor and array arguments,
    the types of its numbers, and the values of the others.
    """
    return FusedFunction(function)


def _single(results: list[GCTensor]) -> GCTensor | None:
    return results[0] if results else None


def _as_input(value: Any) -> Any:
    """A tensor of another library as an array, and booleans as a mask."""
    if isinstance(value, TensorBase):
        return value
    array = as_array(value)
    return array.view(np.uint8) if array.dtype == np.bool_ else array


def _is_tensor(value: object) -> bool:
    return isinstance(value, TensorBase) or hasattr(type(value), "__dlpack__")


def _virtual(sketch: Sketch, numbers: Iterator[Any], value: Any) -> Any:
    """A new input of the sketch for a tensor or an array, and the next of `numbers` for one."""
    if type(value) in NUMBER_TYPES or type(value) is TracedNumber:
        return next(numbers)
    return sketch.input(info_of(_as_input(value))) if _is_tensor(value) else value
