"""Whether merged Helm values let holders work, and keep cards and GPU nodes for slices."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fracspawner.settings.helm import OURS, at, leaves, list_at
from fracspawner.settings.hub import Settings
from fracspawner.settings.resources import Pool

_GKE_LABELS = ("cloud.google.com/gke-accelerator", "cloud.google.com/gke-gpu-")
_SHARING_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")
_RESOURCE_TRAITS = ("extra_resource_limits", "extra_resource_guarantees")
_OFFER_DEDICATED = "remove it, and offer a profile with `dedicated: true`"


def warnings(values: dict[str, Any], settings: Settings) -> Iterator[str]:
    for key, pool in settings.pools.items():
        if not pool.direct and (why := _why_holders_fail(values, settings, pool)):
            remedy = "give the pool `places`, or see dra.yaml"
            yield f"{OURS}.pools.{key}: holders cannot work, since {why}; {remedy}"
    yield from _cards_given_away(values, settings)
    yield from _claims_given_away(values, settings)
    yield from _shared_tolerations(values, settings)


def _why_holders_fail(values: dict[str, Any], settings: Settings, pool: Pool) -> str | None:
    resource, labels = pool.kubernetes.resource, pool.kubernetes.node_selector
    if isinstance(inherited := at(values, "singleuser.nodeSelector"), dict):
        labels = inherited | labels
    time_sliced = str(labels.get("nvidia.com/gpu.product")).endswith("-SHARED")
    if time_sliced or any(labels.get(label, "none") != "none" for label in _SHARING_LABELS):
        return "its nodes give one card to several pods"
    preset = settings.card_access_of(pool)
    if preset == "dra":
        return None
    if resource.endswith(".shared") or resource.startswith("nvidia.com/mig-"):
        return f"{resource} is not a whole card"
    if labels.get("eks.amazonaws.com/compute-type") == "auto":
        return "EKS Auto Mode gives a card only to a pod that requests it"
    # Any pool's labels tell the platform. The Operator, which also runs there, has another preset.
    pools = settings.pools.values()
    keys = [*labels, *(key for each in pools for key in each.kubernetes.node_selector)]
    if preset == "default-runtime" and any(str(key).startswith(_GKE_LABELS) for key in keys):
        return "GKE's own device plugin gives a card only to a pod that requests it"
    return None


def _cards_given_away(values: dict[str, Any], settings: Settings) -> Iterator[str]:
    for root in ("singleuser.profileList", "hub.config"):
        for path, amount in leaves(at(values, root), (root,)):
            is_resource = len(path) > 1 and path[-2] in _RESOURCE_TRAITS and amount is not None
            if is_resource and settings.is_gpu_request(path[-1], amount):
                yield (
                    f"{'.'.join(path[:-1])}: gives {path[-1]} away, unlimited and free; "
                    f"{_OFFER_DEDICATED}"
                )


def _claims_given_away(values: dict[str, Any], settings: Settings) -> Iterator[str]:
    templates = {settings.kubernetes.claim_template}
    templates |= {name for p in settings.pools.values() if (name := p.kubernetes.claim_template)}
    for root in ("singleuser", "hub.config"):
        for path, name in leaves(at(values, root), (root,)):
            if path[-1] == "resourceClaimTemplateName" and str(name) in templates:
                yield f"{'.'.join(path)}: gives a card away, unlimited and free; {_OFFER_DEDICATED}"


def _shared_tolerations(values: dict[str, Any], settings: Settings) -> Iterator[str]:
    of_pools = (each for pool in settings.pools.values() for each in pool.kubernetes.tolerations)
    taints = {(each.key, each.value) for each in (*settings.kubernetes.tolerations, *of_pools)}
    for path in ("singleuser.extraTolerations", "scheduling.userPods.tolerations"):
        for toleration in list_at(values, path):
            key, value = str(at(toleration, "key")), at(toleration, "value")
            if key == "nvidia.com/gpu" or (key, value and str(value)) in taints:
                yield (
                    f"{path}: {key} lets CPU servers take the CPU and RAM of GPU nodes; "
                    f"keep it in {OURS}.kubernetes.tolerations alone"
                )
