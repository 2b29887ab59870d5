"""Reads a pod's state from its status and events alone, since the hub may not read nodes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime

from fracspawner.backends.kubernetes import Manifest

SCALE_UP_REASONS = ("TriggeredScaleUp", "Nominated")
"""What the cluster autoscaler and Karpenter say of a pod that they are adding a node for."""
NO_SCALE_UP_REASONS = ("NotTriggerScaleUp", "FailedScaleUp")
SET_UP_FAILURES = ("FailedPrepareDynamicResources", "FailedCreatePodSandBox")
"""What a kubelet says, in events alone, of a pod that it cannot give its claim or its network."""

_CANNOT_START = ("CreateContainerError", "CreateContainerConfigError", "RunContainerError")
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_AFTER_THE_REASON = re.compile(" preemption:| no new claims| still not schedulable")
_PYTHON_ERROR = re.compile(r"[\w.]*(Error|Exception): \S")


def epoch_s(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def age_s(pod: Manifest, now: float) -> float:
    return now - epoch_s(pod["metadata"]["creationTimestamp"])


def condition(pod: Manifest, kind: str) -> Manifest:
    found = (c for c in pod["status"].get("conditions") or [] if c["type"] == kind)
    return next(found, {})


def has_ended(pod: Manifest) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_terminating(pod: Manifest) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def overdue_s(pod: Manifest, now: float) -> float:
    """How long ago a deleted pod's grace period ended."""
    return now - epoch_s(pod["metadata"]["deletionTimestamp"]) if is_terminating(pod) else 0


def out_of_touch_s(pod: Manifest, now: float) -> float:
    """How long its node has been silent.

    A kubelet changes `Ready` and `ContainersReady` together. The node controller, when a node
    stops answering, takes `Ready` away alone.
    """
    ready = condition(pod, "Ready")
    if ready.get("status") != "False" or pod["spec"].get("readinessGates"):
        return 0
    if condition(pod, "ContainersReady").get("status") != "True":
        return 0
    return max(0.001, now - epoch_s(ready["lastTransitionTime"]))


def unschedulable(pod: Manifest) -> str | None:
    """The scheduler's reason, unless it is already making room."""
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable" or pod["status"].get("nominatedNodeName"):
        return None
    message = scheduled.get("message", "no node fits")
    return _AFTER_THE_REASON.split(message)[0].rstrip("., ")


def claim_name(pod: Manifest, entry: str) -> str | None:
    """The name of the ResourceClaim that the cluster made from a template for the pod."""
    made = pod["status"].get("resourceClaimStatuses") or []
    return next((each.get("resourceClaimName") for each in made if each["name"] == entry), None)


def is_held_back_by_claim(pod: Manifest) -> bool:
    """The scheduler passes over a pod whose claim is gone or being deleted, and says nothing."""
    placed = pod["spec"].get("nodeName") or condition(pod, "PodScheduled")
    return bool(pod["spec"].get("resourceClaims")) and not placed


def scaling_up(pod: Manifest, events: Sequence[Manifest], node_takes_s: float) -> bool:
    """Whether a node is coming for the pod, by an autoscaler's latest event about it.

    The cluster autoscaler says nothing of a pod that fits a node already on its way. So with no
    such event, a node that was ordered for another pod at most `node_takes_s` earlier counts.
    """
    words = [
        (epoch_s(_last_seen(event)), event["reason"] in SCALE_UP_REASONS)
        for event in events
        if event["involvedObject"].get("uid") == pod["metadata"]["uid"]
        and event.get("reason") in SCALE_UP_REASONS + NO_SCALE_UP_REASONS
    ]
    if words:
        return max(words)[1]
    since = epoch_s(pod["metadata"]["creationTimestamp"]) - node_takes_s
    ordered = (event for event in events if event.get("reason") == "TriggeredScaleUp")
    return any(epoch_s(_last_seen(event)) >= since for event in ordered)


def is_being_set_up(pod: Manifest) -> bool:
    """It has a node, where its containers cannot be started yet."""
    return condition(pod, "PodReadyToStartContainers").get("status") == "False"


def set_up_failure(pod: Manifest, events: Sequence[Manifest]) -> str | None:
    failures = [
        (_last_seen(event), str(event.get("message", event["reason"])))
        for event in events
        if event["involvedObject"].get("uid") == pod["metadata"]["uid"]
        and event.get("reason") in SET_UP_FAILURES
    ]
    return max(failures)[1][:400].rstrip(".") if failures and is_being_set_up(pod) else None


def _last_seen(event: Manifest) -> str:
    return str(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])


def container(pod: Manifest, name: str) -> Manifest:
    """The status of a container or an init container."""
    kinds = ("initContainerStatuses", "containerStatuses")
    found = (c for kind in kinds for c in pod["status"].get(kind) or [] if c["name"] == name)
    return next(found, {})


def failure(pod: Manifest, name: str) -> str | None:
    """Why a container could not be started, or last failed."""
    status = container(pod, name)
    state = status.get("state", {})
    if state.get("waiting", {}).get("reason") in _CANNOT_START:
        return _described(state["waiting"])
    for ended in (state.get("terminated"), status.get("lastState", {}).get("terminated")):
        if ended:
            return _described(ended) if ended["exitCode"] else None
    return None


def pull_failure(pod: Manifest, name: str) -> str | None:
    waiting = container(pod, name).get("state", {}).get("waiting", {})
    return _described(waiting) if waiting.get("reason") in _CANNOT_PULL else None


def last_output(pod: Manifest, name: str) -> str:
    """The end of a failed container's log. The hub may not read logs, and deletes the pod."""
    status = container(pod, name)
    ends = (status.get(key, {}).get("terminated", {}) for key in ("state", "lastState"))
    return next((str(end["message"]) for end in ends if end.get("message")), "")


def _described(state: Manifest) -> str:
    """A container's message may be the end of its log: take its last error, or its last line."""
    if lines := str(state.get("message", "")).strip().splitlines():
        errors = [line for line in lines if _PYTHON_ERROR.match(line)]
        return (errors or lines)[-1].strip()[-400:].rstrip(".")
    code = f", exit code {state['exitCode']}" if "exitCode" in state else ""
    return f"{state.get('reason', 'Error')}{code}"
