"""Writes the files in which AMD's kernel driver describes a machine: one CPU, and its cards."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

KFD = "sys/devices/virtual/kfd/kfd"
# As native/sim/kfd/driver.h has them.
_FIRST_GPU_ID = 1001
_FIRST_RENDER_MINOR = 128
_SIMDS_PER_UNIT = 4
_SHADER_ENGINES = 8
_HOST_HEAP, _VRAM_HEAP = 0, 1
_PCI_EXPRESS = 2
# Watch points, the doorbells of gfx9, and memory with error correction.
_CAPABILITY = 0x280 | 0x2000 | 0x20_0000 | 0x400_0000


@dataclass(frozen=True)
class Node:
    """A card, as the driver's files describe it."""

    index: int
    name: str
    unique_id: int
    vram_bytes: int
    compute_units: int

    @property
    def gpu_id(self) -> int:
        return _FIRST_GPU_ID + self.index

    @property
    def render_name(self) -> str:
        return f"renderD{_FIRST_RENDER_MINOR + self.index}"

    def device_folder(self, root: Path) -> Path:
        return root / "sys/class/drm" / self.render_name / "device"


def write_machine(root: Path, nodes: Sequence[Node]) -> None:
    """All the files under `root`, which stands for `/`, but those of processes."""
    _write(root / "dev/kfd", "")
    (root / KFD / "proc").mkdir(parents=True)
    (root / "sys/class/kfd").mkdir(parents=True)
    (root / "sys/class/kfd/kfd").symlink_to("../../devices/virtual/kfd/kfd")
    for node in nodes:
        _write(root / "dev/dri" / node.render_name, "")
        files = {
            "product_name": node.name,
            "unique_id": f"{node.unique_id:016x}",
            "mem_info_vram_total": node.vram_bytes,
            "mem_info_vram_used": 0,
            "gpu_busy_percent": 0,
        }
        for name, value in files.items():
            _write(node.device_folder(root) / name, f"{value}\n")
    write_topology(root, nodes)
    _let_all_read(root)
    (root / KFD / "proc").chmod(0o777)
    for device in (root / "dev/kfd", *(root / "dev/dri").iterdir()):
        device.chmod(0o666)


def write_topology(root: Path, nodes: Sequence[Node]) -> None:
    """As in the kernel, the nodes are numbered anew when a card has gone."""
    topology = root / KFD / "topology"
    new, old = topology.with_suffix(".new"), topology.with_suffix(".old")
    _write(new / "generation_id", "1\n")
    _write(new / "system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n")
    numbers = range(1, len(nodes) + 1)
    ram_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cpu = {"cpu_cores_count": os.cpu_count() or 1, "simd_count": 0, "cpu_core_id_base": 0}
    _write_node(new, 0, 0, cpu, (_HOST_HEAP, ram_bytes), numbers)
    for number, node in enumerate(nodes, 1):
        _write_node(new, number, node.gpu_id, _mi210(node), (_VRAM_HEAP, node.vram_bytes), [0])
    _let_all_read(new)
    if topology.exists():
        topology.rename(old)
    new.rename(topology)
    shutil.rmtree(old, ignore_errors=True)


def _mi210(node: Node) -> dict[str, int]:
    return {
        "cpu_cores_count": 0,
        "simd_count": node.compute_units * _SIMDS_PER_UNIT,
        "simd_id_base": 0x8000_0000 + 0x1000 * node.index,
        "max_waves_per_simd": 8,
        "lds_size_in_kb": 64,
        "wave_front_size": 64,
        "array_count": _SHADER_ENGINES,
        "simd_arrays_per_engine": 1,
        "cu_per_simd_array": -(-node.compute_units // _SHADER_ENGINES),
        "simd_per_cu": _SIMDS_PER_UNIT,
        "max_slots_scratch_cu": 32,
        "gfx_target_version": 90010,
        "vendor_id": 0x1002,
        "device_id": 0x740F,
        "location_id": (node.index + 1) << 8,
        "drm_render_minor": _FIRST_RENDER_MINOR + node.index,
        "num_sdma_engines": 0,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": 1700,
        "fw_version": 92,
        "capability": _CAPABILITY,
        "unique_id": node.unique_id,
        "num_xcc": 1,
    }


def _write_node(
    topology: Path,
    number: int,
    gpu_id: int,
    properties: dict[str, int],
    memory: tuple[int, int],
    linked_to: Sequence[int],
) -> None:
    folder = topology / f"nodes/{number}"
    _write(folder / "gpu_id", f"{gpu_id}\n")
    counts = {"mem_banks_count": 1, "caches_count": 0, "io_links_count": len(linked_to)}
    _write_properties(folder, **properties, **counts)
    heap, size = memory
    _write_properties(
        folder / "mem_banks/0", heap_type=heap, size_in_bytes=size, width=4096, mem_clk_max=1600
    )
    for link, other in enumerate(linked_to):
        ends = {"node_from": number, "node_to": other}
        _write_properties(
            folder / f"io_links/{link}", type=_PCI_EXPRESS, **ends, weight=20, flags=1
        )


def _write_properties(folder: Path, /, **values: int) -> None:
    _write(folder / "properties", "".join(f"{name} {value}\n" for name, value in values.items()))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _let_all_read(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
