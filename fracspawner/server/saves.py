"""Counts a change of files through Jupyter's API as a person's input.

That is how editors other than Lab save. The saves of Lab and Notebook do not count: they report
input themselves, and they also save with nobody there, on a timer and when warned of a stop.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.web import OutputTransform

_CHANGES = ("PUT", "POST", "PATCH", "DELETE")
_PAGES_THAT_REPORT_INPUT = ("lab", "doc", "tree", "notebooks", "edit", "consoles")


def watch_saves(app: Any, on_save: Callable[[], object]) -> None:
    """Calls `on_save` for each such request that succeeds."""

    class SaveWatcher(OutputTransform):
        def __init__(self, request: HTTPServerRequest) -> None:
            self._is_save = _is_save(request, app.base_url)

        def transform_first_chunk(
            self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
        ) -> tuple[int, HTTPHeaders, bytes]:
            if self._is_save and 200 <= status_code < 300:
                on_save()
            return status_code, headers, chunk

    app.web_app.add_transform(SaveWatcher)


def _is_save(request: HTTPServerRequest, base_url: str) -> bool:
    if request.method not in _CHANGES or not request.path.startswith(f"{base_url}api/contents"):
        return False
    try:
        page = urlsplit(request.headers.get("Referer", "")).path
    except ValueError:
        page = ""
    if not page.startswith(base_url):
        # A browser that does not name its page may be showing Lab. Only browsers send an origin.
        return "Origin" not in request.headers
    return page.removeprefix(base_url).partition("/")[0] not in _PAGES_THAT_REPORT_INPUT
