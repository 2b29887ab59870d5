"""What a pool's settings mean on a cluster, and which of them cannot work there."""

from __future__ import annotations

from collections.abc import Iterator

from fracspawner.settings.hub import Settings
from fracspawner.settings.kubernetes import NVIDIA_RESOURCES
from fracspawner.settings.resources import Pool

_OTHER_MAKERS = ("amd.com/", "aws.amazon.com/neuron", "habana.ai/", "huawei.com/", "google.com/tpu")
"""Resources that are known not to be NVIDIA's cards. Those go by many names besides their own."""


def claim_template(settings: Settings, pool: Pool) -> str | None:
    """What the pool's holders make their claims from, if they take their cards by DRA."""
    if not settings.takes_claims(pool):
        return None
    return pool.kubernetes.claim_template or settings.kubernetes.claim_template


def has_nvidia_cards(pool: Pool) -> bool:
    """`vendor` is nvidia by default, so it says nothing of a pool of NPUs."""
    if pool.direct and pool.vram_mib is None:
        return pool.kubernetes.resource.startswith(NVIDIA_RESOURCES)
    return pool.vendor == "nvidia"


def usual_taints(pool: Pool) -> list[str]:
    """The keys of the taints that such nodes usually have, which are their resources' names."""
    if has_nvidia_cards(pool):
        return ["nvidia.com/gpu"]
    keys = ["amd.com/gpu"] if pool.vendor == "amd" else []
    return list(dict.fromkeys([*keys, pool.kubernetes.resource] if pool.direct else keys))


def pool_problems(settings: Settings, key: str) -> Iterator[str]:
    """For the hub as it starts, and for `validate`. Each begins with its setting's path."""
    pool = settings.pools[key]
    found = _of_places(pool) if pool.direct else _of_holders(settings, pool)
    yield from (f"pools.{key}.{problem}" for problem in found)
    for name, profile in settings.profiles.items():
        sized = profile.dedicated or profile.vram is not None
        if sized and not pool.measured and key in settings.pools_of(profile):
            yield (
                f"profiles.{name}.{'dedicated' if profile.dedicated else 'vram'}: expected no such "
                f"key, since the pool {key} has places and no vram, and gives out whole devices"
            )


def _of_holders(settings: Settings, pool: Pool) -> Iterator[str]:
    if pool.vram_mib is None:
        yield (
            "vram: this key is required on Kubernetes, such as 15GiB, since cards are planned "
            "before they are seen"
        )
    if pool.kubernetes.count != 1:
        yield (
            f"kubernetes.count: got {pool.kubernetes.count}; expected 1, since a holder takes one "
            "card. Give the pool `places`, or a dedicated profile `cards`"
        )
    if pool.vendor != "amd":
        return
    template = claim_template(settings, pool)
    if not settings.takes_claims(pool):
        yield (
            f"kubernetes.card_access: got {settings.card_access_of(pool)}; expected dra, since "
            "only a resource claim lets several pods have one AMD card. With AMD's device plugin, "
            "give the pool `places`"
        )
    for key, other in settings.pools.items():
        if other.vendor != pool.vendor and template and claim_template(settings, other) == template:
            yield (
                f"kubernetes.claim_template: got {template}, as the pool {key} has; expected "
                "another, since a template asks for one vendor's cards"
            )


def _of_places(pool: Pool) -> Iterator[str]:
    given = pool.kubernetes
    if pool.vendor == "amd" and given.resource.startswith(NVIDIA_RESOURCES):
        yield f"kubernetes.resource: got {given.resource}; expected AMD's, such as amd.com/gpu"
    elif pool.vram_mib is None and "resource" not in given.model_fields_set:
        yield (
            "vram: this key is required on Kubernetes, such as 15GiB. For a device with no "
            "ceiling, name it in kubernetes.resource instead"
        )
    elif pool.vram_mib is not None and given.resource.startswith(_OTHER_MAKERS):
        yield (
            "vram: expected no such key, since in a pool with places only NVIDIA's cards can have "
            f"a ceiling, and {given.resource} is given out whole"
        )
    if pool.vram_mib is not None and given.count != 1:
        yield (
            f"kubernetes.count: got {given.count}; expected 1, since a VRAM ceiling covers one "
            "card. Leave out the pool's vram"
        )
