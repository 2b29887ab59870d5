"""Cards that must be on one node, as for a profile with several.

The scheduler places one pod at a time, and would put the first holder where the others do not fit.
So a *placeholder* pod first requests all the cards at once, which also makes an autoscaler add a
node that has enough. When it runs, the holders are pinned to its node, and it makes way for them.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fracspawner.backends.base import CardOrder, CardStatus
from fracspawner.backends.kubernetes import CARD_LABEL, Manifest, access, status
from fracspawner.backends.kubernetes.holder import holder_name, pinned_node, resources
from fracspawner.backends.kubernetes.holder_status import card_status, was_held
from fracspawner.settings import Settings
from fracspawner.settings.kubernetes_pools import claim_template

_WAIT = "import signal, sys, time; signal.signal(15, lambda *_: sys.exit()); time.sleep({})"


@dataclass(frozen=True)
class Group:
    """The orders of one `CardOrder.group`."""

    orders: list[CardOrder]

    @property
    def placeholder_name(self) -> str:
        keys = " ".join(sorted(order.key for order in self.orders))
        return f"fracspawner-placeholder-{hashlib.sha256(keys.encode()).hexdigest()[:10]}"

    def node(self, pods: Mapping[str, Manifest]) -> str | None:
        """Where its holders go, once that is settled. `pods` are the hub's, by name."""
        holders = filter(None, (pods.get(holder_name(order)) for order in self.orders))
        if node := next(filter(None, map(pinned_node, holders)), None):
            return node
        # Until it runs, its node may still be fetching our image, and be slow to let it go.
        placeholder = pods.get(self.placeholder_name)
        if placeholder and placeholder["status"].get("phase") == "Running":
            return None if status.is_terminating(placeholder) else placeholder["spec"]["nodeName"]
        return None


def incomplete_groups(orders: Sequence[CardOrder], pods: Mapping[str, Manifest]) -> list[Group]:
    """Those of several cards in which a holder is still to be made."""
    members: dict[str, list[CardOrder]] = {}
    for order in orders:
        if order.group is not None:
            members.setdefault(order.group, []).append(order)
    return [
        Group(each)
        for each in members.values()
        if len(each) > 1 and any(holder_name(o) not in pods and not was_held(o) for o in each)
    ]


def make_placeholder(group: Group, holder: Manifest, settings: Settings) -> Manifest:
    """It goes where `holder` could, and requests what all the group's holders will."""
    pool, count = settings.pools[group.orders[0].pool], len(group.orders)
    (agent,) = holder["spec"]["containers"]
    container = {key: agent[key] for key in agent if key not in ("env", "ports")} | {
        # It exits by itself, so that it keeps no card if the hub has gone for good.
        "command": ["python3", "-c", _WAIT.format(settings.kubernetes.orphan_after_s)],
        "resources": resources(settings, pool, count),
    }
    spec = holder["spec"] | {
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "hostPID": False,
    }
    if template := claim_template(settings, pool):
        spec["resourceClaims"] = [
            {"name": entry, "resourceClaimTemplateName": template}
            for entry in access.claim_entries(count)
        ]
    metadata = {
        kind: {key: value for key, value in holder["metadata"][kind].items() if key != CARD_LABEL}
        for kind in ("labels", "annotations")
    }
    return holder | {"metadata": metadata | {"name": group.placeholder_name}, "spec": spec}


def status_by_placeholder(
    order: CardOrder,
    group: Group,
    placeholder: Manifest,
    events: Sequence[Manifest],
    settings: Settings,
    now: float,
) -> CardStatus:
    """What a card waits for while it has no holder. It has no node or address of its own yet."""
    found = card_status(order, placeholder, events, settings, now, cards=len(group.orders))
    return replace(found, details={}, agent_address=None)
