"""`fracspawner backup`."""

from __future__ import annotations

import argparse
from pathlib import Path

from sqlalchemy import URL

from fracspawner import settings
from fracspawner.store.backup import back_up
from fracspawner.store.database import URL_VARIABLE, url_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the backup, an SQLite file")
    parser.add_argument(
        "--settings",
        metavar="F",
        help=f"the settings that name the database, if ${URL_VARIABLE} and the default do not; "
        "paths in them count from the current folder, as they do for the hub",
    )


def database(args: argparse.Namespace) -> URL:
    return url_of(settings.load(args.settings or {}))


def main(args: argparse.Namespace) -> int:
    print(f"Copied {back_up(database(args), args.file):,} rows to {args.file}.")
    return 0
