"""The spawner's calls to the service. Each gives its answer, `Refused` or `ServiceUnavailable`."""

from __future__ import annotations

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pydantic import ValidationError

from fracspawner.errors import Refused
from fracspawner.messages.common import Message
from fracspawner.messages.spawner import (
    LeaseGrant,
    Offer,
    Person,
    Release,
    Relocation,
    Started,
    StartRequest,
)
from fracspawner.rest import RestClient, body_of
from fracspawner.rest import ServiceUnavailable as ServiceUnavailable

_RETRY_FOR_S = 2.0
_SENDERS = ThreadPoolExecutor(300, "fracspawner")
"""In a crowd, one turn of the hub's loop takes seconds. From a thread a call leaves at once, and
the service works on it meanwhile."""
_Answer = TypeVar("_Answer", bound=Message)


ServiceAway = ServiceUnavailable
"""The name that subclasses of the spawners were first written against."""


class ServiceClient:
    def __init__(self, api_url: str, key: str) -> None:
        self._url, self._key = f"{api_url}spawner/", key

    async def offer(self, person: Person) -> Offer:
        return _read(Offer, await self._call("offer", person, timeout_s=10, retry_for_s=0))

    async def try_out(self, request: StartRequest) -> None:
        await self._call("try", request, timeout_s=10, retry_for_s=0)

    async def admit(self, request: StartRequest) -> LeaseGrant:
        return _read(LeaseGrant, await self._call("admit", request, timeout_s=30))

    async def lease(self, lease_id: str) -> LeaseGrant:
        return _read(LeaseGrant, await self._call(f"leases/{lease_id}", None))

    async def relocate(self, lease_id: str, why: str) -> LeaseGrant:
        relocation = Relocation(why=why[:2000])
        return _read(LeaseGrant, await self._call(f"leases/{lease_id}/relocate", relocation))

    async def ready(self, lease_id: str, processes: Started) -> None:
        await self._call(f"leases/{lease_id}/ready", processes)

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
                return await asyncio.wrap_future(
                    _SENDERS.submit(self._fetch, path, body, timeout_s)
                )
            except ServiceUnavailable:
                deadline = deadline or time.monotonic() + retry_for_s
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(0.4)

    def _fetch(self, path: str, body: Message | None, timeout_s: float) -> bytes:
        client = RestClient(self._url, f"key {self._key}", timeout_s)
        method, content = ("GET", None) if body is None else ("POST", body.model_dump_json())
        try:
            return body_of(*client.send(method, path, content))
        except (Refused, ServiceUnavailable) as error:
            # A wrong key, or an answer that is not the service's, is no refusal of the user.
            if isinstance(error, Refused) and error.reason and error.status != 401:
                raise
            raise ServiceUnavailable(f"{self._url}{path}: {error}") from None


def _read(kind: type[_Answer], body: bytes) -> _Answer:
    try:
        return kind.model_validate_json(body)
    except ValidationError:
        raise ServiceUnavailable(f"expected a {kind.__name__}, got {body[:200]!r}") from None
