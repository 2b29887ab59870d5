"""What `configure` hands to every spawner."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fracspawner.keys import Keys
from fracspawner.settings import Settings

_LOOPBACK_FOR = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Deployment:
    settings: Settings = field(repr=False)
    keys: Keys

    def __deepcopy__(self, memo: object) -> Self:
        # traitlets copies its configuration for each spawner, and class lists can be long.
        return self

    @property
    def hub_side_url(self) -> str:
        """Where the hub reaches the service."""
        service = self.settings.service
        host = _LOOPBACK_FOR.get(service.host, service.host)
        return f"http://[{host}]:{service.port}" if ":" in host else f"http://{host}:{service.port}"

    @property
    def user_side_url(self) -> str:
        """Where users' servers reach it."""
        return (self.settings.service.url or self.hub_side_url).rstrip("/")

    @property
    def run_dir(self) -> Path:
        run_dir = self.settings.service.run_dir
        if run_dir is None:
            raise RuntimeError("service.run_dir is not set; fracspawner.configure sets it")
        return run_dir


def with_service(settings: Settings, **changes: object) -> Settings:
    return settings.model_copy(update={"service": settings.service.model_copy(update=changes)})
