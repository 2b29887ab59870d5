"""What all tables share, and the table of people."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Connection,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    bindparam,
    insert,
    select,
    text,
)
from sqlalchemy.orm import (
    ColumnProperty,
    DeclarativeBase,
    Mapped,
    column_property,
    declared_attr,
    mapped_column,
)

T = TypeVar("T")
SERIAL = BigInteger().with_variant(Integer, "sqlite")
MOST_PARAMETERS = 1000
"""How many values one statement is given for an `IN`."""


def in_batches(values: Iterable[T]) -> list[list[T]]:
    """Each small enough for an `IN`."""
    listed = list(values)
    return [listed[at : at + MOST_PARAMETERS] for at in range(0, len(listed), MOST_PARAMETERS)]


def sparse_index(column: str, *before: str) -> Index:
    """Without the rows where it is NULL, or SQLite would search those one by one."""
    present = text(f"{column} IS NOT NULL")
    return Index(None, *before, column, sqlite_where=present, postgresql_where=present)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {
        int: BigInteger,
        str: Text,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
    }


class PersonRow(Base):
    """Other rows refer to a person by this id, so the login can change in one place."""

    __tablename__ = "people"

    id: Mapped[int] = mapped_column(SERIAL, primary_key=True)
    login: Mapped[str] = mapped_column(unique=True)
    account: Mapped[str | None] = mapped_column(index=True)
    """Their hub account's creation time, which a rename keeps and a new account of the same login
    does not have. None until the hub has had an account for them."""
    former_logins: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    deleted_at: Mapped[int | None]
    """When their account was found to be deleted. With no `account`, the login was enrolled again
    after that, and the row waits for a new account."""
    erased_at: Mapped[int | None]


class _ByLogin(ColumnProperty.Comparator[str]):
    """Makes `Lease.user == login` look the person up first, so that it can use an index."""

    def __eq__(self, login: Any) -> ColumnElement[bool]:  # type: ignore[override]
        person = select(PersonRow.id).where(PersonRow.login == login).scalar_subquery()
        return self.prop.parent.c.person_id == person

    def in_(self, logins: Any) -> Any:
        people = select(PersonRow.id).where(PersonRow.login.in_(logins))
        return self.prop.parent.c.person_id.in_(people)


class OfPerson:
    """A row that belongs to a person. `user` reads as their login. A new row may be given `user`
    in place of `person_id`, which is then filled in as it is written."""

    person_id: Mapped[int] = mapped_column(BigInteger, ForeignKey("people.id"))

    @declared_attr
    def user(cls) -> Mapped[str]:
        login = select(PersonRow.login).where(PersonRow.id == cls.person_id)
        return column_property(
            login.correlate_except(PersonRow).scalar_subquery().label("user"),
            comparator_factory=_ByLogin,
            expire_on_flush=False,
        )


_IDS = select(PersonRow.login, PersonRow.id).where(PersonRow.login.in_(bindparam("logins")))


def person_ids(connection: Connection, logins: Collection[str]) -> dict[str, int]:
    """The id for each login. Those who have no row yet are given one."""
    wanted, found = sorted(set(logins)), dict[str, int]()
    for batch in in_batches(wanted):
        found.update(connection.execute(_IDS, {"logins": batch}).all())
    if new := [login for login in wanted if login not in found]:
        connection.execute(insert(PersonRow), [{"login": login} for login in new])
        found |= person_ids(connection, new)
    return found
