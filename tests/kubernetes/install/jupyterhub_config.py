"""Runs in the hub's pod when there is no chart. It applies the values that the tests use."""

import json
import sys
from functools import reduce
from pathlib import Path
from types import SimpleNamespace

c = get_config()  # noqa: F821
values = json.loads(Path("/etc/hub/values.json").read_text())
hub, users = values["hub"], values["singleuser"]

c.JupyterHub.spawner_class = "kubespawner.KubeSpawner"
c.JupyterHub.authenticator_class = "dummy"
c.JupyterHub.hub_bind_url = "http://:8081"
c.JupyterHub.hub_connect_url = "http://hub:8081"
c.JupyterHub.cleanup_servers = False
c.JupyterHub.tornado_settings = {"slow_spawn_timeout": 0}
c.JupyterHub.services = [
    {"name": name, "api_token": service["apiToken"]} for name, service in hub["services"].items()
]
c.JupyterHub.load_roles = [{"name": name, **role} for name, role in hub["loadRoles"].items()]
c.ConfigurableHTTPProxy.should_start = False
c.ConfigurableHTTPProxy.api_url = "http://proxy-api:8001"

c.KubeSpawner.image = "{name}:{tag}".format(**users["image"])
c.KubeSpawner.cmd = users["cmd"]
c.KubeSpawner.uid = users["uid"]
c.KubeSpawner.start_timeout = users["startTimeout"]
c.KubeSpawner.mem_guarantee = users["memory"]["guarantee"]
c.KubeSpawner.node_affinity_preferred = users["extraNodeAffinity"]["preferred"]
c.KubeSpawner.profile_list = users["profileList"]
c.KubeSpawner.extra_labels = {"hub.jupyter.org/network-access-hub": "true"}
c.KubeSpawner.scheduler_name = "jupyterhub-user-scheduler"
block_metadata = {
    "name": "block-cloud-metadata",
    "image": "{name}:{tag}".format(**users["networkTools"]["image"]),
    "command": [
        "iptables",
        "-A",
        "OUTPUT",
        "-p",
        "tcp",
        "-d",
        "169.254.169.254",
        "--dport",
        "80",
        "-j",
        "DROP",
    ],
    "securityContext": {"privileged": True, "runAsUser": 0},
}
c.KubeSpawner.init_containers.append(block_metadata)
for section, traits in hub["config"].items():
    c[section].update(traits)

sys.modules["z2jh"] = SimpleNamespace(
    get_config=lambda key: reduce(dict.get, key.split("."), values)
)
for _, script in sorted(hub["extraConfig"].items()):
    exec(script)
