"""Histories in which on-demand servers attach, wait, park and wake among all the other steps."""

from collections import Counter
from contextlib import suppress

from tests.faults.history import CHOICES, History
from tests.faults.stage import Lost

PROCESS_MIB = 600
ON_DEMAND = [
    {"profile": "brief"},
    {"profile": "brief", "priority": True},
    {"profile": "bulky"},
    {"profile": "bulky"},
]


class OnDemandHistory(History):
    """It also plays the agents and one GPU process in each on-demand server."""

    def __init__(self, seed, folder, database_url=None):
        super().__init__(seed, folder, database_url)
        self.processes, self.used_at, self.declining = {}, {}, set()

    def given(self, chance, folder):
        given = super().given(chance, folder)
        given["pools"]["t4"]["max_cards"] = chance.choice((1, 2))
        given["profiles"] |= {
            "brief": {"vram": "1/4", "price": 0.53, "on_demand": True},
            "bulky": {"vram": "3/4", "on_demand": True},
        }
        given["autostop"]["gpu_idle"] = "5m"
        given["admission"] |= chance.choice(({}, {"turn": "10m"}))
        return {**given, "parking": {"enabled": chance.random() < 0.7}}

    def options(self):
        more = {"course": self.chance.choice("aab"), "wait": self.chance.random() < 0.4}
        more["start_when_ready"] = self.chance.random() < 0.3
        return {**self.chance.choice([*CHOICES, *ON_DEMAND * 4]), **more}

    def homes(self):
        """The home leases of the servers that really run. A process ends with its server."""
        ids = {run.lease.lease_id for run in self.hub.runs.values() if run.launched}
        found = self.rows("SELECT * FROM leases WHERE on_demand ORDER BY number")
        self.processes = {key: state for key, state in self.processes.items() if key in ids}
        return [home for home in found if home.id in ids]

    def some_home(self):
        if not (homes := self.homes()):
            raise Lost
        return self.chance.choice(homes)

    def reading_of(self, home, may_move):
        state = self.processes.get(home.id)
        holds = state == "holds"
        demand = {
            "wants": state in ("wants", "wakes"),
            "holds": holds,
            "idle_s": max(0, self.now - self.used_at[home.id]) if holds else None,
            "parked_mib": PROCESS_MIB * (state in ("parked", "wakes")),
            "declines": "It has managed memory." if holds and home.id in self.declining else None,
            "may_move": may_move == home.id,
        }
        held = {"vram_mib": PROCESS_MIB * holds, "counted_mib": PROCESS_MIB * holds}
        return {"lease_id": home.id, **held, "demand": demand}

    async def agent_reports(self, card_id, may_move=None):
        readings = [self.reading_of(x, may_move) for x in self.homes() if x.card_id == card_id]
        report = {"slices": readings, "parks": True}
        orders = await self.send("POST cards/{card_id}/report", report, card_id=card_id)
        for order in orders.slices:
            if order.gate is not None:
                self.obey(order.lease_id, order.gate)

    def obey(self, key, gate):
        before = self.processes.get(key)
        parks = gate.park_after_s is not None and key not in self.declining
        if before in ("wants", "wakes") and gate.state == "attached":
            self.processes[key], self.used_at[key] = "holds", self.now
        elif before in ("wants", "wakes") and gate.state == "refused":
            self.processes[key] = "parked" if before == "wakes" else None
        elif before == "holds" and parks and self.now - self.used_at[key] >= gate.park_after_s:
            self.processes[key] = "parked"
        elif before == "holds" and gate.state == "leaving" and not gate.end_in_s:
            self.processes[key] = None
        if before in ("wants", "wakes") or self.processes.get(key) != before:
            self.seen[f"gates {gate.state} to one that {before}"] += 1

    async def agents_report(self):
        await super().agents_report()
        for card_id in sorted({home.card_id for home in self.homes()}) * 2:
            with suppress(Lost):
                await self.agent_reports(card_id)

    # The steps.

    async def use_gpu(self):
        home = self.some_home()
        state, self.used_at[home.id] = self.processes.get(home.id), self.now
        if state is None:
            await self.agent_reports(home.card_id, may_move=home.id)
            (self.declining.add if self.chance.random() < 0.3 else self.declining.discard)(home.id)
        self.processes[home.id] = {None: "wants", "parked": "wakes"}.get(state, state)
        await self.agents_report()

    async def process_ends(self):
        self.processes[self.some_home().id] = None
        await self.agents_report()

    async def give_back(self):
        wish = {"may_end": self.chance.random() < 0.8}
        await self.send("POST leases/{lease_id}/release", wish, lease_id=self.some_home().id)

    async def resize(self):
        wish = self.chance.choice(ON_DEMAND)
        await self.send("PUT leases/{lease_id}/slice", wish, lease_id=self.some_home().id)

    WEIGHTS = History.WEIGHTS | {use_gpu: 24, process_ends: 3, give_back: 3, resize: 3}
    WEIGHTS |= {History.start: 20}
    STEPS = 60

    def audit(self):
        super().audit()
        self.homes()
        placed = Counter(
            lease.home_id
            for lease in self.check.leases.values()
            if lease.state in ("running", "stopping")
        )
        for key, state in self.processes.items():
            assert state != "holds" or placed[key] == 1, f"{key} is on its card with no place"
