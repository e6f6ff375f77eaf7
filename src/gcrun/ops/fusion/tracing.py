"""`@gcrun.fuse`: a Python function as a Sketch."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gcrun.core.errors import GCError
from gcrun.ops.fusion.sketch import Sketch
from gcrun.ops.fusion.workload import Workload
from gcrun.ops.operator import Traced, device_of, info_of, trace_of
from gcrun.runtime.device import Device
from gcrun.runtime.tensor import GCTensor

_MAX_TRACES = 64


class _Trace(NamedTuple):
    workload: Workload
    container: type | None  # tuple or list; None for a single result


class FusedFunction:
    """What `fuse` returns. Call it as the function itself, with `out=` if you like."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise GCError(f"gcrun.fuse takes a function, not {function!r}")
        functools.update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "the fused function")
        self._has_own_out = "out" in inspect.signature(function).parameters
        self._traces: dict[Hashable, _Trace] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        out = None if self._has_own_out else kwargs.pop("out", None)
        tensors: list[Any] = []
        signature = self._signature(args, kwargs, tensors)
        if trace_of(tensors) is not None:
            if out is not None:
                raise GCError(f"{self._name} takes no out= within another graph")
            return self._function(*args, **kwargs)
        given = list(out) if isinstance(out, tuple | list) else [out]
        device = device_of(self._name, [*tensors, *given])
        workload, container = self._traced(device, signature, args, kwargs)
        count = len(workload._results)
        if out is not None and len(given) != count:
            raise GCError(f"{self._name} has {count} results, but out= holds {len(given)}")
        results = workload._run(tensors, [None] * count if out is None else given)
        return results[0] if container is None else container(results)

    def workload(self, *args: Any, **kwargs: Any) -> Workload:
        """The workload for such arguments, to inspect or to run. Its inputs are their tensors."""
        tensors: list[Any] = []
        signature = self._signature(args, kwargs, tensors)
        return self._traced(device_of(self._name, tensors), signature, args, kwargs).workload

    def _signature(self, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> Hashable:
        """All that a trace depends on. The tensors and arrays are added to `tensors`."""

        def describe(value: Any) -> Any:
            if _is_tensor(value):
                tensors.append(value)
                return info_of(value)._key
            if isinstance(value, tuple | list):
                return (type(value), *map(describe, value))
            if isinstance(value, dict):
                return (dict, *((key, describe(item)) for key, item in value.items()))
            try:
                hash(value)
            except TypeError:
                raise GCError(
                    f"{self._name} takes tensors, arrays and hashable values, "
                    f"not a {type(value).__name__}"
                ) from None
            return (type(value), value.hex() if isinstance(value, float) else value)

        return describe(args), describe(kwargs)

    def _traced(
        self, device: Device, signature: Hashable, args: Any, kwargs: dict[str, Any]
    ) -> _Trace:
        trace = self._traces.pop((device, signature), None)
        if trace is None:
            sketch = Sketch(device)
            positional, named = _virtual(sketch, args), _virtual(sketch, kwargs)
            returned = sketch.create_op(self._function, *positional, **named)
            for value in self._results(returned):
                sketch.output(value)
            container = next((kind for kind in (tuple, list) if isinstance(returned, kind)), None)
            trace = _Trace(sketch.configure(), container)
            for old in list(self._traces)[: 1 - _MAX_TRACES]:
                self._traces.pop(old, None)
        self._traces[device, signature] = trace
        return trace

    def _results(self, returned: Any) -> Iterator[Any]:
        for value in returned if isinstance(returned, tuple | list) and returned else [returned]:
            if not isinstance(value, Traced | GCTensor):
                raise GCError(
                    f"{self._name} must return a tensor or a tuple of tensors, not {value!r}"
                )
            yield value


def fuse(function: Callable[..., Any]) -> FusedFunction:
    """Run the operators that `function` calls as one graph.

    It is traced once for each signature: the shapes and types of its tensor and array arguments,
    and the values of the others.
    """
    return FusedFunction(function)


def _is_tensor(value: object) -> bool:
    return isinstance(value, (GCTensor, np.ndarray, Traced))


def _virtual(sketch: Sketch, value: Any) -> Any:
    """`value` with each tensor and array replaced by a new input of the sketch."""
    if _is_tensor(value):
        return sketch.input(info_of(value))
    if isinstance(value, dict):
        return {key: _virtual(sketch, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(_virtual(sketch, item) for item in value)
    return value
