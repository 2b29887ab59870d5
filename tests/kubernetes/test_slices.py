"""Two users' pods on one card, from an image that has nothing of ours."""

import base64
import json

import pytest

from tests.agent.settling import settle
from tests.kubernetes import install
from tests.kubernetes.cluster.images import DRIVER_FOLDER
from tests.kubernetes.cluster.tools import until
from tests.support import parking

HALF, QUARTER = "student1", "student2"
SEES_A_CARD = f"test -e {DRIVER_FOLDER}/libcuda.so.1 && echo yes || echo no"


@pytest.fixture(scope="module")
def scratch(cluster):
    return install.add_claim(cluster, "scratch", "a")


@pytest.fixture(scope="module", autouse=True)
def progress(hub, scratch):
    hub.stop_all()
    hub.ask_to_start(HALF, "half", "customised")
    hub.ask_to_start(QUARTER, "quarter")
    lines = hub.wait_for_server(HALF)
    hub.wait_for_server(QUARTER)
    yield lines
    hub.stop_all()


def test_both_have_the_card_that_the_kubelet_gave_their_holder(hub, progress):
    assert "Your slice is ready: 2 GiB of a Tesla T4 (simulated)." in progress
    assert "Started container notebook" in progress
    assert "Startup probe failed: dial" not in progress
    holder = hub.holder_of(HALF)["metadata"]["name"]
    assert hub.holder_of(QUARTER)["metadata"]["name"] == holder
    given = hub.control.kubectl("exec", holder, "--", "sh", "-c", "echo $NVIDIA_VISIBLE_DEVICES")
    for user in (HALF, QUARTER):
        with hub.program(user) as program:
            assert program.ask("card") == {"uuid": given.strip(), "total_mib": 2048}


def test_a_stock_image_gains_both_extensions_under_any_user_id(hub):
    assert hub.shell(HALF, "id -u") == "54321\n"
    lease = until("a heartbeat", lambda: hub.status(HALF)["lease"])
    assert (lease["vram_mib"], lease["compute_percent"], lease["card"]["simulated"]) == (
        2048,
        50,
        True,
    )
    assert hub.status(HALF)["problems"] == []
    page = hub.call("GET", f"user/{HALF}/lab", HALF).text
    config = json.loads(page.partition('type="application/json">')[2].partition("</script>")[0])
    (ours,) = (each for each in config["federated_extensions"] if "fracspawner" in each["name"])
    assert hub.call("GET", f"user/{HALF}/lab/extensions/{ours['name']}/{ours['load']}", HALF).ok


def test_a_notebook_is_limited_and_its_memory_is_shown(hub):
    with hub.kernel(HALF) as kernel:
        code = """
            from fracspawner.agent.driver import Driver
            gpu = Driver().open()
            gpu.allocate(300 * 2**20)
            print(gpu.memory()[1] // 2**20)
        """
        assert kernel.run(code) == "2048"
        assert hub.status(HALF)["memory"]["used_mib"] >= 300
        assert "fracspawner" in kernel.run("!fracspawner --help")
        kernel.run("gpu.close()")
    for each in hub.json("GET", f"user/{HALF}/api/kernels", HALF):
        hub.json("DELETE", f"user/{HALF}/api/kernels/{each['id']}", HALF)


def test_the_library_and_its_limits_are_on_read_only_mounts(hub):
    rows = [line.split() for line in hub.shell(HALF, "cat /proc/mounts").splitlines()]
    options = {row[1]: row[3].split(",") for row in rows}
    assert "ro" in options["/etc/ld.so.preload"]
    assert "ro" in options["/opt/fracspawner"]
    assert f"size={512 * 1024}k" in options["/dev/shm"]
    assert "rw" in options["/scratch"], "the admin's own volume"


def test_a_side_container_and_a_cpu_profile_see_no_card(hub, cluster):
    """The CPU profile's server also has its course's variable and dataset."""
    digits = install.add_claim(cluster, "datasets", "a") / "digits"
    digits.mkdir(exist_ok=True)
    digits.chmod(0o777)
    (digits / "labels").write_text("012")
    added = {"environment": {"NOTE": "$(JUPYTERHUB_USER)"}, "datasets": {"digits": "shared/digits"}}
    hub.service("PATCH", "courses/dl101", json=added)
    try:
        hub.start("student3", "cpu")
    finally:
        hub.service("PATCH", "courses/dl101", json=dict.fromkeys(added))
    script = 'cd $FRACSPAWNER_DATASETS/digits; echo "$NOTE" $(cat labels); touch new 2>&1 || true'
    printed = hub.shell("student3", script)
    assert printed.startswith("$(JUPYTERHUB_USER) 012") and "Read-only file system" in printed
    assert hub.shell(HALF, SEES_A_CARD) == "yes\n"
    assert hub.shell(HALF, SEES_A_CARD, container="side") == "no\n"
    assert hub.shell("student3", SEES_A_CARD) == "no\n"


def test_a_pod_runs_out_of_memory_at_its_ceiling_and_its_neighbour_carries_on(hub):
    with hub.program(HALF) as greedy, hub.program(QUARTER) as neighbour:
        assert neighbour.ask("allocate", 500) == {"error": None}
        assert greedy.ask("allocate", 1800) == {"error": None}
        assert greedy.ask("allocate", 300) == {"error": "CUDA_ERROR_OUT_OF_MEMORY"}
        assert neighbour.ask("allocate", 1300) == {"error": None}
        assert neighbour.ask("work", 0.2)["percent"] > 0
        assert hub.status(HALF)["memory"]["refusals"] == 1
        card = hub.lease(HALF)["card"]

        def used_mib():
            return next(each["used_mib"] for each in hub.cards() if each["id"] == card)

        until("the agent to see both", lambda: (used_mib() or 0) >= 3600)


def test_the_meter_sees_a_neighbour_in_another_pod(hub):
    """A job that stays under its own cap is slowed by the neighbour's turns alone."""
    with hub.program(HALF) as busy, hub.program(QUARTER) as light:

        def blames_the_neighbour():
            busy.send("work", 4)
            light.ask("work", 4, 0.25)
            busy.answer()
            meter = hub.service("GET", f"leases/{hub.lease(QUARTER)['id']}", QUARTER)["meter"]
            print("meter:", meter)
            return meter and meter["cause"] == "slices" and meter["level"] != "unknown"

        until("the meter", blames_the_neighbour, 90)


def test_compute_shares_hold_between_pods(hub):
    with hub.program(HALF) as half, hub.program(QUARTER) as quarter:

        def shares():
            for program in (half, quarter):
                program.send("work", 5)
            measured = half.answer()["percent"], quarter.answer()["percent"]
            print("percent of the card:", measured)
            return measured

        settle(shares, lambda measured: measured == pytest.approx((50, 25), rel=0.1))

    def cause_in_lab():
        return (hub.status(HALF)["lease"]["meter"] or {}).get("cause")

    until("the meter to name the cap", lambda: cause_in_lab() == "cap")


def test_a_gpu_on_demand_is_attached_parked_and_woken(hub):
    user = "student9"
    hub.start(user, "demand")
    resources = hub.pod_of(user)["spec"]["containers"][0]["resources"]
    with_parking = {str(2304 * 2**20), "2304Mi"}
    assert {resources["requests"]["memory"], resources["limits"]["memory"]} <= with_parking
    assert hub.shell(user, f"python3 -c '{parking.PROGRAM}'").strip() == parking.INTACT
    until(
        "the release", lambda: parking.was_parked_and_released(hub.service("GET", f"users/{user}"))
    )
    hub.stop(user)


def test_the_service_takes_a_cards_reports_with_that_cards_key_alone(hub):
    path = f"services/fracspawner/api/cards/{hub.lease(HALF)['card']}/report"
    holder = hub.holder_of(HALF)
    secret = hub.control.get(f"secrets/{holder['metadata']['name']}")
    cards_key = base64.b64decode(secret["data"]["key"]).decode()
    leases_key = hub.shell(HALF, "cat /opt/fracspawner/slice/agent.key")
    manifests = json.dumps([holder, hub.pod_of(HALF)])
    assert cards_key not in manifests and leases_key not in manifests
    servers_token = hub.shell(HALF, "echo -n $JUPYTERHUB_API_TOKEN")
    answers = [
        hub.control.network.request(
            "POST", f"{hub.url}/{path}", headers={"Authorization": credential}, json={}
        ).status_code
        for credential in (f"key {leases_key}", f"token {servers_token}", f"key {cards_key}")
    ]
    assert answers == [401, 401, 200]


def test_a_detached_job_has_time_for_a_checkpoint(hub, scratch):
    on_term = "sleep 3; echo saved >/scratch/checkpoint; exit"
    job = f"trap '{on_term}' TERM; touch /scratch/began; while :; do sleep 0.1; done"
    hub.shell(HALF, f'setsid sh -c "{job}" >/dev/null 2>&1 &')
    until("the job", (scratch / "began").exists)
    hub.stop(HALF)
    assert (scratch / "checkpoint").read_text() == "saved\n"
    lease = hub.ended_lease(HALF)
    assert lease["end_reason"] == "user"
    assert lease["charged"] > 0
