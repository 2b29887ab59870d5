"""The route about a course's datasets. They are set like its other settings."""

from __future__ import annotations

import asyncio

from fracspawner.backends import datasets
from fracspawner.backends.table import backend_of
from fracspawner.messages.datasets import CourseDatasets, DatasetView, LocationView
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses.permissions import Access
from fracspawner.store.tables import Course


@route("GET", "courses/{course_id}/datasets", Access.STAFF)
async def read_datasets(call: Call, course_id: str) -> CourseDatasets:
    """The locations that a course may use, and whether each of its datasets can be mounted."""
    settings = call.service.settings
    sources = await call.runner.read(lambda tx: tx.need(Course, course_id).terms.datasets)
    _, problems = await asyncio.to_thread(datasets.find_all, settings, course_id, sources)
    return CourseDatasets(
        locations=[
            LocationView(name=name, description=location.description)
            for name, location in settings.dataset_locations.items()
            if location.is_open_to(course_id)
        ],
        datasets=[
            DatasetView(name=name, source=source, problem=problems.get(name))
            for name, source in sorted(sources.items())
        ],
        folders_checked=backend_of(settings).one_machine,
    )
