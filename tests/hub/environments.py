"""Other Python environments for the hub and for its users, installed once in .tools/."""

import site
import subprocess
import sys

from tests.support import needs
from tests.support.hub import TOOLS

PYTHON = "py{}.{}".format(*sys.version_info)


def hub_5():
    """A Python that has JupyterHub 5.5, and everything else from this environment."""
    folder = TOOLS / f"jupyterhub-5.5-{PYTHON}"
    if not (folder / "done").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        ours = "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
        next(folder.glob("lib/*/site-packages"), folder).joinpath("ours.pth").write_text(ours)
        _install(folder / "bin/python", "jupyterhub==5.5.*")
        (folder / "done").touch()
    return folder / "bin/python"


def user_packages():
    """A folder with what a user's server needs, and none of the hub side's other packages."""
    folder = TOOLS / f"user-packages-{PYTHON}"
    if not (folder / "done").exists():
        packages = ["jupyterhub==5.5.*", "jupyter_server", "ipykernel"]
        _install(hub_5(), "--upgrade", "--no-compile", f"--target={folder}", *packages)
        (folder / "done").touch()
    return folder


def packages(name, *requirements):
    """A folder with these packages, and none that they depend on."""
    folder = TOOLS / f"{name}-{PYTHON}"
    if not (folder / "done").exists():
        _install(sys.executable, "--upgrade", "--no-deps", f"--target={folder}", *requirements)
        (folder / "done").touch()
    return folder


def _install(python, *arguments):
    command = [python, "-m", "pip", "install", "--quiet", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        needs.missing(f"{arguments[-1]} from pip: {done.stderr[-1000:]}")
