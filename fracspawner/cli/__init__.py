"""The `fracspawner` command.

Each subcommand is a module here with `add_arguments(parser)` and `main(args) -> int`. Only the one
that is asked for is imported, so those meant for users run without the hub's dependencies.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Callable, Sequence

from fracspawner import __version__
from fracspawner.errors import UserError, require_hub_python
from fracspawner.units import shown

# name: (summary, the extra that brings its dependencies)
COMMANDS = {
    "demo": ("Start a whole hub on loopback, on real cards if there are any.", "demo"),
    "run": ("Run a command in a slice, with no hub.", None),
    "check": ("Say what GPU you are really running on.", None),
    "status": ("Show your server's credits, slice, place in line and next stop.", None),
    "submit": ("Run a command as a job, which goes on when you close the laptop.", None),
    "jobs": ("List or cancel your server's jobs.", None),
    "admin": ("Manage courses, members, grants, labs and cards, with a hub token.", None),
    "doctor": ("Say whether slices hold on this hardware.", None),
    "validate": ("Check a settings file or Helm values.", "hub"),
    "roster": ("Print the logins in a class list.", "hub"),
    "backup": ("Copy the live database to a file.", "hub"),
    "restore": ("Fill an empty database from a backup.", "hub"),
}


def option_type(parse: Callable[[str], int]) -> Callable[[str], int]:
    """Makes a parser from `units` into an argparse type that says what is wrong with a value."""

    def convert(text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{error}, not {shown(text)}") from None

    return convert


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="fracspawner", description="GPU slices for JupyterHub.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, extra) in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] != [name]:
            continue
        try:
            if extra:
                require_hub_python()
            module = importlib.import_module(f"{__name__}.{name}")
        except UserError as error:
            parser.exit(1, f"fracspawner {name}: {error}\n")
        except ModuleNotFoundError as error:
            if extra is None or (error.name or "").startswith("fracspawner"):
                raise
            parser.exit(
                1, f"fracspawner {name} needs {error.name}: install fracspawner[{extra}].\n"
            )
        module.add_arguments(subparser)
        subparser.set_defaults(subcommand_main=module.main)
    args = parser.parse_args(words)
    try:
        status = int(args.subcommand_main(args))
        print(end="", flush=True)
        return status
    except UserError as error:
        print(f"fracspawner {words[0]}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
