"""Large actions: how long another user's admission waits behind each, and how its CPU time grows.

Each is done at a tenth of its size and in full. CPU time is the least of a few rounds in which the
service is asked nothing else. Then it is done once more while another process starts and stops a
server again and again.
"""

from __future__ import annotations

import argparse
import os
import sys

from benchmarks import verdict
from benchmarks.growth import cases
from benchmarks.growth.figures import Figures, empty_admission_s

MOST_WAIT, MOST_CPU, MOST_MIB = 25, 12, 300
START_UP = "start-up"


def run_case(name: str, rounds: int) -> int:
    case, tenth, full = cases.CASES[name], Figures(), Figures()
    print(f"{name}: {case.__doc__}", flush=True)
    empty_s = empty_admission_s()
    case(0.1, [tenth.alone] * rounds)
    case(1, [full.alone] * rounds + [full.beside_starts])
    waits, growths = [], []
    for action, wait_s in full.wait_s.items():
        cpu_s = min(full.cpu_s[action])
        waits.append(wait_s / empty_s)
        growths.append(cpu_s / min(tenth.cpu_s[action]))
        print(
            f"  {action}: {min(full.wall_s[action]):.2f} s; CPU {cpu_s:.2f} s, {growths[-1]:.1f}x "
            f"that of a tenth; longest wait {wait_s * 1000:.0f} ms, {waits[-1]:.1f}x the empty "
            f"{empty_s * 1000:.1f} ms"
        )
    print(f"  {full.peak_mib:.0f} MiB at the peak; load average {os.getloadavg()[0]:.1f}")
    return verdict(
        {
            f"an admission waits at most {MOST_WAIT}x": max(waits) <= MOST_WAIT,
            f"at most {MOST_CPU}x the CPU": max(growths) <= MOST_CPU,
            f"within {MOST_MIB} MiB": full.peak_mib <= MOST_MIB,
        }
    )


def run_start_up() -> int:
    print(f"{START_UP}: {cases.start_up_cpu_s.__doc__}", flush=True)
    empty_s, tenth_s, full_s = map(cases.start_up_cpu_s, (0, 0.1, 1))
    print(
        f"  CPU {full_s:.1f} s, {full_s / tenth_s:.1f}x that of a tenth; {empty_s:.1f} s with none"
    )
    return verdict({f"at most {MOST_CPU}x the CPU": full_s <= MOST_CPU * tenth_s})


def main() -> int:
    known = [*cases.CASES, START_UP]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=3, help="for CPU time (default: 3)")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in known]:
        parser.error(f"there is no case {unknown[0]}")
    print("The hub and the agents are stubs.")
    missed = 0
    for name in args.cases or known:
        try:
            missed |= run_start_up() if name == START_UP else run_case(name, args.rounds)
        except TimeoutError as error:
            missed |= verdict({f"it finishes ({error})": False})
    return missed


if __name__ == "__main__":
    sys.exit(main())
