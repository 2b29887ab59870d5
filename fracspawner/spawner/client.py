"""The spawner's calls to the service. Each gives its answer, `Refused` or `ServiceAway`."""

from __future__ import annotations

import asyncio
import time
from typing import TypeVar

from pydantic import ValidationError
from tornado.httpclient import HTTPClientError, HTTPResponse
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.errors import Refused
from fracspawner.messages.common import Message, Refusal
from fracspawner.messages.spawner import (
    Grant,
    Offer,
    Person,
    Release,
    Relocation,
    Started,
    StartRequest,
)

_RETRY_FOR_S = 2.0
_Answer = TypeVar("_Answer", bound=Message)


class ServiceAway(Exception):
    """The service gave no answer that can be acted on."""


class ServiceClient:
    def __init__(self, api_url: str, key: str) -> None:
        self._url = f"{api_url}spawner/"
        self._headers = {"Authorization": f"key {key}", "Content-Type": "application/json"}

    async def offer(self, person: Person) -> Offer:
        return _read(Offer, await self._call("offer", person, timeout_s=10, retry_for_s=0))

    async def try_out(self, request: StartRequest) -> None:
        await self._call("try", request, timeout_s=10, retry_for_s=0)

    async def admit(self, request: StartRequest) -> Grant:
        return _read(Grant, await self._call("admit", request, timeout_s=30))

    async def lease(self, lease_id: str) -> Grant:
        return _read(Grant, await self._call(f"leases/{lease_id}", None))

    async def relocate(self, lease_id: str, why: str) -> Grant:
        relocation = Relocation(why=why[:2000])
        return _read(Grant, await self._call(f"leases/{lease_id}/relocate", relocation))

    async def started(self, lease_id: str, processes: Started) -> None:
        await self._call(f"leases/{lease_id}/started", processes)

    async def stopping(self, lease_id: str) -> None:
        await self._call(f"leases/{lease_id}/stopping", Message(), timeout_s=5, retry_for_s=0)

    async def release(self, lease_id: str, failure: str | None) -> None:
        release = Release(failure=failure and failure[:2000])
        await self._call(f"leases/{lease_id}/release", release, retry_for_s=0)

    async def _call(
        self,
        path: str,
        body: Message | None,
        timeout_s: float = 15,
        retry_for_s: float = _RETRY_FOR_S,
    ) -> bytes:
        deadline = None
        while True:
            try:
                return _checked(await self._fetch(path, body, timeout_s))
            except ServiceAway:
                # From the first failure: a hub that stalls in a crowd runs out its own timeouts.
                deadline = deadline or time.monotonic() + retry_for_s
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(0.4)

    async def _fetch(self, path: str, body: Message | None, timeout_s: float) -> HTTPResponse:
        # The hub's shared client queues beyond ten requests, and may follow `http_proxy`.
        client = SimpleAsyncHTTPClient(force_instance=True)
        try:
            return await client.fetch(
                self._url + path,
                method="GET" if body is None else "POST",
                body=None if body is None else body.model_dump_json(),
                headers=self._headers,
                request_timeout=timeout_s,
                connect_timeout=timeout_s,
                follow_redirects=False,
                raise_error=False,
            )
        except (OSError, HTTPClientError) as error:
            raise ServiceAway(f"{self._url}{path}: {error}") from None
        finally:
            client.close()


def _checked(response: HTTPResponse) -> bytes:
    if 200 <= response.code < 300:
        return response.body
    if 400 <= response.code < 500 and response.code != 401:
        refusal = _read(Refusal, response.body)
        raise Refused(refusal.reason, refusal.message, response.code)
    raise ServiceAway(f"{response.effective_url}: {response.code} {response.body[:200]!r}")


def _read(kind: type[_Answer], body: bytes) -> _Answer:
    try:
        return kind.model_validate_json(body)
    except ValidationError:
        raise ServiceAway(f"expected a {kind.__name__}, got {body[:200]!r}") from None
