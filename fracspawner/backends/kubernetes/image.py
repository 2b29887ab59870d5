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

    def container(self, name: str, module: str, uid: int = NOBODY_UID) -> Manifest:
        """One that runs a module of ours, with no privileges."""
        return {
            "name": name,
            "image": self.name,
            "imagePullPolicy": self.pull_policy,
            "command": ["python3", "-m", module],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "runAsUser": uid,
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
    first = hub["spec"]["containers"][0]
    secrets = tuple(secret["name"] for secret in hub["spec"].get("imagePullSecrets", []))
    return OurImage(configured or first["image"], first["imagePullPolicy"], secrets)
