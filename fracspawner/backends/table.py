"""The backends that there are. Importing this loads none of them, nor any client of theirs."""

from __future__ import annotations

from fracspawner.backends.base import Backend
from fracspawner.settings import Settings

KUBERNETES = Backend(
    name="kubernetes",
    spawners={"KubeSpawner": "spawner:FracKubeSpawner"},
    fleet="fleet:KubernetesFleet",
    elastic=True,
    one_machine=False,
)
LOCAL = Backend(
    name="local",
    spawners={
        "LocalProcessSpawner": "spawner:FracSpawner",
        "SystemdSpawner": "systemd:FracSystemdSpawner",
    },
    fleet="fleet:LocalFleet",
    elastic=False,
    one_machine=True,
)
BACKENDS = {backend.name: backend for backend in (LOCAL, KUBERNETES)}


def backend_of(settings: Settings) -> Backend:
    return BACKENDS[settings.fleet or LOCAL.name]
