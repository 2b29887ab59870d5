"""Turns a user's finished pod into one that runs under a lease. No cluster is needed.

It adds to what the admin wrote. The only values that it replaces are the variables that say which
cards a container sees, and the scheduler of a pod that shares a resource claim.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from fracspawner.backends.datasets import CONTAINER_FOLDER, DATASETS_VARIABLE, Dataset
from fracspawner.backends.kubernetes import (
    HOLDER_LABEL,
    LEASE_LABEL,
    Manifest,
    access,
    further_holder_label,
    keys,
)
from fracspawner.backends.kubernetes.image import OurImage
from fracspawner.backends.kubernetes.inherited import tolerations
from fracspawner.backends.limits import limits_of, whole_cards
from fracspawner.container.entry import CARD_ADVICE_VARIABLE, CARD_VENDOR_VARIABLE
from fracspawner.container.init import COUNTERS_DIR, KEY_VARIABLE, LIMITS_VARIABLE, ROOT
from fracspawner.errors import UserError
from fracspawner.messages.spawner import LeaseGrant, Place
from fracspawner.settings import Pool, Settings
from fracspawner.settings.environment import DatasetLocation
from fracspawner.settings.kubernetes import NVIDIA_RESOURCES
from fracspawner.settings.kubernetes_pools import has_nvidia_cards
from fracspawner.slice.environment import card_variables, framework_variables, whole_card_variables
from fracspawner.slice.folder import PRELOAD_NAME
from fracspawner.slice.limits import Limits

NOTEBOOK = "notebook"
INIT = "fracspawner"
ANY_CARD = "any"
_VISIBLE = "NVIDIA_VISIBLE_DEVICES"


def add_lease(
    given: Manifest,
    grant: LeaseGrant,
    settings: Settings,
    image: OurImage,
    namespace: str,
    port: int,
) -> Manifest:
    pod = copy.deepcopy(given)
    spec, notebook = pod["spec"], _notebook_of(pod)
    _part(pod["metadata"], "labels")[LEASE_LABEL] = grant.lease_id
    has_ceiling = grant.place and grant.vram_mib and not whole_cards(grant)
    limits = limits_of(grant, ANY_CARD) if has_ceiling else None
    _bring_files(spec, notebook, limits, image)
    _stop_gently(spec, notebook, grant, port)
    place = grant.place
    pool = settings.pools[place.pool] if place else None
    if pool and pool.direct:
        _request_resource(spec, notebook, pool, settings)
    _hide_cards(spec, settings)
    if place and pool:
        _add_shared_memory(spec, notebook, settings)
        if limits is not None:
            _set_for_slice(notebook, limits)
        elif uuids := whole_cards(grant):
            _set_all(notebook, whole_card_variables(pool.vendor, uuids))
        if pool.measured:
            _set(notebook, CARD_ADVICE_VARIABLE, access.advice(settings, place.pool))
            _set(notebook, CARD_VENDOR_VARIABLE, pool.vendor)
        spec["tolerations"] = tolerations(_items(spec, "tolerations"), settings, pool)
        if not pool.direct:
            _put_beside_holder(pod, place, namespace)
            _give_card(pod, notebook, access.to_card(settings, place, notebook["name"]))
    elif not requested_cards(spec, settings):
        _prefer_nodes_without_gpus(spec)
    return pod


def add_datasets(pod: Manifest, datasets: Sequence[Dataset], settings: Settings) -> None:
    """Each location is one volume, of which the server's container sees its datasets alone."""
    notebook, volumes = _notebook_of(pod), dict[str, str]()
    for dataset in datasets:
        source: Manifest | None = None
        if dataset.location not in volumes:
            volumes[dataset.location] = f"fracspawner-datasets-{len(volumes)}"
            source = _volume_source(settings.dataset_locations[dataset.location])
        part = {"subPath": dataset.subfolder} if dataset.subfolder else {}
        volume, path = volumes[dataset.location], f"{CONTAINER_FOLDER}/{dataset.name}"
        _mount(pod["spec"], notebook, volume, path, source, readOnly=True, **part)
        _set(notebook, DATASETS_VARIABLE, CONTAINER_FOLDER)


def _volume_source(location: DatasetLocation) -> Manifest:
    if location.claim:
        return {"persistentVolumeClaim": {"claimName": location.claim, "readOnly": True}}
    return {"hostPath": {"path": location.path, "type": "Directory"}}


def _notebook_of(pod: Manifest) -> Manifest:
    containers: list[Manifest] = pod["spec"]["containers"]
    return next((each for each in containers if each["name"] == NOTEBOOK), containers[0])


def requested_cards(spec: Manifest, settings: Settings) -> list[str]:
    """The GPU resources that a pod's containers request, and its claims if pools have any."""
    containers = [*(spec.get("initContainers") or []), *spec["containers"]]
    names = [name for container in containers for name in _gpu_resources(container, settings)]
    if any(map(settings.takes_claims, settings.pools.values())):
        names += [f"the claim {entry['name']}" for entry in spec.get("resourceClaims") or []]
    return names


def _gpu_resources(container: Manifest, settings: Settings) -> list[str]:
    limits = (container.get("resources") or {}).get("limits") or {}
    return [name for name, amount in limits.items() if settings.is_gpu_request(name, amount)]


def _bring_files(
    spec: Manifest, notebook: Manifest, limits: Limits | None, image: OurImage
) -> None:
    """An init container fills a volume that the user's container can only read."""
    contexts = (notebook.get("securityContext") or {}, spec.get("securityContext") or {})
    uid = contexts[0].get("runAsUser") or contexts[1].get("runAsUser")
    init = image.container(INIT, "fracspawner.spawner.pod_init", uid)
    init["volumeMounts"] = [{"name": "fracspawner", "mountPath": ROOT}]
    # The same amounts as the server's leave the pod's total and its QoS class as they were.
    init["resources"] = {
        kind: {name: amount for name, amount in amounts.items() if name in ("cpu", "memory")}
        for kind, amounts in (notebook.get("resources") or {}).items()
        if kind in ("requests", "limits") and amounts
    }
    _items(spec, "initContainers").append(init)
    secrets = _items(spec, "imagePullSecrets")
    secrets += [{"name": name} for name in image.pull_secrets if {"name": name} not in secrets]
    _mount(spec, notebook, "fracspawner", ROOT, {"emptyDir": {}}, readOnly=True)
    theirs = _variable(notebook, "JUPYTER_CONFIG_PATH").get("value")
    _set(notebook, "JUPYTER_CONFIG_PATH", ":".join(filter(None, [theirs, f"{ROOT}/config"])))
    if limits is not None:
        _set(init, LIMITS_VARIABLE, _as_json(limits))
        if limits.agent_key is not None:
            secret_name = keys.lease_secret_name(limits.lease_id or "")
            _items(init, "env").append(keys.variable(KEY_VARIABLE, secret_name))
        preload = {"subPath": f"slice/{PRELOAD_NAME}", "readOnly": True}
        _mount(spec, notebook, "fracspawner", f"/etc/{PRELOAD_NAME}", None, **preload)
        counters = {"emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}
        _mount(spec, notebook, "fracspawner-counters", COUNTERS_DIR, counters)


def _as_json(limits: Limits) -> str:
    """Without the key, and without defaults, which an image of an earlier release may not know."""
    values = {each.name: getattr(limits, each.name) for each in fields(limits)}
    usual = {each.name: each.default for each in fields(limits)} | {"agent_key": limits.agent_key}
    return json.dumps({name: value for name, value in values.items() if value != usual[name]})


def _stop_gently(spec: Manifest, notebook: Manifest, grant: LeaseGrant, port: int) -> None:
    """A kubelet signals the first process alone, so a hook signals the others and waits."""
    theirs = spec.get("terminationGracePeriodSeconds") or 0
    spec["terminationGracePeriodSeconds"] = max(theirs, grant.grace_s, 1)
    script = f"{ROOT}/python/fracspawner/spawner/pod_stop.py"
    hooks = _part(notebook, "lifecycle")
    if not hooks.get("preStop"):
        hooks["preStop"] = {"exec": {"command": ["python3", "-IS", script, str(port)]}}
    # The start then lasts until the server listens, and we see why if it exits instead.
    probe = {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 3600}
    notebook.setdefault("startupProbe", probe)
    notebook.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")


def _hide_cards(spec: Manifest, settings: Settings) -> None:
    """CUDA images ask for every card. A container that requests one gets the plugin's value."""
    theirs = {p.kubernetes.resource for p in settings.pools.values() if has_nvidia_cards(p)}
    for container in spec["initContainers"] + spec["containers"]:
        requested = _gpu_resources(container, settings)
        if not any(name in theirs or name.startswith(NVIDIA_RESOURCES) for name in requested):
            _set(container, _VISIBLE, access.NO_DEVICES)


def _set_for_slice(notebook: Manifest, limits: Limits) -> None:
    for name, value in framework_variables(limits.vendor).items():
        if not _variable(notebook, name):
            _set(notebook, name, value)
    _set_all(notebook, card_variables(limits))


def _add_shared_memory(spec: Manifest, notebook: Manifest, settings: Settings) -> None:
    if not _is_mounted(notebook, "/dev/shm") and (size := settings.kubernetes.shm_mib):
        memory = {"emptyDir": {"medium": "Memory", "sizeLimit": f"{size}Mi"}}
        _mount(spec, notebook, "fracspawner-shm", "/dev/shm", memory)


def _request_resource(spec: Manifest, notebook: Manifest, pool: Pool, settings: Settings) -> None:
    request = {pool.kubernetes.resource: str(pool.kubernetes.count)}
    for kind in ("requests", "limits"):
        _part(_part(notebook, "resources"), kind).update(request)
    notebook["env"] = [entry for entry in notebook["env"] if entry["name"] != _VISIBLE]
    for key, value in pool.kubernetes.node_selector.items():
        _require(spec, "matchExpressions", {"key": key, "operator": "In", "values": [value]})
    if runtime_class := access.requester_runtime_class(settings, pool):
        spec.setdefault("runtimeClassName", runtime_class)


def _put_beside_holder(pod: Manifest, place: Place, namespace: str) -> None:
    details = place.details
    node = {"key": "metadata.name", "operator": "In", "values": [details["node"]]}
    _require(pod["spec"], "matchFields", node)
    pod["metadata"]["labels"][HOLDER_LABEL] = details["holder"]
    for card in place.other_cards:
        pod["metadata"]["labels"][further_holder_label(card.details["holder"])] = "true"
    # The cluster then deletes the slice with its holder, even while the hub is down. It would
    # take an owner in another namespace for a missing one.
    if details["namespace"] == namespace:
        owner = {"name": details["holder"], "uid": details["holder_uid"]}
        owners = _items(pod["metadata"], "ownerReferences")
        owners.append({"apiVersion": "v1", "kind": "Pod", **owner})


def _give_card(pod: Manifest, notebook: Manifest, card: access.Access) -> None:
    _set(notebook, _VISIBLE, card.visible_devices)
    _part(pod["metadata"], "annotations").update(card.annotations)
    if card.runtime_class:
        pod["spec"].setdefault("runtimeClassName", card.runtime_class)
    for number, path in enumerate(card.null_mounted_at):
        null = None if number else {"hostPath": {"path": "/dev/null"}}
        _mount(pod["spec"], notebook, "fracspawner-card", path, null, readOnly=True)
    if card.claims:
        for name, claim in zip(access.claim_entries(len(card.claims)), card.claims, strict=True):
            _items(pod["spec"], "resourceClaims").append({"name": name, "resourceClaimName": claim})
            _items(_part(notebook, "resources"), "claims").append({"name": name})
        # The chart's user scheduler knows nothing of claims. The pod is pinned to its node, so
        # the cluster's own scheduler has the same choice to make.
        pod["spec"].pop("schedulerName", None)


def _prefer_nodes_without_gpus(spec: Manifest) -> None:
    """Placement counts on a GPU node's CPU and RAM for its slices. The label is the Operator's."""
    no_gpu = {"key": "nvidia.com/gpu.present", "operator": "NotIn", "values": ["true"]}
    nodes = _part(_part(spec, "affinity"), "nodeAffinity")
    preferred = _items(nodes, "preferredDuringSchedulingIgnoredDuringExecution")
    preferred.append({"weight": 100, "preference": {"matchExpressions": [no_gpu]}})


def _require(spec: Manifest, kind: str, requirement: Manifest) -> None:
    """Terms of node affinity are alternatives, so a requirement goes into each of them."""
    nodes = _part(_part(spec, "affinity"), "nodeAffinity")
    required = _part(nodes, "requiredDuringSchedulingIgnoredDuringExecution")
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    for term in required["nodeSelectorTerms"]:
        _items(term, kind).append(dict(requirement))


def _mount(
    spec: Manifest, container: Manifest, name: str, path: str, source: Manifest | None, **how: Any
) -> None:
    if _is_mounted(container, path):
        raise UserError(
            f"The hub's configuration mounts a volume at {path}, which fracspawner needs."
        )
    if source is not None:
        _items(spec, "volumes").append({"name": name, **source})
    _items(container, "volumeMounts").append({"name": name, "mountPath": path, **how})


def _is_mounted(container: Manifest, path: str) -> bool:
    return any(m["mountPath"].rstrip("/") == path for m in _items(container, "volumeMounts"))


def _variable(container: Manifest, name: str) -> Manifest:
    return next((entry for entry in _items(container, "env") if entry["name"] == name), {})


def _set(container: Manifest, name: str, value: str) -> None:
    others = [entry for entry in _items(container, "env") if entry["name"] != name]
    container["env"] = [*others, {"name": name, "value": value}]


def _set_all(container: Manifest, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        _set(container, name, value)


def _part(parent: Manifest, key: str) -> Manifest:
    """The mapping under `key`, made if it is missing or null."""
    part: Manifest = parent.get(key) or {}
    parent[key] = part
    return part


def _items(parent: Manifest, key: str) -> list[Manifest]:
    items: list[Manifest] = parent.get(key) or []
    parent[key] = items
    return items
