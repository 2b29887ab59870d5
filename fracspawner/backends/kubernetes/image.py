"""The image of holders and init containers: the hub's own, unless the settings name another."""

from __future__ import annotations

import os
import socket
from dataclasses import dataclass

from fracspawner.backends.kubernetes import NOBODY_UID, Manifest
from fracspawner.backends.kubernetes.api import ClusterError, Pods

POD_NAME_VARIABLE = "FRACSPAWNER_POD_NAME"


@dataclass(frozen=True)
class OurImage:
    name: str
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    default_uid: int | None = NOBODY_UID
    """None where the cluster assigns one and refuses any other, as OpenShift does."""

    def container(self, name: str, module: str, uid: int | None = None) -> Manifest:
        """One that runs a module of ours, with no privileges."""
        uid = uid or self.default_uid
        return {
            "name": name,
            "image": self.name,
            "imagePullPolicy": self.pull_policy,
            "command": ["python3", "-m", module],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                **({"runAsUser": uid} if uid else {}),
                "runAsNonRoot": True,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }


async def find(hub_namespace: Pods, configured: str | None) -> OurImage:
    name = os.environ.get(POD_NAME_VARIABLE) or socket.gethostname()
    hub = await hub_namespace.get(name)
    if hub is None:
        if configured is None:
            raise ClusterError(404, f"the hub's pod {name} was not found; set kubernetes.image")
        return OurImage(configured)
    # A service mesh may put its proxy first.
    containers = hub["spec"]["containers"]
    ours = next((each for each in containers if each["name"] == "hub"), containers[0])
    policy = (hub["metadata"].get("annotations") or {}).get("openshift.io/scc", "")
    uid = None if policy.startswith("restricted") else NOBODY_UID
    secrets = tuple(secret["name"] for secret in hub["spec"].get("imagePullSecrets", []))
    return OurImage(configured or ours["image"], ours["imagePullPolicy"], secrets, uid)
