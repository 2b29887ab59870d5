"""The server's requests to the service. `messages/server.py` describes them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from fracspawner.rest import LEASE_VARIABLE, RestClient, ServiceUnavailable
from fracspawner.threads import in_daemon_thread

TIMEOUT_S = 15


class LeaseClient:
    """Each call gives its answer, or raises Refused or ServiceUnavailable."""

    def __init__(self, service: RestClient) -> None:
        self._service = service
        self.lease_id = os.environ[LEASE_VARIABLE]

    @property
    def _user_path(self) -> str:
        """Read each time, since the login follows a rename."""
        return f"users/{quote(os.environ.get('JUPYTERHUB_USER', ''), safe='')}"

    async def heartbeat(self, beat: Mapping[str, Any]) -> dict[str, Any]:
        status = await self._ask("POST", f"leases/{self.lease_id}/heartbeat", beat)
        if not isinstance(status, dict) or status.get("lease_id") != self.lease_id:
            raise ServiceUnavailable("the answer is not this lease's status")
        return status

    async def stop(self, request: Mapping[str, Any]) -> None:
        await self._ask("POST", f"leases/{self.lease_id}/stop", request)

    async def withdraw_stop(self) -> None:
        await self._ask("DELETE", f"leases/{self.lease_id}/stop")

    async def release(self, request: Mapping[str, Any]) -> None:
        await self._ask("POST", f"leases/{self.lease_id}/release", request)

    async def change_slice(self, options: Mapping[str, Any]) -> None:
        await self._ask("PUT", f"leases/{self.lease_id}/slice", options)

    async def offer(self) -> Any:
        return await self._ask("GET", f"{self._user_path}/offer?replacing={self.lease_id}")

    async def join_line(self, options: Mapping[str, Any]) -> None:
        await self._ask("POST", f"{self._user_path}/line", options)

    async def leave_line(self, lease_id: str) -> None:
        await self._ask("DELETE", f"leases/{quote(lease_id, safe='')}")

    async def _ask(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        return await in_daemon_thread(self._service.call, method, path, body)
