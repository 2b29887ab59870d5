"""Stands in for NVIDIA's runtime as the engine's default one: before runc creates a container, this
mounts the simulated driver with the cards that `NVIDIA_VISIBLE_DEVICES` names."""

import json
import sys


def main(driver_folder, mount_at, *runc_arguments):
    spec_path = runc_arguments[runc_arguments.index("--bundle") + 1] + "/config.json"
    with open(spec_path) as file:
        spec = json.load(file)
    environment = dict(entry.split("=", 1) for entry in spec["process"]["env"])
    wanted = environment.get("NVIDIA_VISIBLE_DEVICES", "void")
    if wanted in ("", "void", "none"):
        return
    if wanted != "all":
        spec["process"]["env"].append(f"FRACSPAWNER_SIM_CARDS={wanted}")
    mount = {"type": "bind", "source": driver_folder, "options": ["rbind", "rw"]}
    spec["mounts"].append({**mount, "destination": mount_at})
    with open(spec_path, "w") as file:
        json.dump(spec, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
