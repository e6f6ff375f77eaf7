"""Caches that every launch reads. They are plain dictionaries, for the speed of a lookup."""

from __future__ import annotations

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(cache: dict[K, V], key: K, value: V, limit: int) -> V:
    """Add an entry. A cache that is full starts afresh."""
    if len(cache) >= limit:
        cache.clear()
    cache[key] = value
    return value
