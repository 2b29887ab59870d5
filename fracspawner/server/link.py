"""The server's requests to the service. `messages/server.py` describes them."""

from __future__ import annotations

import json
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from tornado.httpclient import HTTPClientError
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.errors import Refused

LEASE_VARIABLE = "FRACSPAWNER_LEASE_ID"
TIMEOUT_S = 15


class ServiceAway(Exception):
    """No answer, or one that is not the service's."""


@dataclass(frozen=True)
class Link:
    url: str
    lease_id: str
    user: str
    token: str = field(repr=False)
    authority: str | None = None
    """The file of the hub's own certificate authority, with `internal_ssl`."""

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> Link | None:
        url, lease_id = environ.get("FRACSPAWNER_SERVICE_URL"), environ.get(LEASE_VARIABLE)
        if not (url and lease_id):
            return None
        return cls(
            url.rstrip("/") + "/",
            lease_id,
            environ.get("JUPYTERHUB_USER", ""),
            environ.get("JUPYTERHUB_API_TOKEN", ""),
            environ.get("JUPYTERHUB_SSL_CLIENT_CA") or None,
        )

    async def heartbeat(self, beat: Mapping[str, Any]) -> dict[str, Any]:
        status = await self._ask("POST", f"leases/{self.lease_id}/heartbeat", beat)
        if not isinstance(status, dict) or status.get("lease_id") != self.lease_id:
            raise ServiceAway("the answer is not this lease's status")
        return status

    async def stop(self, request: Mapping[str, Any]) -> None:
        await self._ask("POST", f"leases/{self.lease_id}/stop", request)

    async def withdraw_stop(self) -> None:
        await self._ask("DELETE", f"leases/{self.lease_id}/stop")

    async def offer(self) -> Any:
        return await self._ask("GET", f"{self._user_path}/offer?replacing={self.lease_id}")

    async def join_line(self, options: Mapping[str, Any]) -> None:
        await self._ask("POST", f"{self._user_path}/line", options)

    async def leave_line(self, lease_id: str) -> None:
        await self._ask("DELETE", f"leases/{quote(lease_id, safe='')}")

    @property
    def _user_path(self) -> str:
        return f"users/{quote(self.user, safe='')}"

    async def _ask(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        # A client of our own: the shared one may be configured with the user's web proxy.
        client = SimpleAsyncHTTPClient(force_instance=True)
        try:
            response = await client.fetch(
                self.url + path,
                method=method,
                body=None if body is None else json.dumps(body),
                headers={
                    "Authorization": f"token {self.token}",
                    "Content-Type": "application/json",
                },
                follow_redirects=False,
                request_timeout=TIMEOUT_S,
                raise_error=False,
                ssl_options=self._tls(),
            )
        except (OSError, HTTPClientError) as error:
            raise ServiceAway(str(error)) from None
        finally:
            client.close()
        try:
            answer = json.loads(response.body or "null")
        except ValueError:
            raise ServiceAway(f"status {response.code}, and not JSON") from None
        if 200 <= response.code < 300:
            return answer
        if 400 <= response.code < 500 and isinstance(answer, dict) and answer.get("message"):
            raise Refused(str(answer.get("reason", "")), str(answer["message"]), response.code)
        raise ServiceAway(f"status {response.code}")

    def _tls(self) -> ssl.SSLContext | None:
        if not (self.authority and self.url.startswith("https:")):
            return None
        context = ssl.create_default_context()
        context.load_verify_locations(self.authority)
        return context
