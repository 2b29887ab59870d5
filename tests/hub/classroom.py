"""One card, two courses, and an admin's own customisations of the hub."""

from tests.support.hub import ok, wait_for

STUDENTS = [f"student{number}" for number in range(1, 10)]
UNLUCKY = ["damaged", "unloads", "crashes", "misspelt", "silent", "mute"]
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 1}},
    "profiles": {
        "cpu": {"name": "CPU only"},
        "small": {"name": "Small", "vram": "2GiB", "compute": 25, "price": 3.6},
        "custom": {
            "vram": {"min": "1GiB", "max": "8GiB"},
            "compute": 25,
            "ram": {"min": "1GiB", "max": "4GiB"},
        },
        "whole": {"name": "Whole card", "vram": "1/1"},
        "research": {"vram": "4GiB"},
    },
    "autostop": {"grace": "3s"},
    "service": {"reconcile_every": "2s"},
    "courses": {
        "dl101": {
            "students": STUDENTS + UNLUCKY,
            "profiles": ["cpu", "small", "custom", "whole"],
            "quota": [{"amount": 10, "until": "2999-01-01"}],
        },
        "group": {"students": ["researcher"]},
    },
}
CONFIG = """
import asyncio, os, sys
from fracspawner.demo.hub import DemoSpawner

LISTENS_ONLY = '''
import os, socket, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["JUPYTERHUB_SERVICE_URL"])
with socket.create_server((url.hostname, url.port)) as listener:
    listener.accept()
    listener.accept()
    open("asked-by-the-hub", "w").close()
    time.sleep(600)
'''

class AdminsSpawner(DemoSpawner):
    async def start(self):
        if self.user.name == "damaged":
            library = self.get_env()["LD_PRELOAD"]
            os.unlink(library)
            open(library, "w").close()
        return await super().start()

    def get_state(self):
        def as_another_request_ends():
            if self.orm_spawner in self.user.db.dirty:
                open(f"rolled-back-{self.user.name}", "w").close()

        asyncio.get_running_loop().call_soon(as_another_request_ends)
        return super().get_state()

def pre_spawn_hook(spawner):
    spawner.environment = {**spawner.environment, "FROM_HOOK": spawner.user.name}
    spawner.cmd = {
        "unloads": ["env", "-u", "LD_PRELOAD", "FRACSPAWNER_LEAVE_SLICE=1", *spawner.cmd],
        "crashes": ["sh", "-c", "exit 3"],
        "misspelt": ["no-such-server"],
        "silent": ["sh", "-c", "sleep 600"],
        "mute": [sys.executable, "-c", LISTENS_ONLY],
    }.get(spawner.user.name, spawner.cmd)

c.JupyterHub.spawner_class = AdminsSpawner
c.JupyterHub.allow_named_servers = True
c.Spawner.consecutive_failure_limit = 3
c.Spawner.pre_spawn_hook = pre_spawn_hook
c.Spawner.post_stop_hook = lambda spawner: open(f"stopped-{spawner.user.name}", "w").close()
"""


def inside(hub, user, server=""):
    """A light server's pid, uid and environment."""
    return ok(hub.request("GET", f"user/{user}/{server}/".replace("//", "/"), user))


def wait_until_nothing_is_held(hub):
    wait_for(lambda: [card["leased_mib"] for card in hub.cards()] == [0], "the card to be empty")
    wait_for(lambda: not any((hub.run_dir / "leases").iterdir()), "the slices' folders to go")
