"""Processes that prepare their work at the same time, and then time it one after another."""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Turns(NamedTuple):
    barrier: Any
    lock: Any

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """While the block runs, every other process waits. All must enter it equally often."""
        self.barrier.wait()
        with self.lock:
            yield
        self.barrier.wait()


def _work(function: Callable[..., T], turns: Turns, arguments: Sequence[Any]) -> T:
    try:
        return function(turns, *arguments)
    except BaseException:
        turns.barrier.abort()
        raise


def in_processes(function: Callable[..., T], jobs: Sequence[Sequence[Any]]) -> list[T]:
    """`function(turns, *job)` for each job, in a process of its own."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        turns = Turns(manager.Barrier(len(jobs)), manager.Lock())
        futures = [pool.submit(_work, function, turns, job) for job in jobs]
        errors = [error for future in futures if (error := future.exception())]
        if errors:  # the cause, not the broken barrier that it leaves to the others
            raise min(errors, key=lambda error: "Barrier" in type(error).__name__)
        return [future.result() for future in futures]
