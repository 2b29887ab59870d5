"""The Littlest JupyterHub, set up as the guide says and in the ways that an admin may slip."""

import json
import re
import sys
import tempfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from traitlets.config import Config

import fracspawner.tljh
from tests.hub import environments, tljh
from tests.hub.classroom import inside, wait_until_nothing_is_held
from tests.hub.systemd import SystemdHub
from tests.support import needs
from tests.support.hub import LIGHT_SERVER, running, wait_for
from tests.support.installs import ROOT

GUIDE = (ROOT / "docs/admin-machine.md").read_text()
CONFIGURE = "import fracspawner\nfracspawner.configure(c, 'fracspawner.yaml')\n"
SUMMARY = """
import json, sys
from traitlets.config.loader import PyFileConfigLoader

c = PyFileConfigLoader(sys.argv[1]).load_config()
hub = c.JupyterHub
print(json.dumps({
    "spawner": [base.__name__ for base in hub.spawner_class.__mro__],
    "services": [service["name"] for service in hub.services],
    "roles": {role["name"]: role["scopes"] for role in hub.get("load_roles", [])},
    "profiles": "FracMixin" in c and list(c.FracMixin.deployment.settings.profiles),
    "spawner_settings": c.Spawner,
}))
"""


@pytest.fixture
def public():
    """A folder that every account can read."""
    with tempfile.TemporaryDirectory(prefix="frac-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(params=["own loader", "outline"])
def machine(request, tmp_path, public):
    source = tljh.outline(tmp_path / "source") if request.param == "outline" else tljh.checkout()
    machine = tljh.Tljh(tmp_path / "opt", source)
    settings = {"profiles": {"mine": {}}, "service": {"run_dir": str(public)}}
    machine.write("config/fracspawner.yaml", json.dumps(settings))
    return machine


def loaded(machine):
    done = machine.run(environments.hub_5(), "-c", SUMMARY, machine.config_file)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def last_words(machine, python):
    """Of a hub that must stop before it touches its database."""
    done = machine.run(python, "-m", "jupyterhub", "-f", machine.config_file, "--upgrade-db")
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert list(machine.prefix.glob("state/jupyterhub.sqlite*")) == []
    return done.stderr.splitlines()[-1]


def test_the_spawner_services_and_roles_of_tljh_and_of_every_file_are_kept(machine):
    machine.add_config(
        "grading.py",
        """
        c.JupyterHub.services.append({"name": "grader"})
        c.JupyterHub.load_roles = [{"name": "user", "scopes": ["self", "shares!user"]}]
        """,
    )
    before = "c.JupyterHub.services.append({'name': 'own'})\nc.Spawner.args = ['--before']\n"
    machine.add_config("zz.py", f"{before}{CONFIGURE}c.Spawner.args.append('--after')\n")
    hub = loaded(machine)
    assert {"FracSystemdSpawner", "UserCreatingSpawner"} <= set(hub["spawner"])
    assert hub["services"] == ["cull-idle", "grader", "own", "fracspawner"]
    assert {"shares!user", "access:services!service=fracspawner"} <= set(hub["roles"]["user"])
    assert hub["spawner_settings"]["args"] == ["--before", "--after"]
    assert hub["profiles"] == ["mine"]
    assert (machine.prefix / "state/fracspawner-state/settings.json").exists()


def test_installing_the_package_alone_changes_nothing(machine):
    hub = loaded(machine)
    assert (hub["spawner"][0], hub["services"]) == ("UserCreatingSpawner", ["cull-idle"])


def test_a_file_that_is_read_after_the_call_stops_the_hub(machine):
    machine.add_config("fracspawner.py", CONFIGURE)
    machine.add_config("roles.py", "c.JupyterHub.load_roles = []")
    assert "roles.py is read after it" in last_words(machine, environments.hub_5())


def test_jupyterhub_6_stops_before_it_upgrades_the_database(machine):
    machine.write("hub/jupyterhub-6.0.0.dist-info/METADATA", "Name: jupyterhub\nVersion: 6.0.0\n")
    told = last_words(machine, environments.hub_5())
    assert re.search(r"JupyterHub 6.0.0 is installed, but this TLJH needs .*<6.*\[tljh\]", told)


def test_the_extra_in_the_guide_keeps_jupyterhub_below_6():
    [extra] = re.findall(r'/opt/tljh/hub/bin/pip install "\.\[(\w+)\]"', GUIDE)
    wanted = map(Requirement, tljh.packaging_setting("options.extras_require", extra).split())
    pins = [each.specifier for each in wanted if each.name == "jupyterhub"]
    assert [all(version in pin for pin in pins) for version in ("5.5.0", "6.0.0")] == [True, False]


def test_an_old_python_is_named(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "version_info", (3, 10, 12))
        fracspawner.tljh.tljh_custom_jupyterhub_config(Config())
    assert "runs on Python 3.10, and needs 3.11 or newer" in str(stop.value)


class TljhHub(SystemdHub):
    """The test hub's ports, proxy and logins are one more file of `jupyterhub_config.d`."""

    def launcher(self, hub_command):
        machine = tljh.Tljh(self.folder / "opt", tljh.checkout())
        machine.add_config("zz.py", self.plan.config_file.read_text())
        variables = [f"{name}={value}" for name, value in machine.variables.items()]
        hub = [*hub_command[:-1], str(machine.config_file), "--upgrade-db"]
        machine.write("config/config.yaml", "services: {cull: {enabled: false}}")
        launcher = super().launcher([needs.program("env"), *variables, *hub])
        self.unit_file = self.folder / "units/jupyterhub.service"
        return launcher


def test_a_student_starts_in_a_slice_once_the_hubs_unit_sees_the_cards(tmp_path, public):
    tljh.checkout()
    (public / "server.py").write_text(LIGHT_SERVER.read_text())
    config = f"""
        del c.JupyterHub["spawner_class"]
        c.JupyterHub.proxy_class = "default"
        c.Spawner.cmd = ["/usr/bin/python3", "-IS", {str(public / "server.py")!r}]
    """
    settings = {"pools": {"t4": {"max_cards": 1}}, "profiles": {"small": {"vram": "2GiB"}}}
    with TljhHub(tmp_path, settings, config=config, python=environments.hub_5()) as hub:
        # As TLJH's installer does, but with homes that go when the test ends.
        hub.run("useradd", "--defaults", f"--base-dir={public}")
        for group in ("jupyterhub-users", "jupyterhub-admins"):
            hub.run("groupadd", group)
        hub.start("student1", profile="small")
        seen = inside(hub, "student1")
        assert seen["uid"] == int(hub.run("id", "-u", "jupyter-student1"))
        assert hub.wait_for_lease("student1", "running")["id"] in seen["env"]["LD_PRELOAD"]
        assert hub.unit("jupyter-student1")["NoNewPrivileges"] == "yes"
        hub.stop("student1")
        wait_until_nothing_is_held(hub)

        hub.unit_file.write_text(hub.unit_file.read_text() + "PrivateDevices=yes\n")
        hub.run("systemctl", "daemon-reload")
        hub.run("systemctl", "restart", "jupyterhub")
        assert not running(hub.process)
        wait_for(lambda: "fracspawner: the hub's unit has PrivateDevices=yes" in hub.log())
