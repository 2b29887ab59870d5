"""Asks the service about this server's slice, and changes its size for a job and back."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from fracspawner import rest
from fracspawner.errors import Refused, UserError
from fracspawner.rest import ServiceUnavailable
from fracspawner.units import shown

NOT_ANSWERING = "The fracspawner service is not answering."
_TIMEOUT_S = 15
_RETRY_S = 1.0
_PASSING = ("nothing_free", "too_small")
_SETTLE_S = 30.0
"""For this long, the service may still count the VRAM and the lease of a job that has ended."""

T = TypeVar("T")


class Watcher(Protocol):
    """What a change of size needs of the job's runner."""

    def job_is_ending(self) -> bool: ...

    def server_is_stopping(self) -> bool: ...

    def say(self, message: str) -> None: ...


def require_server() -> rest.RestClient:
    """The client of the service. Raises UserError outside a user's server."""
    if (service := rest.from_a_server(_TIMEOUT_S)) is None:
        raise UserError("run this in a terminal of a server that a hub with fracspawner started.")
    return service


class ServerSlice:
    """Each call raises Refused or ServiceUnavailable if it does not succeed."""

    def __init__(self) -> None:
        self._service = require_server()
        self._lease_id = os.environ[rest.LEASE_VARIABLE]

    def status(self) -> dict[str, Any]:
        """`Status` of `messages/server.py`. Asking is not activity."""
        status = self._service.call("GET", f"leases/{self._lease_id}")
        if not isinstance(status, dict) or status.get("lease_id") != self._lease_id:
            raise ServiceUnavailable("the answer is not this lease's status")
        return status

    def change(self, options: dict[str, Any]) -> None:
        self._service.call("PUT", f"leases/{self._lease_id}/slice", options)

    @contextmanager
    def resized(self, profile: str, watcher: Watcher) -> Iterator[None]:
        """The slice has the profile's size in the block. Raises UserError if it cannot."""
        before = _insist(self.status, watcher.job_is_ending, watcher.say)
        if before["profile"] == profile or not before.get("on_demand"):
            yield
            return

        def change_back() -> None:
            # If the user has chosen yet another size meanwhile, that stays.
            if self.status()["profile"] == profile:
                self.change(before["on_demand"]["options"])

        try:
            options = {"profile": profile, "course": before["course"]}
            options |= {"team_pays": True} if before.get("team") else {}
            change = partial(self.change, options)
            _insist(change, watcher.job_is_ending, watcher.say, waits_for_room=True)
            yield
        finally:
            try:
                _insist(change_back, watcher.server_is_stopping, watcher.say)
            except UserError as error:
                if not watcher.server_is_stopping():
                    watcher.say(f"The slice could not be changed back. {error}")

    def check_profile(self, profile: str) -> None:
        """Refuses a profile that this server cannot take without a restart."""
        status = self.status()
        if profile == status["profile"]:
            return
        user = quote(os.environ.get("JUPYTERHUB_USER", ""), safe="")
        offer = self._service.call("GET", f"users/{user}/offer?replacing={self._lease_id}")
        offered = {
            each["profile"]: each
            for course in offer["teams" if status.get("team") else "courses"]
            if course["course"] == status["course"]
            for each in course["profiles"]
        }
        if problem := _why_not(profile, offered, status):
            raise Refused("cannot_change", problem, 409)


def _insist(
    request: Callable[[], T],
    give_up: Callable[[], bool],
    say: Callable[[str], None],
    waits_for_room: bool = False,
) -> T:
    """Repeats a request for as long as its failure may pass."""
    began, said = time.monotonic(), None
    while True:
        try:
            return request()
        except ServiceUnavailable:
            problem = NOT_ANSWERING
        except Refused as refusal:
            settling = refusal.reason in _PASSING and time.monotonic() - began < _SETTLE_S
            if not (settling or (waits_for_room and refusal.reason == "nothing_free")):
                raise
            problem = refusal.message
        if give_up():
            raise UserError(problem)
        if problem != said:
            say(f"Waiting to change the slice. {problem}")
            said = problem
        time.sleep(_RETRY_S)


def has_slice(status: dict[str, Any]) -> bool:
    """A device that is not measured has no VRAM, and an earlier release names no device."""
    return bool(status["vram_mib"] or status.get("device"))


def _why_not(profile: str, offered: dict[str, Any], status: dict[str, Any]) -> str | None:
    if (wanted := offered.get(profile)) is None:
        return f"You have no profile {shown(profile)} here. Yours are: {', '.join(offered)}."
    advice = f"Restart your server on {wanted['name']}, and submit the job there."
    if not has_slice(status):
        return f"This server has no card, and cannot get one while it runs. {advice}"
    if not (on_demand := status.get("on_demand")):
        return f"This server's slice is not on demand, so its size is fixed. {advice}"
    if not wanted.get("on_demand"):
        return f"{wanted['name']} is not a GPU on demand. {advice}"
    if on_demand["pool"] not in (wanted.get("pools") or [wanted.get("pool")]):
        return f"{wanted['name']} is in another pool of cards. {advice}"
    return None
