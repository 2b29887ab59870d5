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
    unused_settings=("service.run_dir",),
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
    moves_servers=True,
    unused_settings=(
        *("kubernetes", "pools.*.kubernetes", "pools.*.warm_cards", "pools.*.release_after"),
        *("profiles.*.image", "courses.*.image", "dataset_locations.*.claim"),
    ),
)
DOCKER = Backend(
    name="docker",
    spawners={"DockerSpawner": "spawner:FracDockerSpawner"},
    fleet="fleet:LocalFleet",
    elastic=False,
    one_machine=True,
    unused_settings=(
        *("kubernetes", "dataset_locations.*.claim"),
        *("pools.*.kubernetes", "pools.*.warm_cards", "pools.*.release_after"),
    ),
)
BACKENDS = {backend.name: backend for backend in (LOCAL, KUBERNETES, DOCKER)}
UNWRAPPABLE = {
    "SudoSpawner": "It ignores Spawner.cmd, so its servers would run outside their slices.",
    "BatchSpawnerBase": "Slurm and other batch systems choose the node and the card themselves.",
    "SwarmSpawner": "Swarm chooses the node itself, and the cards are those of the hub's machine.",
    "WrapSpawner": "Name the spawner that it wraps, and move its profiles into `profiles`.",
}
"""Well-known spawner classes that can hold no slice, by name, with what to tell the admin."""


def backend_of(settings: Settings) -> Backend:
    return BACKENDS[settings.fleet or LOCAL.name]
