"""Finds where the database holds anything on a person, from the tables' own descriptions, so that
a new table is covered without being named here."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import JSON, Column, String, Table, UniqueConstraint

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.store.tables import Base, PersonRow
from fracspawner.store.transaction import Tx
from fracspawner.units import shown


def find(tx: Tx, login: str) -> PersonRow | None:
    return tx.first(PersonRow, PersonRow.login == login)


def need(tx: Tx, login: str) -> PersonRow:
    person = find(tx, login) or find(tx, tx.settings.login(login))
    if person is None:
        raise Refused(Reason.NO_SUCH_PERSON, f"Nothing is held on {shown(login)}.", 404)
    return person


def logins_of(person: PersonRow) -> list[str]:
    return list(dict.fromkeys([person.login, *(person.former_logins or ())]))


def columns_to(table_name: str) -> list[Column[Any]]:
    """Every column that refers to a row of this table."""
    return [
        key.parent
        for table in Base.metadata.tables.values()
        for key in sorted(table.foreign_keys, key=lambda each: each.parent.name)
        if key.column.table.name == table_name
    ]


def text_columns(table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if isinstance(column.type, String | JSON)]


def unique_with(column: Column[Any]) -> Iterator[list[Column[Any]]]:
    """For each key that has this column, the key's other columns."""
    table = column.table
    keys: list[Collection[Column[Any]]] = [list(table.primary_key.columns)]
    keys += [list(x.columns) for x in table.constraints if isinstance(x, UniqueConstraint)]
    keys += [list(index.columns) for index in table.indexes if index.unique]
    for key in keys:
        if any(each is column for each in key):
            yield [each for each in key if each is not column]
