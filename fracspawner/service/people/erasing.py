"""Takes a person's name out of the database. Their rows stay under a name that says nothing, so
every total stands."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlalchemy import Column, null, select, update

from fracspawner.errors import Refused
from fracspawner.messages.people import ErasurePreview
from fracspawner.messages.reasons import Reason
from fracspawner.service.courses import renaming
from fracspawner.service.people import accounts, listing, mentions, merging
from fracspawner.service.people.mentions import Mention, Names
from fracspawner.service.runtime import audit
from fracspawner.store.tables import Change, Course, Entry, Lease, PersonRow, Seat, Server
from fracspawner.store.transaction import Tx

_FREE_TEXT = {"why", "message", "detail", "end_detail", "failure", "problem", "title"}
"""Columns of these names, in any table, are rewritten. A login in another column may be what the
code goes by, as when a profile has the same name, so the admin is told of it instead."""
_ALSO_FREE_TEXT = {"teams.name", "changes.subject", "changes.before", "changes.after"}
_TYPED_KEYS = {*_FREE_TEXT, "name", "team", "login"}
"""In a change's values. The others are such as roles and dates, which a login may resemble."""
_HANDLED_APART = {
    *(f"{x.class_.__tablename__}.{x.key}" for x in renaming.LOGIN_COLUMNS + renaming.LOGIN_LISTS),
    *("courses.seed", "entries.key", "servers.name", "servers.processes"),
}
_OWN_NOTES = (Entry.why, Lease.end_detail, Seat.failure, Server.name)
"""What was written about them may tell who they are without their login, so it goes altogether."""
_SEEDED_LISTS = ("students", "assistants", "instructors")
_NOTE_ERASED = "(erased)"


def erased_login(person: PersonRow) -> str:
    return f"(erased {person.id})"


def check(tx: Tx, person: PersonRow) -> None:
    if person.erased_at:
        raise Refused(Reason.BAD_REQUEST, "This person has been erased already.")
    merging.check_not_busy(tx, person)


def _is_free_text(column: Column[Any]) -> bool:
    return column.name in _FREE_TEXT or str(column) in _ALSO_FREE_TEXT


def find_mentions(tx: Tx, person: PersonRow) -> list[Mention]:
    return [x for x in mentions.find(tx, Names(tx, person)) if str(x.column) not in _HANDLED_APART]


def preview(tx: Tx, person: PersonRow, found: Collection[Mention]) -> ErasurePreview:
    check(tx, person)
    view, names = listing.views(tx, [person])[0], Names(tx, person)
    warnings = []
    if view.state == "active":
        warnings.append(
            f"The hub still has the account {person.login}. Delete it there first, or its next "
            "login, or a hub group that it is in, brings the name back as a new person."
        )
    for course_id, given in tx.settings.courses.items():
        listed = {tx.settings.login(x) for key in _SEEDED_LISTS for x in getattr(given, key)}
        if not listed.isdisjoint(names.logins):
            warnings.append(
                f"The settings list them in the course {course_id}. Take them out there, or the "
                "service's next start enrols the name again."
            )
    if places := sorted({str(each.column) for each in found if not _is_free_text(each.column)}):
        warnings.append(
            f"The same word is in {', '.join(places)}, where it stays, since it may name something "
            "else there. Change it by hand if it means them."
        )
    for other in tx.all(PersonRow, PersonRow.former_logins.is_not(None), PersonRow.id != person.id):
        if person.login in (other.former_logins or ()):
            warnings.append(f"{other.login} once had this login, and is not erased with them.")
    return ErasurePreview(
        person=view,
        becomes=erased_login(person),
        mentions=sum(_is_free_text(each.column) for each in found),
        warnings=warnings,
        version=listing.version(person),
    )


def erase(tx: Tx, person: PersonRow, found: Collection[Mention]) -> None:
    """`found` is from `find_mentions`, which is too slow for a write."""
    check(tx, person)
    names, login = Names(tx, person), erased_login(person)
    merging.end_waits(tx, person, "The person was erased.")
    accounts.leave_courses(tx, person)
    accounts.leave_hub_wide_labs(tx, [person.login])
    _remove_from_seeds(tx, names.logins)
    renaming.rename(tx, {person: login})
    person.account, person.former_logins, person.erased_at = None, None, tx.now
    person.deleted_at = person.deleted_at or tx.now
    tx.db.flush()
    for mention in found:
        if _is_free_text(mention.column):
            _rewrite(tx, mention, names, login)
    _remove_own_notes(tx, person)
    tx.db.expire_all()
    audit.record(tx, "person.erased", person=login)


def _rewrite(tx: Tx, mention: Mention, names: Names, login: str) -> None:
    column, table = mention.column, mention.column.table
    row = [a == b for a, b in zip(table.primary_key.columns, mention.key, strict=True)]
    if (value := tx.db.scalar(select(column).where(*row))) is not None:
        if isinstance(value, dict):
            typed = {key: value[key] for key in value.keys() & _TYPED_KEYS}
            value = value | names.replaced(typed, login)
        elif table is not Change.__table__ or value.startswith("team "):
            value = names.replaced(value, login)  # Other subjects are ids, as in `lab 12`.
        tx.db.execute(update(table).where(*row).values({column: value}))


def _remove_own_notes(tx: Tx, person: PersonRow) -> None:
    connection = tx.db.connection()
    for note in _OWN_NOTES:
        theirs = update(note.class_).where(note.class_.person_id == person.id, note != "")
        connection.execute(theirs.values({note: _NOTE_ERASED}))
    connection.execute(update(Server).where(Server.person_id == person.id).values(processes=null()))
    connection.execute(update(Entry).where(Entry.person_id == person.id).values(key=None))
    for column in (Change.before, Change.after):
        about_them = select(Change.id, column).where(Change.person_id == person.id)
        for change_id, values in tx.db.execute(about_them).all():
            if values and (gone := {x: _NOTE_ERASED for x in ("why", "login") if values.get(x)}):
                change = update(Change).where(Change.id == change_id)
                connection.execute(change.values({column: values | gone}))


def _remove_from_seeds(tx: Tx, logins: Collection[str]) -> None:
    for course in tx.all(Course, Course.seed.is_not(None)):
        seed = dict(course.seed or {})
        for key in seed.keys() & _SEEDED_LISTS:
            seed[key] = [each for each in seed[key] if tx.settings.login(each) not in logins]
        if seed != course.seed:
            course.seed = seed
