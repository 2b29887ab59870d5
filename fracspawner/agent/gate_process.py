"""One process at its slice's gate: what it last said, and what it has been told. No I/O."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from fracspawner.messages.agent import SliceOrder

STATES = ("none", "wants", "wakes", "restoring", "holds", "parked")
REPEAT_S = 0.4
_HEARD_EVERY_S = 1
_MAX_TEXT = 440


class GateLine(NamedTuple):
    """A `gate` line of docs/library.md."""

    state: str = "none"
    ask: int = 0
    size_bytes: int = 0
    idle_ns: int = 0
    declines: str | None = None


class GateProcess:
    """An *ask* is one wait of the process, named by its number. It gets one answer, `go` or `no`,
    which is repeated until the process moves on."""

    def __init__(self, send: Callable[[str], bool], pid: int | None) -> None:
        self.send, self.pid = send, pid
        self.line = GateLine()
        self.changed_at = -math.inf
        """When its state or its ask last changed, or it was told to go."""
        self.restored_at = -math.inf
        self.uses_this_card = False
        self.asks_where = self.reported_where = False
        self.reported_ask: int | None = None
        """The ask that the last report counted."""
        self.answered_ask: int | None = None
        """The ask that was counted in the report that the last orders answered."""
        self.lacks_room: str | None = None
        """Why its wake is held up, in words for its user."""
        self._heard_at = -math.inf
        self._may_go = False
        self._refusal: str | None = None
        self._size: str | None = None
        self._said: dict[str, tuple[str, float]] = {}

    @property
    def _asks(self) -> bool:
        return self.line.state in ("wants", "wakes")

    @property
    def waits(self) -> bool:
        return self._asks and not self._may_go and self._refusal is None

    @property
    def waiting_ask(self) -> int | None:
        return self.line.ask if self.waits else None

    @property
    def is_answered(self) -> bool:
        return self.waits and self.answered_ask == self.line.ask

    @property
    def is_starting(self) -> bool:
        """It has been told to go, and may not have its memory yet."""
        return self._may_go or self.line.state == "restoring"

    @property
    def is_restoring(self) -> bool:
        return self.is_starting and self.line.state != "wants"

    @property
    def holds(self) -> bool:
        return self.is_starting or self.line.state == "holds"

    @property
    def parked_bytes(self) -> int:
        return self.line.size_bytes if self.line.state in ("parked", "wakes") else 0

    def idle_s(self, now: float) -> float:
        """A process that has fallen silent, as one does when it is stopped, grows idle too."""
        if self.is_starting:
            return 0
        silent_s = max(0.0, now - self._heard_at - _HEARD_EVERY_S)
        return round(min(self.line.idle_ns / 1e9 + silent_s, 1e6), 3)

    def hear(self, line: GateLine, now: float) -> bool:
        """True if its state or its ask has changed."""
        changed = (line.state, line.ask) != (self.line.state, self.line.ask)
        if changed and self.is_restoring:
            self.restored_at = now
        self.line, self._heard_at, self.uses_this_card = line, now, True
        if changed:
            self.changed_at, self._may_go = now, False
            self._refusal = self.lacks_room = self.reported_ask = self.answered_ask = None
        return changed

    def tell_size(self, order: SliceOrder) -> None:
        size = f"size {order.vram_mib} {order.compute_bp or 0}"
        if size != self._size and self.send(size):
            self._size = size

    def go(self, order: SliceOrder, now: float) -> None:
        self._size, self._may_go, self.changed_at = None, True, now
        self.tell_size(order)
        self.repeat_answer(None, now)

    def refuse(self, why: str) -> None:
        self._refusal = why

    def repeat_answer(self, why_waiting: str | None, now: float) -> None:
        if self._may_go:
            self.repeat(f"go {self.line.ask}", now)
        elif self._refusal is not None:
            self.repeat(f"no {self.line.ask}", now, self._refusal)
        elif self._asks:
            self.repeat(f"wait {self.line.ask}", now, why_waiting or "-")

    def repeat(self, line: str, now: float, text: str | None = None) -> None:
        """Sends the line, with the text at its end, unless it was sent a moment ago."""
        if text is not None:
            line = f"{line} {_plain(text)}"
        word = line.partition(" ")[0]
        before, at = self._said.get(word, ("", -math.inf))
        if (line != before or now - at >= REPEAT_S) and self.send(line):
            self._said[word] = line, now


def _plain(text: str) -> str:
    """The text as the protocol can carry it: one short line of ASCII."""
    text = unicodedata.normalize("NFKD", " ".join(text.split()))
    letters = (each for each in text[:_MAX_TEXT] if not unicodedata.combining(each))
    return "".join(each if " " <= each <= "~" else "?" for each in letters) or "-"
