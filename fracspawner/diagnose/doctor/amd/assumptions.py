"""What the agent and the idle rule take for granted of AMD's driver."""

from __future__ import annotations

import time
from collections.abc import Callable

from fracspawner.diagnose.doctor.amd.rig import AmdRig
from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun, expect, mib
from fracspawner.diagnose.doctor.rig import PIECE, ROOM, SLACK

_PATIENCE_S = 5
_AT_REST_S = 1.5


def names_processes(rig: AmdRig) -> str:
    worker = rig.outsider()
    taken = worker.call("memory.fill", "linear", PIECE, ROOM // 2)["taken"]
    if (used := rig.own_use(worker)) is None:
        raise Failed(f"process {worker.pid} is not among those that the kernel lists")
    expect(used >= taken, f"it took {mib(taken)}, and the kernel shows {mib(used)}")
    worker.close()
    expect(_soon(lambda: rig.own_use(worker) is None), "it was still listed after it was killed")
    return f"it took {mib(taken)}, was listed with {mib(used)}, and went when it was killed"


def agrees_with_the_library(rig: AmdRig) -> str:
    test = rig.slice(processes=2)
    workers = [test.process(), test.process()]
    for worker in workers:
        worker.call("memory.fill", "linear", PIECE, ROOM // 4)
    uses = [rig.own_use(worker) for worker in workers]
    if None in uses:
        raise NotRun("the kernel does not list the slice's processes: see driver.pids")
    real, counted = sum(filter(None, uses)), test.usage().used_bytes
    said = f"the kernel shows {mib(real)} for two processes, and the library counts {mib(counted)}"
    expect(abs(real - counted) <= SLACK, said)
    return said


def work_is_seen(rig: AmdRig) -> str:
    test = rig.slice()
    worker = test.process()
    worker.call("work.fill_a_buffer")  # The first one also makes a queue.
    time.sleep(_AT_REST_S)
    rested_at = test.usage().last_active_at or 0
    time.sleep(_AT_REST_S)
    expect((test.usage().last_active_at or 0) == rested_at, "a process at rest counts as working")
    worker.call("work.fill_a_buffer")
    seen = _soon(lambda: (test.usage().last_active_at or 0) > rested_at)
    expect(seen, "the library did not see a kernel run")
    return "a kernel counted as work, and holding memory did not"


def _soon(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


CHECKS = [
    Check(
        "driver.pids",
        "The kernel's files give each process's VRAM.",
        names_processes,
        "An agent here would know no slice's real use, and stop nobody. The kernel names processes "
        "by the host's pids, so a container needs those.",
    ),
    Check(
        "driver.memory",
        "The kernel's files and the library agree on a slice's use.",
        agrees_with_the_library,
        "The difference is charged to the slice once the agent sees it. If it is large, raise "
        "sharing.overrun_margin.",
    ),
    Check(
        "driver.work",
        "The library sees when a slice works, and when it does not.",
        work_is_seen,
        "The idle rule may stop a server whose GPU is working, or keep one that is idle.",
    ),
]
