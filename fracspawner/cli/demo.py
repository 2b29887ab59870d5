"""`fracspawner demo`: a whole hub on loopback."""

from __future__ import annotations

import argparse
import importlib.util
from pathlib import Path

from fracspawner import settings
from fracspawner.demo import preflight, proxy
from fracspawner.demo.plan import PASSWORD_VARIABLE
from fracspawner.demo.run import run
from fracspawner.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group().add_argument
    which("--amd", action="store_true", help="an example course on AMD cards")
    which("--settings", metavar="F", help="a settings file (default: an example course)")
    add("--dir", metavar="D", type=Path, default=".demo", help="for its data (default: .demo)")
    add("--port", metavar="N", type=_port, default=8000, help="default: 8000; 0 for any free one")
    add("--simulate", action="store_true", help="simulate the pools' cards, even beside real ones")
    add("--base-url", metavar="PATH", default="/", help="the URL prefix, behind another proxy")
    add("--login-hint", metavar="TEXT", help="a line for the login page")
    add("--prepare", action="store_true", help="install the proxy and exit")
    parser.epilog = (
        f"{proxy.CACHE_VARIABLE} is where the proxy is installed (default: D). "
        f"{PASSWORD_VARIABLE} replaces the random password."
    )


def main(args: argparse.Namespace) -> int:
    if problems := preflight.system_problems():
        raise UserError(preflight.sentence(problems))
    if importlib.util.find_spec("jupyterlab") is None:
        raise UserError("it needs jupyterlab: install fracspawner[demo].")
    given = settings.load(args.settings) if args.settings else None
    if args.prepare:
        proxy.command(default_cache=args.dir)
    else:
        choices = {
            name: vars(args)[name] for name in ("amd", "port", "base_url", "simulate", "login_hint")
        }
        run(args.dir.absolute(), given, **choices)
    return 0


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a port from 0 to 65535")
    return int(text)
