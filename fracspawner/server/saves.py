"""Counts a change of files through Jupyter's API as a person's input.

That is how editors save that lack our extension, JupyterLab 3 and the classic notebook among them.
The saves of a page that has it do not count: it reports input itself, and it also saves with nobody
there, on a timer and when warned of a stop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.web import OutputTransform

_CHANGES = ("PUT", "POST", "PATCH", "DELETE")


def watch_saves(app: Any, on_save: Callable[[], object]) -> None:
    """Calls `on_save` for each such request that succeeds."""
    pages_that_report: set[str | None] = set()

    def note(request: HTTPServerRequest) -> None:
        route, page = request.path.removeprefix(app.base_url), _page(request, app.base_url)
        if route == "api/fracspawner/status":
            pages_that_report.add(page)
        elif request.method in _CHANGES and route.startswith("api/contents"):
            is_a_browsers = "Origin" in request.headers
            if not (is_a_browsers and page in pages_that_report):
                on_save()

    class SaveWatcher(OutputTransform):
        def __init__(self, request: HTTPServerRequest) -> None:
            self._request = request

        def transform_first_chunk(
            self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
        ) -> tuple[int, HTTPHeaders, bytes]:
            if 200 <= status_code < 300:
                note(self._request)
            return status_code, headers, chunk

    app.web_app.add_transform(SaveWatcher)


def _page(request: HTTPServerRequest, base_url: str) -> str | None:
    """The first part of the path of the server's page that asks, such as `lab`, if it is named."""
    try:
        path = urlsplit(request.headers.get("Referer", "")).path
    except ValueError:
        return None
    return path.removeprefix(base_url).partition("/")[0] if path.startswith(base_url) else None
