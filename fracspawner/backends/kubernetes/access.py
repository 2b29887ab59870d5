"""The ways in which a pod that requests no GPU is given its cards: `kubernetes.card_access`."""

from __future__ import annotations

from dataclasses import dataclass, field

from fracspawner.errors import UserError
from fracspawner.messages.spawner import Place
from fracspawner.settings import Pool, Settings
from fracspawner.settings.kubernetes_pools import claim_template, has_nvidia_cards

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
    null_mounted_at: tuple[str, ...] = ()
    """Where the node's /dev/null is mounted, as a request that only a pod's author can make."""
    claims: tuple[str, ...] = ()
    """The names of the holders' ResourceClaims, which the slice shares."""


def details_by_card(place: Place) -> dict[str, dict[str, str]]:
    """What the fleet knows of each of the place's cards, by its UUID."""
    others = {str(card.card_uuid): card.details for card in place.other_cards}
    return {str(place.card_uuid): place.details, **others}


def to_card(settings: Settings, place: Place, container: str) -> Access:
    """A holder outlives a change of the settings, so its claim counts whatever they now say."""
    cards = details_by_card(place)
    if claims := tuple(each["claim"] for each in cards.values() if "claim" in each):
        if len(claims) == len(cards):
            return Access(NO_DEVICES, claims=claims)
        raise _no_claim(cards)
    uuids, cdi_names = ",".join(cards), ",".join(f"{_CDI_KIND}={uuid}" for uuid in cards)
    runtime_class = settings.kubernetes.runtime_class
    match settings.card_access_of(settings.pools[place.pool]):
        case "default-runtime":
            return Access(uuids)
        case "runtime-class":
            return Access(uuids, runtime_class)
        case "cdi":
            return Access(cdi_names, runtime_class)
        case "nri":
            request = {f"nvidia.cdi.k8s.io/container.{container}": cdi_names}
            return Access(NO_DEVICES, annotations=request)
        case "volume-mounts":
            paths = tuple(f"{_DEVICE_LIST}/{uuid}" for uuid in cards)
            return Access(_DEVICE_LIST, null_mounted_at=paths)
        case "dra":
            raise _no_claim(cards)


def _no_claim(cards: dict[str, dict[str, str]]) -> UserError:
    holder = next(each["holder"] for each in cards.values() if "claim" not in each)
    return UserError(
        "Its card was taken before card_access became dra, and has no claim to share. "
        f"Ask the hub's admin to delete the pod {holder}."
    )


def claim_entries(cards: int) -> list[str]:
    return [CLAIM_ENTRY, *(f"{CLAIM_ENTRY}-{number}" for number in range(2, cards + 1))]


def requester_runtime_class(settings: Settings, pool: Pool) -> str | None:
    """The RuntimeClass of a pod that requests the resource itself, such as a holder."""
    named = settings.card_access_of(pool) == "runtime-class" and has_nvidia_cards(pool)
    return settings.kubernetes.runtime_class if named else None


def advice(settings: Settings, pool_id: str) -> str:
    """For a start that did not get its card: the setting that decides how it is given."""
    pool = settings.pools[pool_id]
    if pool.direct:
        name, value = f"pools.{pool_id}.kubernetes.resource", pool.kubernetes.resource
    elif pool.vendor == "amd":
        name = f"pools.{pool_id}.kubernetes.claim_template"
        value = str(claim_template(settings, pool))
    else:
        owner = f"pools.{pool_id}." if pool.kubernetes.card_access else ""
        name, value = f"{owner}kubernetes.card_access", settings.card_access_of(pool)
    question = f"whether {name}: {value} suits this cluster"
    if pool.vendor == "amd":
        question += ", and supplemental_gids has the devices' group"
    return f"Nothing was charged. Ask the hub's admin {question}"
