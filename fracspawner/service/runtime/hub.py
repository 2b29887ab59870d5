"""The service's calls to the hub's REST API."""

from __future__ import annotations

import asyncio
import json
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError
from tornado.httpclient import HTTPClientError, HTTPResponse
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.messages.spawner import STATE_KEY, SpawnerState
from fracspawner.service.runtime.unix_socket import url_and_resolver

_PAGE = 50
"""The hub builds a page without yielding, so a small one keeps its other pages answering."""
_PAGED = {"Accept": "application/jupyterhub-pagination+json"}
_MOST_UNREADABLE = 10
"""Items of one list that the hub may fail to give before the whole list counts as failed."""


class HubUnavailable(Exception):
    """The hub gave no answer that can be acted on."""


@dataclass(frozen=True)
class HubServer:
    user: str
    name: str
    ready: bool
    pending: str | None
    lease: SpawnerState | None
    groups: tuple[str, ...] = ()
    idle_s: float | None = field(default=None, compare=False)
    """The age of the last activity that the hub knows of."""


@dataclass(frozen=True)
class HubUser:
    name: str
    account: str | None
    """When it was created. Of all that the hub's API tells, only this outlasts a rename."""
    groups: tuple[str, ...]

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> HubUser:
        return cls(model["name"], model.get("created"), tuple(model.get("groups", ())))


@dataclass(frozen=True)
class HubAnswer:
    """To a request to start or stop a server."""

    status: int
    message: str
    retry_after_s: float | None = None

    @property
    def login_expired(self) -> bool:
        """True if the hub refused because it could not refresh the user's login."""
        phrases = ("auth has expired", "authentication has expired")
        return self.status in (400, 403) and any(each in self.message for each in phrases)


class Hub:
    def __init__(self, api_url: str, token: str) -> None:
        self._given_url, self._token = api_url.rstrip("/"), token
        self._url, resolver = url_and_resolver(self._given_url)
        self._client = SimpleAsyncHTTPClient(
            force_instance=True, max_clients=2000, resolver=resolver
        )
        self._ssl: ssl.SSLContext | None = None
        if certificate := os.environ.get("JUPYTERHUB_SSL_CERTFILE"):
            self._ssl = ssl.create_default_context(cafile=os.environ["JUPYTERHUB_SSL_CLIENT_CA"])
            self._ssl.load_cert_chain(certificate, os.environ["JUPYTERHUB_SSL_KEYFILE"])

    async def servers(self) -> list[HubServer]:
        """Every server that runs or is pending. The list is paged, so it may miss one."""
        return [s for user in await self._list("users?state=active&") for s in _servers_of(user)]

    async def servers_of(self, user: str) -> list[HubServer] | None:
        """None if the hub has no such user."""
        response = await self._call("GET", f"users/{_part(user)}")
        return None if response.code == 404 else _servers_of(_body(response))

    async def user(self, name: str) -> HubUser | None:
        response = await self._call("GET", f"users/{_part(name)}")
        return None if response.code == 404 else HubUser.of(_body(response))

    async def users(self) -> list[HubUser]:
        """The list is paged, so it may miss one."""
        return [HubUser.of(user) for user in await self._list("users?")]

    async def user_names(self) -> list[str]:
        return [user.name for user in await self.users()]

    async def group_names(self) -> list[str]:
        return [group["name"] for group in await self._list("groups?")]

    async def group_members(self, group: str) -> list[str] | None:
        response = await self._call("GET", f"groups/{_part(group)}")
        return None if response.code == 404 else list(filter(None, _body(response)["users"]))

    async def create_users(self, names: list[str]) -> HubAnswer:
        return _answer(await self._call("POST", "users", {"usernames": names}))

    async def start(self, user: str, name: str, options: Mapping[str, Any] | None) -> HubAnswer:
        """With no options, the hub keeps the user's last ones; JupyterHub 5 would replace them with
        a body of `{}`. Success does not prove ready."""
        return _answer(await self._call("POST", _server_path(user, name), options or None))

    async def stop(self, user: str, name: str) -> HubAnswer:
        return _answer(await self._call("DELETE", _server_path(user, name)))

    async def start_problem(self, user: str, name: str) -> str | None:
        """Wait for a start to finish. Gives why it failed, or None if the server is ready."""
        path, clearing = f"{_server_path(user, name)}/progress", True
        # While the hub clears a failed start away it answers 400, and only then gives the reason.
        while (response := await self._call("GET", path, timeout_s=3600)).code == 400 and clearing:
            await asyncio.sleep(0.5)
            clearing = any(s.name == name and s.pending for s in await self.servers_of(user) or [])
        events = [text[5:] for text in response.body.splitlines() if text.startswith(b"data:")]
        last = json.loads(events[-1]) if events else {}
        return None if last.get("ready") else last.get("message") or "The server did not start."

    async def _list(self, path: str) -> list[dict[str, Any]]:
        """Every item that has a name. JupyterHub 6.1.1 can store a user with none, and while that
        user has a server it fails any page that they are on. Such a page is read item by item."""
        items: list[dict[str, Any]] = []
        offset = singly_until = unreadable = 0
        while True:
            limit = 1 if offset < singly_until else _PAGE
            response = await self._call(
                "GET", f"{path}limit={limit}&offset={offset}", headers=_PAGED
            )
            if response.code == 500 and limit > 1:
                singly_until = offset + _PAGE
            elif response.code == 500 and unreadable < _MOST_UNREADABLE:
                offset, unreadable = offset + 1, unreadable + 1
            else:
                page = _body(response)
                items += [item for item in page["items"] if item.get("name")]
                if not (following := page["_pagination"]["next"]):
                    return items
                offset = following["offset"]

    async def _call(
        self,
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: float = 120,
    ) -> HTTPResponse:
        try:
            return await self._client.fetch(
                f"{self._url}/{path}",
                method=method,
                body=None if body is None else json.dumps(body),
                allow_nonstandard_methods=True,  # For a POST with no body.
                headers={"Authorization": f"token {self._token}", **(headers or {})},
                request_timeout=timeout_s,
                ssl_options=self._ssl,
                raise_error=False,
            )
        except (OSError, HTTPClientError) as error:
            raise HubUnavailable(f"{method} {self._given_url}/{path}: {error}") from None


def _part(name: str) -> str:
    return quote(name, safe="")


def _server_path(user: str, name: str) -> str:
    return f"users/{_part(user)}/" + (f"servers/{_part(name)}" if name else "server")


def _body(response: HTTPResponse) -> Any:
    if response.code != 200:
        raise HubUnavailable(f"{response.effective_url}: {response.code} {response.body[:200]!r}")
    return json.loads(response.body)


def _answer(response: HTTPResponse) -> HubAnswer:
    try:
        message = str(json.loads(response.body)["message"])
    except (ValueError, LookupError, TypeError):
        message = response.reason
    wait = response.headers.get("Retry-After", "")
    return HubAnswer(response.code, message, int(wait) if wait.isdigit() else None)


def _servers_of(user: Mapping[str, Any]) -> list[HubServer]:
    if "servers" not in user or any("state" not in s for s in user["servers"].values()):
        raise HubUnavailable(
            "the service's role lacks the scopes read:servers and admin:server_state"
        )
    found = []
    for name, model in user["servers"].items():
        try:
            lease = SpawnerState.model_validate((model["state"] or {}).get(STATE_KEY))
        except ValidationError:
            lease = None
        groups = tuple(user.get("groups", ()))
        ready = model["ready"] and not (lease and lease.cancelled)
        idle_s = _age_s(model.get("last_activity"))
        found.append(HubServer(user["name"], name, ready, model["pending"], lease, groups, idle_s))
    return found


def _age_s(time: str | None) -> float | None:
    if time is None:
        return None
    return max(0, (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds())
