"""What `configure` makes of a hub's configuration."""

import asyncio
import json
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from jupyterhub.spawner import LocalProcessSpawner, SimpleLocalProcessSpawner, Spawner
from traitlets.config import Config

import fracspawner
from fracspawner import settings
from fracspawner.backends.local.spawner import FracSpawner
from fracspawner.errors import UserError
from fracspawner.messages.common import METRICS_SCOPE, STAFF_SCOPE
from fracspawner.spawner.config.roles import ACCESS_SCOPE


@pytest.fixture
def run_dir():
    path = Path(tempfile.mkdtemp(prefix="frac-"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def configure(tmp_path, run_dir):
    def call(c=None, service=(), **more):
        c = Config() if c is None else c
        folders = {"state_dir": str(tmp_path / "state"), "run_dir": str(run_dir)}
        fracspawner.configure(c, {"service": folders | dict(service), **more})
        return c

    return call


def role(c, name):
    return next(role for role in c.JupyterHub.load_roles if role["name"] == name)


def test_an_empty_configuration_gets_the_local_spawner_and_keeps_its_servers(configure):
    hub = configure().JupyterHub
    assert hub.spawner_class is FracSpawner
    assert hub.cleanup_servers is False


@pytest.mark.parametrize(
    "given", ["simple", "jupyterhub.spawner.SimpleLocalProcessSpawner", SimpleLocalProcessSpawner]
)
def test_the_spawner_that_is_set_is_wrapped_with_its_settings(configure, given):
    c = Config()
    c.JupyterHub.spawner_class = given
    c.SimpleLocalProcessSpawner.home_dir_template = "/srv/{username}"
    spawner = configure(c).JupyterHub.spawner_class(config=c)
    assert isinstance(spawner, FracSpawner)
    assert spawner.home_dir_template == "/srv/{username}"


def test_a_spawner_that_cannot_hold_a_slice_is_named(configure):
    class Elsewhere(Spawner):
        start = stop = poll = print

    with pytest.raises(UserError, match="got Elsewhere; expected LocalProcessSpawner"):
        configure(Config(JupyterHub={"spawner_class": Elsewhere}))
    with pytest.raises(UserError, match="spawner_class: cannot load"):
        configure(Config(JupyterHub={"spawner_class": "no.such.Spawner"}))
    with pytest.raises(UserError, match="dynamic_users"):
        configure(
            Config(JupyterHub={"spawner_class": "systemd"}, SystemdSpawner={"dynamic_users": True})
        )


def test_the_admins_services_and_roles_are_kept_even_if_appended(configure):
    c = Config()
    c.JupyterHub.services.append({"name": "grader"})
    c.JupyterHub.load_roles.append({"name": "user", "scopes": ["self", "shares!user"]})
    c.JupyterHub.custom_scopes.update({"custom:grader:read": {"description": "Read."}})
    configure(c)
    assert [service["name"] for service in c.JupyterHub.services] == ["grader", "fracspawner"]
    assert role(c, "user")["scopes"] == ["self", "shares!user", ACCESS_SCOPE, STAFF_SCOPE]
    assert set(c.JupyterHub.custom_scopes) == {"custom:grader:read", STAFF_SCOPE, METRICS_SCOPE}


def test_servers_reach_the_service_but_never_as_staff(configure):
    own = ["users:activity!user"]
    assert STAFF_SCOPE not in role(configure(), "server")["scopes"]
    c = configure(Config(Spawner={"server_token_scopes": own}))
    assert c.Spawner.server_token_scopes == [*own, ACCESS_SCOPE]
    c = configure(Config(LocalProcessSpawner={"server_token_scopes": lambda _: own}))
    scopes = asyncio.run(c[LocalProcessSpawner.__name__].server_token_scopes(None))
    assert scopes == [*own, ACCESS_SCOPE]


def test_creating_users_is_an_opt_in(configure):
    assert "admin:users" not in role(configure(), "fracspawner")["scopes"]
    opted_in = configure(service={"create_users": True})
    assert "admin:users" in role(opted_in, "fracspawner")["scopes"]


def test_the_service_reads_the_same_settings_from_a_private_file(configure, run_dir):
    c = configure(profiles={"small": {"vram": "2 GB"}})
    service = c.JupyterHub.services[0]
    path = Path(service["command"][-1])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    loaded = settings.load(path)
    assert loaded == c.FracMixin.deployment.settings
    assert (loaded.fleet, loaded.service.run_dir) == ("local", run_dir)
    assert service["environment"] == configure().JupyterHub.services[0]["environment"]


@pytest.mark.parametrize(
    "command", [["python3", "-m", "jupyterhub_idle_culler"], ["jupyterhub-idle-culler"], ["other"]]
)
def test_a_stock_culler_gets_a_warning(configure, caplog, command):
    configure(Config(JupyterHub={"services": [{"name": "x", "command": command}]}))
    assert ("is an idle culler" in caplog.text) == (command != ["other"])


def test_a_second_call_is_an_error(configure):
    with pytest.raises(UserError, match="called twice"):
        configure(configure())


def test_a_run_dir_that_others_could_tamper_with_or_that_cannot_work_is_refused(configure, run_dir):
    (run_dir / "link").symlink_to(run_dir)
    (run_dir / "open").mkdir()
    (run_dir / "open").chmod(0o777)
    for name in ("link", "open", "a space", "long" * 20):
        with pytest.raises(UserError, match=f"service.run_dir: got '{run_dir / name}'; expected"):
            configure(service={"run_dir": str(run_dir / name)})


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ({"profiles": {"a": {"vram": 2}}}, "profiles.a.vram: got 2; expected a size with its unit"),
        ({"autostop": {"idel": "5m"}}, "autostop.idel: unknown key; did you mean idle?"),
    ],
)
def test_wrong_settings_stop_the_hub_with_a_sentence(tmp_path, wrong, told):
    (tmp_path / "fracspawner.yaml").write_text(json.dumps(wrong))
    config = "import fracspawner\nfracspawner.configure(c, 'fracspawner.yaml')\n"
    (tmp_path / "jupyterhub_config.py").write_text(config)
    command = [sys.executable, "-m", "jupyterhub"]
    hub = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert hub.returncode == 1
    assert told in hub.stderr
    assert "Traceback" not in hub.stderr
