"""Plays the agents of cards with on-demand servers, for a `World`."""

from fracspawner.messages.agent import Demand, SliceReading

HELD_MIB = 600
PROFILES = {
    "cpu": {},
    "small": {"vram": "2GiB", "compute": 12.5, "price": 0.12},
    "half": {"vram": "1/2"},
    "whole": {"dedicated": True, "price": 2},
    "eighth": {"vram": "1/8", "price": 3.6, "on_demand": True},  # A thousandth each second.
    "large": {"vram": "1/2", "price": 7.2, "on_demand": True},
}


class Residents:
    """What each server's processes do stands until it is changed, and every report repeats it."""

    def __init__(self, world, parks=None):
        self.world, self.parks, self.readings, self.orders = world, parks, {}, {}

    def report(self):
        for card in self.world.cards():
            here = [x for x in self.readings.values() if self.card_of(x.lease_id) == card.id]
            answer = self.world.report(card.id, slices=here, parks=self.parks)
            self.orders[card.id] = {order.lease_id: order for order in answer.slices}

    def card_of(self, home):
        return self.world.lease(home).card

    def says(self, home, vram_mib=0, **demand):
        """Gives the gate's order in the answer."""
        card_id, demand = self.card_of(home), Demand(**{"holds": False, **demand})
        self.readings[home] = SliceReading(
            lease_id=home, vram_mib=vram_mib, counted_mib=vram_mib, demand=demand
        )
        self.report()
        return self.orders[card_id][home].gate

    def uses(self, home, idle_s=0, vram_mib=HELD_MIB, **demand):
        return self.says(home, vram_mib, holds=True, idle_s=idle_s, **demand)

    def attach(self, user, profile="eighth", **options):
        """Start a server, and have it take its slice."""
        home = self.world.start(user, profile, **options)
        assert self.says(home, wants=True).state == "attached"
        self.uses(home)
        return home

    def gate(self, home):
        self.report()
        return self.orders[self.card_of(home)][home].gate

    def wait(self, seconds):
        """With a report just before the end, as the last of those that came meanwhile."""
        self.world.wait(seconds)
        self.report()
