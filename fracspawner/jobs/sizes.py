"""Asks the service about this server's slice, and changes its size for a job and back."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import quote

from fracspawner import rest
from fracspawner.errors import Refused, UserError
from fracspawner.units import shown

_TIMEOUT_S = 15


class ServerSlice:
    """Each call raises Refused or ServiceUnavailable if it does not succeed."""

    def __init__(self) -> None:
        if (service := rest.from_a_server(_TIMEOUT_S)) is None:
            raise UserError("This is not a server that a hub with fracspawner started.")
        self._service = service
        self._lease_id = os.environ[rest.LEASE_VARIABLE]

    def status(self) -> dict[str, Any]:
        """`Status` of `messages/server.py`. Asking is not activity."""
        status = self._service.call("GET", f"leases/{self._lease_id}")
        if not isinstance(status, dict) or status.get("lease_id") != self._lease_id:
            raise rest.ServiceUnavailable("the answer is not this lease's status")
        return status

    def change(self, options: dict[str, Any]) -> None:
        self._service.call("PUT", f"leases/{self._lease_id}/slice", options)

    def check_profile(self, profile: str) -> None:
        """Refuses a profile that this server cannot take without a restart."""
        status = self.status()
        if profile == status["profile"]:
            return
        user = quote(os.environ.get("JUPYTERHUB_USER", ""), safe="")
        offer = self._service.call("GET", f"users/{user}/offer?replacing={self._lease_id}")
        offered = {
            each["profile"]: each
            for course in offer["courses"]
            if course["course"] == status["course"]
            for each in course["profiles"]
        }
        if problem := _why_not(profile, offered, status):
            raise Refused("cannot_change", problem, 409)


def _why_not(profile: str, offered: dict[str, Any], status: dict[str, Any]) -> str | None:
    if (wanted := offered.get(profile)) is None:
        return f"You have no profile {shown(profile)} here. Yours are: {', '.join(offered)}."
    advice = f"Restart your server on {wanted['name']}, and submit the job there."
    if not status["vram_mib"]:
        return f"This server has no card, and cannot get one while it runs. {advice}"
    if not (on_demand := status.get("on_demand")):
        return f"This server's slice is not on demand, so its size is fixed. {advice}"
    if not wanted.get("on_demand"):
        return f"{wanted['name']} is not a GPU on demand. {advice}"
    if wanted.get("pool") != on_demand["pool"]:
        return f"{wanted['name']} is in another pool of cards. {advice}"
    return None
