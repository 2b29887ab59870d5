"""The ways in which a pod that requests no GPU is given one card: `kubernetes.card_access`."""

from __future__ import annotations

from dataclasses import dataclass, field

from fracspawner.errors import UserError
from fracspawner.messages.spawner import Place
from fracspawner.settings import Pool, Settings

NO_DEVICES = "void"
CLAIM_ENTRY = "fracspawner-card"
"""What a holder and its slices call their resource claim within their own manifests."""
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
    claim: str | None = None
    """The name of the holder's ResourceClaim, which the slice shares."""


def to_card(settings: Settings, place: Place, container: str) -> Access:
    """A holder outlives a change of the settings, so its claim counts whatever they now say."""
    if claim := place.details.get("claim"):
        return Access(NO_DEVICES, claim=claim)
    uuid, runtime_class = str(place.card_uuid), settings.kubernetes.runtime_class
    match settings.card_access_of(settings.pools[place.pool]):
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
        case "dra":
            raise UserError(
                "Its card was taken before card_access became dra, and has no claim to share. "
                f"Ask the hub's admin to delete the pod {place.details['holder']}."
            )


def claim_template(settings: Settings, pool: Pool) -> str | None:
    """What the pool's holders make their claims from, if they take their cards by DRA."""
    if not settings.takes_claims(pool):
        return None
    return pool.kubernetes.claim_template or settings.kubernetes.claim_template


def requester_runtime_class(settings: Settings, pool: Pool) -> str | None:
    """The RuntimeClass of a pod that requests the resource itself, such as a holder."""
    named = settings.card_access_of(pool) == "runtime-class"
    return settings.kubernetes.runtime_class if named else None


def advice(settings: Settings, pool_id: str) -> str:
    """For a start that did not get its card: the setting that decides how it is given."""
    pool = settings.pools[pool_id]
    if pool.direct:
        name, value = f"pools.{pool_id}.kubernetes.resource", pool.kubernetes.resource
    else:
        owner = f"pools.{pool_id}." if pool.kubernetes.card_access else ""
        name, value = f"{owner}kubernetes.card_access", settings.card_access_of(pool)
    return f"Nothing was charged. Ask the hub's admin whether {name}: {value} suits this cluster"
