"""The folder /opt/tljh, read by TLJH's own configuration loader or by an outline of it."""

import configparser
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.hub import environments
from tests.support.installs import ROOT

CHECKOUT_VARIABLE = "FRACSPAWNER_TLJH_CHECKOUT"
# TLJH is in no package registry, so a machine without a checkout has only this.
_OUTLINE = {
    "__init__.py": "",
    "requirements-hub-env.txt": "jupyterhub>=5.2.0,<6\n",
    "config.py": "import os\nCONFIG_DIR = os.environ['TLJH_INSTALL_PREFIX'] + '/config'\n",
    "jupyterhub_config.py": """
        import glob, pluggy, systemdspawner, tljh.config

        class UserCreatingSpawner(systemdspawner.SystemdSpawner):
            pass

        c.JupyterHub.spawner_class = UserCreatingSpawner
        c.JupyterHub.services = [{"name": "cull-idle", "command": ["jupyterhub_idle_culler"]}]
        plugins = pluggy.PluginManager("tljh")
        plugins.load_setuptools_entrypoints("tljh")
        plugins.hook.tljh_custom_jupyterhub_config(c=c)
        for name in sorted(glob.glob(tljh.config.CONFIG_DIR + "/jupyterhub_config.d/*.py")):
            load_subconfig(name)
    """,
}


def checkout():
    if not os.environ.get(CHECKOUT_VARIABLE):
        pytest.skip(f"needs {CHECKOUT_VARIABLE} to name a checkout of the-littlest-jupyterhub")
    return Path(os.environ[CHECKOUT_VARIABLE]).absolute()


def outline(folder):
    (folder / "tljh").mkdir(parents=True)
    for name, text in _OUTLINE.items():
        (folder / "tljh" / name).write_text(textwrap.dedent(text))
    return folder


def packaging_setting(section, name):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup[section][name].strip()


class Tljh:
    """`source` is a folder that holds the package `tljh`."""

    def __init__(self, prefix, source):
        self.prefix, self.config_file = prefix, source / "tljh/jupyterhub_config.py"
        for folder in ("state", "config/jupyterhub_config.d", "hub"):
            (prefix / folder).mkdir(parents=True)
        # An editable install keeps the entry points that it was made with.
        plugin = packaging_setting("options.entry_points", "tljh")
        self.write("hub/plugin-0.dist-info/METADATA", "Name: plugin\nVersion: 0\n")
        self.write("hub/plugin-0.dist-info/entry_points.txt", f"[tljh]\n{plugin}\n")
        path = [source, prefix / "hub"]
        if (source / "setup.py").exists():
            path.append(environments.packages("tljh", "ruamel.yaml==0.18.*", "filelock"))
        self.variables = {
            "TLJH_INSTALL_PREFIX": str(prefix),
            "PYTHONPATH": os.pathsep.join(map(str, path)),
        }

    def write(self, name, text):
        path = self.prefix / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def add_config(self, name, text):
        return self.write(f"config/jupyterhub_config.d/{name}", text)

    def run(self, *command):
        """Runs it where the hub's unit would."""

        return subprocess.run(
            command,
            cwd=self.prefix / "state",
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
            timeout=180,
        )
