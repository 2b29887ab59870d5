"""The service's port, taken before its slow imports.

JupyterHub 5 exits if a service refuses connections for ten seconds, which a busy machine can need
for the imports alone. For a connection that is accepted and not yet answered, it waits for minutes.
"""

from __future__ import annotations

import socket
import time

from tornado.netutil import bind_sockets

from fracspawner.errors import UserError

_WAIT_S = 10


def take(host: str, port: int) -> list[socket.socket]:
    """After a hub was killed, its service holds the port for a moment longer."""
    deadline = time.monotonic() + _WAIT_S
    while True:
        try:
            return bind_sockets(port, host, backlog=2048)
        except OSError as error:
            if time.monotonic() > deadline:
                raise UserError(f"cannot listen on {host}:{port}: {error.strerror}") from None
            time.sleep(0.25)
