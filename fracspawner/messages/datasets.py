"""What staff are told about a course's datasets."""

from __future__ import annotations

from fracspawner.messages.common import Message


class LocationView(Message):
    name: str
    description: str


class DatasetView(Message):
    name: str
    source: str
    problem: str | None
    """Why a server that started now would be without it."""


class CourseDatasets(Message):
    locations: list[LocationView]
    """Those that an admin has allowed for the course."""
    datasets: list[DatasetView]
    folders_checked: bool
    """False on Kubernetes, where the hub cannot see whether a folder is there."""
