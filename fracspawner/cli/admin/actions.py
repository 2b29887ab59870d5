"""Declares an action, such as `grants add`, beside its arguments."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from typing import Any

from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output
from fracspawner.units import shown

Action = Callable[[Client, argparse.Namespace], Output]
Argument = Callable[[argparse.ArgumentParser], object]


def argument(name: str, meaning: str, **options: Any) -> Argument:
    if not name.startswith("-"):
        options.setdefault("metavar", name.upper())
    return lambda parser: parser.add_argument(name, help=meaning, **options)


def flag(name: str, meaning: str) -> Argument:
    return argument(name, meaning, action="store_true")


def one_of(*arguments: Argument) -> Argument:
    def add(parser: argparse.ArgumentParser) -> None:
        group: Any = parser.add_mutually_exclusive_group(required=True)
        for each in arguments:
            each(group)

    return add


COURSE = argument("course", "the course's id")
LOGIN = argument("login", "their login at the hub")
YES = flag("--yes", "do it; this cannot be undone")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that were given, so that the service's defaults apply to the rest."""
    values = {name: getattr(args, name) for name in names}
    return {name: v for name, v in values.items() if v is not None and v is not False}


def setting(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is JSON if it can be read as that, and otherwise text."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {shown(text)}")
    try:
        return key, json.loads(value, parse_constant=str)
    except ValueError as error:
        if value.lstrip().startswith(("{", "[")):
            raise argparse.ArgumentTypeError(f"the value of {key} is not JSON: {error}") from None
        return key, value


class Actions:
    """What can be done with one kind of thing."""

    def __init__(self, summary: str) -> None:
        self.summary = summary
        self._actions: dict[str | None, tuple[Action, tuple[Argument, ...]]] = {}

    def add(self, name: str | None, *arguments: Argument) -> Callable[[Action], Action]:
        """The function's docstring is its help. A thing's only action has no name."""

        def register(action: Action) -> Action:
            self._actions[name] = (action, arguments)
            return action

        return register

    def add_to(self, thing: argparse.ArgumentParser) -> set[argparse.ArgumentParser]:
        """Gives `thing`, and the parser of each action."""
        parsers = {thing}
        if None not in self._actions:
            named = thing.add_subparsers(required=True, metavar="ACTION")
        for name, (action, arguments) in self._actions.items():
            about = action.__doc__
            parser = named.add_parser(name, help=about, description=about) if name else thing
            for add in arguments:
                add(parser)
            parser.set_defaults(action=action)
            parsers.add(parser)
        return parsers
