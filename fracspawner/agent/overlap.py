"""Lays the slices' busy intervals side by side, and finds each one's part of the overlap.

The last second is kept in bins of a millisecond. A bin is settled again whenever a late report
changes it, so the outcome does not depend on the order of the reports. No I/O, given the time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fracspawner.rules import contention
from fracspawner.rules.contention import Work

BIN_NS = 1_000_000
SETTLE_AFTER_NS = 50 * BIN_NS
KEPT_NS = 1000 * BIN_NS
FRAME_BINS = 200
TURN_NS = 2_000_000
"""Work that takes less than the hardware's turn is not interrupted once it has begun."""
_JOINED_NS = 100_000
_STEPS = 32
"""Loads are rounded to so many steps, so that most bins repeat an earlier one's arithmetic."""


@dataclass(eq=False)
class Source:
    """One process of a slice, with the settled time that has not yet been sent to it."""

    lease_id: str
    settled_ns: float = 0
    others_ns: float = 0
    busy_until_ns: int = 0

    def collect(self) -> tuple[int, int]:
        """Time settled since the last call, and the neighbours' part of it. A correction that
        does not fit waits for the next."""
        settled_ns = int(self.settled_ns)
        others_ns = max(0, min(settled_ns, int(self.others_ns)))
        self.settled_ns -= settled_ns
        self.others_ns = min(self.others_ns - others_ns, KEPT_NS)
        return settled_ns, others_ns


class Span(NamedTuple):
    """A `busy` line."""

    start_ns: int
    end_ns: int
    busy_ns: int
    present_ns: int
    """`busy_ns`, and the time that the slice's other processes have reported as well."""
    queued_ns: int = 0


@dataclass(slots=True)
class _Entry:
    """One process in one bin."""

    busy_ns: float = 0
    present_ns: float = 0
    certain_ns: float = 0
    """Of `present_ns`, when it surely ran."""
    queued_ns: float = 0
    settled_ns: float = 0
    others_ns: float = 0

    @property
    def unsure_ns(self) -> float:
        """Of `busy_ns`, when it may have been waiting."""
        return self.busy_ns * (1 - self.certain_ns / max(1, self.present_ns))


@dataclass
class Frame:
    """What one slice did in one fifth of a second, once no report can change it."""

    first: int
    last: int
    """The bins in which it began and ended."""
    busy_ns: float = 0
    present_ns: float = 0
    certain_ns: float = 0
    others_ns: float = 0
    held_ns: float = 0
    queued_ns: float = 0


@dataclass
class Timeline:
    received_ns: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Each lease's total time on the card. The caller deletes the entry of one that has ended."""
    _bins: dict[int, dict[Source, _Entry]] = field(default_factory=dict)
    _held: dict[int, dict[str, Frame]] = field(default_factory=dict)
    _changed: set[int] = field(default_factory=set)
    _open_frame: int = 0
    _closed: dict[str, Frame] = field(default_factory=dict)
    _worked_before: set[str] = field(default_factory=set)

    def add(self, source: Source, span: Span, now_ns: int) -> None:
        """Records a span. Any part in the future or too far back is settled with no refund."""
        length_ns = max(1, span.end_ns - span.start_ns)
        start_ns, end_ns = self._within_reach(span.start_ns, span.end_ns, now_ns)
        source.settled_ns += span.busy_ns * (1 - max(0, end_ns - start_ns) / length_ns)
        certain_until_ns = _certain_until(span, source.busy_until_ns)
        source.busy_until_ns = min(span.end_ns, now_ns)
        for index, covered_ns in _pieces(start_ns, end_ns, BIN_NS):
            entries = self._bins.setdefault(index, {})
            entry = entries.get(source) or entries.setdefault(source, _Entry())
            part = covered_ns / length_ns
            entry.busy_ns += span.busy_ns * part
            entry.present_ns += span.present_ns * part
            entry.queued_ns += span.queued_ns * part
            if (certain_ns := certain_until_ns - max(start_ns, index * BIN_NS)) > 0:
                entry.certain_ns += span.present_ns * min(certain_ns, covered_ns) / length_ns
            self._changed.add(index)

    def hold(self, lease_id: str, start_ns: int, end_ns: int) -> None:
        """Records that the slice's cap held it back, with none of its work on the card."""
        start_ns, end_ns = self._within_reach(start_ns, end_ns, end_ns)
        for number, covered_ns in _pieces(start_ns, end_ns, FRAME_BINS * BIN_NS):
            first = max(start_ns // BIN_NS, number * FRAME_BINS)
            frame = self._held.setdefault(number, {}).setdefault(lease_id, Frame(first, first))
            frame.first = min(frame.first, first)
            frame.last = max(frame.last, first + (covered_ns - 1) // BIN_NS)
            frame.held_ns += covered_ns

    def _within_reach(self, start_ns: int, end_ns: int, now_ns: int) -> tuple[int, int]:
        earliest_ns = max(now_ns - KEPT_NS, self._open_frame * FRAME_BINS * BIN_NS)
        return max(start_ns, earliest_ns), min(end_ns, now_ns + SETTLE_AFTER_NS)

    def settle(self, now_ns: int) -> None:
        limit = (now_ns - SETTLE_AFTER_NS) // BIN_NS
        due = [index for index in self._changed if index < limit]
        self._changed.difference_update(due)
        for index in due:
            self._settle(self._bins[index])

    def _settle(self, entries: dict[Source, _Entry]) -> None:
        waited = _waited(entries) if len(entries) > 1 else {}
        for source, entry in entries.items():
            more_ns = entry.busy_ns - entry.settled_ns
            refund_ns = entry.unsure_ns * waited.get(source.lease_id, 0) - entry.others_ns
            entry.settled_ns += more_ns
            entry.others_ns += refund_ns
            source.settled_ns += more_ns
            source.others_ns += refund_ns
            self.received_ns[source.lease_id] += more_ns - refund_ns

    def ahead(self, start_ns: int, end_ns: int, ran_ns: int) -> float:
        """How many of the slices' processes took turns with one that ran so long in this span."""
        certain_ns = present_ns = 0.0
        for index, covered_ns in _pieces(start_ns, end_ns, BIN_NS):
            for entry in self._bins.get(index, {}).values():
                certain_ns += entry.certain_ns * covered_ns / BIN_NS
                present_ns += entry.present_ns * covered_ns / BIN_NS
        return certain_ns / ran_ns + (present_ns - certain_ns) / (end_ns - start_ns)

    def close(self, now_ns: int) -> Iterator[tuple[str, Work, float]]:
        """Forgets what is too old to change. For each slice's work in it, gives the lease, the
        work and how many processes of other slices had work meanwhile. Call `settle` first."""
        limit = (now_ns - KEPT_NS) // BIN_NS // FRAME_BINS
        while self._open_frame < limit:
            frames = self._take_frames(self._open_frame)
            present_ns = sum(frame.present_ns for frame in self._closed.values())
            for lease_id, frame in self._closed.items():
                crowd = (present_ns - frame.present_ns) / (FRAME_BINS * BIN_NS)
                yield lease_id, self._work(lease_id, frame, lease_id in frames), max(0.0, crowd)
            self._worked_before, self._closed = set(self._closed), frames
            self._open_frame += 1
            if not frames:
                waiting = [*self._held, *(index // FRAME_BINS for index in self._bins)]
                self._open_frame = max(self._open_frame, min([limit, *waiting]))

    def _take_frames(self, number: int) -> dict[str, Frame]:
        frames = self._held.pop(number, {})
        for index in range(number * FRAME_BINS, (number + 1) * FRAME_BINS):
            for source, entry in self._bins.pop(index, {}).items():
                if (frame := frames.get(source.lease_id)) is None:
                    frame = frames[source.lease_id] = Frame(index, index)
                frame.first, frame.last = min(frame.first, index), max(frame.last, index)
                frame.busy_ns += entry.busy_ns
                frame.present_ns += min(BIN_NS, entry.present_ns)
                frame.certain_ns += entry.busy_ns - entry.unsure_ns
                frame.others_ns += entry.others_ns
                frame.queued_ns += entry.queued_ns
        return frames

    def _work(self, lease_id: str, frame: Frame, goes_on: bool) -> Work:
        """The frame as `Work`. Idle time counts too, unless the frame beside it is empty."""
        start = frame.first // FRAME_BINS * FRAME_BINS
        first = start if lease_id in self._worked_before else frame.first
        end = start + FRAME_BINS if goes_on else frame.last + 1
        wall_ns = (end - first) * BIN_NS
        scale = min(1.0, wall_ns / frame.busy_ns) if frame.busy_ns else 1
        return Work(
            wall_s=wall_ns / 1e9,
            busy_s=frame.busy_ns * scale / 1e9,
            certain_s=frame.certain_ns * scale / 1e9,
            held_s=frame.held_ns / 1e9,
            queued_slices_s=frame.queued_ns / 1e9,
            slices_s=frame.others_ns * scale / 1e9,
        )


def _pieces(start_ns: int, end_ns: int, size_ns: int) -> Iterator[tuple[int, int]]:
    """Each piece of this size that the span touches, and how much of it the span covers."""
    while start_ns < end_ns:
        index = start_ns // size_ns
        stop_ns = min(end_ns, (index + 1) * size_ns)
        yield index, stop_ns - start_ns
        start_ns = stop_ns


def _certain_until(span: Span, busy_until_ns: int) -> int:
    """Until when the span's work surely ran and did not wait. It begins on getting the card."""
    length_ns = span.end_ns - span.start_ns
    if span.present_ns < 0.8 * length_ns:
        # Short pieces with gaps between them, in which the neighbours had their turns.
        return span.end_ns
    if span.start_ns <= busy_until_ns + _JOINED_NS:
        return span.start_ns
    if length_ns <= TURN_NS * 3 // 2:
        # Too short to hold a neighbour's turn as well as its own first one.
        return span.end_ns
    # It begins on a whole turn and ends, on average, halfway through one.
    return span.start_ns + TURN_NS // 2


def _waited(entries: dict[Source, _Entry]) -> dict[str, float]:
    """For each lease, the part of its uncertain time in a bin that went to other leases.

    Whatever a slice claims, it is busy for at most the bin, and so is each of its processes.
    """
    certain: defaultdict[str, float] = defaultdict(float)
    processes: defaultdict[str, list[float]] = defaultdict(list)
    billed: defaultdict[str, float] = defaultdict(float)
    for source, entry in entries.items():
        certain[source.lease_id] += entry.certain_ns / BIN_NS
        processes[source.lease_id].append(min(1, (entry.present_ns - entry.certain_ns) / BIN_NS))
        billed[source.lease_id] += entry.unsure_ns / BIN_NS
    loads = []
    for lease_id, parts in processes.items():
        busy = min(1.0, max(billed[lease_id], *parts, 1e-9))
        loads.append((round(busy * _STEPS) / _STEPS, max(1.0, round(4 * sum(parts) / busy) / 4)))
    taken = sum(certain.values())
    return {
        lease_id: 1 - ran * max(0.0, 1 - taken + certain[lease_id])
        for lease_id, ran in zip(processes, contention.turns(tuple(loads)), strict=True)
    }
