"""`configure`'s part for DockerSpawner: the service's addresses, and warnings for the admin."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

from traitlets.config import Application, Config

from fracspawner.backends.local.wiring import with_run_dir
from fracspawner.errors import UserError
from fracspawner.settings import Settings
from fracspawner.spawner.config.reading import sections_of, setting, spawner_class, spawner_setting
from fracspawner.spawner.deployment import with_service

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


def wire(c: Config, settings: Settings) -> tuple[Settings, dict[str, str]]:
    if settings.fleet not in (None, "docker"):
        raise UserError(f"fleet: got {settings.fleet!r}; expected docker, with this hub's spawner")
    for key, profile in settings.profiles.items():
        for name in ("extra_host_config", "extra_create_kwargs"):
            if name in profile.spawner and callable(spawner_setting(c, name, {})):
                raise UserError(
                    f"profiles.{key}.spawner.{name}: this would replace the hub's own, which is a "
                    "function. Set it in that function, which can read spawner.grant.profile"
                )
    settings = with_run_dir(_beside_the_hub(c, settings))
    log = Application.instance().log if Application.initialized() else logging.getLogger(__name__)
    for warning in _warnings(c):
        log.warning("fracspawner: %s", warning)
    return settings.model_copy(update={"fleet": "docker"}), {}


def _beside_the_hub(c: Config, settings: Settings) -> Settings:
    """Containers can reach the hub's API, so by default the service is at the same address."""
    if "host" not in settings.service.model_fields_set:
        bind_url = urlsplit(setting(c, "JupyterHub", "hub_bind_url", ""))
        if bind_url.scheme in ("http", "https"):
            host = bind_url.hostname
        else:
            host = setting(c, "JupyterHub", "hub_ip", settings.service.host)
        settings = with_service(settings, host=host or "0.0.0.0")
    if settings.service.url is None and settings.service.host in _EVERY_ADDRESS:
        urls = spawner_setting(c, "hub_connect_url"), setting(c, "JupyterHub", "hub_connect_url")
        name = urlsplit(urls[0] or urls[1] or "").hostname
        name = name or setting(c, "JupyterHub", "hub_connect_ip") or socket.gethostname()
        name = f"[{name}]" if ":" in name else name
        settings = with_service(settings, url=f"http://{name}:{settings.service.port}")
    return settings


def _warnings(c: Config) -> Iterator[str]:
    if not (spawner_setting(c, "remove") or spawner_setting(c, "remove_containers")):
        has_volumes = (
            spawner_setting(c, "volumes", {})
            or spawner_setting(c, "mounts", [])
            or "SystemUserSpawner" in sections_of(spawner_class(c))
        )
        lost = "files outside volumes" if has_volumes else "no volume is set, so ALL users' files"
        yield (
            f"each start gets a new container, and {lost} are lost at each stop. Keep homes in "
            "c.DockerSpawner.volumes, and then set c.DockerSpawner.remove = True."
        )
    host_config = spawner_setting(c, "extra_host_config", {})
    if isinstance(host_config, dict) and host_config.get("privileged"):
        yield "a privileged container has every card's device, even under a CPU profile."
