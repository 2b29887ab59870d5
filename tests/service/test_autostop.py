"""Auto-stop, and what is billed after an outage."""

from fracspawner.messages.spawner import SpawnerState, Started
from fracspawner.service.runtime.hub import HubServer
from tests.support.world import DAY, HOUR, MINUTE, SETTINGS, STUDENTS, course

LIMITS = {"autostop": {"idle": "30m", "notice": "5m", "max_runtime": "8h", "gpu_idle": "30m"}}


def keep_reporting(world, lease, minutes, **ages):
    """Each age is 0 for something that goes on, or None for something that stopped just now."""
    for minute in range(1, minutes + 1):
        world.now += MINUTE
        beat = {name: minute * MINUTE if age is None else age for name, age in ages.items()}
        status = world.beat(lease, **beat)
        world.tick()
    return status


def test_an_idle_server_is_warned_and_stopped(make_world):
    world = make_world(LIMITS)
    for lease in (world.start("student1"), world.start("student2", "cpu")):
        world.beat(lease)
    world.wait(26 * MINUTE)
    stop = world.status(lease).stop
    assert (stop.reason, stop.warn, stop.can_keep_running) == ("idle", True, True)
    world.now += 4 * MINUTE
    assert {claim.user for claim in world.tick()[0]} == {"student1", "student2"}
    assert "idle" in world.offer("student2").last_run.message


def test_work_runs_on_until_the_limit_on_run_time(make_world):
    world = make_world({"autostop": {"idle": "10m", "max_runtime": "1h"}})
    lease = world.start("student1")
    status = keep_reporting(world, lease, 56, idle_s=0)
    assert (status.state, status.stop.reason, status.stop.warn) == ("running", "max_runtime", True)
    keep_reporting(world, lease, 4, idle_s=0)
    assert (world.lease(lease).end_reason, world.lease(lease).charged) == ("max_runtime", 0.12)


def test_gpu_work_that_the_agent_sees_is_activity(make_world):
    world = make_world(LIMITS)
    lease = world.start("student1")
    for _ in range(4):
        world.now += 20 * MINUTE
        world.report(world.lease(lease).card, slices=[{"lease_id": lease, "gpu_idle_s": 0}])
        world.tick()
    assert world.lease(lease).state == "running"


def test_a_profile_overrides_the_course_which_overrides_the_hub(make_world):
    profiles = {**SETTINGS["profiles"], "half": {"vram": "1/2", "autostop": {"idle": "never"}}}
    terms = course(autostop={"idle": "1h", "notice": "1m"})
    world = make_world({**LIMITS, "profiles": profiles, "courses": {"dl101": terms}})
    starts = (("stranger", "cpu"), ("student1", "small"), ("student2", "half"))
    found = [world.status(world.start(*start)) for start in starts]
    assert [(s.idle_limit_s, s.notice_s) for s in found] == [(1800, 300), (3600, 60), (None, 60)]


def test_an_unused_gpu_is_reclaimed_only_if_someone_waits(make_world):
    world = make_world(LIMITS)
    lease = world.start("student1", "whole")
    status = keep_reporting(world, lease, 40, idle_s=0)
    assert (status.state, [n.kind for n in status.notices]) == ("running", ["gpu_unused"])
    world.refusal("student2", wait=True)
    stop = keep_reporting(world, lease, 2, idle_s=0).stop
    assert stop.warn and "others are waiting" in stop.message
    keep_reporting(world, lease, 4, idle_s=0)
    assert world.lease(lease).end_reason == "idle"


def test_gpu_work_withdraws_the_notice_to_reclaim(make_world):
    world = make_world(LIMITS)
    lease = world.start("student1", "whole")
    world.refusal("student2", wait=True)
    assert keep_reporting(world, lease, 33, idle_s=0).stop.warn
    assert not keep_reporting(world, lease, 10, idle_s=0, gpu_idle_s=0).stop.warn


def test_a_server_can_stop_when_its_job_ends(make_world):
    world = make_world(LIMITS)
    lease = world.start("student1")
    world.on_server(lease, lambda tx, found: setattr(found, "job_end_asked_at", tx.now))
    assert keep_reporting(world, lease, 10, idle_s=0, job_idle_s=0).state == "running"
    keep_reporting(world, lease, 1, idle_s=0, job_idle_s=None)
    assert world.lease(lease).end_reason == "user"


def server(world, lease_id, ready=True, profile="small", user=None, processes=None):
    state = SpawnerState(lease_id=lease_id, profile=profile, processes=processes)
    return HubServer(
        user or world.lease(lease_id).user, "", ready, None if ready else "spawn", state
    )


def test_after_an_outage_each_is_billed_as_far_as_it_was_seen(make_world):
    world = make_world({"autostop": {"idle": "90m"}})
    stayed, went = (world.start(name) for name in STUDENTS[:2])
    world.wait(HOUR)
    world.reconcile_with(server(world, stayed), server(world, went))
    world.now += 3 * HOUR
    world.restart()
    world.reconcile_with(server(world, stayed))
    world.tick()
    assert [(world.lease(e).state, world.lease(e).charged) for e in (stayed, went)] == [
        ("running", 0.48),
        ("ended", 0.12),
    ]


def test_time_beyond_the_credits_is_written_off(make_world):
    world = make_world(
        {"courses": {"dl101": course(quota=[{"amount": 1.2, "until": "2025-09-15"}])}}
    )
    stayed, went = (world.start(name) for name in STUDENTS[:2])
    servers = [server(world, stayed), server(world, went)]
    world.wait(HOUR)
    world.reconcile_with(*servers)
    world.now += 2 * DAY
    world.restart()
    world.reconcile_with(servers[0])
    assert [world.lease(each).charged for each in (stayed, went)] == [1.2, 0.12]
    assert [world.balance(name).remaining for name in STUDENTS[:2]] == [0, 1.08]


def test_processes_that_the_spawner_could_not_report_are_learnt_from_the_hub(make_world):
    world = make_world()
    lease = world.admit("student1")
    world.reconcile_with(server(world, lease, processes=Started(root_pid=4242)))
    assert world.on_server(lease, lambda tx, row: row.processes) == {"root_pid": 4242}


def test_a_start_from_the_line_is_not_ended_while_its_answer_is_on_the_way(make_world):
    world, asked_as = make_world(), "a" * 32
    first = world.start("student1", "whole")
    assert world.refusal("student2", wait=True).reason == "waiting"
    world.release(first)
    world.tick()
    lease = world.admit("student2", lease_id=asked_as)
    assert lease != asked_as
    world.reconcile_with(server(world, asked_as, ready=False, user="student2"))
    assert world.lease(lease).state == "starting"


def test_a_pending_start_is_not_ended_and_is_billed_from_ready(make_world):
    world = make_world()
    lease = world.admit("student1")
    world.wait(HOUR)
    world.reconcile_with(HubServer("student1", "", False, "spawn", None))
    assert world.lease(lease).state == "starting"
    world.reconcile_with(server(world, lease))
    world.wait(HOUR)
    assert world.lease(lease).charged == 0.12


def test_a_free_server_is_adopted_and_a_slice_with_no_lease_is_not(make_world):
    world = make_world()
    free = server(world, "a" * 32, profile="cpu", user="student1")
    forged = server(world, "b" * 32, user="student2")
    assert world.reconcile_with(free, forged) == [forged]
    assert world.lease("a" * 32).state == "running"
