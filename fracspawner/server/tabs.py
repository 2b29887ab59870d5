"""Knows whether a Lab tab is open, hidden or not.

A tab shows itself by asking for the status, or by answering a ping on the event socket. An open
socket alone proves nothing, since that of a laptop which was shut stays open for a long time.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from tornado.websocket import WebSocketClosedError, WebSocketHandler

OPEN_FOR_S = 120.0
PING_S = 30.0


class Tabs:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._seen_at: float | None = None
        self._sockets: WeakSet[WebSocketHandler] = WeakSet()

    @property
    def any_open(self) -> bool:
        return self._seen_at is not None and self._clock() - self._seen_at < OPEN_FOR_S

    def saw_one(self) -> None:
        self._seen_at = self._clock()

    def watch_event_sockets(self, event_logger: Any) -> None:
        """Each socket adds one of its methods as a listener when it opens."""
        add_listener = event_logger.add_listener

        def add_and_notice(**arguments: Any) -> None:
            add_listener(**arguments)
            socket = getattr(arguments.get("listener"), "__self__", None)
            if isinstance(socket, WebSocketHandler):
                self._watch(socket)

        event_logger.add_listener = add_and_notice

    async def ping(self) -> None:
        while True:
            await asyncio.sleep(PING_S)
            for socket in list(self._sockets):
                with suppress(WebSocketClosedError):
                    socket.ping()

    def _watch(self, socket: Any) -> None:
        on_pong = socket.on_pong

        def notice_pong(data: bytes) -> None:
            self.saw_one()
            on_pong(data)

        socket.on_pong = notice_pong
        self._sockets.add(socket)
        self.saw_one()
