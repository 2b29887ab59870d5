"""`fracspawner doctor`: a pass, fail or not-run for each check. It exits with 1 if any failed."""

from __future__ import annotations

import argparse
import json
import signal
from dataclasses import asdict

from fracspawner.diagnose import doctor
from fracspawner.diagnose.doctor.summary import NAME_WIDTH, caveats, heading, line, summary
from fracspawner.diagnose.vendors import choose_vendor
from fracspawner.slice.limits import VENDORS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="CHECK", help="checks or groups (default: all)")
    parser.add_argument(
        "--card",
        metavar="INDEX_OR_UUID",
        help="as in nvidia-smi, or as HIP shows them (default: 0)",
    )
    parser.add_argument(
        "--vendor", choices=VENDORS, help="whose card (default: nvidia, unless only amd has one)"
    )
    parser.add_argument("--list", action="store_true", help="say what each check shows")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--without-library",
        action="store_true",
        help="leave the slice library out, to see that the checks on slices then fail",
    )


def main(args: argparse.Namespace) -> int:
    vendor = choose_vendor(args.vendor, args.card)
    checks = doctor.select(args.names, vendor)
    if args.list:
        for check in checks:
            print(f"{check.name:{NAME_WIDTH}}  {check.claim}")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcomes = []
    with doctor.RIGS[vendor](args.card, library=not args.without_library) as rig:
        machine = rig.describe()
        if not args.json:
            print(heading(machine), end="\n\n", flush=True)
        for check in checks:
            outcomes.append(rig.run(check))
            if not args.json:
                print(line(outcomes[-1]), flush=True)
    if args.json:
        print(json.dumps(machine | {"checks": [asdict(each) for each in outcomes]}, indent=2))
    else:
        print("", summary(outcomes, doctor.CHECKS_BY_VENDOR[vendor]), *caveats(machine), sep="\n")
    return int(any(outcome.verdict == "fail" for outcome in outcomes))
