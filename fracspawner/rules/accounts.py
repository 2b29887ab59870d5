"""Matches the people whom we know with the hub's accounts.

An account is named by its creation time, as the hub writes it. The hub's API gives no id, and with
SQLite a new user can get a deleted one's id anyway.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

_FEWEST_TO_TELL = 3
"""With fewer people than this, a new hub database looks like ordinary deletions."""

Listing = Mapping[str, str | None]
"""The account of each of the hub's logins. Very old accounts have no creation time."""


class Known(NamedTuple):
    id: int
    login: str
    account: str | None
    deleted: bool = False


@dataclass
class Findings:
    missing: list[Known] = field(default_factory=list)
    """Their accounts are not listed, and they are not yet marked as deleted."""
    moved: dict[Known, str] = field(default_factory=dict)
    """The logins under which accounts were found that were renamed, or marked as deleted."""
    displaced: list[Known] = field(default_factory=list)
    """Deleted or missing people whose login another account has."""
    to_bind: dict[str, str] = field(default_factory=dict)
    """Logins that are to be given their account."""

    def __bool__(self) -> bool:
        return bool(self.missing or self.moved or self.displaced or self.to_bind)


def compare(people: Collection[Known], listing: Listing) -> Findings:
    bound = [each for each in people if each.account]
    settled = {
        each.login
        for each in bound
        if not each.deleted and listing.get(each.login, "") in (each.account, None)
    }
    logins, seekers = defaultdict[str, list[str]](list), defaultdict[str, list[Known]](list)
    for login, account in listing.items():
        if account:
            logins[account].append(login)
    for each in bound:
        if each.login not in settled:
            seekers[each.account or ""].append(each)

    found = Findings()
    for account, theirs in seekers.items():
        free = [login for login in logins.get(account, ()) if login not in settled]
        likely = [each for each in theirs if not each.deleted] or theirs
        if len(likely) == len(free) == 1 and (is_exact(account) or not likely[0].deleted):
            found.moved[likely[0]] = free[0]
        lost = [each for each in theirs if each not in found.moved]
        found.missing += [each for each in lost if not each.deleted]
        found.displaced += [each for each in lost if each.login in listing]

    unbound, taken = {each.login for each in people if not each.account}, set(found.moved.values())
    for account, named in logins.items():
        # Accounts that share a time are all bound, so that none is taken for another's new name.
        for login in named:
            if (login in unbound or len(named) > 1) and login not in settled and login not in taken:
                found.to_bind[login] = account
    return found


def is_exact(account: str) -> bool:
    """MySQL keeps whole seconds, which accounts that were made together share."""
    return "." in account


def is_another_hub(people: Collection[Known], listing: Listing) -> bool:
    """Whether the hub has lost its database: then none of its accounts is as old as those that we
    know, whereas an admin who deletes users keeps their own."""
    ours = [datetime.fromisoformat(x.account) for x in people if x.account and not x.deleted]
    if len(ours) < _FEWEST_TO_TELL:
        return False
    newest = max(ours)
    return all(made and datetime.fromisoformat(made) > newest for made in listing.values())
