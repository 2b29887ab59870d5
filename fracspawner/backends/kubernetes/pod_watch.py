"""Judges a user's pod while it starts: wait, try another place, or give up. Given the time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fracspawner.backends.kubernetes import Manifest, status
from fracspawner.backends.kubernetes.pod import INIT, NOTEBOOK
from fracspawner.settings import Pool, Settings

_NO_NODE_WOULD_DO = ("unbound immediate PersistentVolumeClaims", "persistentvolumeclaim ")


@dataclass(frozen=True)
class Trouble:
    why: str
    elsewhere: bool
    """Whether the pod might run in another place."""
    output: str = ""
    """For the hub's log."""


def judge(
    pod: Manifest | None,
    events: Sequence[Manifest],
    pool: Pool | None,
    settings: Settings,
    now: float,
) -> Trouble | None:
    """`pod` is None once it has vanished, and `pool` is None for a profile with no slice."""
    if pod is None or status.is_terminating(pod):
        return Trouble("its pod was deleted while it started", elsewhere=pool is not None)
    if pod["status"].get("phase") == "Failed":
        why = pod["status"].get("message") or "its pod failed"
        return Trouble(why.rstrip("."), elsewhere=pool is not None)
    for name in (INIT, NOTEBOOK):
        if why := status.failure(pod, name):
            return Trouble(why, elsewhere=False, output=status.last_output(pod, name))
    why = status.unschedulable(pod)
    if pool and not pool.direct and status.is_held_back_by_claim(pod):
        why = "its card's resource claim is gone, or is being deleted"
    if pool is None or why is None or any(text in why for text in _NO_NODE_WOULD_DO):
        return None
    if not pool.direct:
        patience_s = settings.kubernetes.relocate_after_s
    elif status.scaling_up(pod, events, pool.kubernetes.wait_for_scale_up_s):
        patience_s = pool.kubernetes.wait_for_scale_up_s
    else:
        patience_s = pool.kubernetes.wait_for_node_s
    return Trouble(why, elsewhere=True) if status.age_s(pod, now) > patience_s else None


def is_over_pools_quota(refusal: str, pool: Pool) -> bool:
    """Whether the API server refused a pod because the namespace may have no more of the pool's
    resource. The pool then cannot grow, and another may."""
    named = f"requests.{pool.kubernetes.resource}=" in refusal
    return pool.direct and "exceeded quota" in refusal and named
