"""What must hold of the database, worked out from their rows with none of the service's code."""

import json
from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

from sqlalchemy import text

ORDER = ["waiting", "held", "starting", "running", "stopping", "ended"]
PLACED = ORDER[1:5]


def micro(credits):
    return int(Decimal(str(credits)) * 10**6)


def end_of_day(day, zone):
    following = date.fromisoformat(day) + timedelta(days=1)
    return datetime.combine(following, time(), ZoneInfo(zone)).timestamp()


def decoded(column):
    """SQLite gives JSON as text."""
    return json.loads(column) if isinstance(column, str) else column


def card_ids(lease):
    return [lease.card_id, *decoded(lease.other_card_ids)]


class Checker:
    """Call it after every step. It remembers, to see that history is never rewritten."""

    def __init__(self, reserve_mib=512, slices_per_card=8, servers_per_card=25, compute_bp=10_000):
        self.compute_bp = compute_bp
        self.servers_per_card = servers_per_card
        self.reserve_mib, self.slices_per_card = reserve_mib, slices_per_card
        self.entries, self.leases, self.limits = [], {}, {}

    def __call__(self, connection):
        def rows(table, order="id"):
            return connection.execute(text(f"SELECT * FROM {table} ORDER BY {order}")).all()

        entries, leases = rows("entries"), {lease.id: lease for lease in rows("leases")}
        self.history_stands(entries, leases)
        self.no_card_is_overpromised(rows("cards"), leases.values())
        self.cards_are_of_one_pool_and_node(rows("cards"), leases.values())
        self.servers_and_leases_agree(rows("servers"), leases, rows("tickets", "1"))
        self.attachments_follow_their_homes(leases)
        self.deadlines_are_for_the_living(rows("deadlines"), leases)
        costs = [entry for entry in entries if entry.kind != "grant"]
        self.each_second_is_charged_once(costs, leases)
        self.seats_cost_their_price(costs, rows("labs"), rows("seats"))
        self.totals_agree(costs, rows("courses"), rows("funds"))
        self.nothing_is_overspent(entries, rows("courses"), rows("funds"), rows("members", "1"))
        self.teams_pay_their_own(entries, leases, rows("teams"))
        self.entries, self.leases = entries, leases

    def history_stands(self, entries, leases):
        assert entries[: len(self.entries)] == self.entries, "an entry was edited or lost"
        for before in self.leases.values():
            after = leases[before.id]
            if (before.state, after.state) == ("held", "waiting"):  # Passed on from the absent.
                assert not (after.seat_id or after.home_id or after.card_id), after
            else:
                assert ORDER.index(after.state) >= ORDER.index(before.state), before

    def no_card_is_overpromised(self, cards, leases):
        """A slice that is held for someone may be in the place of their own, until that stops."""
        for card in cards:
            here = [x for x in leases if x.state in PLACED and card.id in card_ids(x)]
            assert card.state != "gone" or all(x.state == "stopping" for x in here), here
            held = [x for x in here if x.state == "held" and not (x.seat_id or x.home_id)]
            serving = [x for x in here if x.server_id]
            both = {x.person_id for x in held} & {x.person_id for x in serving}
            for later_or_sooner in (held, serving):
                self.fits(
                    card, [x for x in here if not (x in later_or_sooner and x.person_id in both)]
                )

    def cards_are_of_one_pool_and_node(self, cards, leases):
        cards = {card.id: card for card in cards}
        for lease in (x for x in leases if x.state in PLACED and x.card_id):
            theirs = [cards[card_id] for card_id in set(card_ids(lease))]
            assert len(theirs) == lease.cards and {x.pool for x in theirs} == {lease.pool}, lease
            nodes = {decoded(card.details).get("node") for card in theirs}
            assert len(nodes - {None}) <= 1, theirs

    def fits(self, card, here):
        slices = [x for x in here if not x.on_demand]
        assert len(slices) <= self.slices_per_card
        assert len(here) - len(slices) <= self.servers_per_card
        assert sum(x.compute_bp for x in slices) <= self.compute_bp, here
        if card.vram_mib is not None:
            assert sum(x.vram_mib for x in slices) <= card.vram_mib - self.reserve_mib, here
        assert len(here) <= 1 or not any(x.dedicated for x in here), here

    def servers_and_leases_agree(self, servers, leases, tickets):
        servers, tickets = {x.id: x for x in servers}, {x.lease_id for x in tickets}
        assert servers.keys() == {x.server_id for x in leases.values()} - {None}
        for lease in leases.values():
            if server := servers.get(lease.server_id):
                assert (server.state, server.person_id) == (lease.state, lease.person_id), lease
                assert (server.end_cause is None) == (lease.end_reason is None), server
            elif lease.home_id is None:
                assert lease.state in ("waiting", "held", "ended") and lease.id in tickets, lease

    def attachments_follow_their_homes(self, leases):
        """A server is attached once at a time, on its own card, and only while it runs."""
        by_home = defaultdict(list)
        for lease in sorted(leases.values(), key=lambda lease: lease.number):
            assert not (lease.on_demand and (lease.rate or lease.seat_id)), lease
            if lease.home_id is not None:
                by_home[lease.home_id].append(lease)
        for home_id, theirs in by_home.items():
            home, (*earlier, last) = leases[home_id], theirs
            assert home.on_demand and all(x.state == "ended" for x in earlier), theirs
            assert last.state == "ended" or last.card_id == home.card_id, last
            assert last.state != "starting" and last.person_id == home.person_id, last
            if home.state != "running":
                assert ORDER.index(last.state) >= ORDER.index(home.state), (home, last)
            ran = [x for x in theirs if x.ready_at is not None]
            assert all(a.billed_until <= b.ready_at for a, b in pairwise(ran)), ran

    def deadlines_are_for_the_living(self, deadlines, leases):
        owners = {x.lease_id or x.server_id for x in deadlines}
        for lease in leases.values():
            if lease.stopped_at is not None:
                assert lease.id not in owners, lease
            elif not (lease.server_id or lease.seat_id or lease.home_id):
                assert lease.id in owners, f"it would stay in the line for ever: {lease}"

    def each_second_is_charged_once(self, costs, leases):
        by_lease, returned = defaultdict(list), Counter()
        for entry in costs:
            by_lease[entry.lease_id].append(entry)
            returned[entry.corrects_id] -= entry.amount
        for entry in costs:
            assert 0 <= returned[entry.id] <= max(0, entry.amount), f"refunded twice: {entry}"
        for lease in leases.values():
            assert lease.charged == sum(entry.amount for entry in by_lease[lease.id]) >= 0, lease
            charges = [entry for entry in by_lease[lease.id] if entry.kind == "charge"]
            spans = sorted({(entry.start_at, entry.end_at) for entry in charges})
            assert all(a[1] <= b[0] for a, b in pairwise(spans)), spans
            if lease.ready_at is None or lease.seat_id is not None:
                assert not charges, lease
            elif lease.rate:
                # The last second of a balance, for all who draw on it, may be paid in part.
                rates = sum(x.rate for x in leases.values() if x.billed_until == lease.billed_until)
                due = lease.rate * (lease.billed_until - lease.ready_at) // 3600
                charged = sum(entry.amount for entry in charges)
                assert due - (rates // 3600 + 2) * (len(spans) + 1) <= charged <= due, (
                    due,
                    lease._asdict(),
                )
                assert lease.stopped_at is None or lease.billed_until >= lease.stopped_at, lease

    def seats_cost_their_price(self, costs, labs, seats):
        """Or less, after a refund or where a budget was cut. Each entry may round by one."""
        labs, by_seat = {lab.id: lab for lab in labs}, defaultdict(list)
        kinds = {entry.id: entry.kind for entry in costs}
        for entry in costs:
            by_seat[entry.seat_id, kinds[entry.corrects_id or entry.id]].append(entry)
        for seat in seats:
            lab = labs[seat.lab_id]
            for entry in by_seat[seat.id, "warm_up"]:
                assert entry.amount <= lab.rate * (entry.end_at - entry.start_at) // 3600, entry
            if entries := by_seat[seat.id, "seat"]:
                start = min(entry.start_at for entry in entries)
                due = lab.rate * ((seat.charged_until or start) - start) // 3600
                charged = sum(entry.amount for entry in entries)
                assert charged <= due + len(entries), (due, entries)

    def totals_agree(self, costs, courses, funds):
        for course in courses:
            assert course.spent == sum(e.amount for e in costs if e.course_id == course.id)
            assert course.booked >= 0, course
        for fund in funds:
            assert fund.spent == sum(c.spent for c in courses if c.fund_id == fund.id)

    def within(self, name, spent, limit):
        """An edit may lower a limit below what was spent, so the highest so far is what counts."""
        self.limits[name] = max(limit, self.limits.get(name, 0))
        assert 0 <= spent <= self.limits[name], f"{name} spent {spent} of {self.limits[name]}"

    def teams_pay_their_own(self, entries, leases, teams):
        """For the leases that chose them and no others, and from their own grants alone."""
        by_id = {entry.id: entry for entry in entries}
        for entry in entries:
            assert entry.kind == "grant" or (entry.payer == "team") == bool(entry.team_id), entry
            if entry.lease_id is not None:
                assert entry.team_id == leases[entry.lease_id].team_id, entry
            if entry.grant_id is not None:
                assert entry.team_id == by_id[entry.grant_id].team_id, entry
        for team in teams:
            paid = [e for e in entries if (e.team_id, e.payer) == (team.id, "team")]
            spent = sum(entry.amount for entry in paid if entry.grant_id is None)
            self.within(f"team {team.id}", spent, team.allowance)

    def nothing_is_overspent(self, entries, courses, funds, members):
        within = self.within
        for fund in funds:
            within(fund.id, fund.spent, fund.amount)
        for grant in (entry for entry in entries if entry.kind == "grant" and entry.amount > 0):
            spent = sum(entry.amount for entry in entries if entry.grant_id == grant.id)
            withdrawn = -sum(entry.amount for entry in entries if entry.corrects_id == grant.id)
            assert min(spent, withdrawn) >= 0, grant
            within(f"grant {grant.id}", spent + withdrawn, grant.amount)
        for course in courses:
            terms = json.loads(course.terms_json)
            if terms.get("budget") is not None:
                within(f"budget {course.id}", course.spent, micro(terms["budget"]))
            own = [e for e in entries if e.course_id == course.id and e.payer == "user"]
            students = [
                m.person_id for m in members if (m.course_id, m.role) == (course.id, "student")
            ]
            since = most = 0
            for row in terms.get("quota", ()):
                end = end_of_day(row["until"], terms.get("time_zone", "UTC"))
                most = max(most, micro(row["amount"]))  # A running total may fall.
                for user in students:
                    spent = sum(
                        e.amount for e in own if e.person_id == user and since <= e.counts_at < end
                    )
                    within((course.id, user, row["until"]), spent, most)
                since, most = (end, 0) if row.get("reset") else (since, most)
