"""Container images, made with tar alone. Layers that come from registries are cached.

The hub's image has the versions that the chart ships. The users' image is a stock Jupyter one: it
has nothing of ours, and like a CUDA image it asks for every card.
"""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import sys
import tarfile
from configparser import ConfigParser
from pathlib import Path

from tests.kubernetes.cluster import tools

PAUSE = "localhost/pause:test"
HUB = "localhost/fracspawner:test"
PROXY = "localhost/proxy:test"
NOTEBOOK = "localhost/notebook:test"
USER_SCHEDULER = "localhost/user-scheduler:test"
NETWORK_TOOLS = "localhost/network-tools:test"
DRIVER_FOLDER = "/usr/local/nvidia/lib64"
ROCM_FOLDER = "/opt/rocm/lib"

PYTHON = "3.12"
SITE_PACKAGES = f"opt/conda/lib/python{PYTHON}/site-packages"
CHART_VERSIONS = "jupyterhub==5.5.0 jupyterhub-kubespawner==7.0.0 kubernetes_asyncio==36.1.0"
HUB_VERSIONS = os.environ.get("FRACSPAWNER_TEST_HUB_VERSIONS", CHART_VERSIONS).split()
CHART_SCHEDULER = "kubernetes-server=1.30"
_LIBRARIES = (
    *("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"),
    *("libresolv.so.2", "libstdc++.so.6", "libgcc_s.so.1"),
)
_UNUSED = ["include", "conda-meta", "share/man", "share/doc", "share/terminfo", "lib/*.a"]


def _pack(root):
    """Replace a folder with a layer of it."""
    layer = root.with_suffix(".tar")
    tools.run("tar", "--numeric-owner", "--hard-dereference", "-C", root, "-cf", layer, ".")
    shutil.rmtree(root)
    with layer.open("rb") as file:
        layer.with_suffix(".sha256").write_text(hashlib.file_digest(file, "sha256").hexdigest())
    return layer


def _cached_layer(name, recipe, fill):
    def make(folder):
        (folder / "layer").mkdir()
        fill(folder / "layer")
        _pack(folder / "layer")

    return tools.cached(name, recipe, make) / "layer.tar"


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def system_layer(root, driver_folder):
    """This machine's glibc, busybox, and a loader's cache that knows where a driver would be."""
    linked = re.findall(r"/\S+", tools.run("ldd", "/bin/sh"))
    libraries = next(Path(path).parent for path in linked if path.endswith("libc.so.6"))
    for path in {*linked, *(str(libraries / name) for name in _LIBRARIES)}:
        _copy(path, root / path.lstrip("/"))
    _copy(shutil.which("busybox"), root / "bin/busybox")
    for name in set(tools.run("busybox", "--list").split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    for name in ("etc", "usr/bin", "tmp", "home/jovyan", "srv/jupyterhub"):
        (root / name).mkdir(parents=True)
    for name in ("tmp", "home/jovyan", "srv/jupyterhub"):
        (root / name).chmod(0o1777)
    (root / "usr/bin/env").symlink_to("/bin/busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\njovyan:x:1000:100::/home/jovyan:\n")
    (root / "etc/ld.so.conf").write_text(DRIVER_FOLDER + "\n")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        _copy(driver_folder / name, root / DRIVER_FOLDER.lstrip("/") / name)
    tools.run("/sbin/ldconfig", "-X", "-r", root)
    shutil.rmtree(root / DRIVER_FOLDER.lstrip("/"))
    return _pack(root)


def iptables_layer(root):
    """This machine's iptables, for the chart's init container that blocks cloud metadata."""
    program = shutil.which("iptables", path=tools.SYSTEM_PATH)
    _copy(program, root / "bin/iptables")
    extensions = [
        path
        for name in ("standard", "tcp")
        for path in Path("/usr/lib").glob(f"*/xtables/libxt_{name}.so")
    ]
    for path in [*re.findall(r"/\S+", tools.run("ldd", program)), *map(str, extensions)]:
        _copy(path, root / path.lstrip("/"))
    return _pack(root)


def user_scheduler_layer():
    """The chart's scheduler for users' pods, which is older than the cluster's own."""

    def fill(root):
        tools.conda_create(root / "env", "--no-deps", CHART_SCHEDULER)
        _copy(root / "env/bin/kube-scheduler", root / "usr/local/bin/kube-scheduler")
        shutil.rmtree(root / "env")

    return _cached_layer("user-scheduler", CHART_SCHEDULER, fill)


def _conda_layer(name, *packages):
    def fill(root):
        prefix = root / "opt/conda"
        tools.conda_create(prefix, "--relocate-prefix", "/opt/conda", *packages)
        for path in (path for pattern in _UNUSED for path in prefix.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    return _cached_layer(name, packages, fill)


def _python_for_pip():
    recipe = [f"python={PYTHON}"]
    folder = tools.cached("pip", recipe, lambda f: tools.conda_create(f / "env", *recipe))
    return folder / "env/bin/python"


def _pip_layer(name, *requirements):
    def fill(root):
        pip = [sys.executable, "-m", "pip", "--python", _python_for_pip()]
        tools.run(*pip, "install", "-q", "-I", "--prefix", root / "opt/conda", *requirements)
        for script in root.glob("opt/conda/bin/*"):
            _, _, body = script.read_text().partition("\n")
            script.write_text(f"#!/opt/conda/bin/python\n{body}")

    return _cached_layer(name, requirements, fill)


def python_layer():
    return _conda_layer("python", f"python={PYTHON}")


def proxy_layer():
    return _conda_layer("proxy", "configurable-http-proxy")


def hub_layer():
    metadata = ConfigParser()
    metadata.read(tools.CHECKOUT / "setup.cfg")
    ours = metadata["options.extras_require"]["kubernetes"].split()
    ours += metadata["options"]["install_requires"].split()
    return _pip_layer("hub", *HUB_VERSIONS, "pycurl", *ours)


def notebook_layer():
    return _pip_layer("notebook", HUB_VERSIONS[0], "jupyterlab")


def dockerspawner_layer():
    """To go on top of the hub's, which has all else that it needs."""
    return _pip_layer("dockerspawner", "--no-deps", "docker", "dockerspawner")


def project_layer(root):
    """The checkout as pip would install it."""
    unwanted = shutil.ignore_patterns("__pycache__")
    package = root / SITE_PACKAGES / "fracspawner"
    shutil.copytree(tools.CHECKOUT / "fracspawner", package, ignore=unwanted)
    tools.run(_python_for_pip(), "-m", "compileall", "-q", package)
    return _pack(root)


def write_archive(path, images):
    """`images` maps a name to its layers and its configuration, as `docker save` would."""
    manifest, added = [], set()
    with tarfile.open(path, "w") as archive:

        def add_json(name, value):
            entry = tarfile.TarInfo(name)
            entry.size = len(data := json.dumps(value).encode())
            archive.addfile(entry, io.BytesIO(data))

        for number, (name, (layers, config)) in enumerate(images.items()):
            digests = [layer.with_suffix(".sha256").read_text() for layer in layers]
            for layer, digest in zip(layers, digests, strict=True):
                if digest not in added:
                    added.add(digest)
                    archive.add(layer, f"{digest}.tar")
            description = {
                "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
                "os": "linux",
                "config": {**config, "Env": ["PATH=/opt/conda/bin:/bin", *config.get("Env", [])]},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{d}" for d in digests]},
            }
            add_json(f"{number}.json", description)
            files = [f"{digest}.tar" for digest in digests]
            manifest.append({"Config": f"{number}.json", "RepoTags": [name], "Layers": files})
        add_json("manifest.json", manifest)
    return path
