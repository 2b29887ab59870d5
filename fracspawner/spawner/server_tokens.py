"""Keeps staff's rights out of servers' tokens, which any notebook that the owner runs can read."""

from __future__ import annotations

from typing import Any

from jupyterhub.scopes import access_scopes, expand_scopes, get_scopes_for

from fracspawner.messages.common import STAFF_SCOPE

WITHHELD_SCOPES = frozenset({STAFF_SCOPE, "tokens", "admin:users", "admin:services"})
"""The staff's scope, and those with which a token could make another token or an admin."""
_SERVER_NOTES = ("Server at ", "retrieved from spawner ")
"""How the hub begins the note of a server's token."""


def withhold_staff_rights(user: Any) -> None:
    """Take `WITHHELD_SCOPES` from the tokens of a hub user's servers, and leave all the rest.

    A token with `inherit` gets a list of its owner's present scopes in its place. The hub still
    limits it to what its owner has, but rights given later reach it only with the next start.
    """
    for token in user.api_tokens:
        of_server = (token.note or "").startswith(_SERVER_NOTES)
        if of_server and any(_reaches_staff(scope, user) for scope in token.scopes):
            held = get_scopes_for(token)
            token.scopes = sorted(scope for scope in held if not _reaches_staff(scope, user))
            user.db.commit()


def _reaches_staff(scope: str, user: Any) -> bool:
    if scope == "inherit":
        return True
    included = expand_scopes([scope], user.orm_user)
    return any(each.partition("!")[0] in WITHHELD_SCOPES for each in included)


def forget_access_scopes() -> None:
    """After a rename. The hub remembers the scope that opens a running server, with the owner's old
    login in it, and would keep their browser out. It has no public way to empty that cache."""
    for cell in getattr(access_scopes, "__closure__", None) or ():
        getattr(cell.cell_contents, "_cache", {}).clear()
