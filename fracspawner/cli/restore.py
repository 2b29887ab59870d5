"""`fracspawner restore`."""

from __future__ import annotations

import argparse

from fracspawner.cli.backup import add_arguments, database_and_state
from fracspawner.store.backup import restore

__all__ = ["add_arguments", "main"]


def main(args: argparse.Namespace) -> int:
    url, state_dir = database_and_state(args)
    print(f"Restored {restore(args.file, url, state_dir):,} rows to {url}.")
    return 0
