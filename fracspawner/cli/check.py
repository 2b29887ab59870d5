"""`fracspawner check`: what the user is really on, and how steadily it runs a fixed job."""

from __future__ import annotations

import argparse
import json
import signal
import sys
from dataclasses import asdict

from fracspawner.diagnose.check import timing
from fracspawner.diagnose.check.report import describe
from fracspawner.diagnose.check.survey import survey
from fracspawner.errors import UserError
from fracspawner.units import format_duration, parse_duration_s, shown

_MOST_RUNS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--over", metavar="DURATION", help="spread the timed runs over this long, such as 24h"
    )
    parser.add_argument(
        "--runs", type=int, default=10, help="how often to time the job (default: 10; 0 for never)"
    )


def main(args: argparse.Namespace) -> int:
    over_s = _over_s(args)
    found = survey()
    report = describe(found, over_s, over_s / max(1, args.runs - 1))
    if not args.json:
        print(report.text(), flush=True)
    if args.runs and found.cards:
        runs = _time(args.runs, over_s, found.vendor, quiet=args.json)
        simulated_amd = report.simulated and found.vendor == "amd"
        report.timing = timing.summarise(runs, runs_kernels=not simulated_amd)
    if args.json:
        print(json.dumps(asdict(report), indent=2))
    elif report.timing:
        print(f"\n{report.timing.summary}")
    return 0


def _over_s(args: argparse.Namespace) -> int:
    if not 0 <= args.runs <= _MOST_RUNS:
        raise UserError(f"--runs {args.runs}: expected a number from 0 to {_MOST_RUNS:,}")
    try:
        over_s = 0 if args.over is None else parse_duration_s(args.over)
    except ValueError as error:
        raise UserError(f"--over {shown(args.over)}: {error}") from None
    if over_s and args.runs < 2:
        raise UserError("--over needs at least two runs")
    return over_s


def _time(count: int, over_s: int, vendor: str, quiet: bool) -> list[timing.Run]:
    """An interrupt or a stop of the server ends the timing early, and what was measured is kept."""
    runs: list[timing.Run] = []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not quiet:
        when = f", over {format_duration(over_s)}" if over_s else ""
        print(f"\nTiming a fixed job {count} times{when}. Ctrl-C ends it early.", flush=True)
    try:
        for run in timing.runs(count, over_s, vendor):
            runs.append(run)
            if over_s or not quiet:
                print(f"  {run.text()}", file=sys.stderr if quiet else sys.stdout, flush=True)
    except KeyboardInterrupt:
        pass
    return runs
