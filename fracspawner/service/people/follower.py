"""Follows the hub's accounts and groups. The hub announces nothing, so it is listed now and then,
and at once when someone turns up whose login and account are not as we knew them."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress

from jupyterhub.services.auth import HubOAuth
from sqlalchemy import func, select

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.rules import accounts as rules
from fracspawner.rules.accounts import Known
from fracspawner.service.courses import hub_groups, members
from fracspawner.service.leases.activity import Activity
from fracspawner.service.people import accounts
from fracspawner.service.runtime.hub import Hub, HubUnavailable
from fracspawner.service.runtime.transactions import TransactionRunner
from fracspawner.settings import CourseTerms
from fracspawner.store.tables import PersonRow
from fracspawner.store.transaction import Tx

log = logging.getLogger(__name__)

_SHORTEST_PAUSE_S = 15
_LONGEST_PAUSE_S = 120
_PAUSE_PER_SECOND_S = 30
"""A large hub is listed less often, so that this takes a small part of its time."""
_DELETIONS_AT_ONCE = 20
_MOST_REMEMBERED = 20_000
_NEWEST_PERSON = select(func.max(PersonRow.id))


class HubFollower:
    def __init__(self, runner: TransactionRunner, hub: Hub, activity: Activity) -> None:
        self._runner, self._hub, self._activity = runner, hub, activity
        self._listing = asyncio.Lock()
        self._listed_at = float("-inf")
        """When the last listing that was followed began."""
        self._logins: Collection[str] = ()
        self._group_names: set[str] | None = None
        self._followed_at, self._took_s = float("-inf"), 0.0
        self._newest_person: int | None = None
        self._checked: dict[str, object] = {}
        """By login or token's digest: what it last came with that agreed with the database."""

    # The whole hub.

    async def follow_hub_if_due(self) -> None:
        """Sooner after an enrolment, since a rename can be followed only from a known account."""
        newest = await self._runner.read(lambda tx: tx.run_first(_NEWEST_PERSON))
        least_s = _SHORTEST_PAUSE_S if newest == self._newest_person else 0
        pause_s = min(_LONGEST_PAUSE_S, max(least_s, self._took_s * _PAUSE_PER_SECOND_S))
        if (began := time.monotonic()) >= self._followed_at + pause_s:
            await self.follow()
            self._followed_at, self._newest_person = time.monotonic(), newest
            self._took_s = self._followed_at - began

    async def follow_groups(self) -> None:
        """The hub's users are listed only if a course takes them all, or its members change."""
        names, takes_everyone = await self._runner.read(hub_groups.wanted)
        groups = await self._list_members(names)
        if takes_everyone or await self._runner.read_slow(
            lambda tx: bool(hub_groups.changes(tx, groups, None))
        ):
            await self.follow()

    async def follow(self) -> None:
        """Accounts come first, so that the groups' members have the logins that we have."""
        await self.follow_accounts()
        async with self._listing:
            names, takes_everyone = await self._runner.read(hub_groups.wanted)
            groups = await self._list_members(names)
            everyone = self._logins if takes_everyone else None
            if await self._runner.read_slow(hub_groups.changes, groups, everyone):
                await self._runner.write(members.follow_hub, groups, everyone)
                self._checked.clear()

    async def follow_accounts(self) -> None:
        """Callers who wait together share one listing."""
        asked_at = time.monotonic()
        async with self._listing:
            if self._listed_at < asked_at:
                began = time.monotonic()
                await self._compare_accounts()
                self._listed_at = began

    async def _compare_accounts(self) -> None:
        # Read first: someone who arrives later could be too new to be on the hub's list.
        people = await self._runner.read_slow(accounts.everyone)
        listing = await self._list_accounts(people)
        if rules.is_another_hub(people, listing):
            await self._runner.write(accounts.unbind_all)
            self._checked.clear()
            people = await self._runner.read_slow(accounts.everyone)
        found = await asyncio.to_thread(rules.compare, people, listing)
        for start in range(0, len(found.missing), _DELETIONS_AT_ONCE):
            some = found.missing[start : start + _DELETIONS_AT_ONCE]
            await self._runner.write(accounts.mark_deleted, some)
            self._checked.clear()
        if found.moved or found.displaced:
            self._note_new_logins(await self._runner.write(accounts.follow_renames, found))
        if found.to_bind:
            await self._runner.write(accounts.bind, found.to_bind)
        self._logins = listing.keys()

    async def _list_accounts(self, people: list[Known]) -> rules.Listing:
        """A paged list can miss someone, so nobody counts as deleted on the word of one list."""
        listing = {user.name: user.account for user in await self._hub.users()}
        if (await asyncio.to_thread(rules.compare, people, listing)).missing:
            again = {user.name: user.account for user in await self._hub.users()}
            seen = set(again.values())
            listing = {name: made for name, made in listing.items() if made not in seen} | again
            for known in rules.compare(people, listing).missing:
                if user := await self._hub.user(known.login):
                    listing[user.name] = user.account
        return listing

    def check_everyone_again(self) -> None:
        """Call it after people's rows have changed."""
        self._checked.clear()

    def _note_new_logins(self, new_by_old: dict[str, str]) -> None:
        """Correct what is kept in memory by login."""
        servers = self._activity.servers
        for lease_id, (digest, login) in list(servers.items()):
            if login in new_by_old:
                servers[lease_id] = (digest, new_by_old[login])
        self._checked.clear()
        if HubOAuth.initialized():
            HubOAuth.instance().cache.clear()

    # Groups that courses name.

    async def _list_groups(self) -> set[str]:
        self._group_names = set(await self._hub.group_names())
        return self._group_names

    async def _list_members(self, names: set[str]) -> hub_groups.Groups:
        there = await self._list_groups() if names else set()
        listed = {name: await self._hub.group_members(name) for name in names & there}
        return {name: listed.get(name) or [] for name in names}

    def missing_groups(self, terms: CourseTerms) -> list[str]:
        """As the hub last listed its groups."""
        return [] if self._group_names is None else sorted(terms.hub_groups - self._group_names)

    async def missing_groups_now(self, terms: CourseTerms) -> list[str]:
        try:
            if terms.hub_groups:
                await self._list_groups()
        except HubUnavailable as error:
            log.warning("Could not list the hub's groups: %s", error)
        return self.missing_groups(terms)

    # One person.

    async def arrive(self, login: str, account: str | None, groups: Collection[str] | None) -> None:
        """Before anything is done for a user: make the login mean this account's person, with the
        roles that these groups give."""
        state = (account, frozenset(groups or ()))
        if account is None or self._checked.get(login) == state:
            return
        people, regrouped = await self._runner.read(_standing, login, account, groups)
        if not any(each[1:] == (login, account, False) for each in people):
            if any(each.account for each in people):
                await self._follow_or_refuse()
        elif not regrouped:
            self._remember(login, state)
            return
        await self._runner.write_unsynced(lambda tx: _note_arrival(tx, login, account, groups))
        self._remember(login, state)

    async def arrive_with_token(
        self, login: str, groups: Collection[str] | None, digest: str
    ) -> None:
        """The hub tells a token's login but not its account, so it is asked once for each token."""
        state = (login, frozenset(groups or ()))
        if self._checked.get(digest) == state:
            return
        try:
            user = await self._hub.user(login)
        except HubUnavailable:
            return  # Reconciliation raises the alert, which the console must still be able to show.
        if user is not None:
            await self.arrive(user.name, user.account, user.groups)
            self._remember(digest, state)

    async def confirm(self, login: str) -> None:
        """If the person with this login was renamed or deleted, record that now."""
        for known in await self._runner.read(accounts.with_either, login, None):
            if known.account and not known.deleted:
                user = await self._hub.user(login)
                if user is None or user.account not in (known.account, None):
                    await self.follow_accounts()

    async def try_to_confirm(self, logins: Collection[str]) -> None:
        """For work that can go ahead while the hub does not answer."""
        with suppress(HubUnavailable):
            for login in logins:
                await self.confirm(login)

    async def _follow_or_refuse(self) -> None:
        try:
            await self.follow_accounts()
        except HubUnavailable:
            raise _unsettled() from None

    def _remember(self, key: str, state: object) -> None:
        if len(self._checked) >= _MOST_REMEMBERED:
            self._checked.clear()
        self._checked[key] = state


def _standing(
    tx: Tx, login: str, account: str, groups: Collection[str] | None
) -> tuple[list[Known], bool]:
    regrouped = groups is not None and bool(hub_groups.changes_for(tx, login, groups))
    return accounts.with_either(tx, login, account), regrouped


def _note_arrival(tx: Tx, login: str, account: str, groups: Collection[str] | None) -> None:
    for known in accounts.with_either(tx, login, None):
        if known.account and (known.account != account or known.deleted):
            raise _unsettled()
    accounts.bind(tx, {login: account})
    if groups is not None:
        hub_groups.apply(tx, hub_groups.changes_for(tx, login, groups))


def _unsettled() -> Refused:
    message = "Your account has just changed, and the hub has not yet said how. Try again soon."
    return Refused(Reason.HUB_AWAY, message, 503)
