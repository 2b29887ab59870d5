"""What an action gives: the service's answer for programs, and text for people."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fracspawner.units import format_credits

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)")


@dataclass(frozen=True)
class Output:
    data: Any
    text: str | list[str] | bytes
    """One line, several, or a file to write as it is."""
    failed: bool = False


def cell(value: Any) -> str:
    """Times are in this machine's zone."""
    if value is None or value in ("", [], {}):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format_credits(value)
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and _TIME.fullmatch(value):
        try:
            time = datetime.fromisoformat(value.replace("Z", "+00:00")).astimezone()
        except (ValueError, OverflowError):
            return value
        return time.strftime("%Y-%m-%d %H:%M %Z")
    return str(value)


def count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


def table_lines(rows: Sequence[Mapping[str, Any]], columns: str) -> list[str]:
    """`columns` are the rows' keys, with spaces between."""
    keys = columns.split()
    lines = [[key.upper() for key in keys], *([cell(row[key]) for key in keys] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def table(rows: Sequence[Mapping[str, Any]], columns: str, none: str) -> Output:
    return Output(rows, table_lines(rows, columns) if rows else none)


def fields(values: Mapping[str, Any]) -> list[str]:
    width = max(map(len, values))
    return [f"{key:{width}}  {cell(value)}" for key, value in values.items()]
