"""The line under pressure: absence, unattended starts, turns, estimates and priority."""

import asyncio

import pytest
from sqlalchemy import event

from fracspawner.errors import Refused
from fracspawner.messages.labs import NewLab
from fracspawner.messages.public import NewRefund
from fracspawner.service.admission import waiting
from fracspawner.service.api import money
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import rounds, schedule
from fracspawner.service.loops.background import Loops
from fracspawner.service.parts import Service
from fracspawner.service.runtime.hub import HubAnswer
from tests.faults.checker import Checker
from tests.service.test_admission import fill, offered, queue
from tests.service.test_on_demand import resize
from tests.support.residents import PROFILES, Residents
from tests.support.world import HOUR, MINUTE, SETTINGS, course

CLASS = [f"student{number}" for number in range(1, 40)]
BURSTING = {"vram": "1/2", "price": 1, "burst": True}
TURN = {"admission": {"turn": "1h"}}


@pytest.fixture
def night(make_world):
    """Gives a world with one card. The database must be sound when the test ends."""
    worlds = []

    def make(given=None, **more):
        profiles = SETTINGS["profiles"] | PROFILES | {"bursting": BURSTING}
        ours = {"courses": {"dl101": course(students=CLASS)}, "profiles": profiles}
        worlds.append(world := make_world(ours | (given or {}), **more))
        world.tick()
        return world

    yield make
    for world in worlds:
        compute_bp = world.settings.admission.compute_overcommit * 10_000
        world.read(lambda tx, most=compute_bp: Checker(compute_bp=most)(tx.db.connection()))


def positions(world, *users):
    return [world.place(user).position for user in users]


# Absence


def test_21_absent_students_do_not_hold_up_one_who_is_present(night):
    world = night()
    running, absent = world.start("student1", "whole"), CLASS[1:22]
    for user in absent:
        queue(world, user, "whole")
    world.wait(10 * MINUTE)
    assert queue(world, "student30", "whole").absent_ahead == 21
    world.release(running)
    assert positions(world, "student30", *absent) == list(range(22))

    # The second returns, and is served before one who came later and has been there all along.
    running = world.start("student30", "whole")
    queue(world, "student31", "whole")
    world.polls("student3")
    world.release(running)
    assert positions(world, "student3", "student2", "student31") == [0, 1, 21]


def test_a_place_held_for_someone_who_has_gone_is_passed_on_and_they_keep_their_order(night):
    world = night()
    running = world.start("student1", "whole")
    first = queue(world, "student2", "whole").lease_id
    queue(world, "student3", "whole"), queue(world, "student4", "whole")
    world.release(running)
    world.wait(2 * MINUTE)
    assert positions(world, "student2", "student3", "student4") == [0, 1, 2]
    world.polls("student4")
    assert positions(world, "student2", "student3", "student4") == [1, 2, 0]
    running = world.start("student4", "whole")
    world.wait(HOUR)
    world.release(running)
    assert (world.place("student2").lease_id, world.place("student2").position) == (first, 0)


def test_a_newcomer_takes_no_more_from_the_absent_than_they_need(night):
    world = night()
    running = world.start("student1", "whole")
    queue(world, "student2", "half"), queue(world, "student3", "half")
    world.release(running)
    assert world.refusal("student4").reason == "nothing_free"
    world.wait(2 * MINUTE)
    assert offered(world, "student4", "small").refusal is None
    assert world.start("student4")
    world.tick()
    assert positions(world, "student2", "student3") == [0, 1]


@pytest.mark.parametrize(
    ("beat", "present"),
    [
        ({"idle_s": HOUR, "tab_open": True}, True),
        ({"idle_s": 0, "tab_open": False}, False),
        ({"idle_s": 0}, True),
        ({"idle_s": HOUR}, False),
    ],
)
def test_an_open_lab_is_presence(night, beat, present):
    world = night()
    world.start("student1", "whole")
    free = world.start("student2", wait=True, meanwhile="cpu")
    world.wait(HOUR)
    world.beat(free, **beat)
    world.tick()
    assert world.lease(world.place("student2").lease_id).absent != present


def test_polling_writes_nothing_and_a_restart_makes_nobody_absent(night):
    world, statements = night(), []
    world.start("student1", "whole")
    polling, gone = (queue(world, user).lease_id for user in ("student2", "student3"))
    world.now += HOUR
    world.polls("student2")
    engine = world.read(lambda tx: tx.db.get_bind())
    event.listen(engine, "before_cursor_execute", lambda _, __, sql, *___: statements.append(sql))
    for _ in range(4):
        world.now += MINUTE
        world.polls("student2")
    assert {sql.split()[0] for sql in statements} - {"BEGIN"} == {"SELECT"}
    world.restart()
    world.wait(HOUR), world.wait(MINUTE)
    assert [world.lease(each).absent for each in (polling, gone)] == [False, True]


def test_a_missed_turn_is_said_until_the_student_rejoins(night):
    world = night()
    running = world.start("student1", "whole")
    free = world.start("student2", "half", wait=True, meanwhile="cpu")
    queue(world, "student3", "whole")
    world.release(running)
    lapses = world.place("student2").held_until
    world.wait(6 * MINUTE)
    missed = world.offer("student2").missed_turn
    assert (missed.at, missed) == (lapses, world.status(free).missed_turn)
    assert world.offer("student3").missed_turn is None
    again = queue(world, "student2", **missed.options)
    assert again.profile == "half" and world.status(free).missed_turn is None
    world.on_lease(again.lease_id, waiting.leave)
    assert world.offer("student2").missed_turn is None


# Starting when the turn comes


def test_a_free_server_gets_notice_and_starts_again_on_the_slice(night):
    world = night()
    running = world.start("student1", "whole")
    free = world.start("student2", "whole", wait=True, meanwhile="cpu", start_when_ready=True)
    world.wait(HOUR)
    queue(world, "student3", "whole")
    world.release(running)
    world.polls("student2")
    stop = world.status(free).stop
    assert (stop.warn, stop.at.timestamp() - world.now) == (True, 30)
    world.now += 30
    stops, starts = world.tick()
    assert ([each.id for each in stops], starts) == ([free], [])
    world.release(free)
    [start] = world.tick()[1]
    assert (start.user, start.server_name) == ("student2", "")
    assert world.start("student2", **start.options) == start.server_id
    assert world.tick() == ([], [])


def test_leaving_the_line_withdraws_the_restart(night):
    world = night()
    running, free = (
        world.start("student1", "whole"),
        world.start("student2", "cpu", server_name="b"),
    )
    place = queue(world, "student2", start_when_ready=True)
    world.release(running)
    world.polls("student2")
    assert world.status(free).stop
    world.on_lease(place.lease_id, waiting.leave)
    world.wait(1), world.wait(HOUR)
    assert world.lease(free).state == "running"


def test_gpu_work_is_never_ended_to_start_another_slice(night):
    world = night()
    other = world.start("student1")
    assert queue(world, "student2", "whole", start_when_ready=True).start_when_ready
    own = world.start("student2")
    assert not world.place("student2").start_when_ready
    assert not queue(world, "student2", "whole", start_when_ready=True).start_when_ready
    world.release(other)
    assert world.tick() == ([], []) and world.status(own).stop is None


class RefusingHub:
    async def servers_of(self, user):
        return []

    async def start(self, user, name, options):
        return HubAnswer(403, "auth has expired")


def test_if_the_hub_refuses_the_start_the_slice_is_held_as_usual(night):
    world = night()
    queue(world, "student1", start_when_ready=True)
    [start] = world.tick()[1]
    loops = Loops(Service(world.settings, world.keys, world.runner, RefusingHub(), None))
    asyncio.run(loops._restart(start))
    place = world.place("student1")
    assert (place.position, place.start_when_ready, world.tick()[1]) == (0, False, [])


# Turns


def warned(world, leases):
    return [each for each in leases if world.status(each).stop]


def test_only_as_many_turns_end_as_are_needed_and_the_longest_first(night):
    world, running = night(TURN), []
    for user in CLASS[:8]:
        running.append(world.start(user))
        world.wait(MINUTE)
    queue(world, "student9"), queue(world, "student10")
    world.now += 50 * MINUTE
    world.polls("student9", "student10")
    assert warned(world, running) == []
    world.now += 20 * MINUTE
    world.polls("student9", "student10")
    assert warned(world, running) == running[:2]
    assert "a turn on the GPU lasts 1 h" in world.status(running[0]).stop.message
    world.now += 2 * MINUTE
    world.polls("student10")
    assert warned(world, running) == running[:1]
    world.now += 3 * MINUTE
    world.polls("student10")
    assert (world.lease(running[0]).end_reason, warned(world, running)) == ("max_runtime", [])
    world.release(running[0])
    assert positions(world, "student9", "student10") == [1, 0]


def test_no_turn_ends_unless_that_gives_someone_a_place(night):
    world = night(TURN)
    old = world.start("student1")
    world.wait(2 * HOUR)
    new = world.start("student2")
    queue(world, "student3", "whole")
    world.tick()
    assert warned(world, [old, new]) == []
    world.release(new)
    world.tick()
    assert warned(world, [old]) == [old]
    world.restart({"admission": {}})
    world.tick()
    assert warned(world, [old]) == []


def test_a_lab_seat_has_no_turn(night):
    courses = {"dl101": course(students=CLASS[:2]), "other": course(students=["student3"])}
    world = night(TURN | {"courses": courses})
    lab = NewLab(start="now", minutes=180, profile="half")
    world.write(schedule.create, "dl101", lab, Caller("instructor"))
    world.write(rounds.tick)
    seats = [world.start(user) for user in CLASS[:2]]
    world.wait(2 * HOUR)
    queue(world, "student3")
    world.tick()
    assert [world.status(seat).stop.reason for seat in seats] == ["lab_end"] * 2


def test_an_on_demand_server_loses_only_its_slice_when_its_turn_ends(night):
    world = night(TURN)
    agents = Residents(world)
    first, second = agents.attach("student1", "large"), agents.attach("student2", "large")
    agents.wait(2 * HOUR)
    third = world.start("student3", "large")
    agents.says(third, wants=True)
    agents.wait(1)
    releases = [world.status(home).on_demand.release for home in (first, second)]
    assert releases[0].warn and releases[1] is None
    agents.wait(2 * MINUTE)
    resize(world, first, profile="large", priority=True)  # It is no way to a new turn.
    agents.wait(MINUTE), agents.wait(2 * MINUTE)
    assert agents.gate(first).state == "leaving"
    agents.says(first)
    assert (agents.gate(third).state, world.lease(first).state) == ("attached", "running")


# Moving up


def test_staff_move_someone_up_at_no_cost_however_often_they_ask(night):
    world = night()
    running = world.start("student1", "whole")
    queue(world, "student2", "whole", priority=True)
    last = queue(world, "student3", "whole", priority=True).lease_id
    for _ in range(2):
        world.on_lease(last, waiting.move_up)
        assert positions(world, "student2", "student3") == [2, 1]
    with pytest.raises(Refused, match="no longer waiting"):
        world.on_lease(running, waiting.move_up)
    world.release(running)
    assert world.lease(world.start("student3", "whole", priority=True)).price == 2
    world.on_lease(last, waiting.move_up)


# Estimates


def test_the_wait_is_estimated_from_recent_leases_and_counts_only_those_present(night):
    world = night()
    for user in CLASS[:3]:
        world.run(user, 20 * MINUTE, "whole")
    world.start("student1", "whole")
    queue(world, "student2", "whole")
    world.wait(5 * MINUTE)
    assert queue(world, "student3", "whole").estimate_s == 15 * MINUTE
    assert offered(world, "student4", "whole").estimate_s == 35 * MINUTE
    world.polls("student2")
    assert world.place("student3").estimate_s == 35 * MINUTE


def test_a_deadline_bounds_the_wait_to_attach(night):
    world = night()
    agents = Residents(world)
    agents.attach("student1", "large"), agents.attach("student2", "large")
    agents.wait(HOUR)
    home = world.start("student3", "large")
    assert "the wait is about 1 h" in agents.says(home, wants=True).message
    world.restart(TURN)
    assert world.status(home).on_demand.estimate_s == 5 * MINUTE


# Priority


@pytest.mark.parametrize(("profile", "price"), [("whole", 2), ("bursting", 1.5)])
def test_priority_with_no_line_costs_more_only_with_burst(night, profile, price):
    world = night()
    assert world.lease(world.start("student1", profile, priority=True)).price == price


@pytest.mark.parametrize(("passed_one", "price"), [("waits", 3), ("leaves", 2), ("is away", 2)])
def test_priority_in_the_line_costs_more_only_if_it_passes_somebody(night, passed_one, price):
    world = night()
    running = world.start("student1", "whole")
    earlier = queue(world, "student2", "whole")
    world.wait(10 * MINUTE)
    assert queue(world, "student3", "whole", priority=True).price == 3
    world.wait(1)
    queue(world, "student4", "whole")
    world.polls(*["student2"] * (passed_one != "is away"))
    if passed_one == "leaves":
        world.on_lease(earlier.lease_id, waiting.leave)
    world.release(running)
    assert world.place("student3").price == price
    assert world.lease(world.start("student3", "whole", priority=True)).price == price


@pytest.mark.parametrize(("cards", "price"), [(1, 0.18), (2, 0.12)])
def test_a_start_past_the_line_costs_more_if_a_plain_one_would_wait(night, cards, price):
    world = night(card_count=cards)
    for user in CLASS[:cards]:
        world.start(user, "custom", vram="10GiB")
    queue(world, "student9", "whole")
    assert world.lease(world.start("student10", priority=True)).price == price


def test_each_attachment_pays_for_priority_only_if_it_passed_somebody(night):
    world = night()
    agents = Residents(world)
    urgent = agents.attach("student1", "large", priority=True)
    assert world.status(urgent).price == 7.2
    agents.says(urgent), agents.wait(MINUTE)
    first, _ = agents.attach("student2", "large"), agents.attach("student3", "large")
    agents.says(world.start("student4", "large"), wants=True)
    agents.says(urgent, wants=True)
    agents.says(first)
    status = world.status(urgent)
    assert (status.on_demand.state, status.price, status.on_demand.price) == (
        "attached",
        10.8,
        10.8,
    )


# Overcommit


def test_shares_may_sum_past_a_card_but_vram_may_not(night):
    profiles = {"small": {"vram": "1GiB", "compute": 50}, "big": {"vram": "14GiB", "compute": 1}}
    world = night({"admission": {"compute_overcommit": 2}, "profiles": profiles})
    fill(world, 3)
    assert world.refusal("student9", "big").reason == "nothing_free"
    assert offered(world, "student9", "small").overcommit.excess_percent == 100
    assert world.start("student4") and world.refusal("student5").reason == "nothing_free"


# What staff and students see of an on-demand server


def test_an_on_demand_servers_uses_are_shown_and_refunded_together(night):
    world = night()
    agents = Residents(world)
    home = world.start("student1", "eighth")
    for _ in range(3):
        agents.says(home, wants=True), agents.uses(home), agents.wait(95)
        agents.says(home), agents.wait(5)
    uses = world.lease(home).attachments
    assert (uses.count, uses.seconds, uses.charged, uses.state) == (3, 300, 0.3, None)
    [line] = world.statement("student1").lines
    assert (line.text, line.amount, line.lease) == ("eighth, 3 uses of the GPU", -0.3, home)
    world.write(money.refund, "dl101", NewRefund(lease=home, why="A bad card."), "instructor")
    assert world.lease(home).attachments.charged == world.balance("student1").spent == 0
