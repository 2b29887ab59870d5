"""The engine's images, from the test cluster's layers. Users' images have nothing of ours, and like
CUDA images they ask for every card."""

import os
from concurrent.futures import ThreadPoolExecutor

from fracspawner import simulator
from tests.kubernetes.cluster import images as layers
from tests.support.hub import LIGHT_SERVER

NOTEBOOK = layers.NOTEBOOK
LIGHT = "localhost/light:test"
"""Its server only answers HTTP, and so starts at once."""
BROKEN = "localhost/broken:test"
HUB = "fracspawner-hub:latest"
"""What compose/Dockerfile would build."""


def load(engine):
    fetched = [layers.notebook_layer, layers.hub_layer, layers.python_layer, layers.proxy_layer]
    with ThreadPoolExecutor(3) as pool:
        notebook, hub, python, proxy = pool.map(lambda make: make(), fetched)
    spawner = layers.dockerspawner_layer()
    driver = simulator.create(engine.folder / "driver").folder
    system = layers.system_layer(engine.folder / "system", driver)
    project = layers.project_layer(engine.folder / "project")
    stock = {
        "Env": ["NVIDIA_VISIBLE_DEVICES=all", "HOME=/home/jovyan"],
        "User": "1000",
        "WorkingDir": "/home/jovyan",
        "Entrypoint": ["env", "ENTRYPOINT_RAN=yes"],
    }
    described = {
        NOTEBOOK: ([system, python, notebook], stock | {"Cmd": ["jupyterhub-singleuser"]}),
        LIGHT: ([system, python], stock | {"Cmd": ["python", "-ISc", LIGHT_SERVER.read_text()]}),
        BROKEN: ([system], stock | {"Cmd": ["jupyterhub-singleuser"]}),
        HUB: ([system, python, proxy, hub, spawner, project], {}),
    }
    # In memory: a gigabyte on its way to the disk holds up every database's commits.
    with open(os.memfd_create("images"), "rb") as archive:
        layers.write_archive(f"/proc/self/fd/{archive.fileno()}", described)
        assert not [line for line in engine.client.load_image(archive) if "error" in line]
