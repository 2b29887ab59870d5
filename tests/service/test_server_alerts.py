"""Alerts about servers that the service cannot control."""

from fracspawner.rules.causes import Cause
from fracspawner.service.leases import lifecycle, reconcile, server_alerts
from fracspawner.service.runtime import alerts
from fracspawner.service.runtime.hub import HubServer
from fracspawner.store.tables import Alert
from tests.support.world import MINUTE, STUDENTS


def standing(world):
    """Each alert's message and leases, by its kind, after a check."""
    world.write(server_alerts.check_stops, world.watching_since)
    world.write(server_alerts.check_heartbeats, world.watching_since, world.activity)
    return world.read(
        lambda tx: {a.kind: (a.message, a.lease_ids) for a in tx.all(Alert, alerts.STANDING)}
    )


def test_stops_that_are_not_carried_out_have_one_alert_until_the_last_server_has_gone(make_world):
    world = make_world({"autostop": {"grace": "5m"}})
    leases = [world.start(user) for user in STUDENTS[:7]]
    for lease in leases:
        world.on_lease(lease, lifecycle.stop, Cause.STAFF)
    world.wait(7 * MINUTE)
    assert "stop_overdue" not in standing(world)
    world.wait(1)
    message, listed = standing(world)["stop_overdue"]
    assert ("student5 and 2 more" in message, listed) == (True, sorted(leases))

    world.restart()
    for lease in leases[1:]:
        world.release(lease)
    assert standing(world)["stop_overdue"][1] == leases[:1]
    world.release(leases[0])
    assert standing(world) == {}


def test_a_stop_is_not_overdue_for_the_time_that_the_service_was_down(make_world):
    world = make_world()
    world.on_lease(world.start("student1"), lifecycle.stop, Cause.STAFF)
    world.now += 60 * MINUTE
    world.restart()
    assert standing(world) == {}
    world.wait(10 * MINUTE)
    assert list(standing(world)) == ["stop_overdue"]


def test_a_server_that_does_not_report_has_an_alert_until_it_does_or_ends(make_world):
    world = make_world()
    mute, late, healthy = (world.start(user) for user in STUDENTS[:3])
    world.wait(3 * MINUTE - 1)
    world.beat(healthy)
    assert standing(world) == {}
    world.wait(1)
    assert standing(world)["server_silent"][1] == sorted([mute, late])

    world.restart()
    assert standing(world)["server_silent"][1] == sorted([mute, late])
    world.beat(late)
    assert ": student1. " in standing(world)["server_silent"][0]
    world.release(mute)
    assert standing(world) == {}


def test_the_hubs_activity_keeps_only_a_server_that_does_not_report(make_world):
    world = make_world({"autostop": {"idle": "10m"}})
    mute, open_tab = world.start("student1"), world.start("student2")
    for minute in range(1, 16):
        world.now += MINUTE
        world.beat(open_tab, idle_s=minute * MINUTE)
        for lease in (mute, open_tab):
            world.activity.note_hub_activity(lease, 0, world.now)
        world.tick()
    assert (world.lease(mute).state, world.lease(open_tab).end_reason) == ("running", "idle")
    world.wait(10 * MINUTE)
    assert world.lease(mute).end_reason == "idle"


def test_a_server_from_before_the_install_has_an_alert_and_is_left_running(make_world):
    world = make_world()
    old = HubServer("student1", "", ready=True, pending=None, lease=None)
    starting = HubServer("student2", "", ready=False, pending="spawn", lease=None)
    assert world.write(reconcile.apply, [], reconcile.by_user([old, starting]), world.now) == []
    assert "set up: student1. They" in standing(world)["server_unmanaged"][0]
    world.write(reconcile.apply, [], {}, world.now)
    assert standing(world) == {}
