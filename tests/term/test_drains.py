"""Cancelling a drain, and the record of what staff do to cards and to the line."""

import asyncio
from types import SimpleNamespace

import pytest

from fracspawner.errors import Refused
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import waiting
from fracspawner.service.api import cards
from fracspawner.service.api.routing import Call
from fracspawner.service.leases import deadlines
from fracspawner.service.runtime.versions import Expected
from fracspawner.store.tables import Change, Lease
from fracspawner.store.transaction import Actor, Source
from tests.support.world import ADMIN, HOUR


def ask(world, route, card_id, version=None):
    service = SimpleNamespace(runner=world.runner, activity=world.activity, wake=asyncio.Event())
    asyncio.run(route(Call(service, ADMIN, expected=Expected(version)), card_id))


def on_record(world, prefix):
    rows = world.read(lambda tx: tx.all(Change, Change.action.startswith(prefix), order=Change.id))
    return [(row.action, row.before, row.after) for row in rows]


@pytest.mark.parametrize(
    ("route", "in_service"), [(cards.cancel_drain, False), (cards.uncordon, True)]
)
def test_a_cancelled_drain_stops_only_what_was_to_stop_anyway(make_world, route, in_service):
    world = make_world()
    spared, told = world.start("student1"), world.start("student2")
    card = world.lease(spared).card
    world.on_server(told, deadlines.give_notice, Cause.STAFF)
    ask(world, cards.drain, card)
    assert world.status(spared).stop.warn
    ask(world, route, card)
    ask(world, route, card)
    world.wait(HOUR)
    assert (world.status(spared).state, world.status(spared).stop) == ("running", None)
    assert world.lease(told).end_reason == "staff"
    assert [(each.state, each.in_service) for each in world.cards()] == [("ready", in_service)]
    actions = ["card.drained", "card.drain_cancelled", *["card.uncordoned"] * in_service]
    assert [action for action, *_ in on_record(world, "card.")] == actions


def test_an_action_on_an_old_view_is_refused_unless_it_changes_nothing(make_world):
    world = make_world()
    lease, [seen] = world.start("student1"), world.cards()
    for _ in range(2):
        ask(world, cards.cordon, seen.id, seen.version)
    [cordoned] = world.cards()
    ask(world, cards.drain, seen.id)
    with pytest.raises(Refused, match="This card has been changed"):
        ask(world, cards.uncordon, seen.id, cordoned.version)
    assert world.cards()[0].state == "draining" and world.status(lease).stop.warn
    assert on_record(world, "card.") == [
        ("card.cordoned", {"cordoned": False}, {"cordoned": True}),
        ("card.drained", {"state": "ready"}, {"state": "draining"}),
    ]


def test_a_card_that_the_cluster_takes_back_cannot_be_kept(make_world):
    world = make_world({"fleet": "kubernetes"})
    lease = world.admit("student1")
    world.bring_cards()
    card = world.lease(lease).card
    world.report(card, leaving=True)
    with pytest.raises(Refused, match="cluster is taking this card back"):
        ask(world, cards.cancel_drain, card)
    assert world.cards()[0].state == "draining"


def test_moving_up_is_on_record_once(make_world):
    world = make_world()
    world.start("student3", "whole")
    for user in ("student1", "student2"):
        world.refusal(user, wait=True)
    ticket, staff = world.place("student2").lease_id, Actor(Source.STAFF, "instructor")
    for _ in range(2):
        world.write(lambda tx: waiting.move_up(tx.acting_as(staff), tx.need(Lease, ticket)))
    assert on_record(world, "line.") == [
        ("line.moved_up", {"position": 2, "moved_up": False}, {"position": 1, "moved_up": True})
    ]
