"""Records what has become of people's hub accounts: which is whose, renames and deletions."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select, update

from fracspawner.rules.accounts import Findings, Known
from fracspawner.service.courses import enrolments, renaming
from fracspawner.service.people import merging, references
from fracspawner.service.runtime import audit
from fracspawner.store.tables import Course, Lab, Member, PersonRow
from fracspawner.store.tables.base import in_batches, person_ids
from fracspawner.store.transaction import Actor, Source, Tx

log = logging.getLogger(__name__)

_HUB = Actor(Source.HUB)
_KNOWN = select(PersonRow.id, PersonRow.login, PersonRow.account, renaming.DELETED).where(
    PersonRow.erased_at.is_(None)
)
_BY_EITHER = _KNOWN.where(
    (PersonRow.login == bindparam("login")) | (PersonRow.account == bindparam("account"))
)


def everyone(tx: Tx) -> list[Known]:
    return [Known(*row) for row in tx.db.execute(_KNOWN)]


def with_either(tx: Tx, login: str, account: str | None) -> list[Known]:
    """Those who have this login or this account."""
    return [Known(*row) for row in tx.db.execute(_BY_EITHER, {"login": login, "account": account})]


def bind(tx: Tx, accounts: Mapping[str, str]) -> None:
    """Give these logins their accounts, unless they have one. Rows are made as needed."""
    ids = person_ids(tx.db.connection(), accounts.keys())
    unbound = (PersonRow.id == bindparam("person"), PersonRow.account.is_(None))
    change = update(PersonRow).where(*unbound).values(account=bindparam("made"), deleted_at=None)
    if rows := [{"person": ids[login], "made": made} for login, made in accounts.items()]:
        tx.db.connection().execute(change, rows)


def unbind_all(tx: Tx) -> None:
    """For a hub that has lost its database. Each login's next account is then the same person."""
    log.warning("The hub has none of the accounts that it had. People are matched by login again.")
    tx.db.execute(update(PersonRow).where(~renaming.DELETED).values(account=None))
    audit.record(tx.acting_as(_HUB), "people.matched_by_login")


def mark_deleted(tx: Tx, people: Collection[Known]) -> None:
    tx = tx.acting_as(_HUB)
    rows = _unchanged(tx, people).values()
    for person in rows:
        leave_courses(tx, person)
        merging.end_waits(tx, person, "The hub no longer had this user.")
        person.deleted_at = tx.now
        audit.record(tx, "person.deleted", person=person.login)
    leave_hub_wide_labs(tx, {person.login for person in rows})


def leave_hub_wide_labs(tx: Tx, gone: Collection[str]) -> None:
    for lab in tx.all(Lab, Lab.closed_at.is_(None), Lab.hub_wide.is_(True)):
        lab.hub_users = [login for login in lab.hub_users if login not in gone]


def leave_courses(tx: Tx, person: PersonRow) -> None:
    for member in tx.all(Member, Member.person_id == person.id, ~Member.dropped):
        left = enrolments.Enrolment.of(member).without_own_role().with_hub(None)
        enrolments.save(tx, tx.need(Course, member.course_id), {person.login: left})


def follow_renames(tx: Tx, found: Findings) -> dict[str, str]:
    """Gives the new login for each old one. Call it once the missing have been marked."""
    tx = tx.acting_as(_HUB)
    rows = _unchanged(tx, [*found.moved, *found.displaced])
    logins = {rows[x]: login for x, login in found.moved.items() if x in rows}
    moved = list(logins)
    for person in (rows[x] for x in found.displaced if x in rows):
        if person.deleted_at:
            logins[person] = renaming.retired_login(person)
    holders = {person: references.find(tx, login) for person, login in logins.items()}
    in_the_way = {person: x for person, x in holders.items() if x and x not in logins}
    if any(holder.account for holder in in_the_way.values()):
        return {}  # The hub changed while it was being listed. The next listing is whole.
    changed = {person.login: login for person, login in logins.items()}
    renames = {logins[x]: ({"login": x.login}, {"login": logins[x]}) for x in moved}
    for person in moved:
        person.deleted_at = None
    for person, holder in in_the_way.items():
        merging.merge(tx, holder, person)  # They were enrolled under their new login already.
    if logins:
        renaming.rename(tx, logins)
    audit.record_each(tx, "person.renamed", renames)
    return changed


def _unchanged(tx: Tx, people: Collection[Known]) -> dict[Known, PersonRow]:
    """The rows of those who are still as they were read."""
    by_id = {each.id: each for each in people}
    rows = (row for ids in in_batches(by_id) for row in tx.all(PersonRow, PersonRow.id.in_(ids)))
    return {
        known: row
        for row in rows
        if (known := by_id[row.id]).login == row.login and known.account == row.account
    }


def had_account(tx: Tx, login: str) -> bool:
    """If so, and the hub has no such user, they were renamed or deleted and are not to be made."""
    person = references.find(tx, login)
    return person is None or bool(person.account or person.deleted_at or person.erased_at)


def is_former_login(tx: Tx, login: str, of: str) -> bool:
    person = references.find(tx, of)
    return person is not None and login in (person.former_logins or ())
