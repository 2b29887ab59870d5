"""A machine with two simulated AMD cards and an NVIDIA one, and slices of its second AMD card."""

import os
import tempfile

from fracspawner import slice as slices
from fracspawner.simulator import AmdCard, Card
from tests.library.host import SANITIZER_OPTIONS, Host
from tests.support import rocm

CARD_MIB = 4096


class AmdHost(Host):
    def __init__(self, folder, build):
        self.folder, self.build = folder, build
        cards = [AmdCard(vram_mib=CARD_MIB), AmdCard(vram_mib=CARD_MIB), Card()]
        self.machine = rocm.machine(folder / "cards", cards)
        self.card = self.machine.amd_cards[1]
        chosen = ("CUDA_", "HIP_", "HSA_", "LD_", "ROCR_")
        base = {k: v for k, v in os.environ.items() if not k.startswith(chosen)}
        self.outside = self.machine.environment(base | SANITIZER_OPTIONS)
        self._processes = []

    def slice(self, vram_mib=1024, **limits):
        limits = {"card_uuid": self.card.uuid, "vendor": "amd"} | limits
        chosen = slices.Limits(vram_mib=vram_mib, **limits)
        library = self.build.library if chosen.vendor == "amd" else None
        return slices.prepare(tempfile.mkdtemp(dir=self.folder), chosen, library=library)


def ask(process, line):
    """Has programs/shell.c carry out one line, and gives its answer."""
    process.stdin.write(f"{line}\n")
    process.stdin.flush()
    return process.stdout.readline().strip()
