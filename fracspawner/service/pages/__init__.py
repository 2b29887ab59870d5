"""The service's pages."""

from __future__ import annotations

from typing import Any


def handlers(prefix: str) -> list[Any]:
    return []
