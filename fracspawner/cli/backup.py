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


def database_and_state(args: argparse.Namespace) -> tuple[URL, Path]:
    found = settings.load(args.settings or {})
    return url_of(found), found.service.state_dir


def main(args: argparse.Namespace) -> int:
    url, state_dir = database_and_state(args)
    print(f"Copied {back_up(url, args.file, state_dir):,} rows to {args.file}.")
    return 0
