"""How much, and how often, one caller may ask."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason

MAX_BODY_BYTES = 256 * 1024
MAX_UPLOAD_BYTES = 15 * 1024 * 1024
"""No route takes more. It leaves room for a class list of 10 MB in a form or in base64."""
_MAX_UPLOAD_SYNTAX_BYTES = 4096
# The closing quote is optional, or a string that lacks it would be searched again from each escape.
_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
MAX_DRAINED_BYTES = 256 * 1024 * 1024
"""A refused body is read up to this and thrown away, so that the refusal gets through the proxy."""
REQUESTS_PER_S = 10
BURST = 200
REFUSAL_PAUSE_S = 0.25
"""Before a 429, so that a program that asks again at once cannot keep the service busy."""
AT_ONCE = 2
"""How many requests of one caller are worked on together."""
_MOST_CALLERS = 50_000


def check_upload(body: bytes) -> None:
    """Refuse JSON that is large in anything but its strings, before it is parsed.

    An upload is one long string and a few options. A million keys would take a gigabyte to refuse.
    """
    text, in_strings = body.decode(json.detect_encoding(body), "replace"), 0
    for string in _JSON_STRING.finditer(text):
        if string.start() - in_strings > _MAX_UPLOAD_SYNTAX_BYTES:
            break
        in_strings += max(0, string.end() - string.start() - 2)
    if len(text) - in_strings > _MAX_UPLOAD_SYNTAX_BYTES:
        message = "The body has too many keys or values. Send the list as `file` or as `text`."
        raise Refused(Reason.BAD_REQUEST, message)


class Throttle:
    """A token bucket for each caller."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, caller: str) -> None:
        """Count one request, and refuse it if the caller is over the limit."""
        now = self._clock()
        tokens, then = self._buckets.pop(caller, (BURST, now))
        tokens = min(BURST, tokens + (now - then) * REQUESTS_PER_S)
        self._buckets[caller] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > _MOST_CALLERS:
            del self._buckets[next(iter(self._buckets))]
        if tokens < 1:
            message = f"Too many requests. Keep to {REQUESTS_PER_S} a second."
            raise Refused(Reason.TOO_MANY_REQUESTS, message, 429)
