"""Reads AMD cards, and each process's use of them, from the files of the kernel's driver (KFD).

No library of AMD's is loaded, so none has to match the driver. A reading that cannot be taken is
None, never zero.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT_VARIABLE = "FRACSPAWNER_SYSFS_ROOT"
"""The folder that stands for `/`. The simulator sets it."""
KFD_DEVICE = "/dev/kfd"
"""One device for all cards. A process reaches a card only if it can open its render node too."""
_KFD = "sys/class/kfd/kfd"
_MODEL_NAMES = "usr/share/libdrm/amdgpu.ids"
_VRAM_HEAPS = (1, 2)
"""With and without the CPU's access."""
_FIRST_RDNA = 100_000


class KfdError(RuntimeError):
    """The driver's files cannot be read."""


@dataclass(frozen=True)
class KfdCard:
    root: Path
    node: Path
    """Its folder in the topology."""
    gpu_id: int
    """What the driver calls it in the files of processes."""
    uuid: str | None
    """As `ROCR_VISIBLE_DEVICES` takes it. None for a card that has no unique id."""
    model: str
    gfx_version: int
    """90010 for gfx90a, and 110000 for gfx1100."""
    vram_bytes: int
    compute_units: int
    dies: int
    """The chiplets (XCCs) among which its compute units are dealt out in turn."""
    render_minor: int

    @property
    def gfx_name(self) -> str:
        return _gfx_name(self.gfx_version)

    @property
    def compute_unit_step(self) -> int:
        """A mask must be made of aligned runs of this many compute units. RDNA's work in pairs,
        and a die of which a mask names no unit is not masked at all."""
        return self.dies * (2 if self.gfx_version >= _FIRST_RDNA else 1)

    @property
    def render_node(self) -> str:
        return f"/dev/dri/renderD{self.render_minor}"

    @property
    def has_render_node(self) -> bool:
        """False in a container that was given another of the machine's cards."""
        return on_machine(self.render_node, self.root).exists()

    def is_listed(self) -> bool:
        """False once it has gone, and also when the driver has numbered its nodes anew."""
        return _number(self.node / "gpu_id") == self.gpu_id

    def used_bytes(self) -> int | None:
        """By everything: the driver, a desktop, and the processes that `processes` lists."""
        return _number(_device_folder(self.root, self.render_minor) / "mem_info_vram_used")

    def busy_percent(self) -> int | None:
        percent = _number(_device_folder(self.root, self.render_minor) / "gpu_busy_percent")
        return percent if percent is not None and percent <= 100 else None

    def processes(self) -> dict[int, int | None] | None:
        """Bytes by the host's pid. Starting AMD's runtime gives a process a file for every card,
        so one that holds nothing on this card is left out."""
        try:
            folders = list((self.root / _KFD / "proc").iterdir())
        except OSError:
            return None
        found: dict[int, int | None] = {}
        for folder in folders:
            if folder.name.isdecimal():
                path = folder / f"vram_{self.gpu_id}"
                size = _number(path)
                if size or (size is None and os.path.exists(path)):
                    found[int(folder.name)] = size
        return found

    def occupied_units(self, pid: int) -> int | None:
        """How many compute units the process fills at this instant. Not every card says."""
        return _number(self.root / _KFD / f"proc/{pid}/stats_{self.gpu_id}/cu_occupancy")


def machine_root() -> Path:
    return Path(os.environ.get(ROOT_VARIABLE) or "/")


def on_machine(path: str, root: Path | None = None) -> Path:
    """Where an absolute path, such as a device's, really is."""
    return (root or machine_root()) / path.lstrip("/")


def has_driver(root: Path | None = None) -> bool:
    return os.path.isdir((root or machine_root()) / _KFD / "topology")


def driver_version(root: Path | None = None) -> str | None:
    """None for the driver that comes with the kernel, which has no version of its own."""
    return _text(on_machine("/sys/module/amdgpu/version", root))


def cards(root: Path | None = None) -> list[KfdCard]:
    """In the runtime's order, and none if there is no driver. Raises KfdError.

    Those that a container's device rules keep this process from reading are left out.
    """
    root = root or machine_root()
    if not has_driver(root):
        return []
    try:
        nodes = [
            each for each in (root / _KFD / "topology/nodes").iterdir() if each.name.isdecimal()
        ]
        found = [_card(root, node) for node in sorted(nodes, key=lambda node: int(node.name))]
    except (OSError, ValueError, KeyError) as error:
        raise KfdError(f"cannot read the cards in {root / _KFD}: {error!r}") from None
    return [card for card in found if card is not None]


def _card(root: Path, node: Path) -> KfdCard | None:
    try:
        values = _properties(node)
    except PermissionError:
        return None
    if not values.get("simd_count"):  # A CPU.
        return None
    banks = map(_properties, (node / "mem_banks").iterdir())
    unique_id, minor = values.get("unique_id"), values["drm_render_minor"]
    gfx_version = values.get("gfx_target_version", 0)
    return KfdCard(
        root=root,
        node=node,
        gpu_id=int((node / "gpu_id").read_text()),
        uuid=f"GPU-{unique_id:016x}" if unique_id else None,
        model=_model(root, minor, values.get("device_id", 0)) or f"AMD {_gfx_name(gfx_version)}",
        gfx_version=gfx_version,
        vram_bytes=sum(b["size_in_bytes"] for b in banks if b["heap_type"] in _VRAM_HEAPS),
        compute_units=values["simd_count"] // max(1, values["simd_per_cu"]),
        dies=values.get("num_xcc") or 1,
        render_minor=minor,
    )


def _properties(folder: Path) -> dict[str, int]:
    rows = map(str.split, (folder / "properties").read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdecimal()}


def _model(root: Path, render_minor: int, device_id: int) -> str | None:
    """Server cards know their own names. Others are in libdrm's list, by device and revision."""
    device = _device_folder(root, render_minor)
    if name := _text(device / "product_name"):
        return name
    with suppress(ValueError):
        wanted = [f"{device_id:04X}", f"{int(_text(device / 'revision') or '', 16):02X}"]
        for line in (_text(root / _MODEL_NAMES) or "").splitlines():
            *ids, name = (field.strip() for field in line.split(",", 2))
            if ids == wanted:
                return name
    return None


def _gfx_name(version: int) -> str:
    return f"gfx{version // 10_000}{version // 100 % 100:x}{version % 100:x}"


def _device_folder(root: Path, render_minor: int) -> Path:
    return root / f"sys/class/drm/renderD{render_minor}/device"


def _text(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip() or None
    except OSError:
        return None


def _number(path: Path) -> int | None:
    text = _text(path)
    return int(text) if text and text.isdecimal() else None
