"""What `configure` hands to every spawner."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fracspawner.keys import Keys
from fracspawner.settings import Settings


@dataclass(frozen=True)
class Deployment:
    settings: Settings = field(repr=False)
    keys: Keys

    def __deepcopy__(self, memo: object) -> Self:
        # traitlets copies its configuration for each spawner, and class lists can be long.
        return self

    @property
    def run_dir(self) -> Path:
        run_dir = self.settings.service.run_dir
        if run_dir is None:
            raise RuntimeError("service.run_dir is not set; fracspawner.configure sets it")
        return run_dir


def with_service(settings: Settings, **changes: object) -> Settings:
    return settings.model_copy(update={"service": settings.service.model_copy(update=changes)})
