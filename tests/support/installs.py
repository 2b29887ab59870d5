"""Installs the project as a stranger would: from a clean copy, into an empty environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import needs

ROOT = Path(__file__).resolve().parents[2]


def clean_copy(folder):
    """The working tree without what git ignores, as a repository of its own."""
    git = [needs.program("git"), "-c", "user.name=instructor", "-c", "user.email=i@example.org"]
    listing = [*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


class Environment:
    """A new virtual environment, active in `variables`, that knows nothing of the checkout."""

    def __init__(self, folder, python=sys.executable):
        needs.program("npm")
        subprocess.run([python, "-m", "venv", folder], check=True)
        self.folder, self.python = folder, folder / "bin/python"
        foreign = ("PYTHONPATH", "FRACSPAWNER_", "JUPYTER", "VIRTUAL_ENV")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        own = os.environ["PATH"].split(os.pathsep)
        path = [str(folder / "bin"), *(p for p in own if not Path(p).is_relative_to(ROOT))]
        self.variables["PATH"] = os.pathsep.join(path)

    def run(self, *command, cwd=None, **variables):
        """Gives its output."""
        done = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        assert done.returncode == 0, done.stdout[-6000:]
        return done.stdout
