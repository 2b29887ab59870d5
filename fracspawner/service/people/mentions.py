"""Finds a person's logins in the database's text, in every table. It reads them all, so it belongs
in a slow read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, Column, Text, cast, or_, select

from fracspawner.service.people import references
from fracspawner.store.tables import Base, PersonRow
from fracspawner.store.transaction import Tx


@dataclass(frozen=True)
class Mention:
    column: Column[Any]
    key: tuple[Any, ...]
    """The row's primary key."""
    value: Any


class Names:
    """A person's logins, present and former, as whole words in any case. A login that is now
    someone else's is left out, and `ada` is not found in another's login `ada.king`."""

    def __init__(self, tx: Tx, person: PersonRow) -> None:
        others = select(PersonRow.login).where(PersonRow.id != person.id)
        self.logins, longer = list[str](), list[str]()
        for login in references.logins_of(person):
            alike = tx.run(others.where(PersonRow.login.icontains(login, autoescape=True)))
            if login not in alike:
                self.logins.append(login)
                longer += alike
        self._others = set(longer)
        words = sorted({*self.logins, *longer}, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words))})(?!\w)", re.I)

    def replaced(self, value: Any, name: str) -> Any:
        """In a text, or in the texts of a JSON value."""
        if isinstance(value, str):
            return self._pattern.sub(lambda x: x[0] if self._is_others(x[0]) else name, value)
        if isinstance(value, list):
            return [self.replaced(each, name) for each in value]
        if isinstance(value, dict):
            return {key: self.replaced(each, name) for key, each in value.items()}
        return value

    def _is_others(self, word: str) -> bool:
        return word in self._others or word.lower() not in map(str.lower, self.logins)


def find(tx: Tx, names: Names) -> Iterator[Mention]:
    for table in Base.metadata.tables.values():
        columns = [] if table is PersonRow.__table__ else references.text_columns(table)
        if not columns:
            continue
        key = list(table.primary_key.columns)
        likely = [_has(column, login) for column in columns for login in names.logins]
        for row in tx.db.execute(
            select(*key, *(x.label(None) for x in columns)).where(or_(*likely))
        ):
            for column, value in zip(columns, row[len(key) :], strict=True):
                if names.replaced(value, "") != value:
                    yield Mention(column, tuple(row[: len(key)]), value)


def _has(column: Column[Any], login: str) -> Any:
    """SQLite folds the case of ASCII alone, so other letters match anything here."""
    stored = json.dumps(login)[1:-1] if isinstance(column.type, JSON) else login
    pattern = re.sub(r"(\\u[0-9a-f]{4}|[^ -~]|[\\%_])+", "%", stored)
    return cast(column, Text).ilike(f"%{pattern}%")
