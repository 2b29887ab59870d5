"""What a user is told of a stop is what is known of it, and is about their last run."""

import pytest

from fracspawner.messages.server import StopRequest
from fracspawner.rules.causes import Cause
from fracspawner.service.admission import waiting
from fracspawner.service.api import server
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.leases import lifecycle
from tests.support.world import ADMIN, MINUTE

OWNER = Caller("student1", (), in_person=False)


def test_the_last_run_is_the_slice_from_the_line_and_not_the_cpu_run_before_it(make_world):
    world = make_world({"autostop": {"idle": "10m", "max_runtime": "never", "gpu_idle": "never"}})
    whole = world.start("student2", "whole")
    meanwhile = world.start("student1", "small", wait=True, meanwhile="cpu")
    world.wait(MINUTE)
    for lease in (whole, meanwhile):
        world.release(lease)
    from_line = world.start("student1", "small")
    world.tick()
    world.wait(10 * MINUTE)
    world.release(from_line)
    last = world.offer("student1").last_run
    assert (last.profile, last.reason, last.ran_s, last.charged) == ("small", "idle", 600, 0.02)


@pytest.mark.parametrize(
    ("caller", "by_guest", "told"),
    [
        (OWNER, False, "You stopped your server."),
        (OWNER, True, "Your server stopped. Someone else who has access to it asked for that."),
        (ADMIN, False, "Your server stopped. An admin asked for that."),
        (None, False, "Your server stopped. The request came through the hub."),
    ],
)
def test_a_stop_is_the_users_only_if_they_are_known_to_have_asked(
    make_world, caller, by_guest, told
):
    world = make_world()
    lease = world.start("student1")
    if caller is not None:
        world.write(server.stop_server, caller, lease, StopRequest(by_guest=by_guest))
    world.release(lease)
    last = world.offer("student1").last_run
    assert (last.reason, last.message) == ("user", told)


def test_a_wait_that_ends_is_not_called_a_servers_stop(make_world):
    world = make_world()
    world.start("student3", "whole")
    for user in ("student1", "student2"):
        world.refusal(user, wait=True)
    left, removed = (world.place(user).lease_id for user in ("student1", "student2"))
    world.on_lease(left, waiting.leave)
    world.on_lease(removed, lifecycle.stop, Cause.STAFF)
    assert world.lease(left).end_message == "The place in the line was given up."
    assert world.offer("student1").last_run is None
    assert world.offer("student2").last_run.message == "Staff ended your wait. Nothing was charged."
