"""A real hub of the release 7532341 is upgraded while a server works, and that server goes on.

The server keeps the old extension and slice library, as a running pod does. Then the card gets the
old agent back, as a running holder has. The tests share the hub, and run in order.
"""

import subprocess

import pytest

from tests.releases import archive
from tests.support.hub import Hub, ok, running, wait_for

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {
        "cpu": {},
        "small": {"vram": "2GiB", "compute": 25, "price": 3.6},
        "whole": {"dedicated": True},
    },
    "admission": {"slices_per_user": 2},
    "autostop": {"grace": "2s"},
    "courses": {"dl101": {"everyone": True, "quota": [{"amount": 10, "until": "2999-01-01"}]}},
}
# `python -m` looks first in its working folder, which the hub, the service and its agents share.
# So while that has a link named `fracspawner`, those that start are of the old release.
CONFIG = """
import pathlib
if (link := pathlib.Path("fracspawner")).exists():
    c.Spawner.environment["PYTHONPATH"] = str(link.resolve().parent)
"""
NOTE_PID = """
import os as _os
open(_os.path.join({folder!r}, str(_os.getpid())), "w").close()
"""
# The tests' hub is the demo's, whose plan has gained fields.
READ_TODAYS_PLAN = """
_init = Plan.__init__
Plan.__init__ = lambda plan, **given: _init(plan, *map(given.get, Plan.__dataclass_fields__))
"""
WORK = """
from fracspawner.agent.driver import Driver
gpu = Driver().open()
gpu.allocate(512 << 20)
while True:
    for _ in range(10):
        gpu.launch(20_000_000)
    gpu.synchronize()
"""


class OldRelease:
    """Unpacked and built. Each process that imports it leaves a note of its pid."""

    def __init__(self, folder):
        self.package, self._pids = archive.unpack(folder) / "fracspawner", folder / "pids"
        subprocess.run(["make", "-sC", folder / "native", "library", "keeper"], check=True)
        self._pids.mkdir()
        with (self.package / "__init__.py").open("a") as file:
            file.write(NOTE_PID.format(folder=str(self._pids)))
        with (self.package / "demo/plan.py").open("a") as file:
            file.write(READ_TODAYS_PLAN)

    def runs_in(self, pid):
        return (self._pids / str(pid)).exists()


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return OldRelease(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def hub(old, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    (folder / "fracspawner").symlink_to(old.package)
    with Hub(folder, SETTINGS, config=CONFIG) as hub:
        assert old.runs_in(hub.process.pid) and old.runs_in(hub.service_process().pid)
        hub.start("student1", profile="small")
        hub.lease_before = hub.wait_for_lease("student1", "running")
        with hub.kernel("student1") as kernel:
            assert old.runs_in(kernel.run("import os; print(os.getppid())"))
            kernel.send(WORK)
            wait_for(lambda: share_of(hub, "student1"), "the work to be measured")
        hub.halt()
        (folder / "fracspawner").unlink()
        hub.boot()
        assert not old.runs_in(hub.process.pid) and not old.runs_in(hub.service_process().pid)
        yield hub


def status(hub, user):
    return ok(hub.service("GET", f"leases/{hub.lease(user)['id']}", user))


def share_of(hub, user):
    """The percent of the card's time that the slice has had, once its library has told an agent."""
    return (status(hub, user)["meter"] or {}).get("received_percent")


def agent_of(hub):
    children = filter(running, hub.service_process().children())
    return next(
        (child for child in children if child.cmdline()[-1:] == ["fracspawner.agent"]), None
    )


def extension(hub, method, route, **options):
    """What the old server's extension answers Lab."""
    path = f"user/student1/api/fracspawner/{route}"
    return ok(hub.request(method, path, "student1", **options))


def test_the_server_keeps_its_lease_and_hears_from_the_service(hub):
    lease = hub.lease("student1")
    assert (lease["id"], lease["state"]) == (hub.lease_before["id"], "running")

    def charged():
        view = extension(hub, "GET", "status")
        return 0 if view["away"] else view["lease"]["charged"]

    wait_for(lambda: charged() > lease["charged"], "a heartbeat to be answered")


def test_the_old_library_is_served_by_todays_agent(hub, old):
    assert not old.runs_in(wait_for(lambda: agent_of(hub)).pid)
    assert 5 < wait_for(lambda: share_of(hub, "student1"), "the meter") < 35
    assert ok(hub.service("GET", "alerts?standing=true")) == []


def test_the_old_extension_asks_for_offers_places_in_line_and_stops(hub):
    [course] = extension(hub, "GET", "offer")["courses"]
    assert {offer["profile"] for offer in course["profiles"]} == set(SETTINGS["profiles"])

    extension(hub, "POST", "line", json={"profile": "whole"})
    assert wait_for(lambda: extension(hub, "GET", "status")["lease"]["line"])["profile"] == "whole"
    extension(hub, "DELETE", "line")
    assert hub.account("student1")["line"] is None

    for method, body in (("POST", {"when": "job_ends"}), ("DELETE", None)):
        extension(hub, method, "stop", json=body)
        told = ok(hub.service("GET", f"leases/{hub.lease_before['id']}"))
        assert told["stop_when_job_ends"] == (method == "POST")


def test_the_old_agent_reports_to_todays_service_and_serves_a_new_slice(hub, old):
    service = hub.service_process()
    (hub.folder / "fracspawner").symlink_to(old.package)
    agent_of(hub).kill()
    wait_for(lambda: (agent := agent_of(hub)) and old.runs_in(agent.pid), "the old agent")
    agent = agent_of(hub)

    hub.start("student2", profile="small")
    with hub.kernel("student2") as kernel:
        assert not old.runs_in(kernel.run("import os; print(os.getppid())"))
        kernel.send(WORK)
        assert 5 < wait_for(lambda: share_of(hub, "student2"), "the meter") < 35
    wait_for(lambda: hub.cards()[0]["used_mib"] > 1024, "both slices' memory to be reported")
    assert (hub.service_process(), agent_of(hub)) == (service, agent)


def test_the_old_server_changes_its_profile(hub):
    extension(hub, "POST", "stop", json={"then": {"profile": "cpu"}})

    def newest():
        lease = hub.lease("student1")
        return lease["profile"], lease["state"]

    wait_for(lambda: newest() == ("cpu", "running"), "the server to start again")
    leases = {lease["id"]: lease for lease in hub.account("student1")["leases"]}
    ended = leases[hub.lease_before["id"]]
    assert (ended["state"], ended["end_reason"]) == ("ended", "user")
    assert ended["charged"] > 0
