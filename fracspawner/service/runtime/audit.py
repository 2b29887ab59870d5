"""Puts on record who changed what. A change and its record are in one transaction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import insert

from fracspawner.store.tables import Change
from fracspawner.store.tables.base import person_ids
from fracspawner.store.transaction import SERVICE_PREFIX, Tx

Values = Mapping[str, Any] | None
"""A thing's values by name. None for a thing that was not there, or no longer is."""


def record(
    tx: Tx,
    action: str,
    *,
    course: str | None = None,
    person: str | None = None,
    subject: str | None = None,
    before: Values = None,
    after: Values = None,
) -> None:
    """Keeps the values that differ, and records nothing if none do, or if `tx` has no actor.
    A login belongs in `person`, or else under the key `login`. Erasing reaches both."""
    record_each(tx, action, {person or "": (before, after)}, course=course, subject=subject)


def record_each(
    tx: Tx,
    action: str,
    by_login: Mapping[str, tuple[Values, Values]],
    *,
    course: str | None = None,
    subject: str | None = None,
) -> None:
    """As `record`, for many people in one statement."""
    if tx.actor is None:
        return
    compared = {login: _differences(*values) for login, values in by_login.items()}
    changed = {login: values for login, values in compared.items() if values != ({}, {})}
    if not changed:
        return
    name = tx.actor.name or ""
    service, by = (name, "") if name.startswith(SERVICE_PREFIX) else (None, name)
    ids = person_ids(tx.db.connection(), {by, *changed} - {""})
    shared = {
        "at": tx.now,
        "source": tx.actor.source,
        "by_id": ids.get(by),
        "by_service": service,
        "action": action,
        "course_id": course,
        "subject": subject,
    }
    rows = [
        {**shared, "person_id": ids.get(login), "before": before, "after": after}
        for login, (before, after) in changed.items()
    ]
    tx.db.connection().execute(insert(Change), rows)


def _differences(before: Values, after: Values) -> tuple[Values, Values]:
    old, new = to_jsonable_python(before), to_jsonable_python(after)
    if old is None or new is None:
        return old, new
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return {key: old.get(key) for key in keys}, {key: new.get(key) for key in keys}
