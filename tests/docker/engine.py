"""A real Docker engine from Debian's packages, in namespaces and a cgroup of its own.

The packages are unpacked, since installing them would start a daemon for the whole machine.
Ending the engine's first process ends every container and mount that it had.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import docker

from tests.kubernetes.cluster import images, tools
from tests.kubernetes.cluster.network import Network
from tests.support import needs

HERE = Path(__file__).parent
GATEWAY = "172.30.0.1"
_CGROUPS = Path("/sys/fs/cgroup")
_PACKAGES = ["docker.io", "tini"]
_CONTAINERD_CONFIG = """\
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
"""
_RUNTIME = """\
#!/bin/sh
case " $* " in *" create "*) "{python}" -IS "{script}" "{cards}" "{mount_at}" "$@" || exit;; esac
exec runc "$@"
"""


class Engine:
    def __init__(self, folder, network):
        self.folder, self.network = folder, network
        self.url = f"unix://{folder}/run/docker.sock"
        self.client = docker.APIClient(self.url, version="1.41", timeout=300)

    def give_out(self, machine):
        """From now on, containers that ask for cards get this simulated machine's."""
        (self.folder / "cards").unlink(missing_ok=True)
        (self.folder / "cards").symlink_to(machine.folder)

    def shell(self, container, script):
        """What it prints, in a running container."""
        started = self.client.exec_create(container, ["sh", "-c", script])
        return self.client.exec_start(started).decode().strip()

    def names(self):
        """Of all containers, running or not."""
        return sorted(each["Names"][0].lstrip("/") for each in self.client.containers(all=True))

    def write_config(self):
        for name in ("run", "bin"):
            (self.folder / name).mkdir()
        runtime = _RUNTIME.format(
            python=sys.executable,
            script=HERE / "runtime.py",
            cards=self.folder / "cards",
            mount_at=images.DRIVER_FOLDER,
        )
        # The engine takes requests for cards only if it finds the hook. The runtime does its work.
        for name, text in (("runtime", runtime), ("nvidia-container-runtime-hook", "#!/bin/sh\n")):
            (self.folder / "bin" / name).write_text(text)
            (self.folder / "bin" / name).chmod(0o755)
        daemon = {
            "hosts": ["unix:///run/docker.sock"],
            "containerd": "/run/containerd/containerd.sock",
            "deprecated-key-path": str(self.folder / "key.json"),
            "bip": f"{GATEWAY}/24",
            "iptables": False,
            "ip-masq": False,
            "runtimes": {"nvidia": {"path": str(self.folder / "bin/runtime")}},
            "default-runtime": "nvidia",
        }
        (self.folder / "daemon.json").write_text(json.dumps(daemon))
        (self.folder / "containerd.toml").write_text(_CONTAINERD_CONFIG)


@contextmanager
def running_engine():
    _check_machine()
    programs = tools.cached("docker", _PACKAGES, _unpack)
    with ExitStack() as stack:
        # Short, since sockets' paths are limited to 107 bytes.
        folder = Path(tempfile.mkdtemp(prefix="docker-", dir="/tmp"))
        stack.callback(shutil.rmtree, folder)
        (folder / "logs").mkdir()
        cgroups = _make_cgroups(folder.name)
        stack.callback(tools.until, "the engine's processes to end", lambda: _remove(cgroups), 60)
        network = Network(folder / "logs", f"{programs}/usr/sbin:{programs}/usr/bin")
        stack.callback(network.close)
        engine = Engine(folder, network)
        engine.write_config()
        places = [f"{controllers}:{cgroup}" for controllers, cgroup in cgroups.items()]
        network.start("engine", "sh", HERE / "engine.sh", "enter", folder, *places)
        try:
            tools.until("the engine", engine.client.ping, 90)
        except AssertionError as error:
            log = (folder / "logs/engine.log").read_text()
            raise AssertionError(f"{error}\n{log[-3000:]}") from None
        yield engine


def _check_machine():
    needs.root()
    for name in ("micromamba", "apt-get", "dpkg"):
        needs.program(name)
    for name in ("containerd", "runc", "busybox", "ip", "iptables", "setpriv"):
        if not shutil.which(name, path=tools.SYSTEM_PATH):
            needs.missing(f"{name} (the Debian packages are listed in .ci/run)")
    if not (_CGROUPS / "memory").is_dir():
        needs.missing("cgroup v1, in which the engine can be nested")


def _unpack(folder):
    tools.run("apt-get", "download", *_PACKAGES, cwd=folder)
    for package in list(folder.glob("*.deb")):
        tools.run("dpkg", "--extract", package, folder)
        package.unlink()


def _make_cgroups(name):
    """One below this process's own in each v1 hierarchy, by the hierarchy's controllers."""
    made = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = _CGROUPS / controllers.removeprefix("name=")
        if controllers and hierarchy.is_dir():
            cgroup = made[controllers] = hierarchy / path.lstrip("/") / name
            cgroup.mkdir()
            for file in ("cpuset.cpus", "cpuset.mems") if controllers == "cpuset" else ():
                (cgroup / file).write_text((cgroup.parent / file).read_text())
            if (cgroup / "cpu.shares").exists():
                # A cgroup's weight takes no account of `nice`. This is that of four processes at
                # the test run's own priority.
                (cgroup / "cpu.shares").write_text(str(round(4 * 1024 / 1.25 ** os.nice(0))))
    return made


def _remove(cgroups):
    for top in cgroups.values():
        for cgroup in sorted(top.glob("**/") if top.exists() else [], reverse=True):
            with suppress(FileNotFoundError):
                cgroup.rmdir()
    return True
