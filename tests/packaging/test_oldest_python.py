"""A user's environment may have Python 3.9. There the hub's side says what it needs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from fracspawner import simulator
from fracspawner import slice as slices
from tests.server.rig import Server, Service
from tests.server.test_activity import OPEN_GPU
from tests.server.test_outside_lab import idle_stop, terminal_of
from tests.support import needs
from tests.support.hub import ok
from tests.support.installs import ROOT, Environment, clean_copy

pytestmark = pytest.mark.timeout(3600)

IMPORT_ALL = """
import importlib, pathlib, fracspawner
root = pathlib.Path(fracspawner.__file__).parent
for folder in ("container", "diagnose/check", "diagnose/doctor", "gpu", "server", "slice"):
    for path in (root / folder).glob("[!_]*.py"):
        importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
"""


def python39(folder):
    """The one on PATH, or pyenv's, or else conda-forge's, installed into the folder."""
    pyenvs = Path.home().glob(".pyenv/versions/3.9.*/bin/python")
    for python in filter(None, [shutil.which("python3.9"), *pyenvs]):
        if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
            return python
    micromamba = shutil.which("micromamba") or needs.missing("python3.9 or micromamba on PATH")
    subprocess.run(
        [micromamba, "create", "-qy", "-p", folder, "-c", "conda-forge", "python=3.9"], check=True
    )
    return folder / "bin/python"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python39")
    environment = Environment(folder / "environment", python39(folder / "python"))
    # As a source distribution does, this copy carries the built Lab extension.
    source, built = clean_copy(folder / "source"), "fracspawner/server/jupyter"
    shutil.copytree(ROOT / built, source / built, dirs_exist_ok=True)
    (source / "PKG-INFO").touch()
    # The pip that comes with Python 3.9 searches Jupyter's dependencies for many minutes.
    environment.run("python", "-m", "pip", "install", "--no-compile", "--upgrade", "pip")
    environment.run("pip", "install", "--no-compile", source, "ipykernel")
    assert environment.run("python", "--version").startswith("Python 3.9.")
    return environment


def test_a_server_reports_its_slice_and_its_work(environment, tmp_path):
    machine = simulator.create(tmp_path / "cards", [simulator.Card()])
    limits = slices.Limits(machine.cards[0].uuid, vram_mib=1024, compute_bp=5000, context_mib=100)
    slices.prepare(tmp_path / "slice", limits)
    with Service() as service:
        variables = machine.environment(service.environment)
        variables |= slices.environment(tmp_path / "slice", limits)
        with Server(tmp_path, variables, installed=environment) as server:
            with server.notebook("old.ipynb") as kernel, terminal_of(server) as terminal:
                assert kernel.run("import sys, time; print(sys.version)").startswith("3.9.")
                kernel.run(f"{OPEN_GPU}; gpu.allocate(200 << 20)")
                service.wait_for_beat(lambda beat: beat.idle_s > 2, "idleness")
                kernel.send("time.sleep(600)")
                beat = service.wait_for_beat(lambda beat: beat.job_idle_s < 1, "the cell to count")
                assert beat.vram_used_mib == 300
                service.status = {"stop": idle_stop("It is idle.")}
                terminal.read(until="It is idle.")
                view = ok(server.request("POST", "api/fracspawner/status", json={"input_age_s": 0}))
                assert view["memory"]["holders"][0]["name"] == "old.ipynb"
            assert ok(server.request("POST", "api/fracspawner/check"))
            assert "fracspawner: the service is unavailable" not in server.log()
            assert "cannot read this server's activity" not in server.log()


def test_the_users_modules_load_and_a_command_runs_in_a_slice(environment, tmp_path):
    environment.run("python", "-c", IMPORT_ALL)
    cards = simulator.create(tmp_path / "cards", [simulator.Card()]).environment({})
    run = ["fracspawner", "run", "--vram=1GiB", "--compute=50", "--"]
    assert "1 GiB" in environment.run(*run, "fracspawner", "check", **cards)


@pytest.mark.parametrize(
    "command",
    [
        ["fracspawner", "validate", "fracspawner.yaml"],
        ["python", "-c", "import fracspawner; fracspawner.configure(None)"],
    ],
    ids=["command", "configure"],
)
def test_the_hubs_side_names_the_python_that_it_needs(environment, tmp_path, command):
    done = subprocess.run(
        command, cwd=tmp_path, env=environment.variables, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "needs Python 3.11 or newer" in done.stderr.splitlines()[-1]
