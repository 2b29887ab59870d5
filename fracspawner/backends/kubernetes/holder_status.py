"""Works out a card's status from its holder's pod. It does no I/O, and is given the time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fracspawner.backends.base import CardOrder, CardStatus
from fracspawner.backends.kubernetes import Manifest, access, status
from fracspawner.backends.kubernetes.holder import CONTAINER, pinned_node
from fracspawner.settings import Settings
from fracspawner.settings.kubernetes_pools import claim_template

_FIRST_READING_S = 180
_CLAIM_MADE_WITHIN_S = 30
_FAILURES_BEFORE_GIVING_UP = 2
_CHECKING = "A GPU was found. Checking it."


def was_held(order: CardOrder) -> bool:
    """Whether a holder had this card. Another holder cannot ask for the same one."""
    return order.uuid is not None or "node" in order.details


def card_status(
    order: CardOrder,
    pod: Manifest,
    events: Sequence[Manifest],
    settings: Settings,
    now: float,
    cards: int = 1,
) -> CardStatus:
    """`cards` is how many the pod requests."""
    metadata = pod["metadata"]
    if was_held(order) and order.details.get("holder_uid", metadata["uid"]) != metadata["uid"]:
        return CardStatus(order.id, details=order.details, lost=True)
    details = {
        "holder": metadata["name"],
        "holder_uid": metadata["uid"],
        "namespace": metadata["namespace"],
    }
    if node := pod["spec"].get("nodeName"):
        details["node"] = node
    if claim := status.claim_name(pod, access.CLAIM_ENTRY):
        details["claim"] = claim
    found = CardStatus(order.id, details=details)
    gone = status.has_ended(pod) or is_beyond_reach(pod, settings, now)
    if gone and order.uuid is not None:
        return replace(found, lost=True)
    if gone:
        why = pod["status"].get("message") or "its holder ended"
        return replace(found, unavailable=True, waiting_for=f"A card could not be taken: {why}.")
    if order.uuid is None and not claim and (why := _why_no_claim(order, pod, settings, now)):
        return replace(found, unavailable=True, waiting_for=f"A card could not be taken: {why}.")
    if not node:
        return _unscheduled(found, order, pod, events, settings, now, cards)
    if address := pod["status"].get("podIP"):
        host = f"[{address}]" if ":" in address else address
        found = replace(found, agent_address=f"tcp:{host}:{settings.kubernetes.agent_port}")
    if order.uuid is None:
        return _starting(found, order, pod, events, settings, now)
    # An agent can report before the kubelet has told the pod's address.
    return found if address else replace(found, waiting_for=_CHECKING)


def is_beyond_reach(pod: Manifest, settings: Settings, now: float) -> bool:
    """Its node has been silent for too long, or has not acted on its deletion."""
    silent_s = max(status.out_of_touch_s(pod, now), status.overdue_s(pod, now))
    return silent_s > settings.kubernetes.node_lost_after_s


def _why_no_claim(order: CardOrder, pod: Manifest, settings: Settings, now: float) -> str | None:
    """Why a holder that should have a resource claim will get none."""
    pool = settings.pools[order.pool]
    if not (template := claim_template(settings, pool)):
        return None
    if not pod["spec"].get("resourceClaims"):
        return "the cluster dropped our resource claim, and card_access: dra needs Kubernetes 1.34"
    if status.age_s(pod, now) > min(_CLAIM_MADE_WITHIN_S, pool.kubernetes.wait_for_node_s):
        return (
            "the cluster made no resource claim. Ask the hub's admin whether the namespace "
            f"{pod['metadata']['namespace']} has a ResourceClaimTemplate named {template}"
        )
    return None


def _unscheduled(
    found: CardStatus,
    order: CardOrder,
    pod: Manifest,
    events: Sequence[Manifest],
    settings: Settings,
    now: float,
    cards: int,
) -> CardStatus:
    options = settings.pools[order.pool].kubernetes
    patience_s, gpus = options.wait_for_scale_up_s, "a GPU" if cards == 1 else f"{cards} GPUs"
    if pinned_node(pod):  # No new node can help it.
        message, patience_s = "A machine was found. Taking its GPUs.", options.wait_for_node_s
        if status.age_s(pod, now) > patience_s:
            message = "A machine was found, but another pod took one of its GPUs first."
    elif status.scaling_up(pod, events, options.wait_for_scale_up_s):
        message = f"The cluster is adding a machine with {gpus}. This can take several minutes."
    elif why := status.unschedulable(pod):
        free = "a free GPU" if cards == 1 else f"a machine with {cards} free GPUs"
        message, patience_s = f"Waiting for {free} ({why}).", options.wait_for_node_s
    else:
        message = f"Asking the cluster for {gpus}."
    return replace(found, waiting_for=message, unavailable=status.age_s(pod, now) > patience_s)


def _starting(
    found: CardStatus,
    order: CardOrder,
    pod: Manifest,
    events: Sequence[Manifest],
    settings: Settings,
    now: float,
) -> CardStatus:
    """It has a node, and its agent has not yet reported a card."""
    options = settings.pools[order.pool].kubernetes
    placed = status.condition(pod, "PodScheduled").get("lastTransitionTime")
    placed_s = now - status.epoch_s(placed) if placed else status.age_s(pod, now)
    agent = status.container(pod, CONTAINER)
    if running := agent.get("state", {}).get("running"):
        message = _CHECKING
        too_long = now - status.epoch_s(running["startedAt"]) > _FIRST_READING_S
    elif why := status.set_up_failure(pod, events):
        message = f"A GPU was found, but its machine cannot prepare it: {why}."
        too_long = placed_s > options.wait_for_node_s
    elif why := status.pull_failure(pod, CONTAINER):
        message = f"A GPU was found, but its machine cannot fetch our image: {why}."
        too_long = placed_s > options.wait_for_node_s
    elif why := status.failure(pod, CONTAINER):
        message = f"A GPU was found, but its agent does not start: {why}."
        often = agent.get("restartCount", 0) >= _FAILURES_BEFORE_GIVING_UP
        too_long = often or placed_s > options.wait_for_node_s
    else:
        message = "A GPU was found. Its machine is fetching our image and starting it."
        too_long = placed_s > options.wait_for_scale_up_s
    return replace(found, waiting_for=message, unavailable=too_long)
