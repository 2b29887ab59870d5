"""Errors whose message is written for the person who will read it."""


class UserError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""


class Refused(UserError):
    """A request that the service turns down, with a name for programs and a sentence for people."""

    def __init__(self, reason: str, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.status = status
