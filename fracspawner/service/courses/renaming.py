"""Changes people's logins, in `people` and in the few columns that hold a login itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sqlalchemy import case, select, update

from fracspawner.store.tables import Entry, Lab, PersonRow
from fracspawner.store.tables.base import in_batches
from fracspawner.store.transaction import Tx

LOGIN_COLUMNS = (Entry.by, Lab.scheduled_by)
LOGIN_LISTS = (Lab.staff, Lab.hub_users)
DELETED = PersonRow.deleted_at.is_not(None)


def rename(tx: Tx, logins: Mapping[PersonRow, str]) -> None:
    """All at once, so that people can swap. Nobody else may have one of the new logins."""
    new_by_old = {person.login: login for person, login in logins.items()}
    for person in logins:
        if (old := person.login) not in (person.former_logins or ()):
            person.former_logins = [*(person.former_logins or ()), old]
        person.login = f"/{person.id}"  # No login has a slash, so this one is free.
    tx.db.flush()
    for person, login in logins.items():
        person.login = login
    replace_logins(tx, new_by_old)


def replace_logins(tx: Tx, new_by_old: Mapping[str, str]) -> None:
    """In LOGIN_COLUMNS and LOGIN_LISTS. Rows that were loaded earlier are read again."""
    tx.db.flush()
    for column in LOGIN_COLUMNS:
        changed = update(column.class_).where(column.is_not(None), column.in_(new_by_old))
        tx.db.connection().execute(changed.values({column: case(new_by_old, value=column)}))
    for lists in LOGIN_LISTS:
        for lab_id, listed in tx.db.execute(select(Lab.id, lists)).all():
            if not new_by_old.keys().isdisjoint(listed):
                now = sorted({new_by_old.get(login, login) for login in listed})
                tx.db.connection().execute(update(Lab).where(Lab.id == lab_id).values({lists: now}))
    tx.db.expire_all()


def retired_login(person: PersonRow) -> str:
    """What a deleted person is called once someone else has their login."""
    return f"{person.login[:220]} (deleted {person.id})"


def make_way(tx: Tx, logins: Collection[str]) -> None:
    """Before logins are enrolled. If one is a deleted person's, their history stays with them, and
    the login gets a new row, which counts as deleted until the hub has such an account again."""
    were_deleted = (DELETED, PersonRow.account.is_not(None))
    for batch in in_batches(logins):
        if people := tx.all(PersonRow, PersonRow.login.in_(batch), *were_deleted):
            waiting = [PersonRow(login=each.login, deleted_at=each.deleted_at) for each in people]
            rename(tx, {each: retired_login(each) for each in people})
            tx.db.add_all(waiting)
            tx.db.flush()
