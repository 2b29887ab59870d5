"""A hub that is a unit of a real systemd, as in The Littlest JupyterHub."""

import json
import secrets
import subprocess
from pathlib import Path

import psutil

from tests.support import needs
from tests.support.hub import Hub, wait_for

_UNIT = """\
[Service]
ExecStart={command}
WorkingDirectory={folder}
Environment={environment}
StandardOutput=append:{folder}/hub.log
ProtectKernelModules=yes
"""


def _quoted(words):
    return " ".join(json.dumps(word, ensure_ascii=False).replace("%", "%%") for word in words)


def _inner_pid(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return status.partition("NSpid:")[2].splitlines()[0].split()[-1]


class SystemdHub(Hub):
    """Its processes have other pids inside than `self.process` has outside."""

    def __enter__(self):
        needs.root()
        for program in ("systemctl", "unshare", "nsenter"):
            needs.program(program)
        mounts = [m.mountpoint for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2"]
        try:
            self._cgroup = Path(mounts[0], f"frac-{secrets.token_hex(4)}")
            self._cgroup.mkdir()
        except (IndexError, OSError):
            needs.missing("a cgroup2 file system that can be written")
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        for folder in sorted(self._cgroup.glob("**/"), reverse=True):
            folder.rmdir()

    def launcher(self, hub_command):
        units = self.folder / "units"
        units.mkdir()
        for target in ("sysinit", "basic", "shutdown"):
            (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        environment = _quoted(f"{k}={v}" for k, v in self.plan.hub_environment.items())
        (units / "jupyterhub.service").write_text(
            _UNIT.format(command=_quoted(hub_command), folder=self.folder, environment=environment)
        )
        return ["sh", Path(__file__).with_suffix(".sh"), "enter", units, self._cgroup]

    def boot(self):
        def booted():
            assert self._keeper.poll() is None, self.log()
            family = psutil.Process(self._keeper.pid).children(recursive=True)
            self._systemd = next((each for each in family if each.name() == "systemd"), None)
            return self._systemd and self.run("systemctl", "is-system-running")

        wait_for(booted, "systemd to boot")
        self.run("systemctl", "restart", "jupyterhub")
        inner = self.unit("jupyterhub")["MainPID"]
        [self.process] = [each for each in self._systemd.children() if _inner_pid(each) == inner]
        self.wait_until_ready()

    def run(self, *command):
        """What a command prints inside."""
        enter = ["nsenter", f"--target={self._systemd.pid}", "--mount", "--pid", "--cgroup"]
        return subprocess.run([*enter, *command], capture_output=True, text=True).stdout.strip()

    def unit(self, name):
        """Its properties."""
        return dict(line.split("=", 1) for line in self.run("systemctl", "show", name).splitlines())
