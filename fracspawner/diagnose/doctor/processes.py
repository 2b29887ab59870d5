"""One ceiling for all of a slice's threads and processes, however they end."""

from __future__ import annotations

import signal
import time
from typing import Any

from fracspawner.diagnose.doctor.outcome import Check, advised, expect, mib
from fracspawner.diagnose.doctor.rig import MOST, PIECE, ROOM, BaseRig, expect_refusal
from fracspawner.diagnose.worker import Worker
from fracspawner.gpu.cuda import OUT_OF_MEMORY
from fracspawner.units import MIB

_SMALL_PIECE = 4 * MIB
_STOPS = 25


def racing_threads(rig: BaseRig) -> str:
    worker = rig.slice().process()
    for _round in range(10):
        taken = _together(worker.call("memory.race", 8, _SMALL_PIECE, ROOM // 4))
        worker.call("memory.release")
    return f"eight threads took {mib(taken)} of {mib(ROOM)}, ten times"


def racing_processes(rig: BaseRig) -> str:
    test = rig.slice(processes=3)
    workers = [test.process() for _ in range(3)]
    for _round in range(10):
        for worker in workers:
            worker.start("memory.fill", "linear", _SMALL_PIECE, ROOM // 2)
        taken = _together([worker.result() for worker in workers])
        for worker in workers:
            worker.call("memory.release")
    return f"three processes took {mib(taken)} of {mib(ROOM)}, ten times"


def killed(rig: BaseRig) -> str:
    test = rig.slice(processes=2)
    victim, survivor = test.process(), test.process()
    taken = expect_refusal(victim.call("memory.fill", "linear", PIECE, MOST))
    expect(not _fits(survivor, taken), "the two have a ceiling each")
    victim.close()
    died = time.monotonic()
    while True:
        waited_s = time.monotonic() - died
        if _fits(survivor, taken):
            return f"its {mib(taken)} was back after {waited_s:.2f} s"
        expect(waited_s < 1, f"its {mib(taken)} was still counted after {waited_s:.1f} s")
        time.sleep(0.05)


def stopped(rig: BaseRig) -> str:
    test = rig.slice(processes=2)
    busy, other = test.process(), test.process()
    busy.call("memory.churn", _SMALL_PIECE)
    for _stop in range(_STOPS):
        busy.signal(signal.SIGSTOP)
        expect_refusal(other.call("memory.fill", "linear", PIECE, MOST))
        other.call("memory.release")
        busy.signal(signal.SIGCONT)
        time.sleep(0.003)
    return f"stopped {_STOPS} times while allocating, it held nobody up"


def forked(rig: BaseRig) -> str:
    worker = rig.slice().start()
    code = worker.call("memory.fork_and_fill", PIECE, MOST)
    expect(code, "a forked child was never refused")
    expect(code == OUT_OF_MEMORY, f"a forked child ended with error {code}")
    taken = expect_refusal(worker.call("memory.fill", "linear", PIECE, MOST))
    expect(worker.call("memory.fork_and_exit") == 0, "a child forked with memory held crashed")
    more = worker.call("memory.fill", "linear", PIECE, MOST)["taken"]
    expect(not more, f"a child's exit refunded {mib(more)} of its parent's")
    return f"the child was refused, and the parent kept its {mib(taken)}"


def _fits(worker: Worker, size: int) -> bool:
    """In halves, since HIP gives no one block that is nearly as large as a small card."""
    refused = worker.call("memory.fill", "linear", size // 2, size)["refused"]
    worker.call("memory.release")
    return not refused


def _together(fills: list[dict[str, Any]]) -> int:
    refused = any(each["refused"] for each in fills)
    return expect_refusal({"taken": sum(each["taken"] for each in fills), "refused": refused})


_CHECKS = [
    Check("processes.threads", "Racing threads never pass the ceiling.", racing_threads),
    Check("processes.several", "Racing processes share one ceiling.", racing_processes),
    Check("processes.killed", "A killed process's memory is back within a second.", killed),
    Check("processes.stopped", "A stopped process blocks no other.", stopped),
    Check("processes.forked", "A fork neither escapes the ceiling nor upsets the count.", forked),
]
CHECKS = advised("A student with several notebooks may pass the ceiling, or be stuck.", _CHECKS)
