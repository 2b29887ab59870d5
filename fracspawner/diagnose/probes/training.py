"""A PyTorch training job on the card. `build` comes first, and the other probes use its job."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from fracspawner.diagnose.probes import loop, memory, work
from fracspawner.diagnose.probes.networks import TASKS
from fracspawner.diagnose.probes.serve import Missing

_WARM_STEPS = 3
_LITTLE_ROOM = 8 << 20
_WORK_ON_CARD = ("kernel", "gpu_memcpy", "gpu_memset")


class TrainingJob:
    """One network, trained again and again on one batch."""

    def __init__(self, name: str, batch: int) -> None:
        if torch.version.cuda is None:
            raise Missing("this PyTorch is built without CUDA")
        if not torch.cuda.is_available():
            raise Missing("PyTorch finds no card")
        torch.manual_seed(0)
        self.network, self.inputs, self.labels = (each.cuda() for each in TASKS[name](batch))
        self.optimizer = torch.optim.SGD(self.network.parameters(), lr=0.01, momentum=0.9)
        self._ends = [torch.cuda.Event(blocking=True) for _ in range(2)]

    def step(self, inputs: Any, labels: Any) -> Any:
        """Queues one step, and gives its loss."""
        self.optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(self.network(inputs), labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def advance(self) -> None:
        """Queues a step and waits for the one before, so that the card never waits for the host."""
        self.step(self.inputs, self.labels)
        self._ends.reverse()
        self._ends[0].record()
        self._ends[1].synchronize()


_jobs: list[TrainingJob] = []
_held: list[Any] = []
_spare: list[Any] = []
"""Small tensors that `load_code` frees, so that its own need no new memory from the driver."""


def build(name: str, batch: int) -> str:
    """Makes the job and runs its first steps, which load its code. Gives PyTorch's version."""
    _jobs.append(TrainingJob(name, batch))
    run(_WARM_STEPS)
    return str(torch.__version__)


def run(steps: int) -> None:
    for _ in range(steps):
        _jobs[-1].advance()
    torch.cuda.synchronize()


def step_times(warm_s: float, for_s: float) -> list[float]:
    times = work.repeat(_jobs[-1].advance, warm_s, for_s)
    torch.cuda.synchronize()
    return times


def profile(steps: int) -> list[tuple[float, float]]:
    """The start and length in microseconds of all that PyTorch's profiler sees on the card."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        run(steps)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        events = json.loads(trace.read_text(errors="replace"), strict=False)["traceEvents"]
    return [(e["ts"], e["dur"]) for e in events if e.get("cat") in _WORK_ON_CARD]


def keep_training() -> None:
    """The probes of `loop` time it and stop it."""
    loop.start(_jobs[-1].advance)


def fill(most: int) -> bool:
    """Holds all the memory that PyTorch can get, up to `most` bytes. True if it was refused."""
    torch.cuda.synchronize()
    memory.fill("linear", _LITTLE_ROOM, _LITTLE_ROOM)  # For `load_code` to give back.
    _spare.extend(torch.empty(1 << 20, dtype=torch.uint8, device="cuda") for _ in range(8))
    taken = 0
    for piece in (1 << 26, 1 << 20):
        try:
            while taken < most:
                _held.append(torch.empty(piece, dtype=torch.uint8, device="cuda"))
                taken += piece
        except torch.cuda.OutOfMemoryError:
            continue
    return taken < most


def load_code() -> list[str]:
    """Runs kernels that this process has not run, after `fill`, and names those that raised.

    It first gives a little memory back: a slice with none is refused all code, so one that is
    nearly full can go further past its ceiling. `igamma` needs a stack of 5 KiB for each of the
    card's threads, and `erfinv` is compiled on the spot.
    """
    _spare.clear()
    memory.release()
    values = _jobs[-1].inputs[:64, :64]
    uses = {
        "igamma": lambda: torch.igamma(values, values),
        "erfinv": values.erfinv,
        "sort": values.sort,
        "cumsum": lambda: values.cumsum(0),
        "half matmul": lambda: values.half() @ values.half(),
        "conv2d": lambda: torch.conv2d(values[None, None], values[None, None, :3, :3]),
    }
    refused = []
    for name, use in uses.items():
        try:
            use()
            torch.cuda.synchronize()
        except RuntimeError as error:
            print(f"{name}: {error}", flush=True)
            refused.append(name)
    return refused


def release() -> None:
    _held.clear()
    _spare.clear()
    memory.release()
    torch.cuda.empty_cache()
