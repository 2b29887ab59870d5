"""Simulated AMD cards: a stand-in for the kernel's driver, under AMD's own runtimes."""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fracspawner.files import replace_file
from fracspawner.gpu import SIMULATED_SUFFIX
from fracspawner.simulator import control, kernel_files, rocm, topology
from fracspawner.simulator.errors import SimulatorError
from fracspawner.units import MIB

_MOST_COMPUTE_UNITS = 1024
_LONGEST_NAME = 63
"""HSA cuts a card's name to this many bytes."""


@dataclass(frozen=True)
class AmdCard:
    """The specification of a simulated AMD card. Whatever its name, it is built as an MI210."""

    model: str = "AMD Instinct MI210"
    vram_mib: int = 65520
    compute_units: int = 104
    uuid: str | None = None
    """`GPU-` and 16 hexadecimal digits. By default it follows from the folder and the place."""
    instant: bool = False
    """The driver does the least that it can, for measuring an interposer. Its files stay at 0."""

    def __post_init__(self) -> None:
        if self.vram_mib < 1:
            raise SimulatorError("a simulated card's vram_mib must be at least 1")
        if not 8 <= self.compute_units <= _MOST_COMPUTE_UNITS:
            raise SimulatorError(
                f"a simulated card's compute_units must be from 8 to {_MOST_COMPUTE_UNITS}"
            )
        if self.uuid is not None and not re.fullmatch(r"GPU-(?!0+$)[0-9a-f]{16}", self.uuid):
            raise SimulatorError(f"{self.uuid!r} is not an AMD card's UUID")


@dataclass(frozen=True)
class AmdRecord:
    """The card's exact use of memory at one moment."""

    used_bytes: Counter[int]
    """By pid, for live processes."""
    peak_used_bytes: int
    refused_allocations: int
    """Times that the card itself had too little room."""


class SimulatedAmdCard:
    """One card, whose use a test can read and whose faults it can cause."""

    def __init__(
        self, library: ctypes.CDLL, folder: Path, index: int, all_cards: Sequence[SimulatedAmdCard]
    ) -> None:
        self._library, self._folder, self._all_cards = library, folder, all_cards
        self._handle = library.sim_open(os.fsencode(folder / "amd"), index)
        if not self._handle:
            raise SimulatorError(f"cannot open the simulated card {folder / f'amd/card{index}'}")
        self._spec = library.sim_spec(self._handle).contents
        self._node = _node(index, self._spec)
        self.name = self._node.name
        self.uuid = f"GPU-{self._node.unique_id:016x}"
        self.vram_mib = self._node.vram_bytes // MIB
        self.compute_units = self._node.compute_units
        self.gpu_id = self._node.gpu_id

    def record(self) -> AmdRecord:
        """The kernel's files are up to date too when this returns."""
        kernel_files.refresh(self._folder)
        raw = control.RawRecord()
        self._library.sim_record(self._handle, raw)
        counts = self._library.sim_counts(self._handle).contents
        used_bytes: Counter[int] = Counter()
        for account in raw.accounts[: raw.count]:
            used_bytes[account.pid] += account.used_bytes
        return AmdRecord(+used_bytes, counts.peak_used_bytes, counts.refused_allocations)

    def set_busy(self, pid: int, compute_units: int) -> None:
        """Show a process that has started HIP as filling this many compute units. 0 ends it."""
        path = self._process(pid) / f"stats_{self.gpu_id}/cu_occupancy"
        with path.open("r+") as file:
            file.write(f"{compute_units:<20}\n")
        kernel_files.refresh(self._folder)

    def queue_masks(self, pid: int) -> list[frozenset[int]]:
        """The compute units that each of the process's queues may use."""
        masks = [int(path.read_text(), 16) for path in self._process(pid).glob("queues/*.mask")]
        return [frozenset(b for b in range(mask.bit_length()) if mask >> b & 1) for mask in masks]

    def lose(self, lost: bool = True) -> None:
        """Fall off the bus, or come back."""
        self._spec.lost = lost
        present = [card._node for card in self._all_cards if not card._spec.lost]
        topology.write_topology(self._folder / "root", present)

    def _process(self, pid: int) -> Path:
        kernel_files.refresh(self._folder)
        folder = self._folder / kernel_files.PROCESSES / str(pid)
        if not folder.is_dir():
            raise SimulatorError(f"process {pid} has not started HIP on the simulated cards")
        return folder


def open_cards(library: ctypes.CDLL, folder: Path) -> list[SimulatedAmdCard]:
    cards: list[SimulatedAmdCard] = []
    while (folder / f"amd/card{len(cards)}").exists():
        cards.append(SimulatedAmdCard(library, folder, len(cards), cards))
    return cards


def remove_cards(folder: Path) -> None:
    kernel_files.forget(folder)
    if (folder / kernel_files.ARRIVING).is_dir():
        rocm.remove_runtime(folder)
        for name in ("root", "amd"):
            shutil.rmtree(folder / name, ignore_errors=True)


def put_cards(
    folder: Path, cards: Sequence[AmdCard], driver: Path, runtime: Path | None, size_bytes: int
) -> None:
    """`size_bytes` is that of a card's file."""
    specs = [_spec(card, f"{folder}#amd{index}") for index, card in enumerate(cards)]
    (folder / kernel_files.ARRIVING).mkdir(parents=True)
    (folder / kernel_files.ARRIVING).chmod(0o777)
    (folder / "amd").chmod(0o755)
    (folder / "amd/pid_namespace").symlink_to(os.readlink("/proc/self/ns/pid"))
    for index, spec in enumerate(specs):
        replace_file(folder / f"amd/card{index}.alive", b"", 0o666)
        replace_file(folder / f"amd/card{index}", bytes(spec), 0o666, size_bytes=size_bytes)
    nodes = [_node(index, spec) for index, spec in enumerate(specs)]
    topology.write_machine(folder / "root", nodes)
    if runtime:
        rocm.put_runtime(runtime, folder)
        replace_file(folder / rocm.DRIVER, driver.read_bytes(), 0o755)
    kernel_files.keep(folder, nodes)


def _spec(card: AmdCard, place: str) -> control.Spec:
    digits = card.uuid or hashlib.sha256(ascii(place).encode()).hexdigest()
    room = _LONGEST_NAME - len(SIMULATED_SUFFIX)
    model = card.model.removesuffix(SIMULATED_SUFFIX).encode()[:room].decode(errors="ignore")
    return control.Spec(
        name=(model + SIMULATED_SUFFIX).encode(),
        uuid=tuple(bytes.fromhex(digits[-16:])),
        vram_bytes=card.vram_mib * MIB,
        multiprocessors=card.compute_units,
        instant=card.instant,
        slice_ns=1,
        speed_percent=100,
    )


def _node(index: int, spec: control.Spec) -> topology.Node:
    unique_id = int.from_bytes(bytes(spec.uuid)[:8], "big")
    return topology.Node(
        index, spec.name.decode(), unique_id, spec.vram_bytes, spec.multiprocessors
    )
