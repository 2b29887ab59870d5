"""What holders take over from the hub's settings for users' pods, so that slices can follow them.

The hub hands it to the service in one variable.
"""

from __future__ import annotations

import os
from typing import Self

from pydantic import BaseModel, Field

from fracspawner.backends.kubernetes import Manifest
from fracspawner.settings import Pool, Settings
from fracspawner.settings.kubernetes_pools import usual_taints

VARIABLE = "FRACSPAWNER_USER_PODS"


class UserPods(BaseModel):
    namespace: str = "default"
    hub: str = "hub"
    """Tells this hub's holders from those of another in the namespace."""
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[Manifest] = Field(default_factory=list)
    node_affinity_required: list[Manifest] = Field(default_factory=list)
    node_affinity_preferred: list[Manifest] = Field(default_factory=list)
    priority_class: str | None = None
    api_options: dict[str, str | bool] = Field(default_factory=dict)
    """KubeSpawner's `k8s_api_` settings, by their names in the client's `Configuration`."""

    @classmethod
    def from_environment(cls) -> Self:
        return cls.model_validate_json(os.environ.get(VARIABLE, "{}"))


def tolerations(others: list[Manifest], settings: Settings, pool: Pool) -> list[Manifest]:
    """`others`, the hub's and the pool's own, and the taints that its nodes usually have."""
    usual = [{"key": k, "operator": "Exists", "effect": "NoSchedule"} for k in usual_taints(pool)]
    given = [*settings.kubernetes.tolerations, *pool.kubernetes.tolerations]
    own = [toleration.model_dump(exclude_none=True) for toleration in given]
    return others + [toleration for toleration in [*own, *usual] if toleration not in others]
