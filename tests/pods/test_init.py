"""A hub and the image that it names may be of different releases, so these paths never change."""

import re
import subprocess
import sys
from pathlib import Path

from fracspawner.container import init, stop


def test_the_volume_has_the_scripts_that_a_pod_runs(tmp_path):
    init.fill(tmp_path, None)
    hook = tmp_path / "python/fracspawner/spawner/pod_stop.py"
    assert hook.read_text() == Path(stop.__file__).read_text()
    config = (tmp_path / "config/jupyter_config.py").read_text()
    assert "def enter(" in (tmp_path / re.search(rf"{init.ROOT}/(\S+\.py)", config)[1]).read_text()


def test_the_stop_hook_finds_what_it_imports_in_the_volume(tmp_path):
    init.fill(tmp_path, None)
    hook = tmp_path / "python/fracspawner/spawner/pod_stop.py"
    # Under another name than __main__, so that it signals nothing.
    code = "import runpy, sys; print(runpy.run_path(sys.argv[1])['procfs'].__file__)"
    printed = subprocess.check_output([sys.executable, "-IS", "-c", code, hook], text=True)
    assert Path(printed.strip()).is_relative_to(tmp_path)


def test_the_init_containers_command_reaches_its_code():
    command = [sys.executable, "-m", "fracspawner.spawner.pod_init"]
    # Limits that are not JSON end it before it writes anything.
    done = subprocess.run(command, env={init.LIMITS_VARIABLE: "?"}, capture_output=True, text=True)
    assert done.returncode == 1 and "container/init.py" in done.stderr
