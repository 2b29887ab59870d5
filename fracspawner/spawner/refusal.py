"""Refuses a start so that the user reads our sentence and the hub counts no failure."""

from __future__ import annotations

import asyncio
import html
import logging
from typing import Any
from urllib.parse import quote, urlencode

from jupyterhub import spawner as hub_spawner
from tornado.web import HTTPError

from fracspawner.errors import Refused

PAGE_QUERY_KEYS = ("next", "display_name")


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


class PageAnswer(HTTPError):
    """Raised to answer the spawn page without a start. Nothing has gone wrong in the hub."""


def is_worth_logging(record: logging.LogRecord) -> bool:
    """A filter for the hub's log, which would give each `PageAnswer` a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], PageAnswer))


def on_the_page(refusal: Refused) -> HTTPError:
    """The exception to raise before a start, while its form or link is being read."""
    error: Any = PageAnswer(refusal.status, "%s", refusal.message)
    error.jupyterhub_message = refusal.message
    return error  # type: ignore[no-any-return]


def page_query(handler: Any) -> str:
    """What a way back to the spawn page must keep of the request's query. The hub would take any
    other part for options, and start a server."""
    given = handler.request.query_arguments if handler is not None else {}
    return urlencode({key: given[key][-1] for key in PAGE_QUERY_KEYS if given.get(key)})


def with_way_back(spawner: Any, error: Any) -> HTTPError:
    """The hub's progress page is a dead end once a start has failed, so add a link to it."""
    url = f"{spawner.hub.base_url}spawn/{spawner.user.escaped_name}/{quote(spawner.name)}"
    url = f"{url.rstrip('/')}?{page_query(spawner.handler)}".removesuffix("?")
    link = f'<a href="{html.escape(url)}">Back to the profiles</a>'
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
