"""Finds a course's datasets for any backend. None that it gives lies outside its location."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fracspawner.backends.table import backend_of
from fracspawner.errors import UserError
from fracspawner.settings import Settings

DATASETS_VARIABLE = "FRACSPAWNER_DATASETS"
"""The folder in which a server finds each dataset under its name."""
CONTAINER_FOLDER = "/datasets"


@dataclass(frozen=True)
class Dataset:
    name: str
    location: str
    """A key of `dataset_locations`."""
    subfolder: str
    """Within the location. Empty for all of it."""
    path: Path | None = None
    """With no link left in it. None where servers do not run on the hub's machine."""


def find_all(
    settings: Settings, course_id: str, sources: Mapping[str, str]
) -> tuple[list[Dataset], dict[str, str]]:
    """Those that a server can have now and, by name, why it cannot have the others. This reads
    the disk."""
    found, problems = [], {}
    for name, source in sorted(sources.items()):
        try:
            found.append(_find(settings, course_id, Dataset(name, *source.partition("/")[::2])))
        except UserError as error:
            problems[name] = str(error)
    return found, problems


def _find(settings: Settings, course_id: str, dataset: Dataset) -> Dataset:
    location = settings.dataset_locations.get(dataset.location)
    if location is None or not location.is_open_to(course_id):
        raise UserError(
            f"This course may not use the location {dataset.location}. An admin can allow it."
        )
    if not backend_of(settings).one_machine:
        return dataset  # The kubelet keeps a volume's `subPath` inside that volume.
    if location.path is None:
        raise UserError(f"The location {dataset.location} is a claim, which needs Kubernetes.")
    root = Path(os.path.realpath(location.path))
    path = Path(os.path.realpath(root / dataset.subfolder))
    if not path.is_relative_to(root):
        raise UserError(
            f"{dataset.subfolder} is a link that leaves the location {dataset.location}."
        )
    if not os.path.isdir(path):
        missing = f"has no folder {dataset.subfolder}" if os.path.isdir(root) else "is missing"
        raise UserError(f"The location {dataset.location} {missing}.")
    return replace(dataset, path=path)
