"""Runs in a user's pod as Jupyter reads its configuration, before any extension is loaded.

Search paths are extended here, and not in the pod's manifest, because a pod's variable would hide
the image's own. It imports nothing of ours, which is not on the path yet.
"""

from __future__ import annotations

import ctypes
import os
import site
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

CARD_ADVICE_VARIABLE = "FRACSPAWNER_CARD_ADVICE"
"""Set on a container that must have a card: the sentence to show if it has none."""
CARD_VENDOR_VARIABLE = "FRACSPAWNER_CARD_VENDOR"
"""Beside it: whose card that is, if not NVIDIA's."""
_CARD_CHECK_S = 30


def enter(root: str) -> None:
    if os.path.isdir(f"{root}/slice") and (problem := _why_unlimited()):
        _fail_start(f"The slice's limits cannot be applied: {problem}")
    # Taken out, so that the Jupyter commands that a user runs later do not check again.
    advice = os.environ.pop(CARD_ADVICE_VARIABLE, None)
    vendor = os.environ.pop(CARD_VENDOR_VARIABLE, "nvidia")
    if advice and (problem := _why_no_card(root, vendor)):
        _fail_start(f"The slice's card is not in its container ({problem}). {advice}")
    for folder in ("python",) if find_spec("nbgitpuller") else ("spare", "python"):
        sys.path.insert(0, f"{root}/{folder}")
        _put_first("PYTHONPATH", f"{root}/{folder}")
    _put_first("JUPYTER_PATH", f"{root}/data")
    _put_first("PATH", f"{root}/bin")
    install_packages_in_home()


def install_packages_in_home() -> None:
    """Only the home outlives a pod. Unlike `PIP_USER`, this leaves a user's own environments as
    they are. Where the file cannot be written, pip chooses the home by itself."""
    if not site.ENABLE_USER_SITE:
        return
    with suppress(OSError), open(f"{sys.prefix}/pip.conf", "x") as file:
        file.write("[install]\nuser = true\n")
    with suppress(OSError):  # A kernel looks there only if it exists when the kernel starts.
        os.makedirs(site.getusersitepackages(), exist_ok=True)
    os.environ["PATH"] += f":{site.getuserbase()}/bin"


def _put_first(variable: str, folder: str) -> None:
    others = [path for path in os.environ.get(variable, "").split(":") if path not in ("", folder)]
    os.environ[variable] = ":".join([folder, *others])


def _fail_start(message: str) -> None:
    """Jupyter would only log an exception from a configuration file, and go on."""
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def _why_no_card(root: str, vendor: str) -> str | None:
    """A check that gives no answer, as on a very busy node, does not fail the start."""
    command = [sys.executable, "-IS", f"{root}/python/fracspawner/container/card_check.py", vendor]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_CARD_CHECK_S)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() or None


def _why_unlimited() -> str | None:
    process = ctypes.CDLL(None)
    try:
        folder, problem = process.fracspawner_slice, process.fracspawner_problem
    except AttributeError:
        return "this image did not load the slice library. Use an image with glibc, such as Ubuntu."
    folder.restype = problem.restype = ctypes.c_char_p
    return None if folder() else os.fsdecode(problem())
