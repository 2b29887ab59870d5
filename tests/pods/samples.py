"""Pods and events in the states that a test cluster cannot easily be brought to."""

from datetime import UTC, datetime

START = 1_800_000_000


def stamp(after_s=0):
    return datetime.fromtimestamp(START + after_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def pod_with(node="node-a", metadata=None, **status):
    names = {"name": "holder", "namespace": "hub", "uid": "u1", "creationTimestamp": stamp()}
    spec = {"nodeName": node} if node else {}
    return {"metadata": {**names, **(metadata or {})}, "spec": spec, "status": status}


def unscheduled(why="1 Insufficient memory"):
    message = f"{why}. no new claims to deallocate, preemption: 0/2 nodes are available."
    refused = {"type": "PodScheduled", "reason": "Unschedulable", "message": message}
    return pod_with(node=None, phase="Pending", conditions=[refused])


def event(reason, after_s=0, uid="u1"):
    return {"reason": reason, "involvedObject": {"uid": uid}, "lastTimestamp": stamp(after_s)}
