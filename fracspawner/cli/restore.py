"""`fracspawner restore`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from sqlalchemy import URL

from fracspawner import settings
from fracspawner.cli.backup import add_arguments, database_and_state
from fracspawner.errors import UserError
from fracspawner.store.backup import restore
from fracspawner.store.database import URL_VARIABLE, url_of

__all__ = ["add_arguments", "main"]

_USUAL_SETTINGS = Path("fracspawner.yaml")


def main(args: argparse.Namespace) -> int:
    url, state_dir = database_and_state(args)
    if not args.settings and not os.environ.get(URL_VARIABLE):
        _check_default_is_used(url, state_dir)
    print(f"Restored {restore(args.file, url, state_dir):,} rows to {url}.")
    return 0


def _check_default_is_used(url: URL, state_dir: Path) -> None:
    if _USUAL_SETTINGS.exists():
        if url_of(settings.load(_USUAL_SETTINGS)) != url:
            raise UserError(
                f"{_USUAL_SETTINGS} names another database than the default; "
                f"give --settings {_USUAL_SETTINGS} to restore into that"
            )
    elif not state_dir.is_dir():
        raise UserError(
            f"nothing here shows that a hub uses {state_dir.resolve()}; run this in the hub's "
            "working directory, and give --settings with its settings, or make that folder first"
        )
