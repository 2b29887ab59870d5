"""Refuses a start so that the user reads our sentence and the hub counts no failure."""

from __future__ import annotations

import asyncio
import html
from typing import Any
from urllib.parse import quote

from jupyterhub import spawner as hub_spawner
from tornado.web import HTTPError

from fracspawner.errors import Refused


class StartFailed(HTTPError):
    """A start that went wrong, with a sentence for the user. The hub counts it as a failure."""

    def __init__(self, message: str) -> None:
        super().__init__(500, "%s", message)
        self.jupyterhub_message = message


def refuse(spawner: Any, refusal: Refused) -> HTTPError:
    """The exception to raise from a spawner that is starting."""
    error: Any
    if kind := getattr(hub_spawner, "SpawnException", None):
        error = kind(refusal.message, reason=refusal.reason, status_code=refusal.status)
    else:
        error = HTTPError(refusal.status, "%s", refusal.message)
        _keep_out_of_failure_count(spawner, error)
    error.jupyterhub_message = refusal.message
    return error  # type: ignore[no-any-return]


def on_the_page(refusal: Refused) -> HTTPError:
    """The exception to raise before a start, while its form or link is being read."""
    error: Any = HTTPError(refusal.status, "%s", refusal.message)
    error.jupyterhub_message = refusal.message
    return error  # type: ignore[no-any-return]


def with_way_back(spawner: Any, error: Any) -> HTTPError:
    """The hub's progress page is a dead end once a start has failed, so add a link to it."""
    url = f"{spawner.hub.base_url}spawn/{spawner.user.escaped_name}/{quote(spawner.name)}"
    link = f'<a href="{html.escape(url.rstrip("/"))}">Back to the profiles</a>'
    error.jupyterhub_html_message = f"{html.escape(error.jupyterhub_message)} {link}"
    return error  # type: ignore[no-any-return]


def _keep_out_of_failure_count(spawner: Any, error: HTTPError) -> None:
    """JupyterHub 5 counts every exception, and exits at `consecutive_failure_limit`.

    It counts in a callback on the spawn's future. Ours is added later, so it runs straight after,
    and the limit is lifted for that moment alone.
    """
    future, handler = spawner._spawn_future, spawner.handler
    if future is None or handler is None:
        return
    limit, spawner.consecutive_failure_limit = spawner.consecutive_failure_limit, 0

    def take_back(done: asyncio.Future[None]) -> None:
        spawner.consecutive_failure_limit = limit
        if not done.cancelled() and done.exception() is error:
            handler.settings["failure_count"] = max(0, handler.settings["failure_count"] - 1)

    future.add_done_callback(take_back)
