"""Adds `static/proxied-page.js` to the pages of programs behind jupyter-server-proxy.

The script reports a person's input and shows the notice of a stop, as the Lab extension does.
Traffic cannot show whether someone is there: an untouched RStudio polls with POSTs, and an
untouched code-server talks over its websocket. Nothing but a whole HTML page is changed.
"""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from tornado.httputil import HTTPHeaders, HTTPServerRequest
from tornado.web import OutputTransform

STATIC_DIR = Path(__file__).with_name("static")


def add_script_to_proxied_pages(app: Any) -> None:
    source = html.escape(f"{app.base_url}static/fracspawner/proxied-page.js")
    tag = f'<script src="{source}" async></script>'.encode()

    class ScriptAdder(OutputTransform):
        def __init__(self, request: HTTPServerRequest) -> None:
            self._wanted = _asks_for_a_page(request) and _is_proxied(request, app.web_app)
            if self._wanted:
                request.headers["Accept-Encoding"] = "identity"

        def transform_first_chunk(
            self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
        ) -> tuple[int, HTTPHeaders, bytes]:
            if self._wanted and finishing and status_code == 200 and _is_plain_page(headers):
                chunk += tag  # Browsers move what follows </html> into the body.
                headers["Content-Length"] = str(len(chunk))
            return status_code, headers, chunk

    # It must come before the server's own compression.
    app.web_app.transforms.insert(0, ScriptAdder)


def _asks_for_a_page(request: HTTPServerRequest) -> bool:
    return (
        request.method == "GET"
        and request.headers.get("Accept", "").startswith("text/html,application/xhtml+xml")
        and request.headers.get("Sec-Fetch-Mode", "navigate") == "navigate"
    )


def _is_proxied(request: HTTPServerRequest, web_app: Any) -> bool:
    handler = getattr(web_app.find_handler(request), "handler_class", object)
    return any(base.__module__.startswith("jupyter_server_proxy.") for base in handler.__mro__)


def _is_plain_page(headers: HTTPHeaders) -> bool:
    return (
        headers.get("Content-Type", "").startswith("text/html")
        and headers.get("Content-Encoding", "identity") == "identity"
        and not headers.get("Content-Disposition", "").startswith("attachment")
    )
