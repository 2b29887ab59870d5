"""Programs to run in users' containers, and what the service makes of them."""

from contextlib import contextmanager

from tests.docker import images
from tests.support.hub import wait_for

OPEN_CARD = """
import sys; sys.path.insert(0, "/opt/fracspawner/python")
from fracspawner.agent.driver import Driver
gpu = Driver().open()
print(gpu.device.uuid, gpu.memory()[1] // 2**20)
"""


def card_of(hub, user):
    return next(card for card in hub.cards() if card["id"] == hub.lease(user)["card"])


def overrun_alert(hub, user):
    def found():
        return [each for each in card_of(hub, user)["alerts"] if each["kind"] == "overrun"]

    return wait_for(found, "the agent to find an overrun")[0]


@contextmanager
def process_without_library(engine, user, size_mib):
    """A process that holds VRAM in the cgroup of the user's container, and never meets the agent.

    Every process in that container loads the library, so this one has a file system of its own.
    """
    client = engine.client
    theirs = client.inspect_container(f"jupyter-{user}")
    files = next(each for each in theirs["Mounts"] if each["Destination"] == "/opt/fracspawner")
    code = f"{OPEN_CARD}gpu.allocate({size_mib} * 2**20); import time; time.sleep(600)"
    stray = client.create_container(
        images.LIGHT,
        ["python", "-c", code],
        environment=theirs["Config"]["Env"],
        host_config=client.create_host_config(
            cgroup_parent=f"/docker/{theirs['Id']}",
            binds=[f"{files['Source']}:/opt/fracspawner:ro"],
        ),
    )
    try:
        client.start(stray)
        yield
    finally:
        client.remove_container(stray, force=True)
