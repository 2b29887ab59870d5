"""Whether merged Helm values give the settings what they need: ports, policies, a lasting disk."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fracspawner.settings import helm_gpus, helm_login
from fracspawner.settings.helm import OURS, at, entries_at, leaves, list_at
from fracspawner.settings.hub import Settings
from fracspawner.settings.kubernetes import NVIDIA_RESOURCES
from fracspawner.settings.kubernetes_pools import pool_problems

Values = dict[str, Any]

_STATE_ON_VOLUME = "/srv/jupyterhub"
_PLACEHOLDER = "CHANGE_ME"
_NETWORK_FILES = re.compile(r"nfs|\befs\b|azurefile|filestore|rwx")


@dataclass(frozen=True)
class Finding:
    message: str
    fatal: bool = True


def check(values: Values, settings: Settings) -> list[Finding]:
    findings = [*_pools(values, settings), *_users_pods(values, settings), *_tags(values)]
    findings += _as_warnings(*helm_gpus.warnings(values, settings), *_placeholders(values))
    scripts = entries_at(values, "hub.extraConfig")
    ours = [key for key, script in scripts.items() if "fracspawner.configure" in str(script)]
    if not ours:
        message = "the wiring was not checked: give base.yaml too, and all files in Helm's order"
        return [*findings, Finding(message, fatal=False)]
    return [
        *findings,
        *_hub(values, ours[0]),
        *_ports(values, settings),
        *_persistence(values, settings),
        *_as_warnings(*helm_login.warnings(values), *_sqlite_on_network(values, settings)),
    ]


def _as_warnings(*messages: str) -> list[Finding]:
    return [Finding(message, fatal=False) for message in messages]


def _placeholders(values: Values) -> Iterator[str]:
    for path, value in leaves(values):
        if _PLACEHOLDER in str(value):
            yield f"{'.'.join(path)}: still has the example's {_PLACEHOLDER}"


def _pools(values: Values, settings: Settings) -> Iterator[Finding]:
    if not at(values, f"{OURS}.pools"):
        yield Finding(f"{OURS}.pools: none is given, and a cluster needs one", fatal=False)
        return
    for key, pool in settings.pools.items():
        yield from (Finding(f"{OURS}.{problem}") for problem in pool_problems(settings, key))
        if pool.max_cards is None and not pool.direct:
            risk = "nothing limits how many cards are requested"
            yield Finding(f"{OURS}.pools.{key}.max_cards: not set, so {risk}", fatal=False)
        if pool.max_cards is not None and pool.warm_cards > pool.max_cards:
            harm = f"max_cards is {pool.max_cards}, so {pool.warm_cards} will never stand ready"
            yield Finding(f"{OURS}.pools.{key}.warm_cards: {harm}", fatal=False)
    if settings.fleet not in (None, "kubernetes"):
        yield Finding(f"{OURS}.fleet: got {settings.fleet!r}; expected kubernetes, or leave it out")


def _users_pods(values: Values, settings: Settings) -> Iterator[Finding]:
    for kind in ("limits", "guarantees"):
        for name, amount in entries_at(values, f"singleuser.extraResource.{kind}").items():
            if settings.is_gpu_request(name, amount):
                yield Finding(
                    f"singleuser.extraResource.{kind}: every server would take a whole {name}, "
                    "with no lease; remove it, and offer a profile with `dedicated: true`",
                    fatal=name.startswith(NVIDIA_RESOURCES),
                )


def _tags(values: Values) -> Iterator[Finding]:
    for path in ("hub.image.tag", "singleuser.image.tag"):
        if isinstance(tag := at(values, path), int | float):
            yield Finding(
                f"{path}: reads as {tag}, and the chart takes only text; put it in quotes"
            )


def _hub(values: Values, script_key: str) -> Iterator[Finding]:
    if later := [key for key in entries_at(values, "hub.extraConfig") if key > script_key]:
        message = f"runs after {script_key}, and could undo it; give it a key that sorts earlier"
        yield Finding(f"hub.extraConfig.{later[0]}: {message}", fatal=False)
    if "FRACSPAWNER_POD_IP" not in _variables(values) and not at(values, f"{OURS}.service.host"):
        yield _lost("hub.extraEnv", "FRACSPAWNER_POD_IP", "the proxy cannot reach the service")
    image = str(at(values, "hub.image.name", ""))
    if not image or ".example." in image or image.endswith("jupyterhub/k8s-hub"):
        yield Finding("hub.image.name: set it to your build of our Dockerfile", fatal=False)
    if _is_on(values, "cull.enabled"):
        message = "the stock culler cannot see GPU work, and will stop silent training"
        yield Finding(f"cull.enabled: {message}; set it to false", fatal=False)


def _ports(values: Values, settings: Settings) -> Iterator[Finding]:
    service, agent = settings.service.port, settings.kubernetes.agent_port
    published = [str(at(entry, "port")) for entry in list_at(values, "hub.service.extraPorts")]
    if settings.service.url is None and str(service) not in published:
        yield _lost("hub.service.extraPorts", f"port {service}", "no pod can reach the service")
    needs = [
        ("hub", "ingress", service, "no pod can reach the service"),
        ("proxy.chp", "egress", service, "browsers cannot reach the service"),
        ("singleuser", "egress", service, "servers cannot reach the service"),
    ]
    if not all(pool.direct for pool in settings.pools.values()):
        needs.append(("singleuser", "egress", agent, "slices cannot reach their agents"))
    for part, direction, port, harm in needs:
        policy = f"{part}.networkPolicy"
        private = f"{policy}.egressAllowRules.privateIPs"
        if direction == "egress" and _is_on(values, private, default=part != "singleuser"):
            continue
        rules = list_at(values, f"{policy}.{direction}")
        if _is_on(values, f"{policy}.enabled") and not any(_admits(r, port) for r in rules):
            yield _lost(f"{policy}.{direction}", f"a rule for port {port}", harm)


def _admits(rule: Any, port: int) -> bool:
    def covers(entry: Any) -> bool:
        first = at(entry, "port", port)
        last = at(entry, "endPort", first)
        return isinstance(first, int) and isinstance(last, int) and first <= port <= last

    return not list_at(rule, "ports") or any(map(covers, list_at(rule, "ports")))


def _persistence(values: Values, settings: Settings) -> Iterator[Finding]:
    kind = at(values, "hub.db.type", "sqlite-pvc")
    mounts = [at(mount, "mountPath") for mount in list_at(values, "hub.extraVolumeMounts")]
    mounts += [_STATE_ON_VOLUME] * (kind == "sqlite-pvc")
    state = _STATE_ON_VOLUME / settings.service.state_dir
    if any(state.is_relative_to(str(mount)) for mount in mounts):
        return
    where = f"hub.db.type is {kind}, and {state} is on no volume"
    if not settings.service.database_url and "FRACSPAWNER_DATABASE_URL" not in _variables(values):
        yield Finding(f"{where}: a restart would lose all balances; see postgresql.yaml")
    if "FRACSPAWNER_SECRET" not in _variables(values):
        yield Finding(f"{where}: a restart would change all keys; see postgresql.yaml")


def _sqlite_on_network(values: Values, settings: Settings) -> Iterator[str]:
    path = "hub.db.pvc.storageClassName"
    elsewhere = settings.service.database_url or "FRACSPAWNER_DATABASE_URL" in _variables(values)
    if not elsewhere and _NETWORK_FILES.search(name := str(at(values, path, ""))):
        harm = "looks like a network file system, where SQLite is not safe"
        yield f"{path}: {name} {harm}; use a disk, or see postgresql.yaml"


def _lost(path: str, what: str, harm: str) -> Finding:
    return Finding(f"{path}: lacks {what}, so {harm}; repeat the entry from base.yaml")


def _is_on(values: Values, path: str, default: bool = True) -> bool:
    return str(at(values, path, default)).lower() not in ("false", "no", "off", "n")


def _variables(values: Values) -> set[str]:
    """The names in `hub.extraEnv`, which may be a mapping or a list."""
    named = {at(entry, "name", key) for key, entry in entries_at(values, "hub.extraEnv").items()}
    return named | {at(entry, "name") for entry in list_at(values, "hub.extraEnv")}
