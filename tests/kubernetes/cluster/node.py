"""A node: a real kubelet and containerd, in namespaces and a cgroup of their own.

Ending the node's first process ends every pod and mount that it had.
"""

import json
import resource
import sys
from contextlib import suppress
from pathlib import Path

from tests.kubernetes.cluster import images, network, tools

HERE = Path(__file__).parent
CGROUPS = Path("/sys/fs/cgroup")
NVIDIA_DRA, AMD_DRA = "gpu.nvidia.com", "gpu.amd.com"
_WHOLE_CARD_TYPES = {NVIDIA_DRA: "gpu", AMD_DRA: "amdgpu"}

CONTAINERD_CONFIG = """\
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{cni_plugins}"
conf_dir = "{folder}/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
BinaryName = "{folder}/runtime"
"""

RUNTIME = """\
#!/bin/sh
case " $* " in *" create "*) "{python}" -IS "{script}" "{folder}/cards.json" "$@" || exit;; esac
exec runc "$@"
"""


def _own_cgroups():
    """This process's cgroup in each v1 hierarchy, by the hierarchy's controllers."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    return {
        controllers: CGROUPS / controllers.removeprefix("name=") / path.lstrip("/")
        for _, controllers, path in rows
        if controllers and (CGROUPS / controllers.removeprefix("name=")).is_dir()
    }


class Node:
    def __init__(self, control, folder, number, labels, devices, claimable, cards):
        """`devices` maps each resource to its devices' names, and `claimable` each DRA driver to
        its cards' UUIDs. `cards` has the simulator of each card in the cluster, by UUID."""
        self.control, self.network, self.folder = control, control.network, folder
        self.name, self.labels, self.devices = folder.name, labels, devices
        self.claimable, self._cards = claimable, cards
        self.address = f"10.244.0.{1 + number}"
        self._first_pod = 100 * number - 80
        self._cgroups = {
            controllers: parent / f"{folder.parent.name}-{self.name}"
            for controllers, parent in _own_cgroups().items()
        }
        self._process = None

    def boot(self):
        for name in ("cni", "run", "lib", "log", "prepared"):
            (self.folder / name).mkdir(parents=True)
        self.network.add_address(self.address)
        self._write_runtime_config()
        self._write_network_config()
        self._write_kubelet_config()
        for controllers, cgroup in self._cgroups.items():
            cgroup.mkdir()
            for name in ("cpuset.cpus", "cpuset.mems") if controllers == "cpuset" else ():
                (cgroup / name).write_text((cgroup.parent / name).read_text())
            if (cgroup / "cpu.shares").exists():
                # By default all its pods together would weigh as much as one busy process.
                (cgroup / "cpu.shares").write_text(str(4 * 1024))
        places = [f"{controllers}:{cgroup}" for controllers, cgroup in self._cgroups.items()]
        self._process = self.network.start(
            self.name,
            *("sh", HERE / "node.sh", "enter", self.folder, self.address),
            ",".join(f"{key}={value}" for key, value in self.labels.items()),
            self.control.kubeconfig,
            *places,
        )
        plugins = self.folder / "lib/kubelet/device-plugins"
        tools.until(f"the kubelet of {self.name}", (plugins / "kubelet.sock").exists)
        for name, devices in self.devices.items():
            self.network.start(
                f"{self.name}-devices",
                *(sys.executable, HERE / "device_plugin.py", plugins, name, *devices),
            )
        for driver in self.claimable:
            self._start_dra_driver(driver)

    def _start_dra_driver(self, driver):
        registry = self.folder / "lib/kubelet/plugins_registry"
        tools.until(f"the plugins' registry of {self.name}", registry.exists)
        self.network.start(
            f"{self.name}-dra",
            *(sys.executable, HERE / "dra_driver.py", driver, registry / f"{driver}.sock"),
            *(self.folder / "prepared", self.control.kubeconfig),
        )

    def offer_claimable_cards(self):
        """Only once the node is ready, since a kubelet that starts removes its node's offers."""
        for driver, uuids in self.claimable.items():
            whole = {"attributes": {"type": {"string": _WHOLE_CARD_TYPES[driver]}}}
            offer = {
                "driver": driver,
                "nodeName": self.name,
                "pool": {"name": self.name, "generation": 1, "resourceSliceCount": 1},
                "devices": [{"name": uuid.lower(), **whole} for uuid in uuids],
            }
            of_driver = {"selectors": [{"cel": {"expression": f'device.driver == "{driver}"'}}]}
            for kind, spec in {"DeviceClass": of_driver, "ResourceSlice": offer}.items():
                named = {"kind": kind, "metadata": {"name": driver}}
                self.control.apply({"apiVersion": "resource.k8s.io/v1", **named, "spec": spec})

    def _write_runtime_config(self):
        values = {
            "folder": self.folder,
            "pause": images.PAUSE,
            "cni_plugins": tools.CNI_PLUGINS,
            "python": sys.executable,
            "script": HERE / "runtime.py",
        }
        (self.folder / "containerd.toml").write_text(CONTAINERD_CONFIG.format(**values))
        (self.folder / "runtime").write_text(RUNTIME.format(**values))
        (self.folder / "runtime").chmod(0o755)
        own = [name for each in (self.devices | self.claimable).values() for name in each]
        cards = {name: str(self._cards[name].folder) for name in own if name in self._cards}
        described = {"cards": cards, "cuda_at": images.DRIVER_FOLDER, "rocm_at": images.ROCM_FOLDER}
        if self.claimable:
            kubectl = tools.kubernetes_programs() / "kubectl"
            described["kubectl"] = [str(kubectl), f"--kubeconfig={self.control.kubeconfig}"]
            described["prepared"] = str(self.folder / "prepared")
        (self.folder / "cards.json").write_text(json.dumps(described))

    def _write_network_config(self):
        addresses = {
            "subnet": network.SUBNET,
            "gateway": network.GATEWAY,
            "rangeStart": f"10.244.0.{self._first_pod}",
            "rangeEnd": f"10.244.0.{self._first_pod + 99}",
        }
        routes = [{"dst": network.SERVICES, "gw": network.GATEWAY}]
        bridge = {
            "type": "bridge",
            "bridge": network.BRIDGE,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "ranges": [[addresses]], "routes": routes},
        }
        config = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
        (self.folder / "cni" / "pods.conflist").write_text(json.dumps(config))

    def _write_kubelet_config(self):
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": self.address,
            "healthzPort": 0,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "50Mi"},
            "oomScoreAdj": 0,
            "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
            "resolvConf": "",
            "clusterDNS": [network.GATEWAY],
            "clusterDomain": "cluster.local",
            "volumePluginDir": "/var/lib/volume-plugins",
            "nodeLeaseDurationSeconds": 8,
            "nodeStatusUpdateFrequency": "3s",
        }
        (self.folder / "kubelet.json").write_text(json.dumps(config))

    def load(self, archive):
        socket = self.folder / "run/containerd/containerd.sock"
        # Through the unpacking service of containerd itself, which has the node's mounts.
        self.network.run("ctr", "-a", socket, "-n", "k8s.io", "images", "import", archive)

    def is_ready(self):
        node = self.control.get(f"/api/v1/nodes/{self.name}")
        offered = node and node["status"].get("allocatable", {})
        return (
            node
            and not node["spec"].get("taints")
            and all(offered.get(name) == str(len(cards)) for name, cards in self.devices.items())
        )

    def power_off(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        tools.until(f"the processes of {self.name} to end", self._remove_cgroups, 60)

    def _remove_cgroups(self):
        for top in self._cgroups.values():
            for cgroup in sorted(top.glob("**/") if top.exists() else [], reverse=True):
                with suppress(FileNotFoundError):
                    cgroup.rmdir()
        return True
