"""The init container: fills the volume that the user's container mounts, read-only, at `ROOT`.

    slice/     the library and its limits, if the lease has a slice
    python/    this package, for the server extension and for kernels
    spare/     nbgitpuller, for images that lack it
    data/      the Lab extension
    config/    Jupyter's configuration, which finds the others
    bin/       the `fracspawner` command

Any user ID can read it all. It uses the standard library alone, so that it starts quickly.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from fracspawner.errors import UserError
from fracspawner.slice.folder import prepare
from fracspawner.slice.limits import Limits

ROOT = "/opt/fracspawner"
COUNTERS_DIR = "/run/fracspawner"
LIMITS_VARIABLE = "FRACSPAWNER_LIMITS"
KEY_VARIABLE = "FRACSPAWNER_LEASE_KEY"

_PACKAGE = Path(__file__).resolve().parent.parent
_JUPYTER = _PACKAGE / "server" / "jupyter"
_HUB_SIDE = ("backends", "demo", "roster", "service", "simulator", "sim", "store", "jupyter")
_COMMAND = f"""#!/bin/sh
PYTHONPATH={ROOT}/python${{PYTHONPATH:+:$PYTHONPATH}} exec python3 -m fracspawner "$@"
"""


def fill(folder: Path, limits: Limits | None) -> None:
    """Safe to repeat, as a kubelet does when it makes a pod's sandbox anew."""
    if not (_JUPYTER / "labextensions").is_dir():
        raise UserError(f"the Lab extension is missing from {_JUPYTER}: reinstall fracspawner")
    if limits is not None:
        prepare(folder / "slice", limits, mounted_at=f"{ROOT}/slice", counters_dir=COUNTERS_DIR)
    _copy(_PACKAGE, folder / "python" / "fracspawner", "__pycache__", *_HUB_SIDE)
    # Every release's hub names this path in a pod's preStop hook.
    shutil.copyfile(
        _PACKAGE / "container/stop.py", folder / "python/fracspawner/spawner/pod_stop.py"
    )
    if (puller := find_spec("nbgitpuller")) and puller.origin:
        source = Path(puller.origin).parent
        _copy(source, folder / "spare" / source.name, "__pycache__", "static")
    _copy(_JUPYTER / "labextensions", folder / "data" / "labextensions")
    _copy(_JUPYTER / "jupyter_server_config.d", folder / "config" / "jupyter_server_config.d")
    config = "import runpy\n\nrunpy.run_path({!r})['enter']({!r})\n"
    script = f"{ROOT}/python/fracspawner/container/entry.py"
    (folder / "config" / "jupyter_config.py").write_text(config.format(script, ROOT))
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / "fracspawner").write_text(_COMMAND)
    (folder / "bin" / "fracspawner").chmod(0o755)


def _copy(source: Path, target: Path, *left_out: str) -> None:
    """Without the source's modes, which may be private or read-only."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.name in left_out:
            continue
        if path.is_dir():
            _copy(path, target / path.name, *left_out)
        else:
            shutil.copyfile(path, target / path.name)


def main() -> int:
    os.umask(0o022)
    given, key = os.environ.get(LIMITS_VARIABLE), {"agent_key": os.environ.get(KEY_VARIABLE)}
    try:
        fill(Path(ROOT), Limits(**json.loads(given) | key) if given else None)
    except (UserError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0
