"""For tests of a `World` with several pools, or with leases of several cards."""

from fracspawner.backends.base import CardStatus
from fracspawner.messages.agent import CardReading
from fracspawner.messages.spawner import Options, Person
from fracspawner.service.admission import starting, waiting
from fracspawner.service.cards import inventory

T4_MIB, L4_MIB = 16896, 25088  # 16 and 24 GiB can be leased.


def plug_in(world, t4=0, l4=0):
    """The machine's cards, in place of those that it had."""
    kinds = [("Tesla T4", T4_MIB)] * t4 + [("NVIDIA L4", L4_MIB)] * l4
    readings = {
        f"GPU-{n}": CardReading(uuid=f"GPU-{n}", model=model, vram_mib=size)
        for n, (model, size) in enumerate(kinds)
    }
    world.write(inventory.note_machines_cards, list(readings.values()))
    for card in world.cards():
        world.write(inventory.note_statuses, [CardStatus(card.id, agent_address="agent")])
        world.report(card.id, card=readings[card.uuid])


def requested(world):
    return [card for card in world.cards() if card.state == "requested"]


def deliver(world, node="a", cards=None):
    """The cluster brings these cards, or all that were requested, on one node."""
    for card in cards or requested(world):
        status = CardStatus(card.id, agent_address="agent", details={"node": node})
        world.write(inventory.note_statuses, [status])
        model = world.settings.pools[card.pool].model
        world.report(card.id, card=CardReading(uuid=card.id, model=model, vram_mib=card.vram_mib))


def never_comes(world, *cards):
    statuses = [CardStatus(card.id, unavailable=True) for card in cards or requested(world)]
    world.write(inventory.note_statuses, statuses)


def grant(world, lease_id):
    return world.on_lease(lease_id, starting.grant_of, world.keys)


def join_line(world, user, profile):
    return world.write(waiting.queue, Person(user=user), Options(profile=profile)).lease_id


def tile(world, profile, user="student20"):
    return next(x for x in world.offer(user).courses[0].profiles if x.profile == profile)
