"""`fracspawner admin`: routine work from a shell, over the REST API with a hub token.

It needs only the standard library. Each module of `_THINGS` has the actions on one kind of thing.
"""

from __future__ import annotations

import argparse
import json
import sys

from fracspawner.cli.admin import (
    alerts,
    audit,
    cards,
    chargeback,
    courses,
    funds,
    grants,
    labs,
    members,
    people,
    teams,
    usage,
)
from fracspawner.cli.admin.client import TOKEN_VARIABLE, URL_VARIABLE, NoAnswer, connect
from fracspawner.cli.admin.output import Output
from fracspawner.errors import Refused, UserError
from fracspawner.server.terminals import printable

_THINGS = (
    *(courses, funds, members, teams, grants, labs, cards),
    *(usage, chargeback, alerts, audit, people),
)
_REFUSED, _NO_ANSWER = 1, 3
_HELP = f"Set {URL_VARIABLE} to the hub's address, and {TOKEN_VARIABLE} to a token from its page."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _HELP
    parser.set_defaults(url=None, token_file=None, key=None, json=False)
    _add_shared(parser)
    things = parser.add_subparsers(required=True, metavar="THING")
    for module in _THINGS:
        name, actions = module.__name__.rpartition(".")[2], module.actions
        thing = things.add_parser(name, help=actions.summary, description=actions.summary)
        for each in actions.add_to(thing):
            _add_shared(each)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    """They may come before or after any word, so no level's default may undo another's value."""
    shared = parser.add_argument_group("for any action", argument_default=argparse.SUPPRESS)
    shared.add_argument("--json", action="store_true", help="print the service's answer as JSON")
    shared.add_argument("--url", help=f"the hub's address, in place of {URL_VARIABLE}")
    shared.add_argument("--token-file", metavar="FILE", help=f"in place of {TOKEN_VARIABLE}")
    shared.add_argument("--key", help="the same command with the same key is done once in 24 hours")


def main(args: argparse.Namespace) -> int:
    try:
        output = args.action(connect(args.url, args.token_file, args.key), args)
    except Refused as refusal:
        if refusal.reason != "already_done":
            return _fail(args, refusal.reason, refusal.message, _REFUSED)
        output = Output({"reason": refusal.reason, "message": refusal.message}, refusal.message)
    except NoAnswer as error:
        return _fail(args, "no_answer", str(error), _NO_ANSWER)
    except UserError as error:
        return _fail(args, "bad_request", str(error), _REFUSED)
    if args.json:
        print(json.dumps(output.data, indent=2))
    elif isinstance(output.text, bytes):
        sys.stdout.buffer.write(output.text)
    else:
        lines = [output.text] if isinstance(output.text, str) else output.text
        print("\n".join(map(printable, lines)))
    return _REFUSED if output.failed else 0


def _fail(args: argparse.Namespace, reason: str, message: str, status: int) -> int:
    if args.json:
        print(json.dumps({"reason": reason, "message": message}, indent=2))
    print(f"fracspawner admin: {printable(message)}", file=sys.stderr)
    return status
