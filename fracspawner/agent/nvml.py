"""Decides from NVML's readings whether a card can be served, and samples one that can."""

from __future__ import annotations

from contextlib import closing

from fracspawner.agent.readings import CardError, GpuProcess, NoDriver, Sample
from fracspawner.gpu import SIMULATED_SUFFIX, nvml
from fracspawner.messages.agent import CardReading
from fracspawner.units import MIB

# The throttle reasons for heat and for a failing power supply. The card's own power cap is left
# out: a healthy T4 under load falls from 1,590 to about 900 MHz there, which is its normal speed.
_FAULTS = 0x08 | 0x20 | 0x40 | 0x80
# A fault counts only once the clock has fallen as well.
_THROTTLED_BELOW = 0.9


class Session:
    """NVML, kept open by one thread. Raises CardError if it does not start."""

    def __init__(self) -> None:
        self.errors: list[nvml.NvmlError] = []
        """Of the calls made since `raise_errors`."""
        try:
            self.nvml = nvml.Nvml(on_error=self.errors.append)
        except nvml.NvmlError as error:
            if error.code in (nvml.LIBRARY_NOT_FOUND, nvml.DRIVER_NOT_LOADED):
                raise NoDriver(f"there is no NVIDIA driver ({error})") from None
            raise CardError(str(error)) from None

    def close(self) -> None:
        self.nvml.close()

    def raise_errors(self, *codes: int) -> list[str]:
        """Raises CardError for an error with one of these codes or, given none, for any error.

        Returns the text of the others, and forgets them.
        """
        errors, self.errors[:] = self.errors[:], []
        for error in errors:
            if error.code in codes or not codes:
                raise CardError(str(error), lost=error.code == nvml.GPU_IS_LOST)
        return list(dict.fromkeys(map(str, errors)))

    def count(self) -> int:
        count = self.nvml.count()
        self.raise_errors()
        return count


class ServedCard:
    """A whole card. Making one raises CardError if slices cannot be put on it."""

    def __init__(self, session: Session, which: int | str | None) -> None:
        """`which` is an index or a UUID, or None for the only card there is."""
        if which is None and (count := session.count()) != 1:
            raise CardError(f"the agent should see exactly one card, and sees {count}")
        card = session.nvml.card(which or 0)
        session.raise_errors()
        if card is None:
            raise CardError("NVML does not let this user open the card")
        self._session, self._card, self._cursor_us = session, card, 0
        model, uuid = card.name() or "Unknown GPU", card.uuid()
        has_mig, mode = card.mig_enabled(), card.virtualization_mode()
        session.raise_errors()
        if has_mig:
            raise CardError(f"{model} has MIG enabled, and only whole cards can be sliced")
        if mode in (nvml.VGPU_GUEST, nvml.VGPU_HOST, nvml.VSGA_HOST):
            raise CardError(f"{model} is a vGPU, and only whole cards can be sliced")
        if uuid is None:
            raise CardError(f"NVML gives no UUID for {model}")
        vram_mib, simulated = self._memory()[0] // MIB, model.endswith(SIMULATED_SUFFIX)
        self.reading = CardReading(uuid=uuid, model=model, vram_mib=vram_mib, simulated=simulated)

    def _memory(self) -> tuple[int, int]:
        """The bytes that processes can have, and the bytes that they hold."""
        memory = self._card.memory_v2() or self._card.memory_v1()
        self._session.raise_errors()
        if memory is None:
            raise CardError("NVML gives no memory for this GPU: an integrated one cannot be sliced")
        return memory.total - getattr(memory, "reserved", 0), memory.used

    def sample_memory(self) -> Sample:
        used_bytes, compute = self._memory()[1], self._card.processes()
        rows = None if compute is None else self._card.graphics_processes() | compute
        self._session.raise_errors(nvml.GPU_IS_LOST, nvml.RESET_REQUIRED)
        return Sample(used_bytes, rows, None)

    def sample(self) -> Sample:
        """Raises CardError if the card is lost, needs a reset or does not give its memory."""
        card, used_bytes = self._card, self._memory()[1]
        compute, rows = card.processes(), card.samples(self._cursor_us)
        self._cursor_us = max([self._cursor_us, *(row.timeStamp for row in rows or ())])
        percents = None if rows is None else {row.pid: row.smUtil for row in rows if row.shows_work}
        reasons = card.throttle_reasons()
        throttled, speed = None if reasons is None else False, 1.0
        if reasons and reasons & _FAULTS:
            now_mhz, most_mhz = card.clock_mhz(), card.max_clock_mhz()
            clock = now_mhz / most_mhz if now_mhz and most_mhz else None
            throttled = clock is None or clock < _THROTTLED_BELOW
            speed = clock if throttled and clock else 1.0
        return Sample(
            used_bytes=used_bytes,
            process_bytes=None if compute is None else card.graphics_processes() | compute,
            process_percent=percents,
            busy_percent=card.busy_percent(),
            throttled=throttled,
            speed=speed,
            failures=tuple(self._session.raise_errors(nvml.GPU_IS_LOST, nvml.RESET_REQUIRED)),
        )

    def close(self) -> None:
        self._session.close()


def open_card(uuid: str | None) -> ServedCard:
    """With a session of its own."""
    session = Session()
    try:
        return ServedCard(session, uuid)
    except Exception:
        session.close()
        raise


def survey() -> tuple[list[CardReading], list[str]]:
    """The cards that can be sliced, and why each of the others cannot."""
    session, cards, problems = Session(), [], []
    for index in range(session.count()):
        try:
            cards.append(ServedCard(session, index).reading)
        except CardError as error:
            problems.append(f"card {index}: {error}")
    return cards, problems


def processes_elsewhere(uuid: str | None) -> list[GpuProcess]:
    """Each CUDA process on the machine's other cards, in a pool or not.

    A card that cannot be read is left out. So is graphics, which picks its card without CUDA.
    """
    with closing(Session()) as session:
        cards = filter(None, map(session.nvml.card, range(session.count())))
        return [
            GpuProcess(pid, size, other)
            for card in cards
            if (other := card.uuid()) not in (uuid, None)
            for pid, size in (card.processes() or {}).items()
        ]
