"""Fetches a course's starter files with nbgitpuller, which keeps a student's edits.

The server starts whatever happens here. A failure becomes a sentence that Lab shows.
"""

from __future__ import annotations

import importlib.util
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

VARIABLE = "FRACSPAWNER_MATERIALS"
TIMEOUT_S = 600
_PULL = "from nbgitpuller.pull import main; main()"


class MaterialsError(Exception):
    pass


class Fetch(threading.Thread):
    def __init__(self, description: str, home: Path, log: logging.Logger) -> None:
        super().__init__(name="fracspawner-materials", daemon=True)
        self.problem: str | None = None
        self._description, self._home, self._log = description, home, log

    def run(self) -> None:
        try:
            self._log.info("fracspawner: %s is up to date", pull(self._description, self._home))
        except (MaterialsError, OSError) as error:
            self.problem = f"The course's files were not fetched: {error}"
            self._log.warning("fracspawner: %s", self.problem)


def pull(description: str, home: Path) -> Path:
    """Fetches or updates the folder, and returns it. `description` is `Materials` as JSON."""
    repo, branch, name = _parse(description)
    folder = Path(os.path.normpath(home / name))
    if home not in folder.parents:
        raise MaterialsError(f"the folder {name} is not inside your home.")
    if folder.exists() and not (folder / ".git").exists():
        # Git would work on whichever repository is further up.
        raise MaterialsError(f"{name} is in the way. Rename it and restart your server.")
    if not shutil.which("git"):
        raise MaterialsError("git is not installed on this server.")
    if importlib.util.find_spec("nbgitpuller") is None:
        raise MaterialsError("nbgitpuller is not installed on this server.")
    with subprocess.Popen(
        [sys.executable, "-c", _PULL, "--", repo, branch, str(folder)],
        cwd="/",  # In the home, a student's own random.py would shadow Python's.
        env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise MaterialsError(f"{_public(repo)} took too long.") from None
    if process.returncode:
        raise MaterialsError(_public(_explain(output, repo, branch)))
    return folder


def _parse(description: str) -> tuple[str, str, str]:
    try:
        materials = json.loads(description)
        repo = materials["repo"]
        name = materials.get("folder") or repo.rstrip("/").rpartition("/")[2].removesuffix(".git")
        return repo, str(materials.get("branch") or ""), str(name)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise MaterialsError(f"{VARIABLE} is not JSON with a repo.") from None


def _explain(output: str, repo: str, branch: str) -> str:
    if "BranchExistError" in output:
        return f"{repo} has no branch {branch}."
    if "ls-remote" in output or "BranchResolveError" in output:
        return f"{repo} cannot be read."
    complaints = re.findall(r"^(?:fatal|error): (.+)", output, re.MULTILINE)
    return complaints[-1] if complaints else f"git failed on {repo}."


def _public(text: str) -> str:
    """Without the password or token that a URL may carry."""
    return re.sub(r"://[^/\s]*@", "://", text)
