"""Errors whose message is written for the person who will read it."""

import sys

_OLDEST_HUB_PYTHON = (3, 11)


class UserError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""


class Refused(UserError):
    """A request that the service turns down, with a name for programs and a sentence for people."""

    def __init__(self, reason: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.status = status


def require_hub_python() -> None:
    """Raises UserError on a Python that is new enough only for users' environments."""
    if sys.version_info < _OLDEST_HUB_PYTHON:
        wanted, found = (".".join(map(str, v[:2])) for v in (_OLDEST_HUB_PYTHON, sys.version_info))
        raise UserError(
            f"The hub's side of fracspawner needs Python {wanted} or newer, and {sys.executable} "
            f"is {found}. Only users' environments may be older."
        )
