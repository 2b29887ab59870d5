"""Installs npm's configurable-http-proxy in a folder of its own, once.

The PyPI package of that name holds event streams back, so the one on PATH is never used.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from fracspawner.demo import preflight
from fracspawner.errors import UserError

CACHE_VARIABLE = "FRACSPAWNER_DEMO_CACHE"
_PACKAGE, _VERSION = "configurable-http-proxy", "5.3.0"


def command(default_cache: Path) -> list[str]:
    cache = Path(os.environ.get(CACHE_VARIABLE) or default_cache).absolute()
    prefix = cache / f"proxy-{_VERSION}"
    if not prefix.exists():
        try:
            _install(prefix)
        except OSError as error:
            raise UserError(f"cannot install the proxy in {cache}: {error.strerror}") from None
    if not (node := shutil.which("node")):
        raise UserError(preflight.sentence(preflight.node_problems()))
    return [node, str(prefix / "node_modules" / _PACKAGE / "bin" / _PACKAGE)]


def _install(prefix: Path) -> None:
    if problems := preflight.node_problems():
        raise UserError(preflight.sentence(problems))
    draft = prefix.with_name(f"{prefix.name}.partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name("proxy.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        print(f"Installing {_PACKAGE} {_VERSION} in {prefix}", flush=True)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", str(draft)]
        npm = subprocess.run(
            ["npm", "install", *options, f"{_PACKAGE}@{_VERSION}"], capture_output=True, text=True
        )
        if npm.returncode:
            raise UserError(f"npm could not install {_PACKAGE}:\n{npm.stderr[-2000:].strip()}")
        draft.rename(prefix)
