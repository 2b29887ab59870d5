"""Turns the finished arguments of docker-py's `create_container` into those of a leased container.

No engine is needed. The admin's arguments are kept, except those that would give the container
another card, other limits than its lease has, or a second start.
"""

from __future__ import annotations

import copy
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fracspawner.backends.datasets import CONTAINER_FOLDER, DATASETS_VARIABLE, Dataset
from fracspawner.backends.docker.folder import AGENTS_DIR, KEEPER_NAME, agent_socket
from fracspawner.container.init import COUNTERS_DIR, ROOT
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.slice.environment import FRAMEWORK_VARIABLES
from fracspawner.slice.folder import PRELOAD_NAME
from fracspawner.units import MIB

Json = dict[str, Any]

LEASE_LABEL = "fracspawner.lease"
SHM_MIB = 2048
"""Docker's own 64 MiB is too little for PyTorch's data loaders."""
_AFTER_GRACE_S = 10
_CPU_PERIOD_US = 100_000
_VISIBLE = "NVIDIA_VISIBLE_DEVICES"


def add_lease(
    given: Json, image: Json, grant: LeaseGrant, folder: Path, datasets: Sequence[Dataset] = ()
) -> Json:
    """`image` is the image's `Config`, and `folder` the lease's folder on the engine's machine."""
    arguments = copy.deepcopy(given)
    host = arguments["host_config"]
    variables = arguments["environment"] = _mapping(arguments.get("environment"))
    inherited = _mapping(image.get("Env")) | variables
    arguments["labels"] = _mapping(arguments.get("labels")) | {LEASE_LABEL: grant.lease_id}

    _bind(host, folder, ROOT)
    config_path = [inherited.get("JUPYTER_CONFIG_PATH"), f"{ROOT}/config"]
    variables["JUPYTER_CONFIG_PATH"] = ":".join(filter(None, config_path))
    for dataset in datasets:
        assert dataset.path is not None
        _bind(host, dataset.path, f"{CONTAINER_FOLDER}/{dataset.name}")
        variables[DATASETS_VARIABLE] = CONTAINER_FOLDER
    _run_under_keeper(arguments, image, grant)
    _limit(host, grant)
    _hide_cards(host, variables)
    if grant.place:
        _add_slice(host, grant, folder)
        variables |= {k: v for k, v in FRAMEWORK_VARIABLES.items() if k not in inherited}
        _give_card(host, variables, str(grant.place.card_uuid))
    return arguments


def _run_under_keeper(arguments: Json, image: Json, grant: LeaseGrant) -> None:
    """Docker signals the first process alone. The keeper passes a stop on to all the others."""
    theirs = arguments.get("entrypoint")
    if theirs is None:
        theirs = image.get("Entrypoint") or []
    keeper = [f"{ROOT}/{KEEPER_NAME}", f"--grace={grant.grace_s}"]
    if grant.place:
        keeper.append(f"--slice={ROOT}/slice")
    words = shlex.split(theirs) if isinstance(theirs, str) else theirs
    arguments["entrypoint"] = [*keeper, "--", *filter(None, words)]
    arguments["stop_signal"] = "SIGTERM"
    arguments["stop_timeout"] = grant.grace_s + _AFTER_GRACE_S
    # Jupyter's images begin with tini, which otherwise warns that it is not the first process.
    arguments["environment"].setdefault("TINI_SUBREAPER", "1")
    # The spawner removes the container, once it has read why a start failed.
    arguments["host_config"]["AutoRemove"] = False
    arguments["host_config"].pop("RestartPolicy", None)


def _limit(host: Json, grant: LeaseGrant) -> None:
    """`extra_host_config` wins over the spawner's limits, but must not win over a lease's."""
    if grant.cpu_milli:
        host.pop("NanoCpus", None)
        period_us = host.setdefault("CpuPeriod", _CPU_PERIOD_US)
        host["CpuQuota"] = grant.cpu_milli * period_us // 1000
    if grant.ram_mib:
        # MemorySwap counts RAM too, so this allows no swap.
        host["Memory"] = host["MemorySwap"] = (grant.ram_mib + grant.parking_mib) * MIB
        host["MemoryReservation"] = min(host.get("MemoryReservation") or 0, host["Memory"])


def _hide_cards(host: Json, variables: Json) -> None:
    """CUDA images ask for every card, and so do most hubs that had GPUs before they had slices."""
    variables[_VISIBLE] = "void"
    requests, devices = host.get("DeviceRequests") or [], host.get("Devices") or []
    host["DeviceRequests"] = [each for each in requests if not _asks_for_cards(each)]
    host["Devices"] = [each for each in devices if not each["PathOnHost"].startswith("/dev/nvidia")]


def _asks_for_cards(request: Json) -> bool:
    if request.get("Driver") == "cdi":
        return any(name.startswith("nvidia.com/") for name in request.get("DeviceIDs") or [])
    return request.get("Driver") in (None, "", "nvidia")


def _give_card(host: Json, variables: Json, uuid: str) -> None:
    capabilities = [["gpu", "compute", "utility"]]
    request = {"Driver": "nvidia", "DeviceIDs": [uuid], "Capabilities": capabilities}
    host["DeviceRequests"].append(request)
    variables |= {_VISIBLE: uuid, "CUDA_VISIBLE_DEVICES": "0"}


def _add_slice(host: Json, grant: LeaseGrant, folder: Path) -> None:
    _bind(host, folder / "slice" / PRELOAD_NAME, f"/etc/{PRELOAD_NAME}")
    host["Tmpfs"] = {**(host.get("Tmpfs") or {}), COUNTERS_DIR: "size=16m,mode=1777"}
    if socket := agent_socket(grant):
        # The folder, since a mounted socket would go dead when its agent starts again.
        _bind(host, socket.parent, AGENTS_DIR)
    host.setdefault("ShmSize", SHM_MIB * MIB)


def _bind(host: Json, source: Path, target: str) -> None:
    """As one of `Mounts`, since for `Binds` the engine makes a missing source an empty folder."""
    mount = {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": True}
    host["Mounts"] = [*(host.get("Mounts") or []), mount]


def _mapping(given: Json | list[str] | None) -> Json:
    """docker-py takes variables and labels as a mapping, or as a list of `NAME=VALUE`."""
    if isinstance(given, dict):
        return given
    return dict(entry.partition("=")[::2] for entry in given or [])
