"""Sizes, durations and credits, read as people write them and written as people read them.

Standard library only. A value whose unit is unclear is an error, never a guess.
units.js writes the same way in the browser.
"""

from __future__ import annotations

import re
import reprlib
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from math import inf

MIB = 1024 * 1024
MICRO = 1_000_000
HOUR_S = 3600
DAY_S = 24 * HOUR_S
WHOLE_CARD_BP = 10_000
"""Compute shares are whole basis points: hundredths of a percent of a card's time."""

MAX_SIZE_MIB = 64 * 1024 * 1024
MAX_DURATION_S = 10 * 366 * DAY_S
MAX_CREDITS = 10**9

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15}"
_SIZE = re.compile(rf"({_NUMBER})\s*([kmgt])i?b?", re.IGNORECASE | re.ASCII)
_SIZE_MIB = {"k": Fraction(1, 1024), "m": Fraction(1), "g": Fraction(1024), "t": Fraction(MIB)}
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)[\s,]*")
_DURATION_S = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        HOUR_S: "h hr hrs hour hours",
        DAY_S: "d day days",
        7 * DAY_S: "w week weeks",
    }.items()
    for spelling in spellings.split()
}


class _Brief(reprlib.Repr):
    """Looks at little of a value: a few lines of YAML aliases can stand for billions of items."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxstring = self.maxother = 200

    def repr_int(self, x: int, level: int) -> str:
        return repr(x) if x.bit_length() < 2000 else "a huge number"


def shown(value: object) -> str:
    """A user's value for an error message, cut short if it is long."""
    text = _Brief().repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def parse_size_mib(value: object) -> int:
    """Read `2GiB`, `2 GB`, `2Gi` or `2048MiB` as 2048.

    `GB` and `G` mean GiB, as they do on a card's box and in JupyterHub's `mem_limit`.
    """
    text = _text(value)
    if text == "0":
        return 0
    match = _SIZE.fullmatch(text)
    if not match:
        raise ValueError("expected a size with its unit, such as 2GiB or 512MiB")
    exact_mib = Fraction(Decimal(match[1])) * _SIZE_MIB[match[2].lower()]
    if 0 < exact_mib < 1 or exact_mib > MAX_SIZE_MIB:
        raise ValueError(f"expected a size from 1 MiB to {format_size(MAX_SIZE_MIB)}")
    return int(exact_mib)


def parse_duration_s(value: object) -> int:
    """Read `90m`, `1h30m` or `1.5 hours` as 5400."""
    text = _text(value).lower()
    if text == "0":
        return 0
    total_s, position = Decimal(0), 0
    while (part := _DURATION_PART.match(text, position)) and part[2] in _DURATION_S:
        total_s += Decimal(part[1]) * _DURATION_S[part[2]]
        position = part.end()
    if position == 0 or position < len(text):
        raise ValueError("expected a duration with its unit, such as 90m or 1h30m")
    if 0 < total_s < 1 or total_s > MAX_DURATION_S:
        raise ValueError("expected a duration from one second to ten years")
    return int(total_s)


def parse_percent_bp(value: object) -> int:
    """Read `25`, `12.5` or `25%` as basis points."""
    text = _text(value)
    number = _decimal(text.removesuffix("%"))
    if number is None or not 1 <= number <= 100:
        raise ValueError("expected a percentage of the card from 1 to 100, such as 25")
    return int(number * 100)


def parse_credits_micro(value: object) -> int:
    """Read an amount of credits as whole micro-credits."""
    number = _decimal(_text(value))
    if number is None or not 0 <= number <= MAX_CREDITS:
        raise ValueError(f"expected a number of credits from 0 to {MAX_CREDITS:,}, such as 1.2")
    micro = round(number * MICRO)
    if number and not micro:  # a price that became 0 would make its profile free
        raise ValueError("expected 0, or at least 0.000001 credits")
    return micro


def parse_cpu_milli(value: object) -> int:
    """Read `0.5`, or Kubernetes' `500m`, as thousandths of a core."""
    text = _text(value)
    number = _decimal(text.removesuffix("m"))
    per_core = 1000 if text.endswith("m") else 1
    if number is None or not Decimal("0.01") * per_core <= number <= 4096 * per_core:
        raise ValueError("expected a number of cores from 0.01 to 4096, such as 2 or 0.5")
    return round(number * 1000 / per_core)


def format_number(value: float, most: int = 0, least: int = 0) -> str:
    """With from `least` to `most` decimals. A half is rounded away from zero."""
    size = (abs(value) * 10**most + 0.500001) // 1 / 10**most
    whole, _, decimals = f"{-size if value < 0 and size else size:,.{most}f}".partition(".")
    return f"{whole}.{decimals.rstrip('0').ljust(least, '0')}".rstrip(".")


def format_size(mib: float) -> str:
    power = 0 if mib < 1024 else 1 if mib < MIB else 2
    number = format_number(mib / 1024**power, 2 if power else 0).replace(",", "")
    return f"{number} {('MiB', 'GiB', 'TiB')[power]}"


def format_cpu(milli: float) -> str:
    return f"{milli / 1000:g}"


def format_duration(seconds: float) -> str:
    """The two largest units, rounded down: `1 h 30 min`."""
    left = max(0, int(seconds))
    parts: list[tuple[int, str]] = []
    for unit, size in (("d", DAY_S), ("h", HOUR_S), ("min", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"


def format_credits(credits: float) -> str:
    """Two decimals, or up to four where two would hide something: `0.20`, `0.125`."""
    return format_number(credits, 4, 2)


def seconds_credits_last(
    price: float, left: float, parts: Iterable[tuple[float, float | None]]
) -> int:
    """At an hourly price. `parts` are (credits, seconds until they lapse or None), in the order in
    which they lapse, and `left` caps what can be spent of them in all."""
    seconds = 0.0
    for credits, lapses_s in parts:
        seconds = min(seconds + credits * HOUR_S / price, inf if lapses_s is None else lapses_s)
    return int(min(seconds, left * HOUR_S / price) + 1e-6)


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, float, Decimal)):
        return ""
    if isinstance(value, int) and value.bit_length() > 128:
        return ""
    return " ".join(str(value).split())  # no-break spaces too


def _decimal(text: str) -> Decimal | None:
    try:
        number = Decimal(text) if len(text) < 40 else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() else None
