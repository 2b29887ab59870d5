"""`python -m fracspawner.agent` serves one card, as its environment says. `--list` finds cards."""

from __future__ import annotations

import argparse
import json
import sys

from fracspawner.agent import nvml


def list_cards() -> int:
    """A machine with no driver has no cards. One whose driver fails has an unknown number."""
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
        prog="python -m fracspawner.agent", description="Watch one card for the service."
    )
    parser.add_argument("--list", action="store_true", help="print the cards as JSON, and exit")
    parser.parse_args()
    return list_cards()


if __name__ == "__main__":
    sys.exit(main())
