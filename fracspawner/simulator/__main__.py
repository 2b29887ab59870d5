"""`python -m fracspawner.simulator -- COMMAND` runs a command on simulated cards of its own."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import tempfile

from fracspawner.simulator import AmdCard, Card, SimulatorError, build_runtime, create, install_rocm
from fracspawner.units import parse_size_mib


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m fracspawner.simulator", description="Run a command on simulated cards."
    )
    parser.add_argument("--cards", type=int, default=1, help="how many (default: 1)")
    parser.add_argument("--model", help=f"(default: {Card.model}, or {AmdCard.model})")
    parser.add_argument(
        "--rocm",
        metavar="FOLDER",
        help="simulate AMD cards. AMD's runtime is installed in this folder unless it is there.",
    )
    parser.add_argument("--vram", default="15GiB", help="of each card (default: 15GiB)")
    parser.add_argument(
        "--frameworks",
        metavar="PYTHON",
        help="let the PyTorch, JAX or TensorFlow of this Python run too. They compute nothing.",
    )
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    if args.cards < 0:
        parser.error(f"--cards {args.cards}: it cannot be negative")
    try:
        vram_mib = parse_size_mib(args.vram)
    except ValueError as error:
        parser.error(f"--vram {args.vram}: {error}")
    # Ctrl-C reaches the command too, and it decides.
    signal.signal(signal.SIGINT, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="fracspawner-cards-") as folder:
        try:
            kind = AmdCard if args.rocm else Card
            cards = [kind(args.model or kind.model, vram_mib)] * args.cards
            machine = create(folder, cards, rocm=install_rocm(args.rocm) if args.rocm else None)
            environment = machine.environment(os.environ)
            if args.frameworks:
                environment = build_runtime(args.frameworks, folder).environment(environment)
            process = subprocess.Popen(args.command, env=environment)
        except (SimulatorError, OSError) as error:
            parser.exit(1, f"{parser.prog}: {error}\n")
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        code = process.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
