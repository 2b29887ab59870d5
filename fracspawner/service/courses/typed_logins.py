"""Reads logins as people type them: several in one field, with anything usual between them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.store.tables import PersonRow
from fracspawner.store.transaction import Tx
from fracspawner.units import shown

_LONGEST = 255
_PLAIN = re.compile(r"\w[\w.@+'-]*")
_PIECE = re.compile(r'"([^"]+)"|([^\s,;]+)')


def read(tx: Tx, texts: Iterable[str]) -> list[str]:
    """The logins in these texts, each once. Spaces, commas and semicolons separate them, except
    within double quotes, or in a text that is as a whole the login of someone we know."""
    found = [login for text in texts for login in _logins_in(tx, text.strip())]
    return list(dict.fromkeys(found))


def _logins_in(tx: Tx, text: str) -> list[str]:
    pieces = _PIECE.findall(text)
    if pieces != [("", text)] and _is_known(tx, text):
        return [_checked(tx, text)]
    if len(pieces) > 1 and not all(quoted or _PLAIN.fullmatch(bare) for quoted, bare in pieces):
        message = (
            f"{shown(text)} is not a list of logins. Put commas between them, and double quotes "
            "round one that has a space or other signs in it."
        )
        raise Refused(Reason.BAD_REQUEST, message)
    return [_checked(tx, quoted or bare) for quoted, bare in pieces]


def read_one(tx: Tx, text: str) -> str:
    """For a place that takes a single login. It refuses what is plainly several."""
    words = re.findall(r"[^\s,;]+", text)
    if len(words) > 1 and all(map(_PLAIN.fullmatch, words)) and not _is_known(tx, text.strip()):
        message = f"{shown(text)} looks like {len(words)} logins. Give one at a time."
        raise Refused(Reason.BAD_REQUEST, message)
    return _checked(tx, text)


def _is_known(tx: Tx, text: str) -> bool:
    return tx.first(PersonRow, PersonRow.login == tx.settings.login(text)) is not None


def _checked(tx: Tx, text: str) -> str:
    login = tx.settings.login(text.strip())
    if not login or "/" in login:
        raise Refused(Reason.BAD_REQUEST, "A login cannot be empty or have a slash.")
    if len(login) > _LONGEST or not login.isprintable():
        raise Refused(Reason.BAD_REQUEST, f"A login has up to {_LONGEST} printable characters.")
    if tx.first(PersonRow, PersonRow.login == login, PersonRow.erased_at.is_not(None)):
        raise Refused(Reason.BAD_REQUEST, f"{login} stands for someone who was erased.")
    return login
