"""Lets Tornado's HTTP client reach a URL of the form `http+unix://%2Fpath%2Fto%2Fsocket/...`."""

from __future__ import annotations

import socket
from typing import Any
from urllib.parse import unquote, urlsplit

from tornado.netutil import Resolver


class _SocketResolver(Resolver):
    def initialize(self, path: str) -> None:
        self._path = path

    async def resolve(self, host: str, port: int, family: int = 0) -> list[tuple[int, Any]]:
        return [(socket.AF_UNIX, self._path)]


def url_and_resolver(url: str) -> tuple[str, Resolver | None]:
    """The URL to request, and the client's resolver. Any other kind of URL needs none."""
    parts = urlsplit(url)
    if parts.scheme != "http+unix":
        return url, None
    return f"http://localhost{parts.path}", _SocketResolver(path=unquote(parts.netloc))
