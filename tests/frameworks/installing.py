"""Installs each framework's CUDA build into an environment of its own, on first use."""

import fcntl
import subprocess
import sys
from pathlib import Path

from tests.support import needs

CACHE = Path(__file__).resolve().parents[2] / ".tools" / "frameworks"
PACKAGES = {
    "pytorch": ["torch==2.14.1", "torchvision==0.29.1", "nvidia-ml-py"],
    "jax": ["jax[cuda13]==0.10.2"],
    "tensorflow": ["tensorflow[and-cuda]==2.22.1"],
}
# `make test-gpu` starts the agent with a framework's Python.
FOR_THE_AGENT = ["pydantic"]


def python_with(name):
    """The Python that has this framework. The first call downloads several gigabytes."""
    folder, wanted = CACHE / name, " ".join(PACKAGES[name])
    python, marker = folder / "bin" / "python", folder / ".complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and marker.exists() and marker.read_text().strip() == wanted):
            create = [sys.executable, "-m", "venv", "--clear", folder]
            install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
            for command in (create, [*install, *PACKAGES[name], *FOR_THE_AGENT]):
                done = subprocess.run(command, capture_output=True, text=True)
                if done.returncode:
                    needs.missing(f"{wanted}, which could not be installed: {done.stderr[-500:]}")
            marker.write_text(wanted)
    return python
