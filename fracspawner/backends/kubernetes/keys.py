"""A pod gets its key from a Secret, since many more people can read manifests than Secrets."""

from __future__ import annotations

from fracspawner.backends.kubernetes import Manifest

_FIELD = "key"


def make_secret(name: str, key: str, owners: list[Manifest]) -> Manifest:
    """The cluster deletes it when its owners have gone."""
    labels = {"app.kubernetes.io/managed-by": "fracspawner"}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
        "immutable": True,
        "stringData": {_FIELD: key},
    }


def variable(name: str, secret_name: str) -> Manifest:
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret_name, "key": _FIELD}}}


def lease_secret_name(lease_id: str) -> str:
    return f"fracspawner-lease-{lease_id}"
