"""`fracspawner restore`."""

from __future__ import annotations

import argparse

from fracspawner.cli.backup import add_arguments, database
from fracspawner.store.backup import restore

__all__ = ["add_arguments", "main"]


def main(args: argparse.Namespace) -> int:
    url = database(args)
    print(f"Restored {restore(args.file, url):,} rows to {url}.")
    return 0
