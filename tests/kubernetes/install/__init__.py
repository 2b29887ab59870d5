"""Installs the hub from helm-values/base.yaml and the tests' own values.

With the variable FRACSPAWNER_CHART naming a copy of Zero to JupyterHub's chart, Helm does it.
Otherwise `without_chart` makes the few objects that matter, with the same Role.
"""

import json
import os
from pathlib import Path

import yaml

from fracspawner.settings.helm import merge
from tests.kubernetes.cluster import tools
from tests.kubernetes.cluster.control_plane import NAMESPACE
from tests.kubernetes.cluster.whole import ZONE
from tests.kubernetes.install import without_chart

FILES = [tools.CHECKOUT / "helm-values/base.yaml", Path(__file__).parent.parent / "values.yaml"]


def values(changes=None):
    base, tests = (yaml.safe_load(path.read_text()) for path in FILES)
    return merge(merge(base, tests), changes or {})


def install(cluster, changes=None):
    """Install, or upgrade. `changes` are further values."""
    control = cluster.control
    if chart := os.environ.get("FRACSPAWNER_CHART"):
        files = [word for path in [*FILES, "-"] for word in ("-f", path)]
        control.network.run(
            *("helm", "upgrade", "--install", "jupyterhub", chart, *files),
            *(f"--kubeconfig={control.kubeconfig}", f"--namespace={NAMESPACE}"),
            input=json.dumps(changes or {}),
        )
    else:
        control.apply(*without_chart.manifests(values(changes)))
    control.publish_service_names()


def add_volume(cluster, claim, zone):
    """A disk on one node, kept for one claim."""
    folder = cluster.folder / f"volume-{claim}"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec = {
        "storageClassName": "by-hand",
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": str(folder)},
        "claimRef": {"namespace": NAMESPACE, "name": claim},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
    }
    cluster.control.apply(without_chart.manifest("PersistentVolume", claim, spec=spec))
    return folder


def add_claim(cluster, claim, zone):
    folder = add_volume(cluster, claim, zone)
    cluster.control.apply(without_chart.claim(claim))
    path = f"persistentvolumeclaims/{claim}"
    tools.until("the claim", lambda: cluster.control.get(path)["status"]["phase"] == "Bound")
    return folder
