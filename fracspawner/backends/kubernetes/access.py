"""The ways in which a pod that requests no GPU is given one card: `kubernetes.card_access`."""

from __future__ import annotations

from dataclasses import dataclass, field

from fracspawner.settings import Pool, Settings
from fracspawner.settings.kubernetes import CardAccess

NO_DEVICES = "void"
_CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"
_DEVICE_LIST = "/var/run/nvidia-container-devices"


@dataclass(frozen=True)
class Access:
    visible_devices: str
    """The value of `NVIDIA_VISIBLE_DEVICES`."""
    runtime_class: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)
    null_mounted_at: str | None = None
    """Where the node's /dev/null is mounted, as a request that only a pod's author can make."""


def to_card(settings: Settings, pool: Pool, uuid: str, container: str) -> Access:
    runtime_class = settings.kubernetes.runtime_class
    match _preset(settings, pool):
        case "default-runtime":
            return Access(uuid)
        case "runtime-class":
            return Access(uuid, runtime_class)
        case "cdi":
            return Access(f"{_CDI_KIND}={uuid}", runtime_class)
        case "nri":
            request = {f"nvidia.cdi.k8s.io/container.{container}": f"{_CDI_KIND}={uuid}"}
            return Access(NO_DEVICES, annotations=request)
        case "volume-mounts":
            return Access(_DEVICE_LIST, null_mounted_at=f"{_DEVICE_LIST}/{uuid}")


def requester_runtime_class(settings: Settings, pool: Pool) -> str | None:
    """The RuntimeClass of a pod that requests the resource itself, such as a holder."""
    return settings.kubernetes.runtime_class if _preset(settings, pool) == "runtime-class" else None


def advice(settings: Settings, pool_id: str) -> str:
    """For a start that did not get its card: the setting that decides how it is given."""
    pool = settings.pools[pool_id]
    if pool.direct:
        name, value = f"pools.{pool_id}.kubernetes.resource", pool.kubernetes.resource
    else:
        owner = f"pools.{pool_id}." if pool.kubernetes.card_access else ""
        name, value = f"{owner}kubernetes.card_access", _preset(settings, pool)
    return f"Nothing was charged. Ask the hub's admin whether {name}: {value} suits this cluster"


def _preset(settings: Settings, pool: Pool) -> CardAccess:
    return pool.kubernetes.card_access or settings.kubernetes.card_access
