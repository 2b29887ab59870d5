"""Starts that work, are refused or fail, on both versions of the hub."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from fracspawner.service.runtime.hub import Hub as HubClient
from fracspawner.slice import Slice
from tests.hub.classroom import STUDENTS, inside, wait_until_nothing_is_held
from tests.support.hub import StartError, ok, running, wait_for

REFUSED = [
    ({"profile": "huge"}, "Pick one of cpu, small"),
    ({"profile": "research"}, "Pick another profile"),
    ({"profile": "small", "course": "group"}, "Choose one of yours: dl101"),
    ({"profile": "custom", "vram": "-2GiB"}, "expected a size"),
    ({"profile": "custom", "vram": -2048}, "expected a size"),
    ({"profile": "custom", "vram": float("nan")}, "expected a size"),
    ({"profile": "custom", "vram": 10**400}, "expected a size"),
    ({"profile": "custom", "vram": "900GiB"}, "8 GiB"),
    ({"profile": "small", "vram": "4GiB"}, "2 GiB"),
    ({"profile": {"nested": ["small"]}}, "Correct your options"),
    ({"profile": "100%s {0}" * 200_000}, "Correct your options"),
    (["small"], "JSON object"),
    ("small", "JSON object"),
    ({"user_options": ["small"]}, "object"),
    ({"user_options": {"profile": "huge"}}, "Pick one of cpu, small"),
    ({"profile": "small", "priority": "perhaps"}, "priority"),
    ({"profile": "small", "course": "\ud800\0"}, "Correct your options"),
    ({"profle": "small"}, "did you mean profile?"),
]


def limits_of(hub, user, server=""):
    library = inside(hub, user, server)["env"]["LD_PRELOAD"]
    return Slice.open(library.rpartition("/")[0]).limits


def test_a_slice_is_applied_charged_and_given_back(hub):
    asked = time.time()
    hub.start("student1", profile="small", price=0)
    hub.wait_for_lease("student1", "running")
    ready = time.time()
    seen, limits = inside(hub, "student1"), limits_of(hub, "student1")
    assert (limits.vram_mib, limits.compute_bp) == (2048, 2500)
    assert seen["env"]["CUDA_VISIBLE_DEVICES"] == "0"
    assert seen["env"]["FROM_HOOK"] == "student1"
    assert "FRACSPAWNER_SECRET" not in seen["env"]
    time.sleep(2)
    at_least_s = int(time.time() - ready)
    hub.stop("student1")
    lease = hub.wait_for_lease("student1", "ended")
    assert lease["end_reason"] == "user"
    assert at_least_s <= round(lease["charged"] * 1000) <= time.time() - asked + 1
    assert not psutil.pid_exists(seen["pid"])
    assert (hub.folder / "stopped-student1").exists()
    assert not (hub.folder / "rolled-back-student1").exists()


def test_bad_options_are_refused_free_of_charge_and_the_hub_lives(hub):
    before = hub.account("student2")
    for options, told in REFUSED:
        with pytest.raises(StartError) as refusal:
            hub.start("student2", body=json.dumps(options))
        assert told in str(refusal.value)
        assert len(str(refusal.value)) < 500
    with pytest.raises(StartError, match="did you mean profile"):
        hub.start("student2", body="")  # The last start's options, again.
    after = hub.account("student2")
    assert (after["leases"], after["balances"]) == (before["leases"], before["balances"])
    hub.start("student2", profile="cpu")
    assert running(hub.process)


def test_nothing_of_one_run_reaches_the_next(hub):
    hub.start("student3", profile="custom", vram="3 GB", ram="2Gi")
    assert limits_of(hub, "student3").vram_mib == 3072
    assert inside(hub, "student3")["env"]["MEM_LIMIT"] == str(2 * 2**30)
    hub.stop("student3")
    hub.start("student3", profile="cpu")
    env = inside(hub, "student3")["env"]
    assert "MEM_LIMIT" not in env
    assert (env["CUDA_VISIBLE_DEVICES"], limits_of(hub, "student3").card_uuid) == ("", None)


@pytest.mark.parametrize(
    ("user", "told"),
    [
        ("damaged", "could not be loaded"),
        ("unloads", "runs without the slice library"),
        ("crashes", "exited with status 3"),
        ("misspelt", "cannot run no-such-server"),
    ],
)
def test_a_start_that_fails_says_why_and_is_free(hub, user, told):
    with pytest.raises(StartError, match=told):
        hub.start(user, profile="small")
    lease = hub.wait_for_lease(user, "ended")
    assert (lease["end_reason"], lease["charged"]) == ("start_failed", 0)
    wait_until_nothing_is_held(hub)
    hub.start("student4", profile="cpu")  # Real failures do count, until a start works.


@pytest.mark.parametrize("classroom_hub", ["installed"], indirect=True)  # 5.5 cannot cancel.
@pytest.mark.parametrize("user", ["silent", "mute"])
def test_a_start_that_is_cancelled_leaves_nothing(hub, user):
    ok(hub.api("POST", f"users/{user}/server", user, json={"profile": "small"}))
    keeper = wait_for(lambda: [c for c in hub.process.children() if c.name() == "keeper"])[0]
    if user == "mute":
        wait_for((hub.home(user) / "asked-by-the-hub").exists)

    async def as_the_service_sees_it():
        asking, seen = HubClient(f"{hub.url}hub/api", hub.token), []
        stopping = asyncio.ensure_future(asking.stop(user, ""))
        while servers := await asking.servers_of(user):
            seen += servers
            assert not stopping.done() or stopping.result().status < 300, hub.log()[-3000:]
        await stopping
        return seen

    assert {server.ready for server in asyncio.run(as_the_service_sees_it())} == {False}
    assert hub.wait_for_lease(user, "ended")["charged"] == 0
    assert not running(keeper)


def test_simultaneous_starts_never_take_the_same_place(hub):
    def starts(user, server=""):
        try:
            return bool(hub.start(user, server, profile="small"))
        except StartError:
            return False

    for user in STUDENTS:
        hub.token_of(user)
    with ThreadPoolExecutor(len(STUDENTS)) as pool:
        assert sum(pool.map(starts, ["student1"] * 3, ["", "a", "b"])) == 1
        assert sum(pool.map(starts, STUDENTS[1:])) == 3
    assert [(card["slices"], card["leased_mib"]) for card in hub.cards()] == [(4, 4 * 2048)]


@pytest.mark.parametrize("victim", ["server", "keeper"])
def test_a_server_that_ends_by_itself_frees_its_slice(hub, victim):
    hub.start("student5", profile="small")
    server = psutil.Process(inside(hub, "student5")["pid"])
    (server if victim == "server" else server.parent()).kill()
    hub.wait_for_lease("student5", "ended")
    assert not running(server)


def test_a_servers_token_reaches_the_service_but_not_as_staff_or_spawner(hub):
    hub.start("student6", profile="cpu")
    env = inside(hub, "student6")["env"]
    headers = {"Authorization": f"token {env['JUPYTERHUB_API_TOKEN']}"}
    scopes = ok(hub.api("GET", "user", headers=headers))["scopes"]
    assert not any("staff" in scope for scope in scopes)
    url = env["FRACSPAWNER_SERVICE_URL"]
    ok(hub.http.get(f"{url}users/student6", headers=headers))
    release = f"{url}spawner/leases/{env['FRACSPAWNER_LEASE_ID']}/release"
    assert hub.http.post(release, json={}, headers=headers).status_code in (401, 403)
