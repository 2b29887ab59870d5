"""Our few calls to the API server, all within the Role that the chart gives the hub."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from aiohttp import ClientError

from fracspawner.backends.kubernetes import Manifest

_TIMEOUT_S = 20


class ClusterError(Exception):
    """The API server refused a call, or with a `status` of 0 gave no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def passing(self) -> bool:
        return self.status in (0, 401, 408, 429) or self.status >= 500


class Pods:
    """The pods of one namespace and their Secrets, through a `CoreV1Api` of kubernetes_asyncio."""

    def __init__(self, api: Any, namespace: str) -> None:
        self._api, self.namespace = api, namespace

    async def get(self, name: str) -> Manifest | None:
        return await self._call(self._api.read_namespaced_pod, 404, name=name) or None

    async def labelled(self, key: str, value: str) -> list[Manifest]:
        """Never from a cache, so a pod that is not listed does not exist."""
        found = await self._call(self._api.list_namespaced_pod, label_selector=f"{key}={value}")
        return found["items"] or []

    async def events(self, reason: str) -> list[Manifest]:
        selector = f"involvedObject.kind=Pod,reason={reason}"
        found = await self._call(self._api.list_namespaced_event, field_selector=selector)
        return found["items"] or []

    async def create(self, pod: Manifest) -> Manifest | None:
        """None if one of that name is there already."""
        return await self._call(self._api.create_namespaced_pod, 409, body=pod) or None

    async def delete(self, pod: Manifest, *, at_once: bool = False) -> None:
        """This very pod, and not a later one of its name. `at_once` does not wait for its node."""
        options: Manifest = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        if at_once:
            options["gracePeriodSeconds"] = 0
        name = pod["metadata"]["name"]
        await self._call(self._api.delete_namespaced_pod, 404, 409, name=name, body=options)

    async def create_secret(self, secret: Manifest) -> None:
        await self._call(self._api.create_namespaced_secret, 409, body=secret)

    async def delete_secret(self, name: str) -> None:
        await self._call(self._api.delete_namespaced_secret, 404, name=name)

    async def _call(self, method: Callable[..., Any], *harmless: int, **options: Any) -> Manifest:
        """The answer, which is empty if its status is one of the `harmless` refusals."""
        try:
            # Read as JSON: the client's own models take far longer to build.
            reply = await method(
                namespace=self.namespace,
                _preload_content=False,
                _request_timeout=_TIMEOUT_S,
                **options,
            )
            body = await reply.read()
        except (ClientError, OSError) as error:
            raise ClusterError(0, f"the API server did not answer: {error!r}") from None
        if reply.status in harmless:
            return {}
        if reply.status >= 300:
            raise ClusterError(reply.status, reason_in(body))
        answer: Manifest = json.loads(body)
        return answer


def reason_in(body: bytes | str | None) -> str:
    """The sentence in one of the API server's refusals."""
    try:
        return str(json.loads(body or "")["message"])
    except (ValueError, KeyError, TypeError):
        return repr(body)[:200]
