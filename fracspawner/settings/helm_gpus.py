"""Whether merged Helm values let holders work, and keep cards and GPU nodes for slices."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from fracspawner.settings.helm import OURS, at, leaves
from fracspawner.settings.hub import Settings
from fracspawner.settings.kubernetes_pools import usual_taints
from fracspawner.settings.resources import Pool

# Each of these matches a node's label, written as KEY=VALUE.
_TIME_SLICED = re.compile(
    r"nvidia\.com/gpu\.(product=.*-SHARED|replicas=(?![01]$).*)"
    r"|(nvidia\.com/gpu\.|cloud\.google\.com/gke-gpu-)sharing-strategy=(?!none$).*"
)
_PARTITIONED = re.compile(
    r"nvidia\.com/(gpu\.product=.*-MIG-.*|mig\.config=(?!all-disabled$).*)"
    r"|cloud\.google\.com/gke-gpu-partition-size=.*"
)
_EKS_AUTO_MODE = re.compile(r"eks\.amazonaws\.com/(compute-type=auto|instance-.*)")
_GKE = re.compile(r"cloud\.google\.com/gke-.*")

_RESOURCE_KEYS = ("extra_resource_limits", "extra_resource_guarantees", "limits", "requests")
_CLAIM_KEYS = ("resourceClaimTemplateName", "resourceClaimName")
_USERS_PODS = ("singleuser", "scheduling.userPods", "hub.config")
"""Where values can change the pods of users."""
_OFFER_DEDICATED = "remove it, and offer a profile with `dedicated: true`"


def warnings(values: dict[str, Any], settings: Settings) -> Iterator[str]:
    for key, pool in settings.pools.items():
        if not pool.direct and (why := _why_holders_fail(values, settings, pool)):
            remedy = "give the pool `places`, or see dra.yaml"
            yield f"{OURS}.pools.{key}: holders cannot work, since {why}; {remedy}"
        for name, why in _unused(settings, pool):
            yield f"{OURS}.pools.{key}.kubernetes.{name}: does nothing {why}"
    if at(values, "hub.config.KubeSpawner.enable_user_namespaces"):
        harm = "a slice must be in its holder's namespace"
        yield f"hub.config.KubeSpawner.enable_user_namespaces: not supported, since {harm}"
    of_users = [leaf for root in _USERS_PODS for leaf in leaves(at(values, root), (root,))]
    yield from _cards_given_away(of_users, settings)
    yield from _shared_tolerations(of_users, settings)


def _why_holders_fail(values: dict[str, Any], settings: Settings, pool: Pool) -> str | None:
    resource, labels = pool.kubernetes.resource, pool.kubernetes.node_selector
    if isinstance(inherited := at(values, "singleuser.nodeSelector"), dict):
        labels = inherited | labels
    if _has(labels, _TIME_SLICED):
        return "its nodes give one card to several pods"
    if _has(labels, _PARTITIONED):
        return "its nodes' cards are divided by MIG"
    preset = settings.card_access_of(pool)
    if preset == "dra" or pool.vendor == "amd":  # AMD with another preset is an error already.
        return None
    if resource.endswith(".shared") or resource.startswith("nvidia.com/mig-"):
        return f"{resource} is not a whole card"
    if _has(labels, _EKS_AUTO_MODE):
        return "EKS Auto Mode gives a card only to a pod that requests it"
    # Any pool's labels tell the platform. The Operator, which also runs there, has another preset.
    selectors = [labels, *(each.kubernetes.node_selector for each in settings.pools.values())]
    if preset == "default-runtime" and any(_has(each, _GKE) for each in selectors):
        return "GKE's own device plugin gives a card only to a pod that requests it"
    return None


def _has(labels: dict[str, Any], pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(f"{key}={value}") for key, value in labels.items())


def _unused(settings: Settings, pool: Pool) -> Iterator[tuple[str, str]]:
    """The pool's keys that its way of taking cards has no use for, and where that is so."""
    given, claims = pool.kubernetes, settings.takes_claims(pool)
    if given.claim_template and not claims:
        yield "claim_template", "except for holders with card_access: dra"
    if claims and "resource" in given.model_fields_set:
        yield "resource", "with card_access: dra, where the claim's template picks the card"
    if pool.direct and given.card_access == "dra":
        yield "card_access", "in a pool with `places`, whose servers request a resource"


def _cards_given_away(
    of_users: list[tuple[tuple[str, ...], Any]], settings: Settings
) -> Iterator[str]:
    """What a claim asks for cannot be read here. Where pools claim cards, any may be one."""
    any_claim = any(map(settings.takes_claims, settings.pools.values()))
    for path, value in of_users:
        # `helm_checks` has an error for singleuser.extraResource.
        if len(path) < 3 or value is None or path[1] == "extraResource":
            continue
        if path[-2] in _RESOURCE_KEYS and settings.is_gpu_request(path[-1], value):
            what = f"{'.'.join(path[:-1])}: gives {path[-1]} away"
        elif path[-1] in _CLAIM_KEYS and (any_claim or value == settings.kubernetes.claim_template):
            what = f"{'.'.join(path)}: gives a card away"
        else:
            continue
        yield f"{what}, unlimited and free; {_OFFER_DEDICATED}"


def _shared_tolerations(
    of_users: list[tuple[tuple[str, ...], Any]], settings: Settings
) -> Iterator[str]:
    of_pools = (each for pool in settings.pools.values() for each in pool.kubernetes.tolerations)
    taints = {(each.key, each.value) for each in (*settings.kubernetes.tolerations, *of_pools)}
    usual = {key for pool in settings.pools.values() for key in usual_taints(pool)}
    tolerations: dict[tuple[str, ...], dict[str, Any]] = {}
    for path, value in of_users:
        if len(path) > 2 and path[-3] in ("tolerations", "extraTolerations") and value is not None:
            tolerations.setdefault(path[:-1], {})[path[-1]] = value
    for path, toleration in tolerations.items():
        key, value = toleration.get("key"), toleration.get("value")
        if toleration.get("operator") == "Exists":
            is_ours = not key or key in {name for name, _ in taints}
        else:
            is_ours = (key, value and str(value)) in taints
        if is_ours or key in usual:
            yield (
                f"{'.'.join(path[:-1])}: {key or 'one with no key'} lets CPU servers take the CPU "
                f"and RAM of GPU nodes; keep it in {OURS}.kubernetes.tolerations alone"
            )
