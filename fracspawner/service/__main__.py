"""What the hub runs: `python -m fracspawner.service --settings FILE`."""

from __future__ import annotations

import argparse
import asyncio
import logging

from fracspawner import settings
from fracspawner.errors import UserError
from fracspawner.service.runtime import port


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fracspawner.service")
    parser.add_argument("--settings", required=True, metavar="FILE")
    logging.basicConfig(
        level=logging.INFO, format="[%(levelname).1s %(asctime)s fracspawner] %(message)s"
    )
    logging.getLogger("alembic").setLevel(logging.WARNING)
    try:
        loaded = settings.load(parser.parse_args().settings)
        sockets = port.take(loaded.service.host, loaded.service.port)
        from fracspawner.service.app import serve

        asyncio.run(serve(loaded, sockets=sockets))
    except UserError as error:
        raise SystemExit(f"fracspawner: {error}") from None


if __name__ == "__main__":
    main()
