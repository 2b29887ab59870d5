"""`python -m fracspawner.agent` serves one card, as its environment says. `--list` finds cards."""

from __future__ import annotations

import argparse
import asyncio
import json
import logging
import os
import sys

from fracspawner.agent import nvml
from fracspawner.agent.config import Config
from fracspawner.agent.serve import Agent
from fracspawner.errors import UserError


def list_cards() -> int:
    """Prints the cards as JSON: none if there is no driver. Returns 1 if the driver fails."""
    try:
        cards, problems = nvml.survey()
    except nvml.NoDriver as error:
        cards, problems = [], [str(error)]
    except nvml.CardError as error:
        print(error, file=sys.stderr)
        return 1
    for problem in problems:
        print(problem, file=sys.stderr)
    print(json.dumps([card.model_dump() for card in cards]))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m fracspawner.agent", description="CardMonitor one card for the service."
    )
    parser.add_argument("--list", action="store_true", help="print the cards as JSON, and exit")
    if parser.parse_args().list:
        return list_cards()
    logging.basicConfig(
        level=logging.INFO,
        format="[%(levelname).1s %(asctime)s.%(msecs)03d fracspawner agent] %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )
    try:
        asyncio.run(Agent(Config.read(os.environ)).serve())
    except UserError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
