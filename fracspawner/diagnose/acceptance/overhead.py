"""The benchmark of the library's overhead, on the card under test."""

from __future__ import annotations

import math
import sys

from fracspawner.diagnose.acceptance.rig import AcceptanceRig
from fracspawner.diagnose.doctor.outcome import Check, Failed, NotRun
from fracspawner.diagnose.worker import PACKAGE_ROOT


def benchmark(rig: AcceptanceRig) -> str:
    if not (PACKAGE_ROOT / "benchmarks/overhead.py").exists():
        raise NotRun("the benchmarks are not installed: run this from a checkout")
    if not rig.library:
        raise NotRun("it measures the library, which was left out")
    rig.needs_idle_card()
    rig.keep_output = True
    worker = rig.outsider(PYTHONUNBUFFERED="1")
    options = ["--rounds=1", "--ms=10"] if rig.short else []
    command = [sys.executable, "-m", "benchmarks.overhead", "--hardware", *options]
    worker.execute(command, PACKAGE_ROOT)
    if worker.wait(math.inf):
        raise Failed(f"the benchmark failed {worker.ending()}")
    return "it ran to its end, and its table is in the report"


CHECKS = [
    Check(
        "overhead.calls",
        "The benchmark of launches, allocations and queries runs on this driver.",
        benchmark,
        "It makes ordinary driver calls, with and without a slice. The report has its output.",
    )
]
