"""What the chart makes by default and from Helm values, for when there is no copy of it."""

import hashlib
import json
from pathlib import Path

from tests.kubernetes.cluster import images
from tests.kubernetes.cluster.control_plane import NAMESPACE
from tests.kubernetes.install import policies

# All that the chart lets a hub do. Our code must need no more.
ROLE = [
    {
        "apiGroups": [""],
        "resources": ["pods", "persistentvolumeclaims", "secrets", "services"],
        "verbs": ["get", "watch", "list", "create", "delete"],
    },
    {"apiGroups": [""], "resources": ["events"], "verbs": ["get", "watch", "list"]},
]
_RBAC = "rbac.authorization.k8s.io"
_GROUPS = {
    "Deployment": "apps/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    **dict.fromkeys(["Role", "RoleBinding", "ClusterRoleBinding"], f"{_RBAC}/v1"),
}
_MAY_REACH = {"hub": ["proxy-api", "proxy-http", "singleuser"], "proxy": ["hub", "singleuser"]}
_PROXY_TOKEN = {"name": "CONFIGPROXY_AUTH_TOKEN", "value": "only-for-the-test-cluster"}


def manifest(kind, name, **parts):
    return {"apiVersion": _GROUPS.get(kind, "v1"), "kind": kind, "metadata": {"name": name}} | parts


def claim(name):
    spec = {
        "storageClassName": "by-hand",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return manifest("PersistentVolumeClaim", name, spec=spec)


def manifests(values):
    files = {
        "jupyterhub_config.py": Path(__file__).with_name("jupyterhub_config.py").read_text(),
        "values.json": json.dumps(values),
    }
    role = {"apiGroup": _RBAC, "kind": "Role", "name": "hub"}
    account = {"kind": "ServiceAccount", "name": "hub"}
    hub_ports = [{"name": "hub", "port": 8081}, *values["hub"]["service"]["extraPorts"]]
    return [
        manifest("ServiceAccount", "hub"),
        manifest("Role", "hub", rules=ROLE),
        manifest("RoleBinding", "hub", roleRef=role, subjects=[account]),
        manifest("ConfigMap", "hub", data=files),
        claim("hub-db-dir"),
        _service("hub", "hub", hub_ports),
        _service("proxy-api", "proxy", [{"port": 8001}]),
        _service("proxy-public", "proxy", [{"port": 80, "targetPort": 8000}]),
        *(manifest("NetworkPolicy", name, spec=s) for name, s in policies.specs(values).items()),
        *_user_scheduler(values),
        _proxy(values),
        _hub(values, hashlib.sha256(repr(files).encode()).hexdigest()),
    ]


def _service(name, component, ports):
    return manifest("Service", name, spec={"selector": {"component": component}, "ports": ports})


def _deployment(name, pod, checksum=""):
    labels = {"component": name} | {policies.ACCESS + to: "true" for to in _MAY_REACH.get(name, [])}
    template = {"metadata": {"labels": labels, "annotations": {"checksum": checksum}}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "strategy": {"type": "Recreate"}}
    return manifest("Deployment", name, spec={**spec, "template": template})


def _user_scheduler(values):
    name = "user-scheduler"
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": f"jupyterhub-{name}"}],
    }
    container = {
        "name": "kube-scheduler",
        "image": images.USER_SCHEDULER,
        "command": ["/usr/local/bin/kube-scheduler", "--config=/config/json", "--secure-port=0"],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
    }
    pod = {
        "containers": [container],
        "serviceAccountName": name,
        "nodeSelector": values["scheduling"]["userScheduler"]["nodeSelector"],
        "volumes": [{"name": "config", "configMap": {"name": name}}],
    }
    yield manifest("ServiceAccount", name)
    account = {"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}
    for job in ("kube-scheduler", "volume-scheduler"):
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": f"system:{job}"}
        yield manifest("ClusterRoleBinding", f"users-{job}", roleRef=role, subjects=[account])
    yield manifest("ConfigMap", name, data={"json": json.dumps(config)})
    yield _deployment(name, pod)


def _proxy(values):
    arguments = ["--ip=0.0.0.0", "--port=8000", "--api-ip=0.0.0.0", "--api-port=8001"]
    container = {"name": "chp", "image": images.PROXY, "args": arguments, "env": [_PROXY_TOKEN]}
    ports = {"http": 8000, "api": 8001}
    container["ports"] = [{"name": name, "containerPort": port} for name, port in ports.items()]
    selector = values["proxy"]["chp"]["nodeSelector"]
    return _deployment("proxy", {"containers": [container], "nodeSelector": selector})


def _hub(values, checksum):
    variables = [{"name": name, **source} for name, source in values["hub"]["extraEnv"].items()]
    container = {
        "name": "hub",
        "image": images.HUB,
        "args": ["jupyterhub", "--config", "/etc/hub/jupyterhub_config.py"],
        "env": [_PROXY_TOKEN, *variables],
        "ports": [{"name": "http", "containerPort": 8081}],
        "readinessProbe": {"httpGet": {"path": "/hub/health", "port": 8081}, "periodSeconds": 1},
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/hub"},
            {"name": "data", "mountPath": "/srv/jupyterhub"},
        ],
    }
    container["readinessProbe"]["failureThreshold"] = 1000
    pod = {
        "containers": [container],
        "serviceAccountName": "hub",
        "securityContext": {"runAsUser": 1000, "runAsGroup": 1000},
        "nodeSelector": values["hub"]["nodeSelector"],
        "volumes": [
            {"name": "config", "configMap": {"name": "hub"}},
            {"name": "data", "persistentVolumeClaim": {"claimName": "hub-db-dir"}},
        ],
    }
    return _deployment("hub", pod, checksum)
