"""Puts the cluster together, and takes it apart again."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fracspawner.simulator import AmdCard, Machine, create
from tests.kubernetes.cluster import images, tools
from tests.kubernetes.cluster.control_plane import ControlPlane
from tests.kubernetes.cluster.network import Network
from tests.kubernetes.cluster.node import AMD_DRA, NVIDIA_DRA, Node
from tests.support import rocm

GPU, REPLICA, NPU = "nvidia.com/gpu", "nvidia.com/gpu.shared", "aws.amazon.com/neuroncore"
ZONE = "topology.kubernetes.io/zone"


@dataclass
class Cluster:
    folder: Path
    control: ControlPlane
    nodes: dict[str, Node]
    cards: dict[str, Machine]
    """By UUID."""


@contextmanager
def running_cluster():
    """On node-a two cards, three NPU cores and, for DRA, a card of each vendor. On node-b one
    card, and another as two time-sliced replicas."""
    tools.check_machine()
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        # Short, since sockets' paths are limited to 107 bytes.
        folder = Path(tempfile.mkdtemp(prefix="cluster-", dir="/tmp"))
        stack.callback(shutil.rmtree, folder)
        stack.callback(_keep_logs, folder)
        (folder / "logs").mkdir()
        machines = [create(folder / f"card{number}") for number in range(5)]
        archives = pool.submit(_make_images, folder, machines[0].folder)
        amd = rocm.machine(folder / "amd-card", [AmdCard(vram_mib=16384)])
        for device in ("kfd", "dri/renderD128"):
            (amd.folder / "root/dev" / device).chmod(0o666)  # As a node's udev rule would.
        cards = {m.cards[0].uuid: m for m in machines} | {amd.amd_cards[0].uuid: amd}
        uuids = list(cards)
        network = Network(folder / "logs", tools.kubernetes_programs())
        stack.callback(network.close)
        control = ControlPlane(folder / "control", network)
        devices = {
            "a": {GPU: uuids[:2], NPU: ["neuron0", "neuron1", "neuron2"]},
            "b": {GPU: [uuids[2]], REPLICA: [uuids[3]] * 2},
        }
        nodes = {}
        for number, zone in enumerate(devices, 1):
            labels = {ZONE: zone, "nvidia.com/gpu.product": "Tesla-T4"}
            claimable = {NVIDIA_DRA: [uuids[4]], AMD_DRA: [uuids[5]]} if zone == "a" else {}
            home = folder / f"node-{zone}"
            node = Node(control, home, number, labels, devices[zone], claimable, cards)
            nodes[node.name] = node
            stack.callback(node.power_off)
            node.boot()
        common, core = archives.result()
        list(pool.map(lambda node: node.load(common), nodes.values()))
        nodes["node-a"].load(core)
        for node in nodes.values():
            tools.until(f"{node.name} to be ready", node.is_ready)
        nodes["node-a"].offer_claimable_cards()
        yield Cluster(folder, control, nodes, cards)


def _keep_logs(folder):
    kept = tools.CACHE / "last-logs"
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(folder / "logs", kept)


def _make_images(folder, driver_folder):
    fetched = [images.notebook_layer, images.hub_layer, images.python_layer, images.proxy_layer]
    with ThreadPoolExecutor(3) as pool:
        scheduler = pool.submit(images.user_scheduler_layer)
        notebook, hub, python, proxy = pool.map(lambda make: make(), fetched)
    system = images.system_layer(folder / "system", driver_folder)
    project = images.project_layer(folder / "project")
    home = "/home/jovyan"
    cuda_image = {"Env": ["NVIDIA_VISIBLE_DEVICES=all", f"HOME={home}"], "WorkingDir": home}
    common = {
        images.PAUSE: ([system], {"Cmd": ["sleep", "infinity"]}),
        images.HUB: ([system, python, hub, project], {"WorkingDir": "/srv/jupyterhub"}),
        images.NOTEBOOK: ([system, python, notebook], cuda_image),
        images.NETWORK_TOOLS: ([system, images.iptables_layer(folder / "iptables")], {}),
    }
    core = {
        images.PROXY: ([system, proxy], {"Entrypoint": ["configurable-http-proxy"]}),
        images.USER_SCHEDULER: ([system, scheduler.result()], {}),
    }
    return (
        images.write_archive(folder / "common.tar", common),
        images.write_archive(folder / "core.tar", core),
    )
