"""A folder that holds simulated drivers and their cards.

Any process of any user whose loader looks in the folder shares those cards. There is nothing to
stop: delete the folder when done.
"""

from __future__ import annotations

import ctypes
import os
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal

from fracspawner.files import replace_file
from fracspawner.gpu import SIMULATED_SUFFIX
from fracspawner.gpu.kfd import ROOT_VARIABLE
from fracspawner.simulator import amd, control
from fracspawner.simulator.amd import AmdCard, SimulatedAmdCard
from fracspawner.simulator.errors import SimulatorError as SimulatorError
from fracspawner.simulator.rocm import DRIVER as AMD_DRIVER
from fracspawner.units import MIB

SUFFIX = SIMULATED_SUFFIX
MAX_CARDS = 64
BUILT = Path(__file__).resolve().parent.parent / "_native" / "sim"
_DRIVER = ("libcuda.so.1", "libnvidia-ml.so.1")
_PIDS = ("translated", "host", "hidden")
_CHECKPOINTS = ("work", "off", "refused", "keep_memory", "lose_contents")
# As bits of NVML's clock event reasons.
_SLOW_REASONS = {"heat": 0x20, "power_cap": 0x4, "power_brake": 0x80}


@dataclass(frozen=True)
class Card:
    """The specification of a simulated NVIDIA card. The defaults follow a T4."""

    model: str = "Tesla T4"
    vram_mib: int = 15360
    """What processes can have. NVML's total is this and `reserved_mib`."""
    reserved_mib: int = 256
    context_mib: int = 100
    uuid: str | None = None
    """By default it follows from the folder and the card's place, and so stays the same."""
    multiprocessors: int = 40
    threads_per_multiprocessor: int = 1024
    capability: tuple[int, int] = (7, 5)
    cuda_version: int = 13050
    slice_us: int = 2000
    switch_us: int = 100
    instant: bool = False
    """Work takes no time and calls cost what a mock's do, for measuring an interposer."""
    pools: bool = True
    pids: Literal["translated", "host", "hidden"] = "translated"
    """How NVML names processes: in the reader's PID namespace, as drivers since 565 do; by numbers
    that mean nothing there, as older ones do in a container; or the reader's own alone, as newer
    ones do in a container."""
    process_memory: bool = True
    """Whether NVML gives each process's memory, or says that it is not available."""
    mig: bool = False
    virtualization: int = 0
    """NVML's mode: 0 none, 1 passthrough, 2 a vGPU guest."""
    integrated: bool = False
    unlisted_mib: int = 0
    """Of each process's memory, what NVML counts in the card's total but in no process's row."""
    launch_call_ns: int = 0
    """The host's time that a launch takes, on top of the simulator's own."""
    event_call_ns: int = 0
    """The same for each call that records or reads an event."""
    checkpoints: str = "work"
    """What the checkpoint calls do. `SimulatedCard.set_checkpoints` lists the choices."""
    checkpoint_ms: int = 0
    restore_ms: int = 0
    driver_version: int | None = None
    """As NVML gives it. By default 595, or 550 where `pids` is `host`."""
    persistence: bool = True
    """Whether NVML says that persistence mode is on."""

    def __post_init__(self) -> None:
        for name in ("vram_mib", "multiprocessors", "threads_per_multiprocessor", "slice_us"):
            if getattr(self, name) < 1:
                raise SimulatorError(f"a simulated card's {name} must be at least 1")
        sizes = ("reserved_mib", "context_mib", "unlisted_mib")
        for name in (*sizes, "switch_us", "launch_call_ns", "event_call_ns"):
            if getattr(self, name) < 0:
                raise SimulatorError(f"a simulated card's {name} cannot be negative")
        if self.pids not in _PIDS:
            raise SimulatorError(f"pids must be one of {', '.join(_PIDS)}, not {self.pids!r}")
        _check_checkpoints(self.checkpoints, self.checkpoint_ms, self.restore_ms)


def _check_checkpoints(behaviour: str, checkpoint_ms: int, restore_ms: int) -> None:
    if behaviour not in _CHECKPOINTS:
        choices = ", ".join(_CHECKPOINTS)
        raise SimulatorError(f"checkpoints must be one of {choices}, not {behaviour!r}")
    if min(checkpoint_ms, restore_ms) < 0:
        raise SimulatorError("a simulated card's checkpoint_ms and restore_ms cannot be negative")


@dataclass(frozen=True)
class Record:
    """The card's exact use at one moment."""

    at_s: float
    """On the clock of `time.monotonic`."""
    busy_s: float
    """Time spent on work since the card was made, without the switches."""
    switching_s: float
    delivered_s: Counter[int]
    """Seconds by pid, for processes that have ended too. A pid that never ran has 0."""
    used_bytes: Counter[int]
    """By pid, for live processes."""
    event_calls: int = 0
    """Calls that recorded or read an event."""
    failed_kernel_queries: int = 0
    """Questions about a kernel that got an error, which `compute-sanitizer` would report."""
    peak_used_bytes: int = 0
    """The most that all processes held at once. On an instant card, the most that one held."""
    refused_allocations: int = 0
    """Times that the card itself had too little room, for a context or a restore too."""
    checkpoints: int = 0
    """Those that succeeded, as with `restores`."""
    restores: int = 0
    fatal_checkpoints: int = 0
    """Those that met managed or shared memory, and ruined their process."""
    fatal_restores: int = 0
    blocked_calls: int = 0
    """Calls that had to wait inside the driver because their process was locked or checkpointed."""


class SimulatedCard:
    """One card, whose use a test can read and whose faults it can cause."""

    def __init__(self, library: ctypes.CDLL, folder: Path, index: int) -> None:
        self._library = library
        self._handle = library.sim_open(os.fsencode(folder), index)
        if not self._handle:
            raise SimulatorError(f"cannot open the simulated card {folder / f'card{index}'}")
        self._spec = library.sim_spec(self._handle).contents
        self.name: str = self._spec.name.decode()
        self.uuid = f"GPU-{uuid.UUID(bytes=bytes(self._spec.uuid))}"
        self.vram_mib: int = self._spec.vram_bytes // MIB
        self.context_mib: int = self._spec.context_bytes // MIB

    def record(self) -> Record:
        raw = control.RawRecord()
        self._library.sim_record(self._handle, raw)
        counts = self._library.sim_counts(self._handle).contents
        delivered_s: Counter[int] = Counter()
        used_bytes: Counter[int] = Counter()
        for account in raw.accounts[: raw.count]:
            delivered_s[account.pid] += account.delivered_ns / 1e9
            used_bytes[account.pid] += account.used_bytes
        return Record(
            raw.at_ns / 1e9,
            raw.busy_ns / 1e9,
            raw.switching_ns / 1e9,
            +delivered_s,
            +used_bytes,
            raw.event_calls,
            raw.failed_kernel_queries,
            **{name: getattr(counts, name) for name, _ in counts._fields_},
        )

    def set_checkpoints(
        self, behaviour: str = "work", checkpoint_ms: int = 0, restore_ms: int = 0
    ) -> None:
        """Choose what the checkpoint calls do from now on, and how long they take.

        With `off`, Lock is not supported. With `refused`, Checkpoint fails and the process can be
        unlocked. With `keep_memory` or `lose_contents`, every call claims to have succeeded.
        """
        _check_checkpoints(behaviour, checkpoint_ms, restore_ms)
        self._spec.checkpoint_ms, self._spec.restore_ms = checkpoint_ms, restore_ms
        self._spec.checkpoints = _CHECKPOINTS.index(behaviour)

    def throttle(self, speed_percent: int, reason: str = "heat") -> None:
        """Run at this part of full speed. 100 ends it. NVML gives the reason: `heat`,
        `power_brake` from a failing power supply, or `power_cap`, as a healthy, busy card does."""
        if not 1 <= speed_percent <= 100:
            raise SimulatorError(f"speed_percent must be from 1 to 100, not {speed_percent}")
        if reason not in _SLOW_REASONS:
            raise SimulatorError(
                f"reason must be one of {', '.join(_SLOW_REASONS)}, not {reason!r}"
            )
        self._spec.slow_reason = _SLOW_REASONS[reason]
        self._spec.speed_percent = speed_percent

    def lose(self, lost: bool = True) -> None:
        """Fall off the bus, or come back."""
        self._spec.lost = lost

    def fail_nvml(self, code: int = 999, calls: str = "") -> None:
        """Answer NVML's calls about this card with an error: all, or those whose names start with
        `calls`. 0 ends it."""
        self._spec.nvml_error = 0
        self._spec.failing_calls = calls.encode()[:63]
        self._spec.nvml_error = code


class Machine:
    """The cards in a folder that `create` has filled."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).absolute()

    @cached_property
    def cards(self) -> list[SimulatedCard]:
        """NVIDIA's."""
        count = sum((self.folder / f"card{index}").exists() for index in range(MAX_CARDS))
        return [SimulatedCard(_control(), self.folder, index) for index in range(count)]

    @cached_property
    def amd_cards(self) -> list[SimulatedAmdCard]:
        return amd.open_cards(_control(), self.folder)

    def environment(
        self, base: Mapping[str, str] | None = None, only: Iterable[str] | None = None
    ) -> dict[str, str]:
        """`base`, with what makes a process find these cards.

        With `only`, it finds just the cards with those UUIDs, as a container would.
        """
        variables = dict(base or {})
        paths = [str(self.folder), *variables.get("LD_LIBRARY_PATH", "").split(":")]
        variables["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys(filter(None, paths)))
        if (self.folder / "amd").is_dir():
            variables[ROOT_VARIABLE] = str(self.folder / "root")
        if only is not None:
            variables["FRACSPAWNER_SIM_CARDS"] = ",".join(only)
        return variables


def create(
    folder: str | PathLike[str],
    cards: Iterable[Card | AmdCard] = (Card(),),
    libraries: str | PathLike[str] = BUILT,
    rocm: str | PathLike[str] | None = None,
) -> Machine:
    """Put the drivers and new, idle cards in `folder`, in place of any that were there.

    `rocm` is a folder that `install_rocm` has filled. Without it, AMD cards show in the kernel's
    files but nothing can run on them. Those files stay true for as long as this process lives.
    """
    machine, cards = Machine(folder), list(cards)
    amd_cards = [card for card in cards if isinstance(card, AmdCard)]
    nvidia_cards = [card for card in cards if isinstance(card, Card)]
    if len(cards) > MAX_CARDS:
        raise SimulatorError(f"at most {MAX_CARDS} cards can be simulated, not {len(cards)}")
    if set(str(machine.folder)) & set(":;$"):
        raise SimulatorError(f"the loader cannot search {machine.folder}: it has : or ; or $ in it")
    size_bytes = _control().sim_file_size()
    specs = [_spec(card, f"{machine.folder}#{index}") for index, card in enumerate(nvidia_cards)]
    try:
        machine.folder.mkdir(parents=True, exist_ok=True)
        machine.folder.chmod(0o755)
        for name in _DRIVER:
            link = machine.folder / name.removesuffix(".1")
            link.unlink(missing_ok=True)
            if amd_cards and not nvidia_cards:
                (machine.folder / name).unlink(missing_ok=True)
            else:
                replace_file(machine.folder / name, (Path(libraries) / name).read_bytes(), 0o755)
                link.symlink_to(name)
        for index in range(MAX_CARDS):
            path = machine.folder / f"card{index}"
            path.unlink(missing_ok=True)
            if index < len(specs):
                replace_file(path.with_suffix(".alive"), b"", 0o666)
                replace_file(path, bytes(specs[index]), 0o666, size_bytes=size_bytes)
        amd.remove_cards(machine.folder)
        if amd_cards:
            driver, runtime = Path(libraries) / AMD_DRIVER, Path(rocm) if rocm else None
            amd.put_cards(machine.folder, amd_cards, driver, runtime, size_bytes)
    except OSError as error:
        raise SimulatorError(f"cannot make simulated cards in {machine.folder}: {error}") from None
    return machine


def _control() -> ctypes.CDLL:
    try:
        return control.load(BUILT / control.LIBRARY)
    except OSError as error:
        raise SimulatorError(
            f"cannot load the simulator ({error}): reinstall fracspawner, or run `make -C native`"
        ) from None


def _spec(card: Card, place: str) -> control.Spec:
    try:
        given = uuid.UUID(card.uuid.removeprefix("GPU-")) if card.uuid else None
    except ValueError:
        raise SimulatorError(f"{card.uuid!r} is not a card's UUID") from None
    model = card.model.removesuffix(SUFFIX).encode()[:80].decode(errors="ignore")
    return control.Spec(
        name=(model + SUFFIX).encode(),
        uuid=tuple((given or uuid.uuid5(uuid.NAMESPACE_URL, ascii(place))).bytes),
        vram_bytes=card.vram_mib * MIB,
        reserved_bytes=card.reserved_mib * MIB,
        context_bytes=card.context_mib * MIB,
        unlisted_bytes=card.unlisted_mib * MIB,
        slice_ns=card.slice_us * 1000,
        switch_ns=card.switch_us * 1000,
        launch_call_ns=card.launch_call_ns,
        event_call_ns=card.event_call_ns,
        multiprocessors=card.multiprocessors,
        threads_per_multiprocessor=card.threads_per_multiprocessor,
        major=card.capability[0],
        minor=card.capability[1],
        cuda_version=card.cuda_version,
        instant=card.instant,
        pools=card.pools,
        pids=_PIDS.index(card.pids),
        process_memory=card.process_memory,
        mig=card.mig,
        virtualization=card.virtualization,
        integrated=card.integrated,
        driver_version=card.driver_version or (550 if card.pids == "host" else 595),
        persistence=card.persistence,
        speed_percent=100,
        checkpoints=_CHECKPOINTS.index(card.checkpoints),
        checkpoint_ms=card.checkpoint_ms,
        restore_ms=card.restore_ms,
    )
