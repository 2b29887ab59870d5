"""Stands in for NVIDIA's container runtime: before runc creates a container, this mounts the
simulated driver of the card that `NVIDIA_VISIBLE_DEVICES` names, and refuses an unknown card."""

import json
import sys


def main(cards_path, *runc_arguments):
    with open(cards_path) as file:
        node = json.load(file)
    spec_path = runc_arguments[runc_arguments.index("--bundle") + 1] + "/config.json"
    with open(spec_path) as file:
        spec = json.load(file)
    environment = dict(entry.split("=", 1) for entry in spec["process"]["env"])
    wanted = environment.get("NVIDIA_VISIBLE_DEVICES", "void")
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
