"""Finds the settings that an admin wrote and that the hub's backend never reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from fracspawner.settings import Settings, dump


def keys_set(settings: Settings, patterns: Iterable[str]) -> list[str]:
    """The keys that match a pattern such as `pools.*.warm_cards`, and were given a value."""
    written = dump(settings)
    return [".".join(key) for each in patterns for key in _matches(written, each.split("."))]


def _matches(written: Any, pattern: list[str]) -> Iterator[list[str]]:
    if not pattern:
        if written:
            yield []
        return
    for name, value in written.items():
        if pattern[0] in ("*", name):
            yield from ([name, *rest] for rest in _matches(value, pattern[1:]))
