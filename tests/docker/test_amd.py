"""AMD cards in containers of the real engine. The devices are real files that lead nowhere, and the
simulated driver is mounted with AMD's runtime, which an image would have itself."""

import json
import os
import stat
from pathlib import Path

from fracspawner.demo import proxy
from tests.docker import images
from tests.docker.engine import GATEWAY
from tests.docker.probes import card_of
from tests.docker.test_hub_on_host import CONFIG
from tests.support import rocm
from tests.support.hub import TOOLS, Hub, use_cached_proxy, wait_for

JOB = Path(__file__).parents[1] / "amd/hip_job.py"
RENDER_GROUP = 4242
HIP_OUT_OF_MEMORY = 2
SETTINGS = {
    "pools": {"mi210": {"vendor": "amd"}},
    "profiles": {
        "cpu": {},
        "small": {"vram": "2GiB", "compute": 25},
        "two": {"dedicated": True, "cards": 2},
    },
}
EVERY_CARD = f"""
cards = plan.driver_environment["FRACSPAWNER_SYSFS_ROOT"].removesuffix("/root")
c.DockerSpawner.volumes = {{cards: "/cards", {str(JOB)!r}: {{"bind": "/job.py", "mode": "ro"}}}}
c.DockerSpawner.environment = dict(LD_LIBRARY_PATH="/cards", FRACSPAWNER_SYSFS_ROOT="/cards/root")
c.DockerSpawner.extra_host_config = {{"devices": ["/dev/kfd"]}}
"""


def test_each_container_has_its_own_amd_cards_and_compute_units(engine, tmp_path):
    def shell(user, script):
        return engine.shell(f"jupyter-{user}", script)

    def job(user, size_mib):
        return json.loads(shell(user, f"/opt/conda/bin/python /job.py {size_mib} </dev/null"))

    def devices(user):
        return shell(user, "for x in /dev/kfd /dev/dri/*; do test -w $x && echo $x; done").split()

    use_cached_proxy()
    proxy.command(default_cache=TOOLS)  # The engine's network leads to no registry.
    rocm.runtime()
    config = CONFIG.format(url=engine.url, gateway=GATEWAY, light=images.LIGHT, picked=images.LIGHT)
    with engine.network.entered(), Hub(tmp_path, SETTINGS, config=config + EVERY_CARD) as hub:
        dev = hub.machine.folder / "root/dev"
        for path in (dev / "kfd", *dev.glob("dri/*")):
            os.mknod(new := dev / "new", stat.S_IFCHR, os.stat(os.devnull).st_rdev)
            os.chown(new, 0, RENDER_GROUP)
            new.chmod(0o660)
            new.replace(path)
        try:
            for user, profile in {"ada": "small", "grace": "small", "alan": "cpu"}.items():
                hub.start(user, profile=profile)
            index = [card.uuid for card in hub.machine.amd_cards].index(card_of(hub, "ada")["uuid"])
            assert devices("ada") == ["/dev/kfd", f"/dev/dri/renderD{128 + index}"]
            assert devices("alan") == []
            masks = [shell(user, "echo $HSA_CU_MASK") for user in ("ada", "grace")]
            assert masks == ["0:0-25", "0:26-51"]
            seen = job("ada", 3000)
            assert (seen["amd"], seen["mib"], seen["units"]) == (1, 2048, 26)
            assert seen["error"] == HIP_OUT_OF_MEMORY

            shell("grace", "(sleep 600 | /opt/conda/bin/python /job.py 512) >/dev/null 2>&1 &")
            wait_for(lambda: (card_of(hub, "grace")["used_mib"] or 0) >= 512, "the agent to see it")
            hub.stop_all()

            hub.start("ada", profile="two")
            assert devices("ada") == ["/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129"]
            seen = job("ada", 3000)
            assert (seen["amd"], seen["units"], seen["error"]) == (2, 104, 0)
        finally:
            print(hub.log()[-8000:])
            hub.stop_all()
    assert engine.names() == []
