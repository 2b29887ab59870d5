"""Puts the service together, and runs it for as long as the hub that started it."""

from __future__ import annotations

import asyncio
import gc
import hashlib
import logging
import os
import re
import signal
from collections.abc import Sequence
from contextlib import suppress
from socket import socket

from jupyterhub.services.auth import HubOAuthCallbackHandler
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.log import access_log

from fracspawner.backends.base import Fleet
from fracspawner.backends.table import backend_of
from fracspawner.errors import UserError
from fracspawner.keys import Keys
from fracspawner.messages.common import FRESH_LOGIN_VARIABLE
from fracspawner.service import api, console
from fracspawner.service.api.limits import MAX_UPLOAD_BYTES, Throttle
from fracspawner.service.api.lti import KeySetHandler
from fracspawner.service.api.repeats import Repeats
from fracspawner.service.loops.background import Loops
from fracspawner.service.parts import Service, make_runner
from fracspawner.service.runtime import login, port
from fracspawner.service.runtime.hub import Hub
from fracspawner.settings import Settings

log = logging.getLogger(__name__)


def from_environment(settings: Settings, fleet: Fleet | None = None) -> Service:
    """With what the hub tells every service that it manages."""
    try:
        prefix = os.environ["JUPYTERHUB_SERVICE_PREFIX"]
        hub = Hub(os.environ["JUPYTERHUB_API_URL"], os.environ["JUPYTERHUB_API_TOKEN"])
    except KeyError as error:
        raise UserError(
            f"{error} is not set; fracspawner.configure has the hub start this"
        ) from None
    keys, page_url = Keys.load(settings.service.state_dir), os.environ.get("JUPYTERHUB_PUBLIC_URL")
    backend = backend_of(settings)
    fleet = fleet or backend.load(backend.fleet)(settings, prefix)
    service = Service(settings, keys, make_runner(settings), hub, fleet, prefix, page_url or prefix)
    service.starts_need_fresh_login = FRESH_LOGIN_VARIABLE in os.environ
    return service


def application(service: Service) -> web.Application:
    return web.Application(
        [
            (f"{re.escape(service.prefix)}oauth_callback", HubOAuthCallbackHandler),
            (f"{re.escape(service.prefix)}lti/jwks", KeySetHandler),
            *api.handlers(service.prefix),
            *console.handlers(service.prefix),
        ],
        service=service,
        throttle=Throttle(),
        repeats=Repeats(service.runner),
        cookie_secret=hashlib.sha256(f"cookies:{service.keys.secret}".encode()).digest(),
        log_function=_log_request,
    )


def _log_request(handler: web.RequestHandler) -> None:
    """Without the query, which may hold an OAuth code; and polling is not news."""
    status, request = handler.get_status(), handler.request
    level = logging.WARNING if status >= 500 and status != 503 else logging.DEBUG
    access_log.log(level, "%d %s %s", status, request.method, request.path)


async def serve(
    settings: Settings, fleet: Fleet | None = None, sockets: Sequence[socket] = ()
) -> None:
    # Or each full collection would walk all that was imported, and hold up every request.
    gc.freeze()
    parent, leave = os.getppid(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, leave.set)
    service = from_environment(settings, fleet)
    login.limit_cache()
    server = HTTPServer(application(service), max_body_size=MAX_UPLOAD_BYTES, xheaders=True)
    server.add_sockets(sockets or port.take(settings.service.host, settings.service.port))
    Loops(service).start()
    while os.getppid() == parent and not leave.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await leave.wait()
    server.stop()
    for task in list(service.tasks.values()):
        task.cancel()
    await service.fleet.close()
    await service.runner.finish()
