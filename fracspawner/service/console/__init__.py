"""The console: one frame, in the hub's look, which scripts fill from the REST API.

The frame holds no data and needs no database. Rights are the API's alone to check.
"""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from functools import cache
from pathlib import Path
from typing import Any

import jupyterhub
from jinja2 import BaseLoader, Environment, FileSystemLoader
from jupyterhub._data import DATA_FILES_PATH
from tornado import web

from fracspawner import units
from fracspawner.errors import Refused
from fracspawner.service.runtime.login import AuthenticatedHandler

_STATIC = Path(__file__).with_name("static")
_UNITS = Path(units.__file__).with_suffix(".js")
_PAGES = r"(?:|(?:alerts|audit|cards|courses|labs|people|usage)(?:/.*)?)"


class _Loader(FileSystemLoader):
    def get_source(self, environment: Environment, template: str) -> Any:
        """The hub's template has an inline script. Only those written in a template may run."""
        source, *rest = super().get_source(environment, template)
        return source.replace("<script", '<script nonce="{{ nonce }}"'), *rest


@cache
def _templates() -> Environment:
    loader: BaseLoader = _Loader([_STATIC.with_name("templates"), f"{DATA_FILES_PATH}/templates"])
    return Environment(loader=loader, autoescape=True)


@cache
def _version() -> str:
    """Part of each file's URL, so that browsers can keep files and still see an upgrade."""
    digest = hashlib.sha256(jupyterhub.__version__.encode())
    for path in [_UNITS, *sorted(_STATIC.rglob("*.*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class PageHandler(AuthenticatedHandler):
    def initialize(self, prefix: str, status: int = 200) -> None:
        self.prefix, self.status = prefix, status

    def compute_etag(self) -> None:
        return None

    async def get(self) -> None:
        try:
            sender = await self.sender()
        except Refused as refusal:
            self._render(refusal.status, None, refusal.message)
            return
        if sender is None:
            self.redirect(self.get_login_url())
        else:
            self._render(self.status, sender, None)

    head = get

    def _render(self, status: int, sender: dict[str, Any] | None, problem: str | None) -> None:
        hub_host, nonce = self.hub_auth.hub_host, secrets.token_urlsafe(16)
        hub_url, files = hub_host + self.hub_auth.hub_prefix, f"{self.prefix}static/{_version()}"
        self.set_status(status)
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cross-Origin-Opener-Policy", "same-origin")
        self.set_header(
            "Content-Security-Policy",
            f"default-src 'self'; script-src 'self' 'nonce-{nonce}'; base-uri 'none'; "
            f"img-src 'self' data: {hub_host}; form-action 'self'; frame-ancestors 'none'",
        )
        user = sender and {
            "name": sender["name"],
            "json_escaped_name": json.dumps(sender["name"])[1:-1].replace("<", "\\u003c"),
        }
        page = _templates().get_template("console.html")
        self.finish(
            page.render(
                base_url=hub_url,
                prefix=self.hub_auth.hub_prefix.removesuffix("hub/"),
                login_url=f"{hub_url}login",
                logout_url=f"{hub_url}logout",
                user=user,
                parsed_scopes=["admin-ui"] if sender and sender.get("admin") else [],
                no_spawner_check=True,
                xsrf_token=self.xsrf_token.decode() if sender else "",
                static_url=lambda path, **_: f"{files}/hub/{path}",
                nonce=nonce,
                own_files=f"{files}/own",
                own_prefix=self.prefix,
                shared_origin=not hub_host,
                problem=problem,
            )
        )


class FileHandler(web.StaticFileHandler):
    def get_cache_time(self, *_: Any) -> int:
        return self.CACHE_MAX_AGE


def handlers(prefix: str) -> list[Any]:
    start = re.escape(prefix)
    return [
        (f"{start}static/\\w+/own/(units\\.js)", FileHandler, {"path": str(_UNITS.parent)}),
        (f"{start}static/\\w+/own/(.*)", FileHandler, {"path": str(_STATIC)}),
        # With `subdomain_host` the hub is another origin, from which its fonts would not load.
        (f"{start}static/\\w+/hub/(.*)", FileHandler, {"path": f"{DATA_FILES_PATH}/static"}),
        (re.escape(prefix.rstrip("/")), web.RedirectHandler, {"url": prefix, "permanent": False}),
        (f"{start}{_PAGES}", PageHandler, {"prefix": prefix}),
        (f"{start}.*", PageHandler, {"prefix": prefix, "status": 404}),
    ]
