"""The variance meter against the truth, on a simulated card: `python -m benchmarks.meter`.

Each job runs alone and then in company, under the same cap, with the real library and agent. The
truth is the ratio of the work that the simulator's own record says it was given in the two runs.
"""

import argparse
import sys
import time
from dataclasses import dataclass
from functools import cache

import psutil

from tests.agent.rig import Rig, reading

LONG = "work(kernel_ms=5)"
SHORT = "work(kernel_ms=0.2, kernels=250)"
GAPS = "work(kernel_ms=3, kernels=1, gap_ms=9)"
SYNCS = "work(kernel_ms=0.1, kernels=1)"
BURSTY = "work(kernel_ms=5, on_s=0.7, off_s=0.7, seed={})"
TOLERANCE = 10
SETTLING_S = 1.6


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    cap: float | None
    neighbours: tuple[tuple[str, float | None], ...] = ()
    """Each one's job and cap."""
    outside: str | None = None
    speed: int = 100
    burst: bool = False
    length: int = 1
    """In runs. The probe samples once a second, so what it alone measures needs longer."""

    @property
    def gpu_bound(self):
        return self.job in (LONG, SHORT)


CASES = [
    Case("alone", LONG, 25),
    Case("alone, 0.2 ms kernels", SHORT, 25),
    Case("one steady neighbour", LONG, 30, ((LONG, 70),)),
    Case("seven steady neighbours", LONG, 12.5, ((LONG, 12.5),) * 7),
    Case("three bursty neighbours", LONG, 50, ((BURSTY, 16),) * 3),
    Case("three unpaced neighbours", LONG, 50, ((LONG, None),) * 3),
    Case("three unpaced neighbours, 0.2 ms kernels", SHORT, 50, ((LONG, None),) * 3),
    Case("one steady neighbour, pacing off", LONG, None, ((LONG, None),)),
    Case("two bursty neighbours, pacing off", LONG, None, ((BURSTY, None),) * 2),
    Case("burst, one steady neighbour", LONG, 25, ((LONG, 50),), burst=True),
    Case("a neighbour that syncs after each kernel", LONG, 50, ((SYNCS, 50),)),
    Case("a steady outside process", LONG, 25, outside=LONG, length=2),
    Case("a bursty outside process", LONG, 25, outside=BURSTY, length=6),
    Case("a card throttled to 60%", LONG, 25, speed=60),
    Case("CPU gaps, alone", GAPS, 50),
    Case("CPU gaps, three steady neighbours", GAPS, 40, ((LONG, 20),) * 3),
    Case("CPU gaps, three unpaced neighbours", GAPS, 50, ((LONG, None),) * 3),
    Case("sync after each kernel, alone", SYNCS, 50),
    Case("sync after each kernel, one neighbour", SYNCS, 50, ((LONG, 50),)),
    Case("sync after each kernel, one bursty neighbour", SYNCS, 50, ((BURSTY, None),)),
    Case("sync after each kernel, an outside process", SYNCS, 50, outside=LONG),
]


def lease(rig, cap, burst=False):
    return rig.lease(vram_mib=1024, compute_bp=cap and round(cap * 100), burst=burst)


def run(case, seconds):
    """The job's speed, its meter, the probe's part of the card and the agent's of a core."""
    with Rig() as rig:
        rig.card.throttle(case.speed)
        others = [(rig.job(lease(rig, cap)), work) for work, cap in case.neighbours]
        others += [(rig.job(), case.outside)] if case.outside else []
        mine = lease(rig, case.cap, case.burst)
        job, agent = rig.job(mine), psutil.Process(rig.agent.pid)
        rig.sync()
        rig.orders.next_report_s = 2
        for seed, (other, work) in enumerate(others):
            other.ask(work.format(seed))
        time.sleep(2)
        before, cpu_s = rig.card.record(), sum(agent.cpu_times()[:2])
        job.ask(case.job)
        time.sleep(seconds * case.length)
        after, cpu_s = rig.card.record(), sum(agent.cpu_times()[:2]) - cpu_s
        job.ask("rounds")
        time.sleep(SETTLING_S)
        meter = reading(rig.until(lambda _: True), mine).meter
        given_s, span_s = after.delivered_s - before.delivered_s, after.at_s - before.at_s
        known = {job.pid, *(other.pid for other, _ in others)}
        probe_s = sum(each for pid, each in given_s.items() if pid not in known)
        return given_s[job.pid] * case.speed / span_s, meter, probe_s / span_s, cpu_s / span_s


@cache
def alone(job, cap, burst, seconds):
    return run(Case("", job, cap, burst=burst), seconds)


def fault(case, truth, meter):
    if not (case.neighbours or case.outside) and meter.level == "noisy":
        return "noisy when alone"
    if truth > 50 and meter.level == "steady":
        return "steady when slowed"
    if meter.slowdown_percent is None:
        return "no percentage" if case.gpu_bound else None
    return (
        f"over {TOLERANCE} points out" if abs(meter.slowdown_percent - truth) > TOLERANCE else None
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=20, help="of each run (default: 20)")
    parser.add_argument("words", nargs="*", help="run only the cases with one of these in the name")
    args = parser.parse_args()
    cases = [c for c in CASES if not args.words or any(word in c.name for word in args.words)]
    if not cases:
        parser.error("no case has such a name")
    print("Simulated card, 2 ms turns and 0.1 ms switches.\n")
    print(
        "| Case | Cap | True slowdown | Reported | Level | Main cause |\n|---|---|---|---|---|---|"
    )
    faults, probes, cores = [], [], []
    for case in cases:
        baseline = alone(case.job, case.cap, case.burst, args.seconds)
        same = Case(case.name, case.job, case.cap) == case
        speed, meter, probe, core = baseline if same else run(case, args.seconds)
        truth = 100 * (baseline[0] / speed - 1)
        reported = "none" if meter.slowdown_percent is None else f"{meter.slowdown_percent:.0f}%"
        cells = case.name, f"{case.cap}%" if case.cap else "none", f"{round(truth)}%", reported
        print("|", " | ".join((*cells, meter.level, meter.cause or "none")), "|", flush=True)
        probes.append(probe)
        cores.append(core)
        if why := fault(case, truth, meter):
            faults.append(f"{case.name}: {why}")
    print(f"\nThe probe took at most {max(probes):.2%} of the card's time.")
    print(f"The agent took {min(cores):.1%} to {max(cores):.1%} of a core.")
    faults += ["the probe took over 0.5%"] if max(probes) > 0.005 else []
    for each in faults:
        print(f"MISSED: {each}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
