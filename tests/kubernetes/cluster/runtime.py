"""Stands in for NVIDIA's container runtime, and for CDI, which Debian's containerd is too old for.

Before runc creates a container, this mounts the simulated driver of the cards that the container's
resource claims or `NVIDIA_VISIBLE_DEVICES` name, and refuses an unknown card. An AMD card's folder
also has the kernel's files, and the ROCm that a real image would bring.
"""

import json
import os
import subprocess
import sys
import tempfile


def claimed_cards(node, annotations):
    """The UUIDs that `dra_driver.py` prepared for the claims that this container lists."""
    pod_name, container = (
        annotations.get(f"io.kubernetes.cri.{key}") for key in ("sandbox-name", "container-name")
    )
    if not container or not os.listdir(node["prepared"]):
        return
    namespace = annotations["io.kubernetes.cri.sandbox-namespace"]
    get = ["get", f"--namespace={namespace}", "--output=json", "pod", pod_name]
    pod = json.loads(subprocess.check_output([*node["kubectl"], *get]))
    entries = pod["spec"].get("resourceClaims", []) + pod["status"].get("resourceClaimStatuses", [])
    names = {entry["name"]: entry.get("resourceClaimName") for entry in entries}
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    (resources,) = (each["resources"] for each in containers if each["name"] == container)
    for claim in resources.get("claims", []):
        with open(os.path.join(node["prepared"], names[claim["name"]])) as file:
            yield file.read()


def joined(folders, parent):
    """One simulated machine with the card of each of these. Hard links keep it the same card."""
    together = tempfile.mkdtemp(prefix="cards-", dir=parent)
    os.chmod(together, 0o755)
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        os.link(f"{folders[0]}/{name}", f"{together}/{name}")
    for number, folder in enumerate(folders):
        for ending in ("", ".alive"):
            os.link(f"{folder}/card0{ending}", f"{together}/card{number}{ending}")
    return together


def main(cards_path, *runc_arguments):
    with open(cards_path) as file:
        node = json.load(file)
    spec_path = runc_arguments[runc_arguments.index("--bundle") + 1] + "/config.json"
    with open(spec_path) as file:
        spec = json.load(file)
    environment = dict(entry.split("=", 1) for entry in spec["process"]["env"])
    wanted = environment.get("NVIDIA_VISIBLE_DEVICES", "void")
    if "prepared" in node:
        wanted = ",".join(claimed_cards(node, spec["annotations"])) or wanted
    if wanted in ("", "void", "none"):
        return
    # Each simulated driver has one card, so `all` shows one. That is enough to notice a leak.
    uuids = list(node["cards"])[:1] if wanted == "all" else wanted.split(",")
    folders = [node["cards"][uuid] for uuid in uuids]
    folder = joined(folders, os.path.dirname(cards_path)) if folders[1:] else folders[0]
    is_amds = os.path.isdir(f"{folder}/amd")
    place = node["rocm_at" if is_amds else "cuda_at"]
    mount = {"type": "bind", "source": folder, "options": ["rbind", "rw"]}
    spec["mounts"].append({**mount, "destination": place})
    if is_amds:
        spec["process"]["env"].append(f"FRACSPAWNER_SYSFS_ROOT={place}/root")
    with open(spec_path, "w") as file:
        json.dump(spec, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
