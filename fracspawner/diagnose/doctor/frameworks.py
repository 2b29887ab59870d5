"""Whichever frameworks this Python has see the slice, stop at it, and carry on afterwards."""

from __future__ import annotations

from functools import partial
from typing import Any

from fracspawner.diagnose.doctor.outcome import Check, expect, mib
from fracspawner.diagnose.doctor.rig import ROOM, BaseRig
from fracspawner.diagnose.worker import Worker
from fracspawner.units import MIB

_ROOM = 2 * ROOM
_PIECE = 64 * MIB
_IMPORT_S = 180


def fits(probe: str, variables: dict[str, str], rig: BaseRig) -> str:
    test = rig.slice(room=_ROOM)
    worker = test.start(**variables)
    seen = worker.call(f"frameworks.{probe}", _PIECE, _ROOM + ROOM, timeout_s=_IMPORT_S)
    computes = not rig.simulated
    said = judge(seen, test.ceiling, computes=computes) + _uncounted(rig, worker)
    if seen["sum"] is None or computes:
        return said
    return f"{said}; a simulated card computes nothing, so its sum was not checked"


def judge(seen: dict[str, Any], ceiling: int, *, computes: bool) -> str:
    """Raises Failed unless what a probe saw is right. Sums count only on a card that computes."""
    taken = seen["taken"]
    said = f"{mib(taken)} with room for {mib(_ROOM)}"
    expect(seen["refused"] and taken <= _ROOM, f"it took {said}")
    expect(taken >= _ROOM // 4, f"it was refused at {said}")
    if computes:
        expect(seen["sum"] in (None, 1000), f"afterwards a thousand ones added up to {seen['sum']}")
    for call, total in seen["totals"].items():
        wrong = f"{call} gives {mib(total)}, not {mib(ceiling)}"
        expect(total == ceiling, f"it stopped at the ceiling, but {wrong}")
    return f"version {seen['version']} ran out of memory at {mib(taken)} of {mib(_ROOM)}"


def _uncounted(rig: BaseRig, worker: Worker) -> str:
    """A framework's code takes VRAM that only the driver sees. A hub charges it to the slice."""
    seen = worker.call("card.memory")
    if (real := rig.own_use(worker)) is None:
        return ""
    uncounted = max(0, real - seen["total"] + seen["free"])
    return f"; it holds {mib(uncounted)} that the library does not count"


def _check(name: str, what: str, probe: str, **variables: str) -> Check[BaseRig]:
    advice = "Try the course's own notebooks under `fracspawner run` before relying on this."
    claim = f"{what} keeps to the slice."
    return Check(f"framework.{name}", claim, partial(fits, probe, variables), advice)


_TORCH = [
    _check("torch", "PyTorch", "torch"),
    _check(
        "torch-expandable",
        "PyTorch with expandable segments",
        "torch",
        PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True",
    ),
]
_OTHERS = [
    _check("jax", "JAX", "jax"),
    _check("cupy", "CuPy", "cupy"),
    _check("tensorflow", "TensorFlow", "tensorflow"),
]
ON_ANY_CARD = [*_TORCH, *_OTHERS]
CHECKS = [
    _check("runtime", "The CUDA runtime", "runtime"),
    *_TORCH,
    _check(
        "torch-async",
        "PyTorch with cudaMallocAsync",
        "torch",
        PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync",
    ),
    *_OTHERS,
]
