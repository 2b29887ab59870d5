"""`fracspawner admin cards`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from fracspawner.cli.admin.actions import Actions, argument
from fracspawner.cli.admin.client import Client
from fracspawner.cli.admin.output import Output, table, table_lines

actions = Actions("List, cordon and drain cards.")
_CARD = argument("card", "its id, from `cards list`")


def _change(client: Client, method: str, card_id: str, step: str) -> Output:
    """Shows the card as it then is."""
    client.call(method, ["cards", card_id, step])
    card = next((each for each in client.get(["cards"]) if each["id"] == card_id), None)
    return Output(card, _lines([card]) if card else "The card is no longer held.")


def _lines(cards: list[Any]) -> list[str]:
    return table_lines(cards, "id pool model state in_service cordoned slices leased_mib error")


@actions.add("list")
def list_cards(client: Client, args: Namespace) -> Output:
    """List the cards that are held or requested."""
    cards = client.get(["cards"])
    return Output(cards, _lines(cards) if cards else "No card is held.")


@actions.add("slices", _CARD)
def slices(client: Client, args: Namespace) -> Output:
    """List the slices and on-demand servers on a card."""
    leases = client.get(["cards", args.card, "leases"])
    return table(leases, "user course profile state vram_mib ready", "It has no slices.")


@actions.add("cordon", _CARD)
def cordon(client: Client, args: Namespace) -> Output:
    """Place nothing new on a card. What runs there goes on."""
    return _change(client, "POST", args.card, "cordon")


@actions.add("uncordon", _CARD)
def uncordon(client: Client, args: Namespace) -> Output:
    """Let a card take slices again."""
    return _change(client, "DELETE", args.card, "cordon")


@actions.add("drain", _CARD)
def drain(client: Client, args: Namespace) -> Output:
    """Cordon a card and stop its servers, with notice."""
    return _change(client, "POST", args.card, "drain")


@actions.add("cancel-drain", _CARD)
def cancel_drain(client: Client, args: Namespace) -> Output:
    """Let the servers that have not stopped yet go on. The card stays cordoned."""
    return _change(client, "DELETE", args.card, "drain")
