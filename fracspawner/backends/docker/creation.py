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
from fracspawner.backends.docker.folder import AGENTS_DIR, KEEPER_NAME, agent_socket, has_slice
from fracspawner.backends.limits import cards_of, limits_of, whole_cards
from fracspawner.backends.local import amd_devices
from fracspawner.backends.local.amd_devices import DeviceFile
from fracspawner.container.init import COUNTERS_DIR, ROOT
from fracspawner.gpu.kfd import KFD_DEVICE
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.slice.environment import card_variables, framework_variables, whole_card_variables
from fracspawner.slice.folder import PRELOAD_NAME
from fracspawner.units import MIB

Json = dict[str, Any]

LEASE_LABEL = "fracspawner.lease"
SHM_MIB = 2048
"""Docker's own 64 MiB is too little for PyTorch's data loaders."""
_AFTER_GRACE_S = 10
_CPU_PERIOD_US = 100_000
_VISIBLE = "NVIDIA_VISIBLE_DEVICES"
_AMD_VISIBLE = "AMD_VISIBLE_DEVICES"
"""What AMD's container runtime obeys, where that is installed."""


def add_lease(
    given: Json,
    image: Json,
    grant: LeaseGrant,
    folder: Path,
    datasets: Sequence[Dataset] = (),
    devices: Sequence[DeviceFile] = (),
) -> Json:
    """`image` is the image's `Config`, and `folder` the lease's folder on the engine's machine.
    `devices` are those of its AMD cards."""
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
    if grant.place is None:
        return arguments
    host.setdefault("ShmSize", SHM_MIB * MIB)
    if has_slice(grant):
        _add_slice(host, grant, folder)
        defaults = framework_variables(grant.place.vendor)
        variables |= {k: v for k, v in defaults.items() if k not in inherited}
    if grant.place.vendor == "amd":
        _give_amd_cards(host, variables, grant, devices)
    else:
        _give_nvidia_cards(host, variables, cards_of(grant))
    return arguments


def _run_under_keeper(arguments: Json, image: Json, grant: LeaseGrant) -> None:
    """Docker signals the first process alone. The keeper passes a stop on to all the others."""
    theirs = arguments.get("entrypoint")
    if theirs is None:
        theirs = image.get("Entrypoint") or []
    keeper = [f"{ROOT}/{KEEPER_NAME}", f"--grace={grant.grace_s}"]
    if has_slice(grant):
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
    variables[_VISIBLE] = variables[_AMD_VISIBLE] = "void"
    requests, devices = host.get("DeviceRequests") or [], host.get("Devices") or []
    host["DeviceRequests"] = [each for each in requests if not _asks_for_cards(each)]
    host["Devices"] = [each for each in devices if not _gives_cards(each["PathOnHost"])]


def _gives_cards(device: str) -> bool:
    """Without /dev/kfd, a render node gives only graphics and video."""
    return device.startswith("/dev/nvidia") or device == KFD_DEVICE


def _asks_for_cards(request: Json) -> bool:
    if request.get("Driver") == "cdi":
        return any(
            name.startswith(("nvidia.com/", "amd.com/")) for name in request.get("DeviceIDs") or []
        )
    return request.get("Driver") in (None, "", "nvidia", "amd")


def _give_nvidia_cards(host: Json, variables: Json, uuids: list[str]) -> None:
    capabilities = [["gpu", "compute", "utility"]]
    request = {"Driver": "nvidia", "DeviceIDs": uuids, "Capabilities": capabilities}
    host["DeviceRequests"].append(request)
    numbers = ",".join(map(str, range(len(uuids))))
    variables |= {_VISIBLE: ",".join(uuids), "CUDA_VISIBLE_DEVICES": numbers}


def _give_amd_cards(
    host: Json, variables: Json, grant: LeaseGrant, devices: Sequence[DeviceFile]
) -> None:
    """Beside /dev/kfd any render node is a whole card, so the admin's own are taken out."""
    host["Devices"] = [
        *(each for each in host["Devices"] if not each["PathOnHost"].startswith("/dev/dri")),
        *(
            {"PathOnHost": str(x.on_machine), "PathInContainer": x.path, "CgroupPermissions": "rw"}
            for x in devices
        ),
    ]
    host["GroupAdd"] = list(
        dict.fromkeys([*(host.get("GroupAdd") or []), *amd_devices.groups(devices)])
    )
    uuids = whole_cards(grant)
    variables |= whole_card_variables("amd", uuids) if uuids else card_variables(limits_of(grant))


def _add_slice(host: Json, grant: LeaseGrant, folder: Path) -> None:
    _bind(host, folder / "slice" / PRELOAD_NAME, f"/etc/{PRELOAD_NAME}")
    host["Tmpfs"] = {**(host.get("Tmpfs") or {}), COUNTERS_DIR: "size=16m,mode=1777"}
    if socket := agent_socket(grant):
        # The folder, since a mounted socket would go dead when its agent starts again.
        _bind(host, socket.parent, AGENTS_DIR)


def _bind(host: Json, source: Path, target: str) -> None:
    """As one of `Mounts`, since for `Binds` the engine makes a missing source an empty folder."""
    mount = {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": True}
    host["Mounts"] = [*(host.get("Mounts") or []), mount]


def _mapping(given: Json | list[str] | None) -> Json:
    """docker-py takes variables and labels as a mapping, or as a list of `NAME=VALUE`."""
    if isinstance(given, dict):
        return given
    return dict(entry.partition("=")[::2] for entry in given or [])
