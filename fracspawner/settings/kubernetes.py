"""Settings that apply on Kubernetes alone."""

from __future__ import annotations

from fracspawner.settings.values import Section


class KubernetesPool(Section):
    """Where in the cluster a pool's cards are."""


class Kubernetes(Section):
    """How slices are set up in a cluster."""
