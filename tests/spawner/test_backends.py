"""The table of backends: each row leads to its parts, and reading it loads none."""

import re
import subprocess
import sys
from typing import get_args

import pytest
from jupyterhub.spawner import Spawner
from traitlets.config import Config

import fracspawner
from fracspawner import settings
from fracspawner.backends.base import Fleet
from fracspawner.backends.table import BACKENDS, backend_of
from fracspawner.errors import UserError
from fracspawner.spawner.mixin import FracMixin
from tests.hub import environments


class Elsewhere(FracMixin, Spawner):
    """An admin's own way to run servers."""


@pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
def test_a_row_leads_to_a_fleet_and_to_spawners_of_the_kinds_that_it_names(backend):
    chosen = settings.load({"fleet": backend.name})
    assert backend_of(chosen) is backend
    assert isinstance(backend.load(backend.fleet)(chosen, "/services/fracspawner/"), Fleet)
    for wrapped, ours in backend.spawners.items():
        assert {wrapped, "FracMixin"} <= {base.__name__ for base in backend.load(ours).__mro__}


def test_the_setting_offers_the_backends_that_there_are():
    names, _ = get_args(settings.Settings.model_fields["fleet"].annotation)
    assert set(get_args(names)) == set(BACKENDS)


def test_the_service_learns_what_a_backend_can_do_without_loading_it():
    code = "import sys, fracspawner.service.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fracspawner.backends.table" in modules
    folders = tuple(f"fracspawner.backends.{name}" for name in BACKENDS)
    assert [name for name in modules if name.startswith(("kube", *folders))] == []


@pytest.mark.parametrize(
    ("spawner", "wrapped", "fleet"),
    [
        ("simple", "FracSimpleLocalProcessSpawner", "local"),
        ("systemd", "FracSystemdSpawner", "local"),
        ("kubespawner.KubeSpawner", "FracKubeSpawner", "kubernetes"),
        ("fracspawner-kube", "FracKubeSpawner", "kubernetes"),
        (Elsewhere, "Elsewhere", "local"),
    ],
)
def test_the_hubs_spawner_picks_the_backend(tmp_path_factory, spawner, wrapped, fleet):
    c, folder = Config(JupyterHub={"spawner_class": spawner}), tmp_path_factory.mktemp("b")
    fracspawner.configure(c, {"service": {"state_dir": str(folder), "run_dir": str(folder)}})
    assert c.JupyterHub.spawner_class.__name__ == wrapped
    assert c.FracMixin.deployment.settings.fleet == fleet


def test_a_cluster_s_fleet_is_refused_for_servers_on_this_machine():
    with pytest.raises(UserError, match="fleet: got 'kubernetes'; expected local"):
        fracspawner.configure(Config(), {"fleet": "kubernetes"})


@pytest.mark.parametrize(
    ("spawner", "why"),
    [
        ("sudospawner.SudoSpawner", "ignores Spawner.cmd"),
        ("batchspawner.SlurmSpawner", "choose the node and the card"),
        ("wrapspawner.ProfilesSpawner", "move its profiles"),
    ],
)
def test_a_spawner_that_can_hold_no_slice_stops_the_hub_with_the_reason(tmp_path, spawner, why):
    folder = environments.packages("spawners", "sudospawner", "batchspawner", "wrapspawner")
    (tmp_path / "jupyterhub_config.py").write_text(
        f"import sys, fracspawner\nsys.path.append({str(folder)!r})\n"
        f"c.JupyterHub.spawner_class = {spawner!r}\nfracspawner.configure(c)\n"
    )
    command = [sys.executable, "-m", "jupyterhub"]
    hub = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    told = hub.stderr.splitlines()[-1]
    assert hub.returncode == 1
    assert f"{spawner.partition('.')[2]} cannot be given slices" in told
    assert why in told
    assert "Traceback" not in hub.stderr


@pytest.mark.parametrize(
    ("spawner", "unused"),
    [
        ("kubespawner.KubeSpawner", "service.run_dir"),
        (
            "simple",
            "kubernetes pools.t4.kubernetes pools.t4.warm_cards pools.t4.release_after "
            "profiles.small.image courses.dl101.image",
        ),
    ],
)
def test_each_setting_that_the_backend_never_reads_gets_a_warning(
    tmp_path_factory, caplog, spawner, unused
):
    folder = str(tmp_path_factory.mktemp("b"))
    pool = {"vram": "15GiB", "warm_cards": 1, "release_after": "1h"}
    given = {
        "service": {"state_dir": folder, "run_dir": folder},
        "kubernetes": {"host_pid": False},
        "pools": {"t4": pool | {"kubernetes": {"node_selector": {"card": "t4"}}}},
        "profiles": {"small": {"vram": "2GiB", "image": "torch"}, "large": {"vram": "4GiB"}},
        "courses": {"dl101": {"image": "torch"}},
    }
    fracspawner.configure(Config(JupyterHub={"spawner_class": spawner}), given)
    assert re.findall(r"(\S+) does nothing with", caplog.text) == unused.split()
