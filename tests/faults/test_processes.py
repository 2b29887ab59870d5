"""Real processes killed, and the database taken away, while servers start, run and stop."""

import errno
import signal
import subprocess
from contextlib import closing, contextmanager

import psutil
import pytest
import requests

from fracspawner import settings
from fracspawner.cli import main
from fracspawner.keys import Keys
from fracspawner.store.database import connect, url_of
from tests.faults.checker import Checker
from tests.support import needs
from tests.support.hub import Hub, StartError, ok, running, wait_for
from tests.support.postgres import Postgres

USERS = STARTING, WORKING, STOPPING = ["student1", "student2", "student3"]
SETTINGS = {
    "pools": {"t4": {"vram": "15GiB", "max_cards": 1}},
    "profiles": {"small": {"vram": "2GiB", "price": 3.6}},
    "autostop": {"grace": "60s"},
    "service": {"reconcile_every": "2s"},
    "courses": {
        "dl101": {"students": [*USERS, "visitor"], "quota": [{"amount": 10, "until": "2999-01-01"}]}
    },
}
# While a file `hold-USER` is there, that user's server neither comes up nor goes down.
CONFIG = """
WRAPPER = '''
hold() { while [ -e "$0" ]; do sleep 0.1; done; }
trap 'hold; exit' TERM
echo $$ > "$0.pid"; hold
"$@" & wait
'''

def wrap(spawner):
    import os
    hold = os.path.abspath(f"hold-{spawner.user.name}")
    if spawner.cmd[0] != "sh":
        spawner.cmd = ["sh", "-c", WRAPPER, hold, *spawner.cmd]

c.Spawner.pre_spawn_hook = wrap
c.Spawner.poll_interval = 1
c.Spawner.http_timeout = 20
"""


def start_hub(folder, database_url=None):
    service = {**SETTINGS["service"], "database_url": database_url}
    return Hub(folder, {**SETTINGS, "service": service}, config=CONFIG, light=True)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with start_hub(tmp_path_factory.mktemp("faults")) as hub:
        yield hub


def process_of(hub, user):
    file = hub.folder / f"hold-{user}.pid"
    return psutil.Process(int(wait_for(lambda: file.exists() and file.read_text().strip())))


def answers(hub, user):
    try:
        return hub.request("GET", f"user/{user}/").status_code == 200
    except requests.ConnectionError:
        return False


def service_status(hub):
    return hub.service("GET", "cards").status_code


@contextmanager
def one_in_each_phase(hub, working_survives=True):
    """Afterwards, running work has gone on, the rest has come to an end, and the books agree."""
    for user in USERS:
        (hub.folder / f"hold-{user}.pid").unlink(missing_ok=True)
    for user in (WORKING, STOPPING):
        hub.start(user, profile="small")
        hub.wait_for_lease(user, "running")
    holds = [hub.folder / f"hold-{user}" for user in (STARTING, STOPPING)]
    for hold in holds:
        hold.touch()
    ok(hub.api("POST", f"users/{STARTING}/server", STARTING, json={"profile": "small"}))
    ok(hub.api("DELETE", f"users/{STOPPING}/server"))
    processes = [process_of(hub, user) for user in USERS]
    hub.wait_for_lease(STARTING, "starting")
    stopped, working = hub.wait_for_lease(STOPPING, "stopping"), hub.lease(WORKING)

    yield processes

    for hold in holds:
        hold.unlink()
    hub.wait_until_ready()
    assert hub.wait_for_lease(STOPPING, "ended")["charged"] == stopped["charged"]
    wait_for(lambda: hub.lease(STARTING)["state"] in ("running", "ended"), "the start to settle")
    if working_survives:
        wait_for(lambda: answers(hub, WORKING))
        assert running(processes[1])
        assert hub.wait_for_lease(WORKING, "running")["id"] == working["id"]
    hub.stop_all()
    wait_for(lambda: [card["slices"] for card in hub.cards()] == [0], "the card to be empty")
    wait_for(lambda: not any(map(running, processes)), "the servers' processes to end", 30)
    check_books(hub)


def check_books(hub):
    for user in USERS:
        account = hub.account(user)
        assert {lease["state"] for lease in account["leases"]} == {"ended"}
        spent = sum(lease["charged"] for lease in account["leases"])
        assert account["balances"]["dl101"]["remaining"] == pytest.approx(10 - spent)
    engine = connect(url_of(settings.load(hub.plan.settings)))
    with engine.connect() as connection:
        Checker()(connection)
    engine.dispose()


def test_the_hub_is_killed(hub):
    with one_in_each_phase(hub):
        hub.restart(signal.SIGKILL)


def test_the_service_is_killed(hub):
    with one_in_each_phase(hub):
        hub.service_process().kill()


def test_an_agent_is_killed(hub):
    def agents():
        return [child for child in hub.service_process().children() if running(child)]

    with one_in_each_phase(hub):
        [agent] = agents()
        agent.kill()
        wait_for(lambda: agents() not in ([], [agent]), "another agent")


def test_servers_are_killed(hub):
    with one_in_each_phase(hub, working_survives=False) as processes:
        for process in processes:
            process.kill()
        for user in USERS:
            hub.wait_for_lease(user, "ended")
        assert hub.lease(STARTING)["charged"] == 0


def test_no_key_is_in_the_log(hub):
    hub.start(WORKING, profile="small")
    lease, keys = hub.lease(WORKING), Keys.load(hub.folder / "state")
    hub.service_process().kill()
    hub.stop(WORKING)
    hub.wait_until_ready()
    secrets = (keys.secret, keys.spawner, keys.card(lease["card"]), keys.lease(lease["id"]))
    assert "the service is unavailable" in hub.log() or "left" in hub.log()
    assert not any(secret in hub.log() for secret in secrets)


def test_the_database_is_taken_away(tmp_path):
    with (
        Postgres() as postgres,
        start_hub(tmp_path, postgres.new_database()) as hub,
        one_in_each_phase(hub),
    ):
        postgres.stop()
        wait_for(lambda: service_status(hub) == 503)
        assert answers(hub, WORKING)
        hub.start("visitor", profile="cpu")
        postgres.start()
        hub.wait_until_ready()
        hub.wait_for_lease("visitor", "running")


@pytest.mark.parametrize("comes_back", ["itself", "as a backup"])
def test_the_database_file_is_taken_away(hub, tmp_path, comes_back):
    state, ours = hub.folder / "state", ["--settings", str(hub.folder / "state/settings.json")]
    with one_in_each_phase(hub):
        assert main(["backup", str(tmp_path / "backup"), *ours]) == 0
        files = [state / f"fracspawner.sqlite{end}" for end in ("", "-wal", "-shm")]
        for file in files:
            file.rename(tmp_path / file.name)
        assert service_status(hub) == 503
        wait_for(lambda: hub.log().count("missing or empty"), "the log to say why")
        killed = hub.service_process()
        killed.kill()
        wait_for(lambda: hub.service_process() not in (None, killed), "another service")
        wait_for(lambda: "cannot reach its database" in hub.service("GET", "cards").text)
        assert answers(hub, WORKING) and not files[0].exists()
        if comes_back == "itself":
            for file in reversed(files):
                (tmp_path / file.name).rename(file)
        else:
            assert main(["restore", str(tmp_path / "backup"), *ours]) == 0


@pytest.fixture
def small_disk(tmp_path):
    needs.root()
    folder = tmp_path / "disk"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(file):
    with closing(file.open("wb", buffering=0)) as stream, pytest.raises(OSError) as raised:
        while True:
            stream.write(bytes(4096))
    assert raised.value.errno == errno.ENOSPC


def test_the_disk_fills_up(tmp_path, small_disk):
    with start_hub(tmp_path / "hub", f"sqlite:///{small_disk}/books") as hub:
        with one_in_each_phase(hub):
            fill(small_disk / "filler")
            edit = {"name": "Renamed"}
            assert hub.service("PATCH", "courses/dl101", json=edit).status_code == 503
            with pytest.raises(StartError, match="cannot be reached"):
                hub.start("visitor", profile="small")
            assert answers(hub, WORKING)
            (small_disk / "filler").unlink()
        assert ok(hub.service("GET", "courses/dl101"))["name"] == "dl101"
