"""Lays the slices' busy intervals side by side, and finds each one's part of the overlap.

The last second is kept in bins of a millisecond. A bin is settled again whenever a late report
changes it, so the outcome does not depend on the order of the reports. No I/O, given the time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fracspawner.rules import contention
from fracspawner.rules.contention import Work

BIN_NS = 1_000_000
SETTLE_AFTER_NS = 50 * BIN_NS
KEPT_NS = 1000 * BIN_NS
FRAME_BINS = 200
_STEPS = 32
"""Loads are rounded to so many steps, so that most bins repeat an earlier one's arithmetic."""


@dataclass(eq=False)
class Source:
    """One process of a slice, and what it has not yet been told."""

    lease_id: str
    settled_ns: float = 0
    others_ns: float = 0

    def collect(self) -> tuple[int, int]:
        """Time settled since the last call, and the neighbours' part of it. A correction that
        does not fit waits for the next."""
        settled_ns = int(self.settled_ns)
        others_ns = max(0, min(settled_ns, int(self.others_ns)))
        self.settled_ns -= settled_ns
        self.others_ns = min(self.others_ns - others_ns, KEPT_NS)
        return settled_ns, others_ns


@dataclass(slots=True)
class _Entry:
    """One process in one bin."""

    busy_ns: float = 0
    present_ns: float = 0
    runs: float = 0
    settled_ns: float = 0
    others_ns: float = 0


@dataclass
class Frame:
    """What one slice did in one fifth of a second, once no report can change it."""

    first: int
    last: int
    """The bins in which it began and ended."""
    busy_ns: float = 0
    present_ns: float = 0
    others_ns: float = 0
    held_ns: float = 0
    runs: float = 0


@dataclass
class Timeline:
    received_ns: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By lease, all the time that it has had. Whoever forgets a lease removes it."""
    _bins: dict[int, dict[Source, _Entry]] = field(default_factory=dict)
    _held: dict[int, dict[str, Frame]] = field(default_factory=dict)
    _changed: set[int] = field(default_factory=set)
    _open_frame: int = 0
    _closed: dict[str, Frame] = field(default_factory=dict)
    _worked_before: set[str] = field(default_factory=set)

    def add(
        self,
        source: Source,
        span_ns: tuple[int, int],
        busy_ns: int,
        present_ns: int,
        runs: int,
        now_ns: int,
    ) -> None:
        """`present_ns` counts time that the slice's other processes have reported too. What lies
        in the future or too far back is settled at once, with no refund."""
        start_ns, end_ns = span_ns
        length_ns = max(1, end_ns - start_ns)
        start_ns, end_ns = self._within_reach(start_ns, end_ns, now_ns)
        source.settled_ns += busy_ns * (1 - max(0, end_ns - start_ns) / length_ns)
        for index, covered_ns in _pieces(start_ns, end_ns, BIN_NS):
            entries = self._bins.setdefault(index, {})
            entry = entries.get(source) or entries.setdefault(source, _Entry())
            part = covered_ns / length_ns
            entry.busy_ns += busy_ns * part
            entry.present_ns += present_ns * part
            entry.runs += runs * part
            self._changed.add(index)

    def hold(self, lease_id: str, start_ns: int, end_ns: int) -> None:
        """The slice was held by its cap, with nothing on the card."""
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
        loads = _loads(entries)
        ran = dict.fromkeys(loads, 1.0)
        if len(loads) > 1:
            ran = dict(zip(loads, contention.turns(tuple(loads.values())), strict=True))
        for source, entry in entries.items():
            more_ns = entry.busy_ns - entry.settled_ns
            refund_ns = entry.busy_ns * (1 - ran[source.lease_id]) - entry.others_ns
            entry.settled_ns += more_ns
            entry.others_ns += refund_ns
            source.settled_ns += more_ns
            source.others_ns += refund_ns
            self.received_ns[source.lease_id] += more_ns - refund_ns

    def most_ahead(self, start_ns: int, end_ns: int) -> float:
        """How many of the slices' processes can have taken turns with one that ran in this span.

        Work that comes and goes queues up behind it, so half a span's work counts as a whole.
        """
        present_ns: defaultdict[Source, float] = defaultdict(float)
        for index in range(start_ns // BIN_NS, end_ns // BIN_NS + 1):
            for source, entry in self._bins.get(index, {}).items():
                present_ns[source] += entry.present_ns
        return sum(min(1.0, 2 * each / max(1, end_ns - start_ns)) for each in present_ns.values())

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
                frame.others_ns += entry.others_ns
                frame.runs += entry.runs
        return frames

    def _work(self, lease_id: str, frame: Frame, goes_on: bool) -> Work:
        """A pause that leaves no whole frame empty is a gap in one job, and a longer one is not."""
        start = frame.first // FRAME_BINS * FRAME_BINS
        first = start if lease_id in self._worked_before else frame.first
        end = start + FRAME_BINS if goes_on else frame.last + 1
        wall_ns = (end - first) * BIN_NS
        scale = min(1.0, wall_ns / frame.busy_ns) if frame.busy_ns else 1
        return Work(
            wall_s=wall_ns / 1e9,
            busy_s=frame.busy_ns * scale / 1e9,
            held_s=frame.held_ns / 1e9,
            runs=frame.runs,
            slices_s=frame.others_ns * scale / 1e9,
        )


def _pieces(start_ns: int, end_ns: int, size_ns: int) -> Iterator[tuple[int, int]]:
    """Each piece of this size that the span touches, and how much of it the span covers."""
    while start_ns < end_ns:
        index = start_ns // size_ns
        stop_ns = min(end_ns, (index + 1) * size_ns)
        yield index, stop_ns - start_ns
        start_ns = stop_ns


def _loads(entries: dict[Source, _Entry]) -> dict[str, tuple[float, float]]:
    """Whatever a slice claims, it is busy for at most the bin, and so is each of its processes."""
    sums: dict[str, tuple[float, float, float]] = {}
    for source, entry in entries.items():
        busy, present, most = sums.get(source.lease_id, (0, 0, 0))
        own = min(1.0, entry.present_ns / BIN_NS)
        sums[source.lease_id] = busy + entry.busy_ns / BIN_NS, present + own, max(most, own)
    loads = {}
    for lease_id, (busy, present, most) in sums.items():
        busy = min(1.0, max(busy, most, 1e-9))
        loads[lease_id] = round(busy * _STEPS) / _STEPS, max(1.0, round(4 * present / busy) / 4)
    return loads
