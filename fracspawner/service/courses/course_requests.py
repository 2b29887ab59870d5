"""A course that an instructor's launch asked for. An alert stands until an admin has answered."""

from __future__ import annotations

from fracspawner.service.runtime import alerts
from fracspawner.store.tables import Alert, Course
from fracspawner.store.transaction import Tx

ALERT = "course_requested"


def open_request(tx: Tx, course: Course) -> None:
    message = (
        f"An instructor asked for the course {course.name} ({course.id}) from the learning "
        "platform. It can spend nothing until an admin gives it a budget."
    )
    alerts.raise_alert(tx, ALERT, course.id, message, course_id=course.id)


def close_request(tx: Tx, course_id: str) -> None:
    alerts.clear(tx, ALERT, course_id)


def close_if_funded(tx: Tx, course: Course) -> None:
    if course.terms.budget_micro != 0 or not course.terms.credits:
        close_request(tx, course.id)


def awaiting_budget(tx: Tx) -> set[str]:
    """The ids of the courses whose requests are open."""
    return {alert.subject for alert in tx.all(Alert, alerts.STANDING, Alert.kind == ALERT)}
