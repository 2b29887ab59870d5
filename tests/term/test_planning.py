"""The replay, against histories that the real service has played."""

import heapq
import random
from itertools import count

import pytest

from fracspawner.errors import Refused
from fracspawner.messages.reports import PlanningQuery, ReplayQuery
from fracspawner.rules.replay import Replay
from fracspawner.service.admission import waiting
from fracspawner.service.reporting import demand, planning
from fracspawner.store.tables import Lease, Server
from tests.labs.classroom import Classroom, dl101
from tests.support.residents import PROFILES, Residents
from tests.support.world import DAY, HOUR, MINUTE, World, course

USERS = [f"student{number}" for number in range(1, 41)]
GIVEN = {"profiles": PROFILES, "courses": {"dl101": course(students=USERS)}}


@pytest.fixture
def worlds(tmp_path):
    """Makes worlds that share nothing, on SQLite."""
    made = []

    def make(given=None, kind=World, **options):
        (folder := tmp_path / str(len(made))).mkdir()
        made.append(kind(folder, {**GIVEN, **(given or {})}, **options))
        return made[-1]

    yield make
    for world in made:
        world.close()


def evening(seed, people=24):
    """(arrival, user, profile, priority, length). No two things happen in one second."""
    chance = random.Random(seed)
    profiles = chance.choices(["small", "half", "whole"], [6, 3, 1], k=people)
    arrivals = sorted(chance.sample(range(1, 2 * HOUR), people))
    return [
        (at, user, profile, chance.random() < 0.2, chance.randrange(10 * MINUTE, HOUR))
        for at, user, profile in zip(arrivals, USERS, profiles, strict=False)
    ]


def play(world, script):
    """Everyone is there to take their turn at once. Gives each user's wait, by the test's clock."""
    began, order, events, wanting, waits = world.now, count(), [], {}, {}
    for at, user, *wish in script:
        heapq.heappush(events, (began + at, next(order), user, wish))
    while events:
        world.now, _, user, what = heapq.heappop(events)
        if isinstance(what, str):
            world.release(what)
        else:
            wanting[user] = (world.now, *what)
        turns = world.read(lambda tx: [x.user for x in tx.all(Lease, Lease.state == "held")])
        for each in turns if isinstance(what, str) else [user]:
            asked_at, profile, priority, length = wanting[each]
            try:
                lease = world.start(each, profile, priority=priority, wait=True)
            except Refused as refusal:
                assert refusal.reason == "waiting"
                continue
            waits[each] = world.now - asked_at
            heapq.heappush(events, (world.now + length, next(order), each, lease))
    assert len(waits) == len(script)
    return waits


def replayed(world, cards):
    """The waits above 0, in the order in which they began, and the replay."""
    found = world.read(demand.read, "t4", 0, world.now + 1)
    replay = Replay(found.rules, cards)
    waits = sorted(replay.waits(found.playable), key=lambda wait: wait.request.asked_at)
    return [wait.seconds for wait in waits], replay


def fewest(world, **query):
    return world.read(planning.fewest_cards, ReplayQuery(**query))


def steps(world, **query):
    return world.read(planning.over_time, PlanningQuery(**query)).steps


@pytest.mark.parametrize("seed", [1, 2])
def test_one_history_foretells_each_wait_of_the_real_service_on_other_cards(worlds, seed):
    script, real = evening(seed), {}
    for cards in (1, 2, 3):
        waits = play(world := worlds(card_count=cards), script)
        real[cards] = (world, [waits[user] for _, user, *_ in script if waits[user]])
    assert len(real[1][1]) > len(real[2][1]) > 0
    for history, _ in real.values():
        for cards, (_, waits) in real.items():
            assert replayed(history, cards)[0] == waits

    history, waits = real[1]
    long_waits = {cards: sum(x >= 600 for x in each) for cards, (_, each) in real.items()}
    percent = int(100 * (1 - long_waits[3] / len(script)))
    found = fewest(history, percent=percent, within=600)
    assert found.cards == min(n for n in real if long_waits[n] <= long_waits[3])
    assert (found.requests, found.cards_held) == (len(script), 1)
    assert found.short_percent == found.trials[0].short_percent < percent
    [day] = steps(history, by="day", within=600)
    assert (day.waited, day.long_waits) == (len(waits), long_waits[1])
    assert day.longest_wait_s == max(waits)


def test_attachments_wait_for_their_own_card_and_follow_each_other(worlds):
    def bursts(cards):
        """Three servers each work for two minutes, pause for one, and work for two more."""
        agents = Residents(world := worlds(card_count=cards))
        homes = [world.start(user, "large") for user in USERS[:3]]
        plans = {home: [(10 * n + 10, 120), (60, 120)] for n, home in enumerate(homes)}
        due = {home: world.now + plans[home][0][0] for home in homes}
        asked, until, waits = {}, {}, []
        while due or asked or until:
            world.now = min([*due.values(), *until.values()])
            for home in [x for x in until if until[x] == world.now]:
                del until[home], plans[home][0]
                agents.says(home, parked_mib=600)
                if plans[home]:
                    due[home] = world.now + plans[home][0][0]
            for home in [x for x in due if due[x] == world.now]:
                asked[home] = due.pop(home)
            for home in list(asked):
                if agents.says(home, wants=True).state == "attached":
                    waits.append(world.now - asked.pop(home))
                    until[home] = world.now + plans[home][0][1]
                    agents.uses(home)
        return world, [each for each in waits if each]

    (crowded, waits), (roomy, none) = bursts(1), bursts(2)
    assert waits[0] == 100 and len(waits) > 1 and none == []
    for history in (crowded, roomy):
        assert (replayed(history, 1)[0], replayed(history, 2)[0]) == (waits, [])
    assert (fewest(crowded, percent=100).cards, fewest(crowded).requests) == (2, 9)
    assert fewest(roomy, percent=100, within=101).cards == 1


def test_a_lab_takes_its_seats_first_and_must_have_them_all(worlds):
    def lab_day(cards):
        courses = {"dl101": dl101(10), "other": course(students=USERS[20:])}
        world = worlds({"courses": courses}, Classroom, card_count=cards)
        world.schedule()
        world.start("student21", "half")
        world.through("09:50", "09:55", "10:00", "10:05", "12:05", "12:10")
        return world, world.read(
            lambda tx: len(tx.all(Server, Server.end_cause == "lab_needs_place"))
        )

    roomy, stopped = lab_day(2)
    found = fewest(roomy)
    assert (found.cards, found.seats, found.requests, stopped) == (2, 10, 1, 0)
    assert [(x.cards, x.enough, x.seats_short, x.stopped) for x in found.trials] == [
        (1, False, 2, 1),
        (2, True, 0, 0),
    ]
    assert max(each.demand for each in steps(roomy)) == 1.75


def test_turns_end_in_the_replay_as_they_do_in_the_service(worlds):
    def long_job(cards):
        world = worlds({"admission": {"turn": "1h"}}, card_count=cards)
        began, first = world.now, world.start("student1", "whole")
        world.wait(10 * MINUTE)
        try:
            second = world.start("student2", "whole", wait=True)
        except Refused:
            for seconds in (50 * MINUTE, 5 * MINUTE):
                world.now += seconds
                world.polls("student2")
            assert world.lease(first).end_reason == "max_runtime"
            world.release(first)
            second = world.start("student2", "whole")
        wait_s = world.now - began - 10 * MINUTE
        world.wait(30 * MINUTE)
        world.release(second)
        world.go_to(began + 3 * HOUR)
        return world, wait_s

    waits, replay = replayed(long_job(2)[0], 1)
    assert (waits, replay.stopped) == ([long_job(1)[1]], 1)


def test_those_who_gave_up_or_missed_their_turn_are_demand_too(make_world):
    world = make_world(GIVEN)
    first = world.start("student1", "whole")
    for user in ("student2", "student3"):
        world.refusal(user, "whole", wait=True)
    world.wait(30)
    world.on_lease(world.place("student2").lease_id, waiting.leave)
    world.wait(HOUR - 30)
    world.release(first)
    world.wait(DAY)
    world.plug_in(2)
    before, first_day, second_day = steps(world, by="day", start="2025-09-09")
    assert (before.cards, before.demand, second_day.cards, second_day.demand) == (0, 0, 2, 0)
    assert (first_day.demand, first_day.cards, first_day.requests) == (3, 1, 3)
    assert (first_day.waited, first_day.long_waits, first_day.longest_wait_s) == (2, 2, HOUR)
    assert (first_day.gave_up, first_day.lapsed_turns) == (1, 1)
    found = fewest(world)
    assert (found.cards, found.short_percent) == (3, 33.3)
    assert fewest(world, percent=60).cards == 2
    assert fewest(world, start="2025-09-11").cards == 0
    with pytest.raises(Refused, match=r"There is no pool l4\. Choose t4"):
        fewest(world, pool="l4")


def test_a_pool_with_places_is_planned_in_places(worlds):
    pool = {"vram": "5GiB", "places": 2, "kubernetes": {"resource": "nvidia.com/mig-1g.5gb"}}
    given = {"pools": {"t4": pool}, "profiles": {"small": {"vram": "2GiB"}}, "fleet": "kubernetes"}
    script = [(n + 1, user, "small", False, HOUR) for n, user in enumerate(USERS[:5])]
    waits = play(world := worlds(given), script)
    assert replayed(world, 2)[0] == [each for each in waits.values() if each]
    assert (fewest(world).cards, fewest(world).cards_held) == (5, 2)
