"""The programs that the cluster is made of. Those from conda-forge are installed on first use."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

from tests.support import needs

CHECKOUT = Path(__file__).parents[3]
CACHE = CHECKOUT / ".tools" / "kubernetes"
CONDA_PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd", "kubernetes-helm"]
DEBIAN_PROGRAMS = [
    "containerd",
    "ctr",
    "runc",
    "busybox",
    "nft",
    "iptables",
    "dnsmasq",
    "ip",
    "setpriv",
]
CNI_PLUGINS = Path("/usr/lib/cni")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

_conda_cache = threading.Lock()


def check_machine():
    needs.root()
    needs.program("micromamba")
    for name in DEBIAN_PROGRAMS:
        if not shutil.which(name, path=SYSTEM_PATH):
            needs.missing(f"{name} (the Debian packages are listed in .ci/run)")
    if not (CNI_PLUGINS / "bridge").exists():
        needs.missing("Debian's containernetworking-plugins")
    if not Path("/sys/fs/cgroup/memory").is_dir():
        needs.missing("cgroup v1, in which the nodes can be nested")


def cached(name, recipe, make):
    """A folder that `make(folder)` fills, once for each recipe."""
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    folder = CACHE / f"{name}-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / ".complete").touch()
    return folder


def run(*command, **options):
    """The output of a command that must succeed."""
    words = [os.fspath(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{words} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def conda_create(prefix, *arguments):
    """An environment that shares no file with another.

    By default micromamba hard-links its cache. Each new link changes the file's ctime in every
    environment that has it, and tar fails on a file that changes while it is read.
    """
    create = ["micromamba", "create", "--quiet", "--yes", "--always-copy", "-c", "conda-forge"]
    with _conda_cache:
        run(*create, "-p", prefix, *arguments)


def kubernetes_programs():
    folder = cached("programs", CONDA_PACKAGES, lambda f: conda_create(f / "env", *CONDA_PACKAGES))
    return folder / "env" / "bin"


def until(what, condition, timeout_s=240):
    """The first true result of `condition`. A connection that fails counts as not yet."""
    deadline, last = time.monotonic() + timeout_s, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except OSError as error:
            last = error
        time.sleep(0.4)
    raise AssertionError(f"waited {timeout_s} s for {what}; last: {last!r}")
