"""Settings that apply on Kubernetes alone."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fracspawner.settings.values import Cores, Duration, Section, Size, Text, as_written, matching

CardAccess = Literal["default-runtime", "runtime-class", "cdi", "nri", "volume-mounts", "dra"]
NVIDIA_RESOURCES = "nvidia.com/"
"""How the names of NVIDIA's resources begin."""

_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


ObjectName = Annotated[str, matching(_DOMAIN, "a Kubernetes name, in lower case")]
LabelKey = Annotated[str, matching(f"({_DOMAIN}/)?{_WORD}", "a key such as example.org/name")]
ResourceName = Annotated[str, matching(f"{_DOMAIN}/{_WORD}", "a name such as nvidia.com/gpu")]
LabelValue = Annotated[
    str,
    BeforeValidator(as_written, json_schema_input_type=str | int | bool),
    matching(f"({_WORD})?", "up to 63 letters, digits, dots, dashes or underscores"),
]


class Toleration(Section):
    """A taint that the pool's pods accept, as Kubernetes writes it."""

    key: LabelKey | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    seconds: int | None = Field(None, alias="tolerationSeconds")

    @model_validator(mode="after")
    def _is_one_that_kubernetes_takes(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("a toleration with the operator Exists has no value")
        if self.operator == "Equal" and self.key is None:
            raise ValueError("a toleration with no key needs the operator Exists")
        if self.seconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs the effect NoExecute")
        return self


class KubernetesPool(Section):
    """Where in the cluster a pool's cards are."""

    node_selector: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """The labels of the pool's nodes: their model, node group or zone."""
    tolerations: list[Toleration] = Field(default_factory=list)
    """Added to the hub's own, on holders and on slices."""
    resource: ResourceName = "nvidia.com/gpu"
    """What a holder requests one of, except with `dra`. In a pool with `places`, each server
    requests it itself, and it can be any device: `aws.amazon.com/neuroncore`."""
    count: int = Field(1, ge=1, le=1024)
    """In a pool with `places` and no `vram`: how many of `resource` one place has."""
    card_access: CardAccess | None = None
    """Overrides the hub's `kubernetes.card_access`."""
    claim_template: ObjectName | None = None
    """Overrides the hub's `kubernetes.claim_template`."""
    wait_for_node_s: Duration = 60
    """How long a pod may find no node, with no word from an autoscaler, before the pool counts as
    unable to grow."""
    wait_for_scale_up_s: Duration = 900
    """How long a card may take to come once an autoscaler is adding a node for it."""


class Kubernetes(Section):
    """How slices are set up in a cluster."""

    card_access: CardAccess = "default-runtime"
    """How a slice's pod is given its card. It depends on how NVIDIA's software was installed.
    AMD's cards need `dra`."""
    claim_template: ObjectName = "fracspawner-card"
    """For `dra`: the ResourceClaimTemplate, in the hub's namespace, that asks for one card."""
    runtime_class: ObjectName = "nvidia"
    """The RuntimeClass of NVIDIA's runtime, for `runtime-class` and `cdi`."""
    tolerations: list[Toleration] = Field(default_factory=list)
    """GPU nodes' taints, for every pool. Holders and slices accept them, and CPU servers do not."""
    image: Text | None = None
    """The image of holders and of the init container. By default, the hub's own."""
    host_pid: bool = True
    """Let agents see the node's processes. Without it they cannot tell whose VRAM is whose."""
    priority_class: ObjectName | None = None
    """The holders' PriorityClass. By default, that of users' pods."""
    holder_cpu_milli: Cores = 50
    """The cores that a holder requests. It has no CPU limit, which would disturb its timing."""
    holder_ram_mib: Size = Field(512, ge=128)
    """The RAM that a holder requests, and its limit."""
    agent_port: int = Field(10103, ge=1024, le=65535)
    """Where agents listen for slices. The users' network policy must allow it."""
    orphan_after_s: Duration = Field(900, ge=1)
    """A holder with no slices and no answer from the service for this long exits for good."""
    node_lost_after_s: Duration = 120
    """How long a holder's node may be out of touch before its card counts as lost."""
    relocate_after_s: Duration = 15
    """How long a server may find no room beside its card before it is tried on another."""
    shm_mib: Size = 2048
    """The size of `/dev/shm` in a slice's pod. What is used of it counts as the pod's RAM."""
