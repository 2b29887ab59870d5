"""`fracspawner doctor`: a pass, fail or not-run for each check. It exits with 1 if any failed."""

from __future__ import annotations

import argparse
import json
import platform
import signal
from dataclasses import asdict
from typing import Any

from fracspawner import __version__
from fracspawner.diagnose import doctor
from fracspawner.diagnose.doctor.outcome import Outcome
from fracspawner.diagnose.doctor.rig import Rig
from fracspawner.diagnose.doctor.summary import summary
from fracspawner.units import MIB, format_size

_NAME_WIDTH = max(len(check.name) for check in doctor.CHECKS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="CHECK", help="checks or groups (default: all)")
    parser.add_argument("--card", metavar="INDEX_OR_UUID", help="as in nvidia-smi (default: 0)")
    parser.add_argument("--list", action="store_true", help="say what each check shows")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--without-library",
        action="store_true",
        help="leave the slice library out, to see that the checks on slices then fail",
    )


def main(args: argparse.Namespace) -> int:
    checks = doctor.select(args.names)
    if args.list:
        for check in checks:
            print(f"{check.name:{_NAME_WIDTH}}  {check.claim}")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcomes = []
    with Rig(args.card, library=not args.without_library) as rig:
        machine = _machine(rig)
        if not args.json:
            print(_heading(machine), end="\n\n", flush=True)
        for check in checks:
            outcomes.append(check.run(rig))
            if not args.json:
                print(_line(outcomes[-1]), flush=True)
    if args.json:
        print(json.dumps(machine | {"checks": [asdict(each) for each in outcomes]}, indent=2))
    else:
        print(f"\n{_summary(outcomes, machine)}")
    return int(any(outcome.verdict == "fail" for outcome in outcomes))


def _machine(rig: Rig) -> dict[str, Any]:
    return {
        "fracspawner": __version__,
        "model": rig.device["name"],
        "uuid": rig.uuid,
        "vram_mib": rig.device["total_bytes"] // MIB,
        "simulated": rig.simulated,
        "library": rig.library,
        "cards": len(rig.devices),
        "driver": rig.nvml.driver_version() if rig.nvml else None,
        "cuda": rig.cuda_version,
        "system": platform.platform(),
    }


def _heading(machine: dict[str, Any]) -> str:
    return (
        f"{machine['model']}, {format_size(machine['vram_mib'])}, {machine['uuid']}\n"
        f"Driver {machine['driver'] or 'unknown'}, CUDA {machine['cuda']}, "
        f"fracspawner {machine['fracspawner']}, {machine['system']}"
    )


def _line(outcome: Outcome) -> str:
    verdict = "FAIL" if outcome.verdict == "fail" else outcome.verdict
    return f"{verdict:7}  {outcome.name:{_NAME_WIDTH}}  {outcome.detail}"


def _summary(outcomes: list[Outcome], machine: dict[str, Any]) -> str:
    lines = [summary(outcomes)]
    if not machine["library"]:
        lines.append("The library was left out, so every check on slices should have failed.")
    if machine["cards"] > 1:
        lines.append(f"This is one of {machine['cards']} cards. --card chooses another.")
    if machine["simulated"]:
        lines.append("The card is simulated, so this says nothing about real hardware.")
    return "\n".join(lines)
