"""The demo's JupyterHub: one password for everyone, and their homes inside the demo's folder."""

from __future__ import annotations

import hmac
import html
import json
import os
import site
import sys
from pathlib import Path
from typing import Any

from jupyterhub.auth import Authenticator
from jupyterhub.spawner import SimpleLocalProcessSpawner
from traitlets import List, Unicode
from traitlets.config import Config

import fracspawner
from fracspawner import settings as settings_files
from fracspawner.demo.plan import ADMIN, LOOPBACK, Plan
from fracspawner.settings import Settings

TOUR = Path(__file__).with_name("tour.ipynb")
_NOTEBOOKS = {"nvidia": (TOUR.name, "pytorch.ipynb"), "amd": ("amd.ipynb",)}
"""For each vendor's cards, the tour and then any others."""
_NEWS_SETTINGS = (
    ".jupyter/lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
)
_BIN_VARIABLE = "FRACSPAWNER_DEMO_BIN"
_PROFILE = f"""\
# A terminal is a login shell, which resets PATH. This brings back `python` and `fracspawner`.
export PATH="${_BIN_VARIABLE}:$PATH"
"""


class DemoAuthenticator(Authenticator):
    password = Unicode().tag(config=True)

    async def authenticate(self, handler: Any, data: dict[str, str]) -> str | None:
        right = hmac.compare_digest(data.get("password", "").encode(), self.password.encode())
        return data.get("username") if right else None

    def validate_username(self, username: str) -> bool:
        """True if the name is also usable as a folder's."""
        fits = username.strip(".") != "" and len(username.encode()) < 200
        return fits and username.isprintable() and super().validate_username(username)


class DemoSpawner(SimpleLocalProcessSpawner):
    notebooks = List(Unicode()).tag(config=True)

    async def start(self) -> Any:
        for name, text in _home_files(self.notebooks).items():
            path = Path(self.home_dir, name)
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        return await super().start()


def _home_files(notebooks: list[str]) -> dict[str, str]:
    """What a home starts with. A file that is there already is the user's, and is kept."""
    return {
        _NEWS_SETTINGS: json.dumps({"fetchNews": "false", "checkForUpdates": False}),
        ".profile": _PROFILE,
        **{name: TOUR.with_name(name).read_text() for name in notebooks},
    }


def configure(c: Config, folder: str) -> None:
    plan = Plan.read(folder)
    configure_stock_hub(c, plan)
    fracspawner.configure(c, plan.settings)


def configure_stock_hub(c: Config, plan: Plan) -> None:
    """Sets everything that is not specific to fracspawner."""
    c.JupyterHub.bind_url = plan.url
    c.JupyterHub.hub_ip = LOOPBACK
    c.JupyterHub.hub_port = plan.hub_port
    c.JupyterHub.api_tokens = {plan.token: ADMIN}
    c.JupyterHub.cleanup_servers = True
    c.JupyterHub.upgrade_db = True
    c.ConfigurableHTTPProxy.command = plan.proxy_command
    c.ConfigurableHTTPProxy.api_url = f"http://{LOOPBACK}:{plan.proxy_api_port}"

    people = logins(settings_files.load(plan.settings))
    c.JupyterHub.authenticator_class = DemoAuthenticator
    c.DemoAuthenticator.password = plan.password
    c.Authenticator.allow_all = True
    c.Authenticator.admin_users = {ADMIN}
    c.Authenticator.allowed_users = {name for names in people.values() for name in names}
    c.JupyterHub.template_vars = {"announcement_login": html.escape(plan.login_hint)}

    c.JupyterHub.spawner_class = DemoSpawner
    homes = str(Path(plan.folder, "home")).replace("{", "{{").replace("}", "}}")
    c.DemoSpawner.home_dir_template = homes + "/{username}"
    c.Spawner.cmd = [sys.executable, "-m", "jupyterhub.singleuser"]
    c.Spawner.args = ["--allow-root"] if os.geteuid() == 0 else []
    vendors = plan.vendors or {"nvidia"}
    notebooks = [name for vendor in _NOTEBOOKS if vendor in vendors for name in _NOTEBOOKS[vendor]]
    c.DemoSpawner.notebooks = notebooks
    c.Spawner.default_url = f"/lab/tree/{notebooks[0]}"
    c.Spawner.http_timeout = 120
    c.Spawner.environment = {
        **plan.driver_environment,
        **plan.framework_environment,
        "PYTHONUSERBASE": site.getuserbase(),
        _BIN_VARIABLE: str(Path(sys.executable).parent),
    }


def logins(settings: Settings) -> dict[str, list[str]]:
    """The users that the settings name, by role."""
    roles: dict[str, list[str]] = {"Students": [], "Staff": [], "Admin": [ADMIN]}
    for course in settings.courses.values():
        roles["Students"] += course.students
        roles["Staff"] += [*course.instructors, *course.assistants]
    return {role: list(dict.fromkeys(map(settings.login, names))) for role, names in roles.items()}
