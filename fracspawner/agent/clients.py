"""The socket on which slices report, in the protocol of docs/library.md.

No client can hold up another. The agent never waits for one, drops lines that it does not read,
closes it on a protocol error, and gives each lease only a small part of its CPU time.
"""

from __future__ import annotations

import asyncio
import hmac
import socket
import struct
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import cast

from fracspawner.agent.gate_process import STATES, GateLine, GateProcess
from fracspawner.agent.overlap import Source, Span
from fracspawner.agent.tenants import Tenant, Tenants
from fracspawner.errors import UserError

VERSION = b"1"
MAX_LINE = 512
MAX_UNAUTHENTICATED = 64
"""Connections that have not said hello. One more ends the oldest."""
MAX_PER_LEASE = 128
_HELLO_WITHIN_S = 10
_UNREAD_BYTES = 4096
_MAX_NUMBER = 2**63
_CORE_PART = 0.1
_CORE_SAVED_S = 0.02
_SAME_CLOCK_NS = range(-5_000_000, 2_000_000_000)


class ProtocolError(Exception):
    """The client sent what the library never does, and its connection is closed."""


class Client(asyncio.BufferedProtocol):
    """One process of a slice."""

    def __init__(self, tenants: Tenants, unauthenticated: dict[Client, None]) -> None:
        self._tenants, self._unauthenticated = tenants, unauthenticated
        self._tenant: Tenant | None = None
        self._at_gate: GateProcess | None = None
        self._awaited_orders = False
        self._buffer, self._unread = bytearray(4096), b""
        self._delay_ns: int | None = None
        self.source = Source("")
        self.pid: int | None = None
        """Its pid in the agent's namespace. None over TCP, where the kernel does not give it."""
        self.own_pid: int | None = None
        """Its pid in its own namespace, as its hello gave it."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = asyncio.get_running_loop().call_later(_HELLO_WITHIN_S, self.close)
        self._unauthenticated[self] = None
        if len(self._unauthenticated) > MAX_UNAUTHENTICATED:
            next(iter(self._unauthenticated)).close()
        raw = transport.get_extra_info("socket")
        if raw.family == socket.AF_UNIX:
            peer = raw.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            self.pid = struct.unpack("3i", peer)[0] or None

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def close(self) -> None:
        self._timer.cancel()
        self._unauthenticated.pop(self, None)
        if self._tenant is not None:
            self._tenant.leave(self)
            if self._at_gate in self._tenant.gate.processes:
                self._tenant.gate.leave(self._at_gate, time.monotonic())
        self._transport.abort()

    def send(self, line: str) -> bool:
        """False if the client is not reading, and the line was dropped."""
        transport = self._transport
        if transport.is_closing() or transport.get_write_buffer_size() > _UNREAD_BYTES:
            return False
        transport.write(f"{line}\n".encode())
        return True

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._unread += self._buffer[:nbytes]
        self._read()

    def _read(self) -> None:
        try:
            while b"\n" in self._unread and not self._transport.is_closing():
                if self._tenant and (wait_s := self._tenant.paused_until - time.monotonic()) > 0:
                    self._transport.pause_reading()
                    self._timer = asyncio.get_running_loop().call_later(wait_s, self._read)
                    return
                line, _, rest = self._unread.partition(b"\n")
                if self._tenant is None and self._must_await_orders(line):
                    self._transport.pause_reading()
                    return
                self._unread = rest
                with self._charged():
                    self._handle(line)
            if len(self._unread) >= MAX_LINE:
                raise ProtocolError
            self._transport.resume_reading()
        except ProtocolError:
            self.close()

    def _must_await_orders(self, hello: bytes) -> bool:
        """A lease may be newer than the orders, so one that is unknown waits for the next, once."""
        fields = hello.decode(errors="replace").split(" ")
        if self._awaited_orders or len(fields) < 5 or self._tenants.find(fields[2]):
            return False
        self._awaited_orders = True
        self._tenants.await_orders(fields[2], self._read)
        return True

    @contextmanager
    def _charged(self) -> Iterator[None]:
        """Charges the block's CPU time to the lease, which is paused once it has had its part."""
        started_s = time.thread_time()
        yield
        if tenant := self._tenant:
            since = max(tenant.paused_until, time.monotonic() - _CORE_SAVED_S / _CORE_PART)
            tenant.paused_until = since + (time.thread_time() - started_s) / _CORE_PART

    def _handle(self, line: bytes) -> None:
        if len(line) >= MAX_LINE or not line.isascii():
            raise ProtocolError
        word, *fields = line.split(b" ")
        if self._tenant is None:
            self._authenticate(word, fields)
        elif word == b"gate":
            process = self._join_gate(self._tenant)
            self._tenant.gate.hear_gate(process, _gate_line(fields), time.monotonic())
        elif word == b"where":
            self._tenant.gate.hear_where(self._join_gate(self._tenant))
        elif word == b"busy":
            self._busy(self._tenant, _numbers(fields, 3, 5))
        elif word == b"state":
            self._state(self._tenant, _numbers(fields, 3, 4))

    def _authenticate(self, word: bytes, fields: list[bytes]) -> None:
        if word != b"hello" or len(fields) < 4 or fields[0] != VERSION:
            raise ProtocolError
        tenant = self._tenants.find(fields[1].decode())
        if tenant is None or not hmac.compare_digest(fields[2], tenant.order.key.encode()):
            raise ProtocolError
        if len(tenant.clients) >= MAX_PER_LEASE:
            raise ProtocolError
        self._timer.cancel()
        del self._unauthenticated[self]
        self.own_pid = int(fields[3]) if fields[3].isdigit() else None
        self._tenant, self.source = tenant, Source(tenant.order.lease_id)
        tenant.join(self)
        if tenant.order.gate is not None:
            self._join_gate(tenant)

    def _join_gate(self, tenant: Tenant) -> GateProcess:
        if self._at_gate is None:
            self._at_gate = GateProcess(self.send, self.pid)
            tenant.gate.join(self._at_gate, time.monotonic())
        return self._at_gate

    def _busy(self, tenant: Tenant, numbers: list[int]) -> None:
        start_ns, end_ns, busy_ns, *more = numbers
        if end_ns < start_ns:
            raise ProtocolError
        span_ns, now_ns = end_ns - start_ns, time.monotonic_ns()
        busy_ns = min(busy_ns, span_ns)
        present_ns = min(span_ns, max([busy_ns, *more[:1]]))
        queued_ns = more[1] if len(more) > 1 else 0
        start_ns, end_ns = start_ns + self._offset_ns, end_ns + self._offset_ns
        span = Span(start_ns, end_ns, busy_ns, present_ns, queued_ns)
        if self._tenants.takes_turns:
            self._tenants.timeline.add(self.source, span, now_ns)
        tenant.worked(min(end_ns, now_ns) / 1e9, busy_ns + queued_ns)

    def _state(self, tenant: Tenant, numbers: list[int]) -> None:
        at_ns, counted_bytes, held_ns, *peak = numbers
        now_ns = time.monotonic_ns()
        if self._delay_ns is None or now_ns - at_ns < self._delay_ns:
            self._delay_ns = now_ns - at_ns
        at_ns = min(now_ns, at_ns + self._offset_ns)
        tenant.account.note(counted_bytes, max([counted_bytes, *peak]), at_ns / 1e9)
        if (more_ns := tenant.newly_held(held_ns)) and self._tenants.takes_turns:
            self._tenants.timeline.hold(tenant.order.lease_id, at_ns - more_ns, at_ns)

    @property
    def _offset_ns(self) -> int:
        """A client in a time namespace, or a sandbox, has a clock that started at another time."""
        return 0 if self._delay_ns is None or self._delay_ns in _SAME_CLOCK_NS else self._delay_ns


def _gate_line(fields: list[bytes]) -> GateLine:
    ask, size_bytes, idle_ns = _numbers(fields[1:], 3, 3)
    if (state := fields[0].decode()) not in STATES:
        raise ProtocolError
    why = "".join(each if each.isprintable() else "?" for each in b" ".join(fields[4:]).decode())
    return GateLine(state, ask, size_bytes, idle_ns, None if why in ("", "-") else why[:300])


def _numbers(fields: list[bytes], least: int, most: int) -> list[int]:
    fields = fields[:most]
    if len(fields) < least or not all(field.isdigit() for field in fields):
        raise ProtocolError
    numbers = [int(field) for field in fields]
    if max(numbers) >= _MAX_NUMBER:
        raise ProtocolError
    return numbers


async def _listen(address: str, tenants: Tenants) -> asyncio.Server:
    loop, unauthenticated = asyncio.get_running_loop(), dict[Client, None]()
    kind, _, place = address.partition(":")
    host, _, port = place.rpartition(":")
    try:
        if kind == "unix":
            server = await loop.create_unix_server(lambda: Client(tenants, unauthenticated), place)
            Path(place).chmod(0o666)
            return server
        if kind == "tcp" and host and port.isdecimal():
            return await loop.create_server(
                lambda: Client(tenants, unauthenticated), host.strip("[]"), int(port)
            )
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen at {address}: {error}") from None
    raise UserError(f"the address to listen at must be unix:/path or tcp:IP:PORT, not {address!r}")


@asynccontextmanager
async def listening(address: str, tenants: Tenants) -> AsyncIterator[None]:
    """Any user may connect. The lease's key is what lets a client in."""
    server = await _listen(address, tenants)
    path = Path(address.removeprefix("unix:"))
    ours = path.stat() if address.startswith("unix:") else None
    try:
        yield
    finally:
        server.close()
        # By now the path may be that of the agent that follows this one.
        with suppress(OSError):
            if ours and path.stat().st_ctime_ns == ours.st_ctime_ns:
                path.unlink()
