"""A holder: the pod that requests one card from the cluster, and runs that card's agent."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

from fracspawner.backends.base import CardOrder
from fracspawner.backends.kubernetes import (
    CARD_LABEL,
    HOLDER_COMPONENT,
    HUB_LABEL,
    POOL_LABEL,
    Manifest,
    access,
    keys,
    status,
)
from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.inherited import UserPods, tolerations
from fracspawner.settings import Pool, Settings
from fracspawner.settings.kubernetes_pools import claim_template
from fracspawner.settings.resources import MAX_GRACE_S

CONTAINER = "agent"
_TIME_TO_STOP_SLICES_S = 90
_PINNED_ANNOTATION = "fracspawner/pinned-to"
_NVIDIA_VARIABLES = {
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    # GKE mounts the driver here and tells the loader nothing.
    "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64",
}
_AMD_VARIABLES = {"FRACSPAWNER_VENDOR": "amd", "NVIDIA_VISIBLE_DEVICES": access.NO_DEVICES}


def holder_name(order: CardOrder) -> str:
    """The same for every attempt, so that a retry cannot take a second card. It is made from the
    card's key, so that a holder with an outdated key is never taken for the card's."""
    pool = re.sub(r"[^a-z0-9]+", "-", order.pool.lower())[:30].strip("-")
    return f"fracspawner-{pool}-{hashlib.sha256(order.key.encode()).hexdigest()[:10]}"


def make_holder(
    order: CardOrder,
    settings: Settings,
    users: UserPods,
    image: OurImage,
    service_url: str,
    holders: Sequence[Manifest] = (),
    node: str | None = None,
) -> Manifest:
    """`holders` are those that the hub has already. With `node`, it can run there alone."""
    pool = settings.pools[order.pool]
    spec = {
        "containers": [_agent(order, settings, image, service_url)],
        "volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "32Mi"}}],
        "imagePullSecrets": [{"name": name} for name in image.pull_secrets],
        # An agent that crashes keeps its card. One that exits cleanly gives it back.
        "restartPolicy": "OnFailure",
        # An instructor can lengthen a course's grace at any time. The agent exits with its slices.
        "terminationGracePeriodSeconds": MAX_GRACE_S + _TIME_TO_STOP_SLICES_S,
        "hostPID": settings.kubernetes.host_pid,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "nodeSelector": users.node_selector | pool.kubernetes.node_selector,
        "tolerations": tolerations(users.tolerations, settings, pool),
        "affinity": _pinned(node) if node else _affinity(users, order.avoid_nodes, holders),
        "priorityClassName": settings.kubernetes.priority_class or users.priority_class,
        "runtimeClassName": access.requester_runtime_class(settings, pool),
    }
    if template := claim_template(settings, pool):
        entry = {"name": access.CLAIM_ENTRY, "resourceClaimTemplateName": template}
        spec["resourceClaims"] = [entry]
    metadata = {
        "name": holder_name(order),
        "labels": {
            "app.kubernetes.io/component": HOLDER_COMPONENT,
            "app.kubernetes.io/managed-by": "fracspawner",
            "hub.jupyter.org/network-access-hub": "true",
            CARD_LABEL: order.id,
            HUB_LABEL: users.hub,
            POOL_LABEL: order.pool.rstrip("._-"),
        },
        "annotations": {
            CARD_LABEL: order.id,
            **({_PINNED_ANNOTATION: node} if node else {}),
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "karpenter.sh/do-not-disrupt": "true",
        },
    }
    spec = {key: value for key, value in spec.items() if value is not None}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def pinned_node(holder: Manifest) -> str | None:
    node: str | None = (holder["metadata"].get("annotations") or {}).get(_PINNED_ANNOTATION)
    return node


def make_holders_secret(order: CardOrder, holder: Manifest) -> Manifest:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": holder_name(order)}
    return keys.make_secret(owner["name"], order.key, [{**owner, "uid": holder["metadata"]["uid"]}])


def _agent(order: CardOrder, settings: Settings, image: OurImage, service_url: str) -> Manifest:
    options, pool = settings.kubernetes, settings.pools[order.pool]
    variables = {
        "FRACSPAWNER_SERVICE_URL": service_url,
        "FRACSPAWNER_CARD_ID": order.id,
        "FRACSPAWNER_AGENT_LISTEN": f"tcp:$(POD_IP):{options.agent_port}",
        "FRACSPAWNER_HOST_PID": str(int(options.host_pid)),
        "FRACSPAWNER_ORPHAN_S": str(options.orphan_after_s),
        **(_AMD_VARIABLES if pool.vendor == "amd" else _NVIDIA_VARIABLES),
        "HOME": "/tmp",
    }
    address = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    key = keys.variable("FRACSPAWNER_CARD_KEY", holder_name(order))
    return image.container(CONTAINER, "fracspawner.agent") | {
        "env": [
            address,
            key,
            *({"name": name, "value": value} for name, value in variables.items()),
        ],
        "ports": [{"name": "agent", "containerPort": options.agent_port}],
        "resources": resources(settings, pool),
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }


def resources(settings: Settings, pool: Pool, holders: int = 1) -> Manifest:
    """A pod that uses no more memory than it requests is the last that a kubelet evicts."""
    options = settings.kubernetes
    limits = {"memory": f"{options.holder_ram_mib * holders}Mi"}
    found: Manifest = {"limits": limits}
    if claim_template(settings, pool):
        found["claims"] = [{"name": entry} for entry in access.claim_entries(holders)]
    else:
        limits[pool.kubernetes.resource] = str(holders)
    return found | {"requests": limits | {"cpu": f"{options.holder_cpu_milli * holders}m"}}


def _pinned(node: str) -> Manifest:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"nodeAffinity": required}


def _affinity(
    users: UserPods, avoid_nodes: tuple[str, ...], holders: Sequence[Manifest]
) -> Manifest:
    """Where users' pods may go, and beside other holders, so that whole nodes can be given back.

    Karpenter adds no node for a pod whose affinity names one. So a node is avoided by keeping away
    from the holders on it, and by its name only if it has none.
    """
    node_of_card = {
        card: pod["spec"]["nodeName"]
        for pod in holders
        if (card := pod["metadata"]["labels"].get(CARD_LABEL))
        and pod["spec"].get("nodeName") in avoid_nodes
        and not (status.is_terminating(pod) or status.has_ended(pod))
    }
    nodes: Manifest = {}
    terms = users.node_affinity_required
    if by_name := [node for node in avoid_nodes if node not in node_of_card.values()]:
        others = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in by_name]
        terms = [term | {"matchFields": term.get("matchFields", []) + others} for term in terms]
        terms = terms or [{"matchFields": others}]
    if terms:
        nodes["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": terms}
    if users.node_affinity_preferred:
        nodes["preferredDuringSchedulingIgnoredDuringExecution"] = users.node_affinity_preferred
    beside = {
        "labelSelector": {"matchLabels": {HUB_LABEL: users.hub}},
        "topologyKey": "kubernetes.io/hostname",
    }
    preferred = [{"weight": 100, "podAffinityTerm": beside}]
    affinity = {
        "nodeAffinity": nodes,
        "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred},
    }
    if node_of_card:
        cards = {"key": CARD_LABEL, "operator": "In", "values": sorted(node_of_card)}
        apart = beside | {"labelSelector": {"matchExpressions": [cards]}}
        affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    return affinity
