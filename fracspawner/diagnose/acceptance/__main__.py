"""The command behind `make test-gpu`."""

from __future__ import annotations

import argparse
import subprocess
import sys

parser = argparse.ArgumentParser(prog="make test-gpu")
parser.add_argument("--part", action="append", choices=("doctor", "overhead"))
args, rest = parser.parse_known_args()
commands = {
    "doctor": ["fracspawner", "doctor", *rest],
    "overhead": ["benchmarks.overhead", "--hardware"],
}
statuses = [subprocess.call([sys.executable, "-m", *commands[p]]) for p in args.part or commands]
sys.exit(any(statuses))
