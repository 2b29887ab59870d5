"""`fracspawner.configure`: wraps the hub's spawner, and adds the service and the roles.

It adds to the configuration and takes nothing out of it. A mistake stops the hub's start-up.
"""

from __future__ import annotations

import json
import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jupyterhub
from traitlets.config import Application, Config

from fracspawner import settings as settings_files
from fracspawner.backends.base import Backend
from fracspawner.backends.table import BACKENDS, LOCAL, UNWRAPPABLE
from fracspawner.errors import UserError
from fracspawner.keys import SECRET_VARIABLE, Keys
from fracspawner.lti.authenticator import MIXINS, LaunchSender
from fracspawner.messages.common import FRESH_LOGIN_VARIABLE, SERVICE_NAME, STAFF_SCOPE
from fracspawner.rest import RestClient
from fracspawner.settings import Settings
from fracspawner.spawner import profile_traits
from fracspawner.spawner.config import logins, roles, tljh, unused
from fracspawner.spawner.config.reading import sections_of, setting, spawner_class
from fracspawner.spawner.deployment import Deployment, with_service
from fracspawner.spawner.mixin import FracMixin

# The hub gives a service next to nothing of its own environment.
_SERVICE_VARIABLES = (
    *("FRACSPAWNER_", "CUDA_", "NVIDIA_", "KUBE", "POD_NAMESPACE", "PG", "SSL_CERT_"),
    *("HOME", "HOSTNAME", "LD_LIBRARY_PATH", "TMPDIR", "TZ"),
)


def configure(c: Config, source: str | PathLike[str] | Mapping[str, Any] | None = None) -> None:
    try:
        _configure(c, source)
    except UserError as error:
        if not Application.initialized():
            raise
        # The hub would bury the sentence under a traceback.
        raise SystemExit(f"fracspawner: {error}") from None


def _configure(c: Config, source: str | PathLike[str] | Mapping[str, Any] | None) -> None:
    if tljh_file := tljh.calling_file():
        c = tljh.whole_config(c, tljh_file)
        if isinstance(source, str | PathLike):
            source = tljh.settings_path(Path(source), tljh_file)
    services = list(setting(c, "JupyterHub", "services", []))
    if any(service.get("name") == SERVICE_NAME for service in services):
        raise UserError("fracspawner.configure was called twice. Call it once, last.")
    base = spawner_class(c)
    settings = settings_files.load(source)
    environment = {k: v for k, v in os.environ.items() if k.startswith(_SERVICE_VARIABLES)}
    backend, spawner = _backend_for(base)
    if tljh_file and backend.one_machine:
        tljh.check_devices()
    profile_traits.check(settings, spawner)
    unused_keys = unused.keys_set(settings, backend.unused_settings)
    settings, more_variables = backend.load("wiring:wire")(c, settings)
    environment |= more_variables
    if logins.starts_need_fresh_login(c):
        environment[FRESH_LOGIN_VARIABLE] = "1"
    state_dir = settings.service.state_dir.absolute()
    settings = _with_hubs_username_map(c, with_service(settings, state_dir=state_dir))
    try:
        deployment = Deployment(settings, Keys.load(state_dir))
        settings_file = _save(settings)
    except OSError as error:
        raise UserError(f"service.state_dir: cannot use {state_dir}: {error.strerror}") from None

    c.JupyterHub.spawner_class = spawner
    c.FracMixin.deployment = deployment
    c.JupyterHub.cleanup_servers = setting(c, "JupyterHub", "cleanup_servers", False)
    # A class starts together, and beyond this limit the hub makes people try again.
    c.JupyterHub.concurrent_spawn_limit = setting(c, "JupyterHub", "concurrent_spawn_limit", 300)
    c.JupyterHub.services = [*services, _service(deployment, settings_file, environment)]
    roles.grant(c, settings, spawner)
    _enrol_by_launch(c, deployment)
    log = Application.instance().log if Application.initialized() else logging.getLogger(__name__)
    for warning in _warnings(c, services):
        log.warning("fracspawner: %s", warning)
    for key in unused_keys:
        log.warning("fracspawner: %s does nothing with %s. Remove it.", key, base.__name__)


def _backend_for(base: type) -> tuple[Backend, type]:
    """The backend of the hub's spawner class, and that class wrapped in the backend's own."""
    # By name, since the packages of the spawners that are not in use may be absent.
    known = {name: backend for backend in BACKENDS.values() for name in backend.spawners}
    for name in sections_of(base):
        if name in UNWRAPPABLE and not issubclass(base, FracMixin):
            raise UserError(
                f"c.JupyterHub.spawner_class: {base.__name__} cannot be given slices. "
                f"{UNWRAPPABLE[name]} These spawners can: {', '.join(known)}."
            )
        if backend := known.get(name):
            return backend, wrap(base, backend.load(backend.spawners[name]))
    if issubclass(base, FracMixin):
        return LOCAL, base
    raise UserError(
        f"c.JupyterHub.spawner_class: got {base.__name__}; "
        f"expected {', '.join(known)} or a subclass of one"
    )


def wrap(base: type, ours: type) -> type:
    """A class that is both. Configuration under the name of either still applies to it."""
    if issubclass(base, FracMixin):
        return base
    if issubclass(ours, base):
        return ours
    return type(f"Frac{base.__name__}", (ours, base), {"__module__": __name__})


def _with_hubs_username_map(c: Config, settings: Settings) -> Settings:
    """A class list from the platform must have the logins that a launch would give."""
    if settings.lti.token_url is None:
        return settings
    names = {**logins.username_map(c), **settings.lti.username_map}
    lti = settings.lti.model_copy(update={"username_map": names})
    return settings.model_copy(update={"lti": lti})


def _enrol_by_launch(c: Config, deployment: Deployment) -> None:
    """Where people log in by LTI, have the authenticator tell the service of each launch."""
    base = logins.authenticator_class(c)
    if mixin := next((MIXINS[name] for name in sections_of(base) if name in MIXINS), None):
        c.JupyterHub.authenticator_class = wrap(base, mixin)
        service = RestClient(deployment.settings.service.own_url, f"key {deployment.keys.spawner}")
        c.LaunchMixin.launch_sender = LaunchSender(service)


def _save(settings: Settings) -> Path:
    folder = settings.service.state_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
        json.dump(settings_files.dump(settings), draft, indent=2)
    return Path(draft.name).replace(folder / "settings.json")


def _service(
    deployment: Deployment, settings_file: Path, environment: dict[str, str]
) -> dict[str, Any]:
    return {
        "name": SERVICE_NAME,
        "url": deployment.settings.service.own_url,
        "command": [sys.executable, "-m", "fracspawner.service", "--settings", str(settings_file)],
        "environment": {**environment, SECRET_VARIABLE: deployment.keys.secret},
        # The hub exits if a busy machine takes longer than this to start the service.
        **({"timeout": 180} if jupyterhub.version_info >= (6,) else {}),
        "oauth_no_confirm": True,
        "oauth_client_allowed_scopes": [STAFF_SCOPE, "read:users:groups!user"],
    }


def _warnings(c: Config, services: list[dict[str, Any]]) -> list[str]:
    warnings = [
        f"the service {service.get('name')!r} is an idle culler. It cannot see GPU work, and will "
        "stop servers that are training in silence. Turn it off; `autostop` takes its place."
        for service in services
        if any(
            word in str(service.get("command")).replace("-", "_")
            for word in ("idle_culler", "cull_idle")
        )
    ]
    if setting(c, "JupyterHub", "internal_ssl"):
        warnings.append("internal_ssl does not cover the service, which speaks plain HTTP.")
    return warnings
