"""Stands in for NVIDIA's container runtime, and for CDI, which Debian's containerd is too old for.

Before runc creates a container, this mounts the simulated driver of the card that the container's
resource claim or `NVIDIA_VISIBLE_DEVICES` names, and refuses an unknown card.
"""

import json
import os
import subprocess
import sys


def claimed_card(node, annotations):
    """The UUID that `dra_driver.py` prepared for a claim that this container lists."""
    pod_name, container = (
        annotations.get(f"io.kubernetes.cri.{key}") for key in ("sandbox-name", "container-name")
    )
    if not container or not os.listdir(node["prepared"]):
        return None
    namespace = annotations["io.kubernetes.cri.sandbox-namespace"]
    get = ["get", f"--namespace={namespace}", "--output=json", "pod", pod_name]
    pod = json.loads(subprocess.check_output([*node["kubectl"], *get]))
    entries = pod["spec"].get("resourceClaims", []) + pod["status"].get("resourceClaimStatuses", [])
    names = {entry["name"]: entry.get("resourceClaimName") for entry in entries}
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    (resources,) = (each["resources"] for each in containers if each["name"] == container)
    for claim in resources.get("claims", []):
        with open(os.path.join(node["prepared"], names[claim["name"]])) as file:
            return file.read()
    return None


def main(cards_path, *runc_arguments):
    with open(cards_path) as file:
        node = json.load(file)
    spec_path = runc_arguments[runc_arguments.index("--bundle") + 1] + "/config.json"
    with open(spec_path) as file:
        spec = json.load(file)
    environment = dict(entry.split("=", 1) for entry in spec["process"]["env"])
    wanted = environment.get("NVIDIA_VISIBLE_DEVICES", "void")
    if "prepared" in node:
        wanted = claimed_card(node, spec["annotations"]) or wanted
    if wanted in ("", "void", "none"):
        return
    # Each simulated driver has one card, so `all` shows one. That is enough to notice a leak.
    folder = node["cards"][next(iter(node["cards"])) if wanted == "all" else wanted]
    mount = {"type": "bind", "source": folder, "options": ["rbind", "rw"]}
    spec["mounts"].append({**mount, "destination": node["mount_at"]})
    with open(spec_path, "w") as file:
        json.dump(spec, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
