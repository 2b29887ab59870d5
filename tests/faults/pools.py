"""Histories in which profiles have two pools, or two cards, and some cards never come."""

from fracspawner.backends.base import CardStatus
from tests.faults.on_demand import OnDemandHistory
from tests.faults.stage import Cards, reading

TWO_CARDS = [{"profile": "pair"}, {"profile": "pair", "priority": True}]


class FourCards(Cards):
    async def discover(self):
        return [reading(f"GPU-{number}") for number in range(4)]


class UnreliableCluster(Cards):
    def __init__(self, chance):
        self.chance = chance

    async def sync(self, orders):
        return [self.status_of(order) for order in orders]

    def status_of(self, order):
        if not (order.uuid or order.details) and self.chance.random() < 0.25:
            return CardStatus(order.id, unavailable=True)
        node = order.details.get("node") or order.group or self.chance.choice("xy")
        return CardStatus(order.id, agent_address="agent", details={"node": node})


class PoolsHistory(OnDemandHistory):
    def __init__(self, seed, folder, database_url=None):
        super().__init__(seed, folder, database_url)
        on_cluster = self.settings.fleet == "kubernetes"
        self.fleet = UnreliableCluster(self.chance) if on_cluster else FourCards()

    def given(self, chance, folder):
        given = super().given(chance, folder)
        given["pools"]["cloud"] = {**given["pools"]["t4"], "max_cards": 2}
        given["pools"]["t4"]["max_cards"] = 1
        for profile in given["profiles"].values():
            profile["pool"] = chance.choice(
                (["t4", "cloud"], ["t4", "cloud"], ["cloud", "t4"], "t4")
            )
        given["profiles"]["pair"] = {"pool": "cloud", "dedicated": True, "cards": 2, "price": 0.7}
        return given

    def options(self):
        options = super().options()
        if self.chance.random() < 0.25:
            options.pop("vram", None)
            options |= self.chance.choice(TWO_CARDS)
        return options

    async def let_all_end(self):
        await super().let_all_end()
        for lease in (each for each in self.check.leases.values() if each.ready_at):
            self.seen["runs on two cards"] += lease.cards > 1
            self.seen["runs in a later pool"] += lease.preferred_pool not in (None, lease.pool)
