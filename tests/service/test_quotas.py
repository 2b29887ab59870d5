import pytest

from fracspawner.errors import Refused
from fracspawner.service.courses import catalog
from fracspawner.service.reporting import views
from tests.support.world import DAY, HOUR, MINUTE, STUDENTS, at, course


def rows(*given):
    return [
        {"amount": amount, "until": f"2025-{day}", "reset": reset} for amount, day, reset in given
    ]


FIXED = rows((1.2, "09-15", True), (1.2, "09-22", True), (0.6, "09-29", True))
TIERED = rows((1.2, "09-15", False), (2.4, "09-22", False), (3.0, "09-29", True))
LAB_DAYS = rows(
    (1.2, "09-16", True), (0.36, "09-17", True), (1.2, "09-23", True), (0.36, "09-24", True)
)


@pytest.fixture
def with_quota(make_world):
    def make(quota, now="2025-09-10T09:00", **terms):
        return make_world({"courses": {"dl101": course(quota=quota, **terms)}}, now=now)

    return make


def remaining_at(world, *times):
    found = []
    for time in times:
        world.go_to(f"2025-{time}")
        found.append(world.balance("student1").remaining)
    return found


def test_fixed_periods_each_have_their_own_amount(with_quota):
    world = with_quota(FIXED)
    world.run("student1", 4 * HOUR)
    times = ("09-15T23:59:59", "09-16T00:00", "09-23T00:00", "09-29T23:59:59", "09-30T00:00")
    assert remaining_at(world, *times) == [0.72, 1.2, 0.6, 0.6, 0]
    assert world.refusal("student1").reason == "quota_ended"
    assert world.lease(world.start("student1", "cpu")).state == "running"


def test_tiered_amounts_are_running_totals(with_quota):
    world = with_quota(TIERED)
    world.run("student1", 4 * HOUR)
    assert remaining_at(world, "09-15T12:00", "09-16T00:00", "09-23T00:00") == [0.72, 1.92, 2.52]
    late = world.run("student2", 2 * DAY)
    assert (world.lease(late).charged, world.lease(late).end_reason) == (3.0, "credits")


def test_lab_days_have_their_own_credits(with_quota):
    world = with_quota(LAB_DAYS)
    world.run("student1", 11 * HOUR)
    times = ("09-16T12:00", "09-17T00:00", "09-18T00:00", "09-24T00:00", "09-25T00:00")
    assert remaining_at(world, *times) == [0, 0.36, 1.2, 0.36, 0]


@pytest.mark.parametrize("quota", [FIXED, TIERED])
def test_exposure_is_allowance_times_students(with_quota, quota):
    world = with_quota(quota)
    assert world.on_course(views.course_view, "instructor").exposure == 3.0 * len(STUDENTS)
    allowance = world.on_course(lambda tx, c: c.schedule.allowance(at("2025-09-20")))
    assert allowance == 2_400_000


def test_a_server_runs_on_into_the_next_tier(with_quota):
    world = with_quota(TIERED, now="2025-09-15T20:00")
    lease = world.start("student1")
    assert world.lease(lease).paid_until.timestamp() == at("2025-09-16T16:00")
    world.wait(2 * DAY)
    assert (world.lease(lease).charged, world.lease(lease).end_reason) == (2.4, "credits")


def test_a_reset_stops_paid_servers_with_notice(with_quota):
    world = with_quota(FIXED, now="2025-09-15T23:00")
    paid, free = world.start("student1"), world.start("student2", "cpu")
    assert not world.status(paid).stop.warn
    world.wait(56 * MINUTE)
    stop = world.status(paid).stop
    assert (stop.warn, stop.reason, stop.at.timestamp()) == (True, "quota_reset", at("2025-09-16"))
    world.wait(HOUR)
    assert (world.lease(paid).end_reason, world.lease(paid).charged) == ("quota_reset", 0.12)
    assert world.lease(free).state == "running"
    assert world.balance("student1").remaining == 1.2


def test_a_course_may_let_servers_run_through_a_reset(with_quota):
    world = with_quota(FIXED, now="2025-09-15T23:00", run_through_reset=True)
    lease = world.start("student1")
    world.wait(3 * HOUR)
    assert world.lease(lease).state == "running"
    assert world.balance("student1").remaining == 0.96


def test_the_last_row_stops_even_those_that_run_through(with_quota):
    world = with_quota(FIXED, now="2025-09-29T23:00", run_through_reset=True)
    lease = world.start("student1")
    world.wait(3 * HOUR)
    assert world.lease(lease).stopped.timestamp() == at("2025-09-30")


@pytest.mark.parametrize(
    ("zone", "day", "ends"),
    [
        ("America/New_York", "2025-11-01", "2025-11-02T04:00"),
        ("America/New_York", "2025-11-02", "2025-11-03T05:00"),  # a day of 25 hours
        ("Europe/Berlin", "2026-03-29", "2026-03-29T22:00"),  # of 23
        ("America/Santiago", "2026-09-05", "2026-09-06T04:00"),  # the next has no midnight
        ("Asia/Kolkata", "2025-11-02", "2025-11-02T18:30"),
    ],
)
def test_a_day_ends_in_the_courses_time_zone(with_quota, zone, day, ends):
    world = with_quota([{"amount": 100, "until": day, "reset": True}], time_zone=zone)
    world.go_to(at(ends) - 30 * HOUR)
    lease = world.start("student1")
    world.wait(2 * DAY)
    assert (world.lease(lease).stopped.timestamp(), world.lease(lease).charged) == (at(ends), 3.6)


def test_a_clock_that_steps_back_charges_no_second_twice(with_quota):
    world = with_quota(FIXED)
    lease = world.start("student1")
    world.wait(HOUR)
    world.on_course(catalog.edit, {"name": "Settled"})
    world.wait(-30 * MINUTE)
    assert world.lease(lease).charged == 0.12
    world.wait(90 * MINUTE)
    world.release(lease)
    assert world.lease(lease).charged == 0.24


def test_a_stop_before_the_start_by_the_clock_costs_nothing(with_quota):
    world = with_quota(FIXED)
    lease = world.run("student1", -HOUR)
    assert (world.lease(lease).charged, world.balance("student1").remaining) == (0, 1.2)


def test_staff_have_no_quota(with_quota):
    world = with_quota(FIXED, budget=5)
    assert world.lease(world.run("instructor", 20 * HOUR)).charged == 2.4


def test_lowering_an_amount_below_what_was_spent_leaves_zero(with_quota):
    world = with_quota(FIXED)
    lease = world.start("student1")
    world.wait(5 * HOUR)
    world.on_course(catalog.edit, {"quota": rows((0.1, "09-15", True)) + FIXED[1:]})
    world.wait(1)
    assert (world.lease(lease).end_reason, world.lease(lease).charged) == ("credits", 0.6)
    assert world.balance("student1").remaining == world.statement("student1").balance == 0
    assert [line.balance for line in world.statement("student1").lines] == [1.2, 0.6, 0]


def test_raising_an_amount_extends_a_running_lease(with_quota):
    world = with_quota(FIXED)
    lease = world.start("student1")
    world.wait(5 * HOUR)
    world.on_course(catalog.edit, {"quota": rows((2.4, "09-15", True)) + FIXED[1:]})
    assert world.lease(lease).paid_until.timestamp() == at("2025-09-11T05:00")


@pytest.mark.parametrize(
    ("quota", "says"),
    [
        (FIXED[:1] + rows((1.2, "09-17", True)) + FIXED[2:], "2025-09-17 is in the past"),
        (FIXED[:1] + rows((1.2, "09-30", True)) + FIXED[2:], "end dates must rise"),
        (FIXED[1:], "2025-09-15 is history"),
        (rows((1.2, "09-15", False)) + FIXED[1:], "2025-09-15 is history"),
        (FIXED[:1] + rows((-1, "09-22", True)), "amount"),
    ],
)
def test_bad_edits_are_refused(with_quota, quota, says):
    world = with_quota(FIXED, now="2025-09-18T09:00")
    with pytest.raises(Refused, match=says):
        world.on_course(catalog.edit, {"quota": quota})
    assert world.balance("student1").remaining == 1.2


@pytest.mark.parametrize(("carry_over", "left"), [(False, 1), (True, 2.88)])
def test_so_much_a_week(with_quota, carry_over, left):
    weekly = {"weekly": 1, "from": "2025-09-08", "to": "2025-10-05", "carry_over": carry_over}
    world = with_quota(weekly)
    world.run("student1", HOUR)
    assert remaining_at(world, "09-14T23:59:59", "09-22T00:00", "10-06T00:00") == [0.88, left, 0]


def test_a_start_needs_credits_for_the_least_run_time(with_quota):
    world = with_quota(FIXED)
    world.run("student1", 10 * HOUR - 4 * MINUTE)
    refusal = world.refusal("student1")
    assert refusal.reason == "no_credits" and "your files" in refusal.message
    assert world.lease(world.start("student1", "cpu")).price == 0


def test_a_first_quota_may_have_begun_but_not_be_over(with_quota):
    world = with_quota([], now="2025-09-18T09:00")
    with pytest.raises(Refused, match="2024-12-15 is in the past"):
        world.on_course(catalog.edit, {"quota": [{"amount": 1, "until": "2024-12-15"}]})
    world.on_course(catalog.edit, {"quota": FIXED})
    assert world.balance("student1").remaining == 1.2


def test_the_free_time_after_a_stop_is_bounded(with_quota):
    with pytest.raises(Refused, match="grace: got '100h'; expected at most 900s"):
        with_quota(FIXED).on_course(catalog.edit, {"autostop": {"grace": "100h"}})
