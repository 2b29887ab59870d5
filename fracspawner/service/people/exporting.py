"""All that the database holds on one person."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Table, or_, select

from fracspawner.messages.common import moment
from fracspawner.messages.people import PersonExport
from fracspawner.service.courses import renaming
from fracspawner.service.people import mentions, references
from fracspawner.store.tables import Base, Lease, PersonRow, Server
from fracspawner.store.transaction import Tx

_ABOUT = (
    "All that fracspawner holds on this person, by table. Amounts are in millionths of a credit, "
    "rates are hourly, and other people appear as numbers, except as the staff who acted."
)
_TIMES = ("_at", "_until", "_since", "_by")
_LISTS_OF_PEOPLE = {"courses.seed", *(f"labs.{each.key}" for each in renaming.LOGIN_LISTS)}
"""Columns with other people's logins too, of which only this person's is given."""


def export(tx: Tx, person: PersonRow) -> PersonExport:
    tables = {}
    for table, conditions in _their_rows(person).items():
        columns = [each for each in table.columns if str(each) not in _LISTS_OF_PEOPLE]
        query = select(*columns).where(or_(*conditions)).order_by(*table.primary_key.columns)
        if rows := [_readable(row._asdict()) for row in tx.db.execute(query)]:
            tables[table.name] = rows
    found = [
        {
            "column": str(each.column),
            "row": list(each.key),
            "text": person.login if str(each.column) in _LISTS_OF_PEOPLE else each.value,
        }
        for each in mentions.find(tx, mentions.Names(tx, person))
        if each.value != person.login or each.column.table.name not in tables
    ]
    return PersonExport(
        login=person.login, exported=moment(tx.now), about=_ABOUT, tables=tables, mentions=found
    )


def _their_rows(person: PersonRow) -> dict[Table, list[ColumnElement[bool]]]:
    tables = Base.metadata.tables
    found = defaultdict[Table, list[ColumnElement[bool]]](list)
    found[tables[PersonRow.__tablename__]].append(PersonRow.id == person.id)
    for column in references.columns_to(PersonRow.__tablename__):
        found[column.table].append(column == person.id)
    for login in renaming.LOGIN_COLUMNS:
        found[tables[login.class_.__tablename__]].append(login == person.login)
    for owner in (Lease, Server):
        theirs = select(owner.id).where(owner.person_id == person.id)
        for column in references.columns_to(owner.__tablename__):
            if "person_id" not in column.table.c:
                found[column.table].append(column.in_(theirs))
    return found


def _readable(row: Mapping[str, Any]) -> dict[str, object]:
    return {name: moment(value) if _is_time(name, value) else value for name, value in row.items()}


def _is_time(name: str, value: object) -> bool:
    return (name == "at" or name.endswith(_TIMES)) and isinstance(value, int) and value > 0
