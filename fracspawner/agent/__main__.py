"""`python -m fracspawner.agent` serves one card, as its environment says. `--list` finds cards."""

from __future__ import annotations

import argparse
import asyncio
import json
import logging
import os
import sys

from fracspawner.agent.config import Config
from fracspawner.agent.readings import CardError, NoDriver
from fracspawner.agent.serve import Agent
from fracspawner.agent.vendors import VENDORS
from fracspawner.errors import UserError


def list_cards() -> int:
    """Prints the cards as JSON: none if there is no driver. Returns 1 if a driver fails, and then
    prints nothing unless another driver has cards."""
    cards, absent, failed = [], [], False
    for vendor in VENDORS.values():
        try:
            found, problems = vendor.survey()
            cards += found
        except NoDriver as error:
            absent.append(str(error))
            continue
        except CardError as error:
            problems, failed = [str(error)], True
        for problem in problems:
            print(problem, file=sys.stderr)
    if failed and not cards:
        return 1
    for problem in () if cards else absent:
        print(problem, file=sys.stderr)
    print(json.dumps([card.model_dump() for card in cards]))
    return int(failed)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m fracspawner.agent", description="Watches one card for the service."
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
