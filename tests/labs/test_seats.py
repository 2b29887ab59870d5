"""During a lab: who gets a server, and when it stops."""

from fracspawner.errors import Refused
from fracspawner.messages.agent import SliceReading
from fracspawner.messages.common import Meter
from fracspawner.messages.spawner import Person
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import changing, starting
from fracspawner.service.cards import inventory
from fracspawner.service.courses import members
from fracspawner.service.labs import rounds, schedule
from fracspawner.service.leases import lifecycle
from tests.labs.classroom import ADMIN, dl101, refusal_of, today
from tests.labs.test_booking import CLUSTER
from tests.support.world import SETTINGS, STUDENTS, at

FOUR = STUDENTS[:4]


def grant(room, user):
    return room.on_lease(room.servers()[user], starting.grant_of, room.keys)


def test_a_lab_from_its_warm_up_to_its_end(make_room, database_url):
    room = make_room(url=database_url)
    lab = room.schedule(staff=["instructor"])
    room.at("09:54:59")
    assert (room.servers(), set(room.states(lab).values())) == ({}, {"booked"})
    room.at("09:55")
    servers = room.servers()
    assert sorted(servers) == ["instructor", *FOUR]
    assert {room.lease(lease).profile for lease in servers.values()} == {"small"}
    assert (room.lab(lab).state, set(room.states(lab).values())) == ("warming", {"ready"})
    room.through("10:05", "12:04:59")
    status = room.status(servers["instructor"])
    assert (status.stop.reason, status.stop.warn, status.lab.id) == ("lab_end", True, lab)
    assert room.servers() == servers
    room.at("12:05")
    ended = {(x.end_reason, x.stopped.timestamp()) for x in map(room.lease, servers.values())}
    assert ended == {("lab_end", at(today("12:05")))}
    assert (room.live_leases(), room.lab(lab).state) == ([], "ended")
    assert set(room.states(lab).values()) == {"ended"}


def test_a_lab_for_now_starts_at_once_and_has_no_warm_up(room):
    lab = room.schedule(start="now", minutes=30)
    room.tick()
    assert sorted(room.servers()) == FOUR
    assert (room.lab(lab).state, room.lab(lab).cost) == ("running", 0.24)


def test_a_section_has_its_own_lab(room):
    room.enrol("student2", ["A"])
    lab = room.schedule(section="A")
    assert (room.offer("student1").next_lab, room.offer("student2").next_lab.id) == (None, lab)
    room.at("10:05")
    assert list(room.servers()) == ["student2"]
    assert room.lease(room.start("student1", "cpu")).profile == "cpu"


def test_a_seat_has_the_courses_image_and_materials_and_the_labs_notebook(make_room):
    room = make_room(dl101=dl101(image="course:1", materials={"repo": "/srv/dl101"}))
    room.schedule(notebook="week1/intro.ipynb")
    room.at("09:55")
    given = grant(room, "student1")
    assert (given.image, given.materials.repo) == ("course:1", "/srv/dl101")
    assert given.notebook == "week1/intro.ipynb"


def test_a_seat_is_never_stopped_for_idleness_credits_a_reset_or_run_time(make_room):
    quota = [{"amount": 0.01, "until": "2025-09-10", "reset": True}]
    autostop = {"idle": "10m", "max_runtime": "30m", "gpu_idle": "10m"}
    room = make_room({"autostop": autostop}, dl101=dl101(quota=quota, budget=1.04))
    room.schedule(start=today("23:00"))
    room.through("22:50", "23:00")
    servers = room.servers()
    for time in ("00:00", "00:30", "00:59"):
        room.go_to(f"2025-09-11T{time}")
    assert room.servers() == servers != {}


def test_a_lab_only_course_gives_slices_in_its_labs_alone(make_room):
    room = make_room(dl101=dl101(lab_only=True))
    room.strangers = {"student1"}
    lab = room.schedule()
    assert room.refusal("student1").reason == "lab_only"
    room.through("09:55", "11:00")
    assert room.states(lab)["student1"] == "absent"
    assert (room.offer("student1").seat.id, room.offer("student1").seat.cost) == (lab, 0.24)
    assert room.lease(room.start("student1", "no-such-profile")).profile == "small"
    room.at("12:05")
    assert room.refusal("student1").reason == "lab_only"


def test_a_new_enrolment_gets_a_seat(make_room):
    room = make_room(dl101=dl101(groups=["dl"]))
    lab = room.schedule()
    room.through("09:55", "11:00")
    room.enrol("student5")
    lease = room.start("student6", "cpu", groups=["dl"])
    room.tick()
    assert room.states(lab)["student5"] == "ready"
    assert room.status(lease).lab.id == lab
    room.at("12:05")
    assert room.live_leases() == []


def test_a_newcomer_with_no_place_still_reaches_their_files(make_room):
    room = make_room(dl101=dl101(8))
    lab = room.schedule()
    room.through("09:55", "11:00")
    room.enrol("student9")
    room.tick()
    assert room.offer("student9").seat is None
    lease = room.start("student9", "cpu")
    room.through("11:10", "11:20")
    assert room.lease(lease).state == "running"
    assert "no place for 1 seat" in room.lab(lab).shortfall
    room.plug_in(2)
    room.through("11:21", "11:22", "11:23")
    assert (room.states(lab)["student9"], room.lab(lab).shortfall) == ("ready", None)


def test_one_who_is_dropped_keeps_only_a_seat_that_has_begun(room):
    lab = room.schedule()
    room.at("09:55")
    room.on_course(members.drop, "student1")
    room.through("10:00", "10:05")
    room.on_course(members.drop, "student2")
    room.at("11:00")
    assert sorted(room.servers()) == FOUR[1:]
    assert (room.paid(user="student1"), room.lab(lab).seats) == (0, 2)
    room.at("12:05")
    assert room.live_leases() == []


def test_a_crashed_server_is_started_again_and_a_stopped_one_is_not(make_room):
    room = make_room(dl101=dl101(8), ml201={"students": ["outsider"]})
    lab = room.schedule()
    room.through("09:55", "11:00")
    assert room.refusal("outsider", wait=True).reason == "waiting"
    servers = room.servers()
    room.release(servers["student1"], "It exited without being asked to.")
    room.release(servers["student2"])
    room.on_lease(servers["student3"], lifecycle.stop, Cause.STAFF)
    room.at("11:01")
    assert [room.states(lab)[user] for user in FOUR] == ["ready", "stopped", "stopped", "ready"]
    assert room.place("outsider").position > 0
    assert room.status(room.start("student2", "cpu")).lab.id == lab
    room.change(lab, schedule.retry, ["student3"])
    assert set(room.states(lab).values()) == {"ready"}
    assert room.paid(kind="seat") == 1.92


def test_a_server_stopped_in_the_warm_up_is_running_at_the_start(room):
    lab = room.schedule()
    room.at("09:55")
    room.release(room.servers()["student1"])
    room.at("10:04")
    assert room.states(lab)["student1"] == "stopped"
    room.at("10:05")
    assert room.states(lab)["student1"] == "ready"


def test_failed_starts_alert_before_the_start_and_can_be_retried(room):
    room.unlucky = {"student1"}
    lab = room.schedule()
    room.through("09:55", "09:56", "09:57", "09:58", "09:59", "10:00")
    seat = room.seats(lab)["student1"]
    assert (seat.state, seat.reason) == ("failed", "The image could not be pulled.")
    assert seat.can_retry
    assert room.asked.count("student1") == 4
    assert room.lab(lab).shortfall.endswith("1 seat failed. The image could not be pulled.")
    room.unlucky = set()
    room.change(lab, schedule.retry, None)
    assert (room.states(lab)["student1"], room.lab(lab).shortfall) == ("ready", None)


def test_cards_are_requested_at_the_warm_up_and_their_delay_alerts(make_room):
    room = make_room(CLUSTER, dl101=dl101(10))
    lab = room.schedule()
    room.at("09:50")
    assert ([card.state for card in room.cards()], room.asked) == (["requested"] * 2, [])
    room.at("10:00")
    assert room.lab(lab).shortfall.endswith("Not ready yet: 10 seats.")
    room.bring_cards(vram_mib=16800)
    room.tick()
    assert (len(room.servers()), room.lab(lab).shortfall) == (9 + 1, None)


def test_each_card_gets_a_server_before_any_gets_two(make_room):
    room = make_room(dl101=dl101(20), card_count=3)
    room.schedule(start="now")
    room.tick()
    assert len({room.lease(room.servers()[user]).card for user in room.asked[:3]}) == 3


def test_seats_move_when_their_card_is_lost_or_drained(make_room):
    room = make_room(card_count=3)
    lab = room.schedule()
    room.through("09:55", "11:00")
    used = [room.seats(lab)["student1"].card]
    room.on_card(used[0], lambda tx, card: inventory.lose(tx, card, "It fell off the bus."))
    room.through("11:01", "11:02")
    used.append(room.seats(lab)["student1"].card)
    room.on_card(used[1], inventory.drain)
    room.through("11:10", "11:11")
    assert set(room.states(lab).values()) == {"ready"}
    assert not {seat.card for seat in room.seats(lab).values()} & set(used)


def test_a_lab_whose_profile_has_gone_alerts_and_locks_nobody_out(room):
    lab = room.schedule()
    room.restart({"profiles": {"cpu": {}}})
    room.at("10:05")
    assert room.lab(lab).shortfall.endswith("The profile small no longer exists.")
    lease = room.start("student1", "cpu")
    room.through("11:00", "12:05")
    assert (room.live_leases(), room.paid(), room.booked()) == ([lease], 0, 0)


def test_a_lab_needs_no_slice(room):
    lab = room.schedule(profile="cpu")
    room.at("09:55")
    assert (set(room.states(lab).values()), room.lab(lab).cost) == ({"ready"}, 0)
    room.at("12:05")
    assert room.live_leases() == []


def test_an_exam_allows_no_burst(make_room):
    profiles = {**SETTINGS["profiles"], "small": {"vram": "2GiB", "burst": True}}
    room = make_room({"profiles": profiles})
    room.schedule(minutes=30)
    room.schedule(start=today("14:00"), exam=True)
    room.at("10:05")
    assert grant(room, "student1").burst
    room.through("13:00", "14:00")
    assert not grant(room, "student1").burst


def test_a_seat_cannot_be_swapped_for_another_profile(room):
    room.schedule()
    room.at("10:05")

    def swap(tx, lease):
        changing.check(tx, Person(user="student1"), {"profile": "half"}, lease.server)

    assert refusal_of(room.on_lease, room.servers()["student1"], swap).reason == "in_lab"


def test_a_start_that_the_lab_asked_for_does_not_outlive_its_cancelling(room):
    lab = room.schedule()
    room.now = at(today("09:55"))
    room.write(rounds.tick)
    start = room.write(rounds.tick).starts[0]
    assert room.write(rounds.begin_asking, start)
    room.on_lab(lab, schedule.cancel)
    assert isinstance(room.spawner_asks(start.user, profile="half"), Refused)
    assert room.spawner_asks(start.user, profile="half").profile == "half"


def test_a_hub_wide_lab_seats_everyone_at_the_named_courses_cost(make_room):
    room = make_room(dl101=dl101(1, quota=[{"amount": 1, "until": "2025-12-01"}]))
    lab = room.schedule(by=ADMIN, hub_wide=True, hub_users=["student1", "visitor1"])
    room.through("09:55", "10:05")
    room.start("visitor2", "cpu")
    room.tick()
    assert room.states(lab) == dict.fromkeys(["student1", "visitor1", "visitor2"], "ready")
    assert room.paid(kind="seat") == room.paid(kind="seat", payer="course") == 0.72
    assert room.on_course(members.students) == ["student1"]
    room.at("12:05")
    assert room.live_leases() == []


def test_a_student_in_two_labs_takes_them_in_turn(make_room):
    room = make_room(dl101=dl101(2), ml201=dl101(0, students=["student2", "student3"]))
    first = room.schedule()
    assert room.preview(course="ml201", start=today("11:00")).clashes == ["student2"]
    second = room.schedule(course="ml201", start=today("11:00"))
    room.through("09:55", "10:50", "11:30")
    assert (room.states(first)["student2"], room.states(second)["student2"]) == (
        "ready",
        "other_lab",
    )
    room.at("12:05")
    assert room.states(second) == {"student2": "ready", "student3": "ready"}


def test_the_live_view_has_each_students_readings(room):
    lab = room.schedule()
    room.at("10:05")
    lease = room.servers()["student1"]
    room.beat(lease, vram_used_mib=100, vram_peak_mib=1900, refusals=2)
    reading = SliceReading(lease_id=lease, vram_mib=900, gpu_percent=11, meter=Meter(level="noisy"))
    room.report(room.lease(lease).card, slices=[reading])
    seat = room.seats(lab)["student1"]
    assert (seat.vram_used_mib, seat.vram_mib, seat.gpu_percent) == (900, 2048, 11)
    assert (seat.refusals, seat.meter.level, seat.charged) == (2, "noisy", 0.24)
    room.at("12:05")
    seat = room.seats(lab)["student1"]
    assert (seat.vram_peak_mib, seat.refusals) == (1900, 2)
