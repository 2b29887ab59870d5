"""Where the device is not measured, a quiet program or an open device may be work."""

import pytest

from fracspawner.server import open_devices
from fracspawner.server.activity import Activity
from tests.server.rig import Server, Service
from tests.server.terminal import Terminal
from tests.support.hub import ok


@pytest.mark.parametrize(
    ("target", "counts"),
    [
        *((f"/dev/{name}", True) for name in ("neuron0", "accel/accel0", "vfio/0", "nullarbor")),
        *((f"/dev/{name}", False) for name in ("null", "urandom", "pts/3", "shm/x (deleted)")),
        ("/home/dev/neuron0", False),
        ("socket:[7]", False),
    ],
)
def test_which_open_files_are_devices(tmp_path, target, counts):
    (tmp_path / "7/fd").mkdir(parents=True)
    (tmp_path / "7/fd/3").symlink_to(target)
    assert open_devices.holders([7, 8], tmp_path) == ({7} if counts else set())


def test_an_open_device_is_activity_and_no_job():
    activity = Activity(0)
    activity.saw_program(10)
    activity.saw_open_device(30)
    assert (activity.idle_s(40), activity.job_idle_s(40)) == (10, 30)


def test_a_quiet_program_in_a_terminal_is_work_there_and_only_there(tmp_path):
    # Not the shared server, where anything that an earlier test left running would count.
    with Service() as service, Server(tmp_path, service.environment) as server:
        name = ok(server.request("POST", "api/terminals"))["name"]
        with Terminal(server.socket_url(f"terminals/websocket/{name}"), server.token) as terminal:
            terminal.run("echo st$((1))rted; sleep 600", until="st1rted")
        service.wait_for_beat(lambda beat: beat.job_idle_s > 4, "idleness with no such device")
        service.status = {"device": {"name": "An NPU", "measured": False}}
        service.wait_for_beat(lambda beat: beat.job_idle_s < 2, "the program to count")
        ok(server.request("DELETE", f"api/terminals/{name}"))
        service.wait_for_beat(lambda beat: beat.idle_s > 4, "idleness once it has ended")
