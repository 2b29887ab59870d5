"""A hub on the engine's machine, whose admin gave every container every card before slices."""

import json
import os
import signal
import stat
from contextlib import contextmanager

import pytest
import requests

from fracspawner.demo import proxy
from tests.docker import images
from tests.docker.engine import GATEWAY
from tests.docker.probes import OPEN_CARD, card_of, overrun_alert, process_without_library
from tests.kubernetes.cluster.images import DRIVER_FOLDER
from tests.support import parking
from tests.support.hub import TOOLS, Hub, StartError, ok, use_cached_proxy, wait_for

MIB = 2**20
COURSE_IMAGE, PICKED_IMAGE = "localhost/course:test", "localhost/picked:test"
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 2}},
    "profiles": {
        "cpu": {},
        "small": {"vram": "2GiB", "compute": 25},
        "demand": {"vram": "2GiB", "ram": "1GiB", "on_demand": True},
        "stock": {"vram": "2GiB", "cpu": 1.5, "ram": "1GiB", "image": images.NOTEBOOK},
        "light": {"vram": "2GiB", "image": images.LIGHT},
        "absent": {"vram": "2GiB", "image": "localhost/absent:test"},
        "broken": {"vram": "2GiB", "image": images.BROKEN},
    },
    "autostop": {"grace": "90s"},
    "parking": {"enabled": True, "after": "2s"},
    "courses": {
        "dl101": {"everyone": True},
        "lab101": {
            "students": ["seat1", "seat2"],
            "image": COURSE_IMAGE,
            "budget": 10,
            "environment": {"TERM_NAME": "autumn"},
            "datasets": {"digits": "shared/digits"},
        },
    },
}
CONFIG = """
import os
from docker.types import DeviceRequest
from dockerspawner import SystemUserSpawner

os.umask(0o077)
os.environ["DOCKER_HOST"] = {url!r}
del plan.settings["service"]["host"], c.Spawner["cmd"], c.Spawner["environment"]
c.JupyterHub.hub_ip = {gateway!r}
c.JupyterHub.spawner_class = "docker"
c.Spawner.default_url = "/lab"
c.DockerSpawner.image = {light!r}
c.DockerSpawner.allowed_images = [{light!r}, {picked!r}]
c.DockerSpawner.pull_policy = "never"
"""
EVERY_CARD = """
async def host_config(spawner):
    every_card = DeviceRequest(count=-1, capabilities=[["gpu"]])
    return {"device_requests": [every_card], "mem_limit": "4g", "pids_limit": 500}

c.DockerSpawner.extra_host_config = host_config
c.DockerSpawner.volumes = {"home-{username}": "/home/jovyan"}
"""
SYSTEM_USERS = """
class Campus(SystemUserSpawner):
    def _user_id_default(self):
        return 54321

    def _group_id_default(self):
        return 54321

    async def start(self):
        self.image = "localhost/absent:test"
        return await super().start()

    def _docker(self, method, *arguments, **options):
        if method == "kill" and os.path.exists("engine-away"):
            raise ConnectionError("the engine is restarting")
        return super()._docker(method, *arguments, **options)

c.JupyterHub.spawner_class = Campus
c.Campus.host_homedir_format_string = plan.folder + "/home/{username}"
c.Campus.remove = True
"""
WORK = """
import time
while True:
    for _ in range(10):
        gpu.launch(5_000_000)
    gpu.synchronize()
    time.sleep({rest_s})
"""


@contextmanager
def hub_beside(engine, folder, config):
    use_cached_proxy()
    proxy.command(default_cache=TOOLS)  # The engine's network leads to no registry.
    names = {"light": images.LIGHT, "picked": PICKED_IMAGE}
    config = CONFIG.format(url=engine.url, gateway=GATEWAY, **names) + config
    (folder / "data/digits").mkdir(parents=True)
    (folder / "data/digits").chmod(0o777)
    (folder / "data/digits/labels").write_text("012")
    settings = SETTINGS | {"dataset_locations": {"shared": {"path": str(folder / "data")}}}
    with engine.network.entered(), Hub(folder, settings, config=config) as hub:
        engine.give_out(hub.machine)
        yield hub


@pytest.fixture(scope="class")
def running_hub(engine, tmp_path_factory):
    with hub_beside(engine, tmp_path_factory.mktemp("docker"), EVERY_CARD) as hub:
        yield hub


@pytest.fixture
def hub(running_hub, engine):
    """Every test must leave no container, no lease's folder and no slice."""
    yield running_hub
    print(running_hub.log()[-8000:])
    running_hub.stop_all()
    wait_for(lambda: not sum(card["leased_mib"] for card in running_hub.cards()), "empty cards")
    assert engine.names() == []
    assert list((running_hub.run_dir / "containers").iterdir()) == []


def python(engine, user, code, before=""):
    return engine.shell(f"jupyter-{user}", f"{before} /opt/conda/bin/python -uc '{code}'")


def in_background(engine, user, *command):
    engine.client.exec_start(engine.client.exec_create(f"jupyter-{user}", command), detach=True)


class TestDockerSpawner:
    def test_a_gpu_on_demand_is_attached_parked_and_woken(self, hub, engine):
        hub.start("grace", profile="demand")
        assert card_of(hub, "grace")["slices"] == 0
        limits = engine.client.inspect_container("jupyter-grace")["HostConfig"]
        assert limits["Memory"] == 3072 * MIB, "its RAM, and room to park its slice"
        assert python(engine, "grace", parking.PROGRAM).strip() == parking.INTACT
        wait_for(lambda: parking.was_parked_and_released(hub.account("grace")), "the release")

    def test_a_stock_image_gets_a_slice_both_extensions_and_its_limits(self, hub, engine):
        # The profile's image wins over the one that the user picks.
        hub.start("ada", profile="stock", image=images.LIGHT)
        uuid = card_of(hub, "ada")["uuid"]
        with hub.kernel("ada") as kernel:
            assert kernel.run(OPEN_CARD) == f"{uuid} 2048"
            assert kernel.run("!echo $FRACSPAWNER_SIM_CARDS $ENTRYPOINT_RAN") == f"{uuid} yes"
            kernel.run("gpu.allocate(1500 * 2**20)")
            second = python(engine, "ada", f"{OPEN_CARD}gpu.allocate(2**30)", "env -i")
            assert "CUDA_ERROR_OUT_OF_MEMORY" in second

        def status():
            return ok(hub.request("GET", "user/ada/api/fracspawner/status", "ada"))

        assert wait_for(lambda: status()["lease"], "a heartbeat")["vram_mib"] == 2048
        assert (status()["problems"], status()["memory"]["refusals"]) == ([], 1)
        page = hub.request("GET", "user/ada/lab", "ada").text
        config = json.loads(page.partition('type="application/json">')[2].partition("</script>")[0])
        assert [each for each in config["federated_extensions"] if "fracspawner" in each["name"]]

        files = "memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us pids/pids.max"
        limits = engine.shell("jupyter-ada", f"cd /sys/fs/cgroup; cat {files}")
        assert limits.split() == [str(1024 * MIB), "150000", "500"]
        rows = map(str.split, engine.shell("jupyter-ada", "cat /proc/mounts").splitlines())
        options = {row[1]: row[3].split(",") for row in rows}
        assert "ro" in options["/etc/ld.so.preload"] and "ro" in options["/opt/fracspawner"]
        assert f"size={2048 * 1024}k" in options["/dev/shm"]
        assert stat.S_IMODE((hub.run_dir / "containers").stat().st_mode) == 0o700

    def test_each_lease_has_a_new_container_and_a_cpu_profile_has_no_card(self, hub, engine):
        sees_a_card = f"test -e {DRIVER_FOLDER}/libcuda.so.1 && echo yes || echo no"
        hub.start("bo", profile="small")
        assert engine.shell("jupyter-bo", f"touch ~/kept /tmp/lost; {sees_a_card}") == "yes"
        hub.stop("bo")
        hub.start("bo", profile="cpu")
        assert engine.shell("jupyter-bo", f"ls ~; ls /tmp; {sees_a_card}").split() == ["kept", "no"]
        assert "files outside volumes are lost at each stop" in hub.log()

    def test_the_spawn_page_offers_the_profiles_and_the_admins_images(self, hub, engine):
        with requests.Session() as browser:
            browser.trust_env = False
            browser.get(f"{hub.url}hub/login")
            login = {"username": "al", "password": hub.password, "_xsrf": browser.cookies["_xsrf"]}
            page = browser.post(f"{hub.url}hub/login", login).text
            assert 'value="dl101/small"' in page and f'<option value="{PICKED_IMAGE}"' in page
            engine.client.tag(images.LIGHT, *PICKED_IMAGE.split(":"))
            form = {"frac-choice": "dl101/small", "image": PICKED_IMAGE}
            browser.post(f"{hub.url}hub/spawn", form | {"_xsrf": browser.cookies["_xsrf"]})
        assert hub.wait_for_lease("al", "running")["profile"] == "small"
        assert engine.client.inspect_container("jupyter-al")["Config"]["Image"] == PICKED_IMAGE

    def test_a_container_from_before_slices_is_kept_and_not_started(self, hub, engine):
        old = engine.client.create_container(images.LIGHT, name="jupyter-cy")["Id"]
        hub.start("cy", profile="small")
        hub.stop("cy")
        assert engine.names() == [f"jupyter-cy-before-fracspawner-{old[:12]}"]
        assert engine.client.inspect_container(old)["State"]["Status"] == "created"
        engine.client.remove_container(old)

    @pytest.mark.parametrize(
        ("profile", "told"),
        [("broken", "jupyterhub-singleuser.*No such file"), ("absent", "No such image")],
    )
    def test_a_start_that_fails_says_why_and_is_free(self, hub, profile, told):
        with pytest.raises(StartError, match=told):
            hub.start("di", profile=profile)
        assert hub.wait_for_lease("di", "ended")["charged"] == 0

    def test_a_stop_reaches_a_detached_job_and_holds_up_no_other(self, hub, engine):
        """The job's checkpoint lasts until the neighbour has stopped. The hub has restarted."""
        on_term = "touch saving; until [ -e go ]; do sleep 0.1; done; touch saved; exit"
        job = f"trap '{on_term}' TERM; touch began; while :; do sleep 0.1; done"
        hub.start("ed", profile="small")
        hub.start("flo", profile="small")
        # Its parent exits, so it becomes the first process's child, as a job under nohup does.
        engine.shell("jupyter-ed", f'setsid sh -c "{job}" >/dev/null 2>&1 &')
        wait_for(lambda: "began" in engine.shell("jupyter-ed", "ls"), "the job")
        hub.restart(signal.SIGKILL)
        hub.api("DELETE", "users/ed/server")
        wait_for(lambda: "saving" in engine.shell("jupyter-ed", "ls"), "SIGTERM")
        hub.stop("flo")
        assert hub.lease("ed")["state"] == "stopping"
        engine.shell("jupyter-ed", "touch go")
        assert hub.wait_for_lease("ed", "ended")["end_reason"] == "user"
        hub.wait_until_stopped("ed")
        hub.start("ed", profile="cpu")
        assert "saved" in engine.shell("jupyter-ed", "ls")

    def test_a_stop_reaches_a_job_of_docker_exec(self, hub, engine):
        job = "trap 'sleep 1; touch saved; exit' TERM; touch began; while :; do sleep 0.1; done"
        hub.start("fay", profile="cpu")
        in_background(engine, "fay", "sh", "-c", job)
        wait_for(lambda: "began" in engine.shell("jupyter-fay", "ls"), "the job")
        hub.stop("fay")
        hub.start("fay", profile="cpu")
        assert "saved" in engine.shell("jupyter-fay", "ls")

    def test_the_meter_sees_a_neighbour_in_another_container(self, hub, engine):
        for user, rest_s in (("gus", 0), ("hal", 0.25)):
            hub.start(user, profile="small")
            in_background(engine, user, "python", "-c", OPEN_CARD + WORK.format(rest_s=rest_s))

        def blames_the_neighbour():
            meter = ok(hub.service("GET", f"leases/{hub.lease('hal')['id']}"))["meter"]
            return meter and meter["cause"] == "slices" and meter["level"] != "unknown"

        wait_for(blames_the_neighbour, "the meter")

    def test_the_agent_knows_a_process_without_the_library_by_its_container(self, hub, engine):
        hub.start("ida", profile="small")
        with process_without_library(engine, "ida", 3072):
            assert overrun_alert(hub, "ida")["leases"] == [hub.lease("ida")["id"]]

    def test_a_lab_starts_its_seats_from_the_courses_image_and_stops_them(self, hub, engine):
        engine.client.tag(images.LIGHT, *COURSE_IMAGE.split(":"))
        for user in ("seat1", "seat2"):
            hub.token_of(user)
        new = {"start": "now", "minutes": 30, "profile": "small"}
        booked = ok(hub.service("POST", "courses/lab101/labs", json=new))
        lab = f"courses/lab101/labs/{booked['id']}"

        def states():
            return [seat["state"] for seat in ok(hub.service("GET", f"{lab}/seats"))["seats"]]

        try:
            wait_for(lambda: states() == ["ready"] * 2, "both seats")
            assert engine.names() == ["jupyter-seat1", "jupyter-seat2"]
            seat = engine.client.inspect_container("jupyter-seat1")
            assert seat["Config"]["Image"] == COURSE_IMAGE
            script = "cd $FRACSPAWNER_DATASETS/digits; echo $TERM_NAME $(cat labels); touch new"
            printed = engine.shell("jupyter-seat1", f"exec 2>&1; {script}")
            assert printed.startswith("autumn 012") and "Read-only file system" in printed
        finally:
            ok(hub.service("POST", f"{lab}/end", json={}))
        for user in ("seat1", "seat2"):
            assert hub.wait_for_lease(user, "ended")["end_reason"] == "lab_end"


def test_a_subclass_keeps_its_account_and_home_and_its_stop_outlasts_an_outage(engine, tmp_path):
    with hub_beside(engine, tmp_path, SYSTEM_USERS) as hub:
        hub.home("ivy").mkdir(parents=True)
        os.chown(hub.home("ivy"), 54321, 54321)
        hub.start("ivy", profile="light")
        assert python(engine, "ivy", OPEN_CARD) == f"{card_of(hub, 'ivy')['uuid']} 2048"
        engine.shell("jupyter-ivy", "id -u >account")
        (hub.folder / "engine-away").touch()
        hub.api("DELETE", "users/ivy/server")
        wait_for(lambda: hub.log().count("cannot remove ivy's container") > 1, "a second try")
        assert (hub.lease("ivy")["state"], engine.names()) == ("stopping", ["jupyter-ivy"])
        (hub.folder / "engine-away").unlink()
        hub.wait_until_stopped("ivy")
        assert (hub.home("ivy") / "account").read_text() == "54321\n"
        assert hub.wait_for_lease("ivy", "ended")["end_reason"] == "user"
        assert engine.names() == []
        assert "are lost at each stop" not in hub.log()
