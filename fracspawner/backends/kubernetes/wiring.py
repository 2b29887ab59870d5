"""What `configure` adds on Kubernetes: the service's addresses, and where holders may go."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import urlsplit

from jupyterhub.utils import url_path_join
from kubernetes_asyncio import client
from kubespawner import KubeSpawner
from kubespawner.utils import get_k8s_model
from traitlets.config import Config

from fracspawner.backends.kubernetes import inherited
from fracspawner.errors import UserError
from fracspawner.settings import Settings
from fracspawner.settings.kubernetes_pools import pool_problems
from fracspawner.spawner.config.reading import setting, spawner_setting
from fracspawner.spawner.deployment import with_service

POD_IP_VARIABLE = "FRACSPAWNER_POD_IP"
_API_OPTIONS = ("host", "ssl_ca_cert", "verify_ssl")
_LOOPBACK_OF = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}


def wire(c: Config, settings: Settings) -> tuple[Settings, dict[str, str]]:
    """The settings with the cluster's addresses filled in, and the service's environment."""
    for key in settings.pools:
        for problem in pool_problems(settings, key):
            # A hub that names no pool has `local`, whose size is learnt from its first card.
            if not problem.startswith("pools.local.vram:"):
                raise UserError(problem)
    hub = urlsplit(setting(c, "JupyterHub", "hub_connect_url", "")).hostname
    # The proxy is in another pod. It is sent to this one's address, since a route through the
    # hub's Service would work only once the hub is ready, and the hub waits for the service.
    address = os.environ.get(POD_IP_VARIABLE)
    if address and "host" not in settings.service.model_fields_set:
        settings = with_service(settings, host=address)
    if hub and settings.service.url is None:
        host = f"[{hub}]" if ":" in hub else hub
        settings = with_service(settings, url=f"http://{host}:{settings.service.port}")
    environment = {inherited.VARIABLE: _user_pods(c, hub).model_dump_json()}
    if api_url := _hub_api_within_pod(c):
        environment["JUPYTERHUB_API_URL"] = api_url
    return settings.model_copy(update={"fleet": "kubernetes"}), environment


def _hub_api_within_pod(c: Config) -> str | None:
    """The hub's API on the loopback address, if the hub listens on every address over HTTP.

    The hub would send its service to `hub_connect_url`, where the chart's network policy does not
    admit the hub's own pod.
    """
    bound = urlsplit(setting(c, "JupyterHub", "hub_bind_url", ""))
    loopback = _LOOPBACK_OF.get(bound.hostname or "")
    if (
        bound.scheme != "http"
        or not loopback
        or not bound.port
        or setting(c, "JupyterHub", "internal_ssl")
    ):
        return None
    public_path = urlsplit(setting(c, "JupyterHub", "bind_url", "")).path
    base_url = setting(c, "JupyterHub", "base_url", public_path)
    path = url_path_join("/", base_url or "/", "hub/api")
    return f"http://{loopback}:{bound.port}{path}"


def hub_namespace(c: Config) -> str:
    return str(spawner_setting(c, "namespace", "") or KubeSpawner._namespace_default(None))


def plain(value: Any) -> Any:
    """A model of the Kubernetes client, or anything that contains some, as the API's JSON."""
    return client.ApiClient.__new__(client.ApiClient).sanitize_for_serialization(value)


def _user_pods(c: Config, hub: str | None) -> inherited.UserPods:
    def listed(trait: str, model: type) -> list[Any]:
        given = spawner_setting(c, trait, [])
        items = [given[key] for key in sorted(given)] if isinstance(given, dict) else given
        return [plain(get_k8s_model(model, item)) for item in items]

    api = {name: spawner_setting(c, f"k8s_api_{name}") for name in _API_OPTIONS}
    return inherited.UserPods(
        api_options={name: value for name, value in api.items() if value not in (None, "")},
        namespace=hub_namespace(c),
        hub=(hub or "hub").replace(":", "-")[:63].strip(".-"),
        node_selector=spawner_setting(c, "node_selector", {}),
        tolerations=listed("tolerations", client.V1Toleration),
        node_affinity_required=listed("node_affinity_required", client.V1NodeSelectorTerm),
        node_affinity_preferred=listed("node_affinity_preferred", client.V1PreferredSchedulingTerm),
        priority_class=spawner_setting(c, "priority_class_name", "") or None,
    )
