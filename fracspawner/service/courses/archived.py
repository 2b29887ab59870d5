"""The refusal that an archived course gives to every start and every edit."""

from __future__ import annotations

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.store.tables import Course


def check_open(course: Course | None) -> None:
    if course is not None and course.archived_at is not None:
        message = (
            f"{course.name} is archived, so it starts nothing and cannot be changed. "
            "An admin can reopen it."
        )
        raise Refused(Reason.ARCHIVED, message, 409)
