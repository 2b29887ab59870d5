"""The one client with which spawners, agents, servers and commands call the service.

It needs only the standard library. It uses no web proxy and follows no redirect, so its key or
token goes to the given URL alone.
"""

from __future__ import annotations

import json
import os
import ssl
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from fracspawner.errors import Refused

LEASE_VARIABLE = "FRACSPAWNER_LEASE_ID"


class ServiceUnavailable(Exception):
    """The service gave no answer that can be acted on."""


@dataclass(frozen=True)
class RestClient:
    url: str
    """Paths are added to its end."""
    authorization: str = field(repr=False)
    timeout_s: float = 15
    headers: Mapping[str, str] = field(default_factory=dict)

    def send(self, method: str, path: str, body: str | None = None) -> tuple[int, bytes]:
        """The answer's status and body. Blocks, and raises ServiceUnavailable if there is none."""
        headers = {"Authorization": self.authorization, "Content-Type": "application/json"}
        try:
            url = urlsplit(self.url + path)
            with closing(self._connection(url.scheme, url.netloc)) as connection:
                target = f"{url.path}?{url.query}" if url.query else url.path
                connection.request(
                    method, target, body and body.encode(), {**self.headers, **headers}
                )
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, HTTPException, ValueError) as error:
            raise ServiceUnavailable(str(error)) from None

    def call(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """As `send`, with JSON both ways. Raises Refused if the service turns the request down."""
        answer = body_of(*self.send(method, path, None if body is None else json.dumps(body)))
        try:
            return json.loads(answer or "null")
        except ValueError:
            raise ServiceUnavailable("its answer is not JSON") from None

    def _connection(self, scheme: str, host: str) -> HTTPConnection:
        if scheme == "http":
            return HTTPConnection(host, timeout=self.timeout_s)
        if scheme != "https":
            raise ValueError(f"{self.url} is not an http or https URL")
        # With `internal_ssl`, the hub gives each server its authority and a certificate.
        context = ssl.create_default_context()
        if authority := os.environ.get("JUPYTERHUB_SSL_CLIENT_CA"):
            context.load_verify_locations(authority)
        if certificate := os.environ.get("JUPYTERHUB_SSL_CERTFILE"):
            context.load_cert_chain(certificate, os.environ.get("JUPYTERHUB_SSL_KEYFILE"))
        return HTTPSConnection(host, timeout=self.timeout_s, context=context)


def body_of(status: int, body: bytes) -> bytes:
    """The body of a success. Raises Refused for a refusal, and else ServiceUnavailable."""
    if 200 <= status < 300:
        return body
    with suppress(ValueError):
        answer = json.loads(body)
        if 400 <= status < 500 and isinstance(answer, dict) and answer.get("message"):
            raise Refused(str(answer.get("reason", "")), str(answer["message"]), status)
    raise ServiceUnavailable(f"it answered with status {status}")


def from_a_server(timeout_s: float) -> RestClient | None:
    """A client with the token of the server that this process is in. None if it has no lease."""
    url, token = os.environ.get("FRACSPAWNER_SERVICE_URL"), os.environ.get("JUPYTERHUB_API_TOKEN")
    if not (url and os.environ.get(LEASE_VARIABLE)):
        return None
    return RestClient(f"{url.rstrip('/')}/", f"token {token or ''}", timeout_s)
