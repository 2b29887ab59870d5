"""Tells an edit that was made on what is there now from one made on an older copy."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass

from pydantic_core import to_jsonable_python

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason


def version_of(*editable: object) -> str:
    """A short name for these values, which changes when any of them does."""
    text = json.dumps(to_jsonable_python(editable), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Expected:
    """What a request's `If-Match` and `If-None-Match` say that the caller last saw."""

    if_match: str | None = None
    if_none_match: str | None = None

    def check(self, version: str | None, thing: str) -> None:
        """`version` is None for a thing that does not exist. `thing` begins the sentence."""
        wanted = [each.strip(' "') for each in (self.if_match or "*").split(",")]
        if self.if_none_match == "*" and version is not None:
            what = "exists already"
        elif self.if_match and version is None:
            what = "has been removed since you opened it"
        elif wanted != ["*"] and version not in wanted:
            what = "has been changed since you opened it"
        else:
            return
        raise Refused(Reason.STALE, f"{thing} {what}, so nothing was saved.", 412)
