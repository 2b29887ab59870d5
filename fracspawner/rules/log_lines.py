"""The log's line for a stop or a refusal, as `EVENT key=value ...`.

Whatever a value holds, it stays on the one line and within its own field.
"""

from __future__ import annotations

import json
import re

_LONGEST_VALUE = 600
_PLAIN = re.compile(r"[A-Za-z0-9_.@/-]+")


def log_line(event: str, **fields: object) -> str:
    """Fields that are None or empty are left out."""
    given = (f"{key}={_quoted(str(x))}" for key, x in fields.items() if x is not None and x != "")
    return " ".join([event, *given])


def _quoted(text: str) -> str:
    """A JSON string, unless it is a plain word. Letters of any script stay readable."""
    text = text[:_LONGEST_VALUE]
    if _PLAIN.fullmatch(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in quoted)
