"""A GPU on demand, as the service decides it from agents' reports."""

import pytest

from fracspawner import settings
from fracspawner.errors import Refused, UserError
from fracspawner.messages.labs import NewLab
from fracspawner.messages.spawner import Options, Person
from fracspawner.service.admission import attaching, starting
from fracspawner.service.cards import inventory
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.labs import lab_stops, rounds, schedule
from fracspawner.store.tables import Lease
from tests.faults.checker import Checker
from tests.support.residents import PROFILES, Residents
from tests.support.world import HOUR, MINUTE, STUDENTS, course

PARKING = {"parking": {"enabled": True, "after": "1m"}}
CLOUD = {"fleet": "kubernetes", "admission": {"servers_per_card": 3}}


@pytest.fixture
def campus(make_world):
    """Gives a world and its agents. The database must be sound when the test ends."""
    worlds = []

    def make(given=None, parks=None, **more):
        worlds.append(world := make_world({"profiles": PROFILES, **(given or {})}, **more))
        return world, Residents(world, parks)

    yield make
    for world in worlds:
        world.read(lambda tx: Checker()(tx.db.connection()))


def attachments(world, home):
    found = world.read(
        lambda tx: [x.id for x in tx.all(Lease, Lease.home_id == home, order=Lease.number)]
    )
    return [world.lease(each) for each in found]


def full_card(agents):
    return agents.attach("student1", "large"), agents.attach("student2", "large")


def resize(world, home, **options):
    person, recent = Person(user=world.lease(home).user), world.activity.of(home, world.now)
    world.write(
        lambda tx: attaching.resize(tx, person, tx.need(Lease, home), Options(**options), recent)
    )


def test_a_server_is_free_and_takes_no_place_until_code_uses_the_gpu(campus):
    world, agents = campus()
    homes = [world.start(user, "eighth") for user in STUDENTS]
    agents.wait(HOUR)
    status, [card] = world.status(homes[0]), world.cards()
    assert (status.price, status.charged, status.vram_mib) == (0, 0, 2048)
    assert (status.on_demand.state, status.on_demand.saved) == ("detached", 3.6)
    assert (card.slices, card.leased_mib, agents.gate(homes[0]).state) == (0, 0, "detached")
    grant = world.on_lease(homes[0], starting.grant_of, world.keys)
    assert (grant.on_demand, grant.vram_mib, grant.compute_bp) == (True, 2048, 1250)


def test_only_the_time_attached_is_charged_however_often_it_is_asked_for(campus):
    world, agents = campus()
    home = world.start("student1", "eighth")
    agents.wait(HOUR)
    assert [agents.says(home, wants=True).state for _ in range(3)] == ["attached"] * 3
    agents.uses(home)
    agents.wait(95)
    assert (world.status(home).price, world.cards()[0].leased_mib) == (3.6, 2048)
    assert agents.says(home).state == "attached"
    agents.wait(5)
    assert agents.gate(home).state == "detached"
    agents.wait(HOUR)
    status = world.status(home)
    assert (status.state, status.charged, status.on_demand.attached_s) == ("running", 0.1, 100)
    assert [(x.state, x.charged) for x in attachments(world, home)] == [("ended", 0.1)]
    world.release(home)
    assert world.offer("student1").last_run.charged == 0.1


def test_a_full_card_serves_its_line_in_order_as_soon_as_a_slice_is_unused(campus):
    world, agents = campus()
    first, _ = full_card(agents)
    third, fourth = world.start("student3", "large"), world.start("student4", "large")
    assert "number 1 in the line" in agents.says(third, wants=True).message
    assert "number 2 in the line" in agents.says(fourth, wants=True).message
    assert world.status(fourth).on_demand.position == 2
    assert world.refusal("student5", "small").reason == "nothing_free"
    agents.wait(MINUTE)
    assert agents.says(first).state == "detached"
    assert (agents.gate(third).state, agents.gate(fourth).state) == ("attached", "waiting")
    assert world.status(third).charged == 0


def test_an_interrupted_wait_leaves_the_line_but_a_new_agent_does_not_end_one(campus):
    world, agents = campus()
    full_card(agents)
    home = world.start("student3", "large")
    agents.says(home, wants=True)
    assert agents.says(home, holds=None).state == "waiting"
    assert agents.says(home).state == "detached"
    assert [(x.state, x.charged) for x in attachments(world, home)] == [("ended", 0)]
    assert world.offer("student3").last_run is None


def test_a_place_that_comes_while_the_agent_is_silent_is_not_charged(campus):
    world, agents = campus()
    always_on = world.start("student1", "half")
    agents.attach("student2", "large")
    home = world.start("student3", "large")
    agents.says(home, wants=True)
    world.release(always_on)
    world.wait(HOUR)
    assert (agents.says(home).state, world.status(home).charged) == ("detached", 0)


@pytest.mark.parametrize("restarted", [False, True])
def test_an_outage_is_not_charged_past_the_last_known_use(campus, restarted):
    world, agents = campus()
    home = agents.attach("student1")
    if restarted:
        world.restart()
    world.now += HOUR
    agents.says(home)
    assert world.status(home).charged == (0 if restarted else 0.01)


def test_when_credits_end_the_slice_goes_and_the_server_stays(campus):
    quota = {"weekly": 1, "from": "2025-09-08", "to": "2025-09-28"}
    world, agents = campus({"courses": {"dl101": course(quota=quota)}})
    home = agents.attach("student1")
    agents.wait(900)
    status = world.status(home)
    assert (status.stop, status.on_demand.release.reason) == (None, "credits")
    assert status.on_demand.release.warn and not status.on_demand.release.parks
    agents.wait(110)
    gate = agents.gate(home)
    assert (gate.state, gate.end_in_s, gate.park_after_s) == ("leaving", 0, None)
    assert gate.message == "Your slice was released. Your credits ran out."
    assert world.cards()[0].slices == 1
    gate = agents.says(home, wants=True)
    assert gate.state == "refused" and "You have no credits left" in gate.message
    status = world.status(home)
    assert (status.state, status.charged, world.cards()[0].slices) == ("running", 1, 0)
    world.release(home)
    assert world.lease(world.start("student1", "eighth")).state == "running"


def test_gpu_use_with_no_lease_is_an_overrun(campus):
    world, agents = campus()
    home = world.start("student1", "eighth")
    assert agents.uses(home, vram_mib=100).state == "detached"
    assert "while your server had no slice" in world.status(home).notices[0].message
    agents.wait(MINUTE)
    assert world.lease(home).end_reason == "overrun"


def test_a_process_that_does_not_leave_is_an_overrun(campus):
    world, agents = campus()
    home = agents.attach("student1")
    world.on_lease(home, attaching.give_back, world.activity, True)
    agents.wait(MINUTE)
    assert world.status(home).notices == []
    agents.wait(15)
    agents.wait(MINUTE)
    assert world.lease(home).end_reason == "overrun"


def test_a_stop_ends_the_charge_and_leaves_the_slice_for_the_grace(campus):
    world, agents = campus()
    home = agents.attach("student1")
    agents.wait(100)
    world.change_slice(home, None)
    agents.wait(20)
    assert (agents.gate(home).state, world.cards()[0].slices) == ("attached", 1)
    world.release(home)
    assert [(x.state, x.charged) for x in attachments(world, home)] == [("ended", 0.1)]


@pytest.mark.parametrize(("given", "parks"), [({}, True), (PARKING, None), (PARKING, False)])
def test_nothing_is_parked_unless_it_is_turned_on_and_the_card_passed(campus, given, parks):
    world, agents = campus(given, parks)
    home = agents.attach("student1")
    assert agents.gate(home).park_after_s is world.status(home).on_demand.parks_after_s is None
    assert [x.kind for x in world.cards()[0].alerts] == ["no_parking"] * (parks is False)


def test_nothing_is_ended_while_a_new_agent_has_yet_to_test_parking(campus):
    world, agents = campus(PARKING, parks=None)
    home = agents.attach("student1")
    world.on_lease(home, attaching.give_back, world.activity, True)
    assert (agents.gate(home).end_in_s, agents.gate(home).park_after_s) == (60, None)
    agents.parks = True
    assert agents.gate(home).park_after_s == 0


def test_giving_back_ends_nothing_without_leave(campus):
    world, agents = campus(PARKING, parks=True)
    home = agents.attach("student1")
    agents.uses(home, declines="It has managed memory.")
    with pytest.raises(Refused, match="would be ended"):
        world.on_lease(home, attaching.give_back, world.activity, False)
    assert agents.uses(home).state == "attached"
    world.on_lease(home, attaching.give_back, world.activity, False)
    assert (agents.gate(home).state, agents.gate(home).park_after_s) == ("leaving", 0)


def test_a_change_of_size_does_not_rewrite_what_was_saved(campus):
    world, _ = campus()
    home = world.start("student1", "eighth")
    for profile, saved in (("large", 3.6), ("eighth", 10.8), ("large", 14.4)):
        world.wait(HOUR)
        resize(world, home, profile=profile)
        assert world.status(home).on_demand.saved == saved


def test_the_longest_idle_parks_sooner_for_someone_who_waits(campus):
    world, agents = campus(PARKING, parks=True)
    first, second = full_card(agents)
    agents.uses(first, idle_s=10)
    assert agents.uses(second, idle_s=20).park_after_s == 60
    third = world.start("student3", "large")
    agents.says(third, wants=True)
    assert [agents.gate(x).park_after_s for x in (first, second)] == [60, 5]
    assert agents.uses(second, parked_mib=600).state == "attached"  # NVML still shows its memory.
    assert agents.says(second, parked_mib=600).state == "detached"
    view = world.status(second).on_demand
    assert (view.state, view.parked_mib, agents.gate(third).state) == ("parked", 600, "attached")


def test_an_idle_holder_that_cannot_park_gets_notice_only_while_others_wait(campus):
    autostop = {"idle": "never", "gpu_idle": "5m", "notice": "2m"}
    world, agents = campus({**PARKING, "autostop": autostop}, parks=True)
    first, _ = full_card(agents)
    idle = {"idle_s": 600, "declines": "It has managed memory."}
    agents.uses(first, **idle)
    world.tick()
    assert world.status(first).on_demand.release is None
    third = world.start("student3", "large")
    agents.says(third, wants=True)
    world.tick()
    assert world.status(first).on_demand.release.warn
    agents.uses(first, **{**idle, "idle_s": 0})
    world.tick()
    assert world.status(first).on_demand.release is None
    agents.uses(first, **idle)
    world.tick()
    agents.wait(2 * MINUTE)
    assert (agents.gate(first).state, world.lease(first).state) == ("leaving", "running")
    agents.says(first)
    assert agents.gate(third).state == "attached"


def with_notice(world, homes):
    world.tick()
    return [home for home in homes if world.status(home).on_demand.release]


def test_no_more_idle_holders_get_notice_than_one_waiter_needs(campus):
    world, agents = campus({"autostop": {"gpu_idle": "5m"}}, card_count=2)
    homes = [agents.attach(user, "large") for user in STUDENTS[:4]]
    for index, home in enumerate(homes):
        agents.uses(home, idle_s=600 + index)
    world.refusal("student5", "small", wait=True)
    assert with_notice(world, homes) == homes[-1:]


@pytest.mark.parametrize(("always_on", "stopped"), [("half", True), ("small", False)])
def test_an_idle_server_and_an_idle_kernel_are_not_both_ended_for_one_waiter(
    campus, always_on, stopped
):
    """The server has been idle for longer, so it is the one to go if its place is enough."""
    world, agents = campus({"autostop": {"gpu_idle": "5m"}})
    server, kernel = world.start("student1", always_on), agents.attach("student2", "large")
    if always_on == "small":
        agents.attach("student4")
    agents.wait(10 * MINUTE)
    agents.uses(kernel, idle_s=400)
    agents.says(world.start("student3", "large"), wants=True)
    assert with_notice(world, [kernel]) == ([] if stopped else [kernel])
    assert world.status(server).stop.warn == stopped


def test_new_servers_do_not_pass_one_who_waits_for_a_whole_card(campus):
    world, agents = campus(card_count=2)
    homes = [world.start(user, "eighth") for user in STUDENTS[:3]]
    cards = [agents.card_of(home) for home in homes]
    [alone] = [home for home, card in zip(homes, cards, strict=True) if cards.count(card) == 1]
    world.refusal("instructor", "whole", wait=True)
    assert agents.card_of(world.start("student4", "eighth")) != agents.card_of(alone)
    assert agents.says(alone, wants=True).state == "attached"
    world.release(alone)
    assert world.place("instructor").position == 0


def test_one_who_waits_for_an_always_on_slice_to_end_holds_up_no_attachment(campus):
    world, agents = campus({"autostop": {"gpu_idle": "5m"}})
    world.start("student1", "half")
    small, idle = world.start("student2", "small"), agents.attach("student3")
    agents.uses(idle, idle_s=600)
    large = world.start("student4", "large")
    assert agents.says(large, wants=True).state == "waiting"
    assert with_notice(world, [idle]) == [], "its place would not be enough"
    passing = agents.attach("student5")

    # Now only attachments are in the way, so no more are let in.
    world.release(small)
    assert agents.says(world.start("student6", "eighth"), wants=True).state == "waiting"
    agents.says(idle)
    agents.says(passing)
    assert agents.gate(large).state == "attached"


def test_a_refusal_is_no_longer_shown_once_credits_have_come(campus):
    quota = {"weekly": 1, "from": "2025-09-08", "to": "2025-09-28"}
    world, agents = campus({"courses": {"dl101": course(quota=quota)}})
    world.run("student1", HOUR, "whole")
    home = world.start("student1", "eighth")
    agents.says(home, wants=True)
    assert "credits left" in world.status(home).on_demand.message
    world.go_to("2025-09-15T09:00")
    assert world.status(home).on_demand.message is None


def test_servers_are_spread_by_load_and_slices_keep_away_from_them(campus):
    world, agents = campus(card_count=3)
    large = world.start("student1", "large")
    small = [world.start(user, "eighth") for user in STUDENTS[1:9]]
    cards = [agents.card_of(home) for home in small]
    assert agents.card_of(large) not in cards and sorted(map(cards.count, set(cards))) == [4, 4]
    assert agents.card_of(world.start("student10", "small")) == agents.card_of(large)
    assert world.refusal("student11", "whole").reason == "nothing_free"


def test_a_pool_grows_only_when_its_cards_are_full_of_servers(campus):
    world, _ = campus(CLOUD)
    counts = []
    for user in STUDENTS[:4]:
        world.admit(user, "large")
        world.bring_cards()
        counts.append(len(world.cards()))
    assert counts == [1, 1, 1, 2]
    world.wait(HOUR)
    assert len(world.cards()) == 2


def test_a_pool_grows_for_a_new_server_when_waits_are_long(campus):
    world, agents = campus({**CLOUD, "admission": {}})
    world.admit("instructor", "eighth")
    world.bring_cards()
    full_card(agents)
    agents.says(world.start("student3", "large"), wants=True)
    world.admit("student4", "large")
    assert len(world.cards()) == 1
    agents.wait(MINUTE)
    world.admit("student5", "large")
    assert len(world.cards()) == 2


def test_the_ram_for_parking_is_counted_and_the_line_waits_for_it(campus):
    pools = {"t4": {"vram": "16896MiB", "ram": "5GiB"}}
    world, _ = campus({**PARKING, "pools": pools})
    homes = [world.start(user, "eighth") for user in STUDENTS[:2]]
    assert world.on_lease(homes[0], starting.grant_of, world.keys).parking_mib == 2048
    assert world.refusal("student3", "eighth", wait=True).reason == "waiting"
    world.release(homes[0])
    assert world.place("student3").position == 0
    assert world.status(world.start("student3", "eighth")).on_demand.price == 3.6


@pytest.mark.parametrize(("fleet", "moves"), [("local", True), ("docker", False)])
def test_a_server_that_has_not_begun_moves_to_a_card_with_room(campus, fleet, moves):
    world, agents = campus({"fleet": fleet}, card_count=2)
    homes = [world.start(user, "large") for user in STUDENTS[:6]]
    first = agents.card_of(homes[0])
    *busy, home = [x for x in homes if agents.card_of(x) == first]
    assert agents.says(home, may_move=True).state == "detached"
    for each in busy:
        agents.says(each, wants=True)
    gate = agents.says(home, may_move=True)
    assert (gate.state == "moved", agents.card_of(home) != first) == (moves, moves)
    assert agents.says(home, wants=True).state == ("attached" if moves else "waiting")
    if moves:
        [there] = [card for card in world.cards() if card.id != first]
        assert agents.orders[first][home].gate.card_uuid == there.uuid


def test_a_cordoned_card_still_serves_its_own_servers_and_a_lost_one_stops_them(campus):
    world, agents = campus()
    home = world.start("student1", "eighth")
    world.on_card(agents.card_of(home), lambda tx, card: setattr(card, "cordoned", True))
    assert agents.says(home, wants=True).state == "attached"
    assert world.refusal("student2", "eighth").reason == "nothing_free"
    world.on_card(agents.card_of(home), lambda tx, card: inventory.lose(tx, card, "Gone."))
    assert world.lease(home).end_reason == "card_lost"
    assert [x.state for x in attachments(world, home)] == ["stopping"]


def test_a_change_of_size_applies_at_once_and_can_be_repeated(campus):
    world, agents = campus()
    home = agents.attach("student1")
    agents.wait(100)
    for _ in range(2):
        resize(world, home, profile="large")
    agents.wait(100)
    order = agents.orders[agents.card_of(home)][home]
    assert (order.gate.state, order.vram_mib, order.compute_bp) == ("attached", 8192, 5000)
    assert [x.charged for x in attachments(world, home)] == [0.1, 0.2]


@pytest.mark.parametrize(
    ("had", "wanted", "reason"),
    [
        ("large", "eighth", "too_small"),
        ("eighth", "large", "nothing_free"),
        ("eighth", "small", "needs_restart"),
    ],
)
def test_a_change_of_size_that_cannot_be_made_changes_nothing(campus, had, wanted, reason):
    world, agents = campus()
    world.start("student2", "half")
    home = agents.attach("student1", had)
    if had == "eighth":
        world.start("student3", "small")
    else:
        agents.uses(home, vram_mib=3000)
    with pytest.raises(Refused) as refused:
        resize(world, home, profile=wanted)
    assert (refused.value.reason, world.status(home).profile) == (reason, had)


def test_a_seat_holds_its_slice_throughout_and_displaces_attachments_not_servers(campus):
    students = {"students": ["student1", "student2"]}
    courses = {"dl101": course(**students), "other": course(students=["student3"])}
    world, agents = campus({"courses": courses})
    outsider = agents.attach("student3", "large")
    world.write(
        schedule.create,
        "dl101",
        NewLab(start="now", minutes=60, profile="large"),
        Caller("instructor"),
    )
    world.write(rounds.tick)
    world.write(lab_stops.schedule_stops)
    agents.wait(MINUTE)
    assert (agents.gate(outsider).state, world.lease(outsider).state) == ("leaving", "running")
    agents.says(outsider)
    world.write(rounds.tick)
    seats = [world.start(user) for user in students["students"]]
    assert [world.status(seat).on_demand for seat in seats] == [None, None]
    assert (world.cards()[0].leased_mib, agents.says(outsider, wants=True).state) == (
        16384,
        "waiting",
    )
    assert world.status(outsider).on_demand.estimate_s >= 55 * MINUTE


@pytest.mark.parametrize(
    "given",
    [
        {"profiles": {"a": {"on_demand": True}}},
        {"profiles": {"a": {"on_demand": True, "dedicated": True}}},
        {
            "profiles": {"a": {"on_demand": True, "vram": "1GiB"}},
            "pools": {"mig": {"places": 2, "vram": "5GiB"}},
        },
    ],
)
def test_on_demand_is_refused_where_it_cannot_work(given):
    with pytest.raises(UserError, match="on_demand"):
        settings.load(given)
