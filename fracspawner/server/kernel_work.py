"""Tells from a kernel's broadcasts whether it is running the user's code.

Jupyter Server's `execution_state` cannot say. It follows requests that are not work, such as those
with which jupyter-resource-usage polls: they make an idle kernel busy, and a busy one idle.

A cell is work, however brief. Code that a page runs behind the scenes, which is a silent execution
or a widget's callback, is work only once it has lasted `BACKGROUND_WORK_S`, since pages poll that
way too. No other request is work.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fracspawner.server import consumers

BACKGROUND_WORK_S = 1.0
_RUNS_CODE = ("execute_request", "comm_msg")
_RECONNECT_MS = 10
"""A kernel can begin a cell 100 ms after it opens its ports, and what it broadcasts before we have
connected is lost. ZeroMQ's default is to try again only after 100 to 200 ms."""


@dataclass
class _Request:
    counts_from: float
    pid: int | None
    """The kernel's process. A request ends with it, though a kernel that dies announces nothing."""


class _Subscription:
    """One kernel's requests in progress, read from its IOPub channel."""

    def __init__(
        self, kernel: Any, clock: Callable[[], float], on_work: Callable[[float], None]
    ) -> None:
        self._kernel, self._clock, self._on_work = kernel, clock, on_work
        # A session refuses a message that it has seen before, so this needs one of its own.
        self._session = kernel.session.clone()
        # A subshell runs one request of a type at a time, so the next makes up for a lost message.
        self._requests: dict[tuple[str | None, str], _Request] = {}
        # A socket takes the option from its context when it is made, and is connected at once.
        kernel.context.reconnect_ivl = _RECONNECT_MS
        try:
            self.stream = kernel.connect_iopub()
        finally:
            del kernel.context.reconnect_ivl
        self.stream.on_recv(self._receive)

    def is_busy(self) -> bool:
        now, pid = self._clock(), self._pid()
        self._requests = {key: each for key, each in self._requests.items() if each.pid == pid}
        return any(request.counts_from <= now for request in self._requests.values())

    def _pid(self) -> int | None:
        return getattr(self._kernel.provisioner, "pid", None)

    def _receive(self, frames: list[bytes]) -> None:
        message = self._session.deserialize(self._session.feed_identities(frames)[1], content=False)
        parent = message["parent_header"] or {}
        key = parent.get("subshell_id"), parent.get("msg_type", "")
        if message["msg_type"] == "execute_input":
            self._requests[key] = _Request(self._clock(), self._pid())
        elif message["msg_type"] == "status":
            state = self._session.unpack(message["content"]).get("execution_state")
            if state == "starting":
                self._requests.clear()
            elif state == "busy" and key[1] in _RUNS_CODE:
                self._requests[key] = _Request(self._clock() + BACKGROUND_WORK_S, self._pid())
            elif state == "idle":
                if self.is_busy():
                    self._on_work(self._clock())
                self._requests.pop(key, None)


class KernelWork:
    """Calls `on_work` with the time when work ends, and at each `report` while it goes on."""

    def __init__(
        self, app: Any, clock: Callable[[], float], on_work: Callable[[float], None]
    ) -> None:
        self._app, self._clock, self._on_work = app, clock, on_work
        self._subscriptions: dict[str, _Subscription] = {}
        manager = app.kernel_manager
        if start_watching := getattr(manager, "start_watching_activity", None):
            # The server calls this for a new kernel, and for one that restarts on other ports.
            # Subscribing any later would miss the first cell's start.
            def watch(kernel_id: str) -> None:
                start_watching(kernel_id)
                self._unsubscribe(kernel_id)
                kernel = manager.get_kernel(kernel_id)
                self._subscriptions[kernel_id] = _Subscription(kernel, clock, on_work)

            manager.start_watching_activity = watch

    def report(self) -> None:
        if self.busy_ids():
            self._on_work(self._clock())

    def busy_ids(self) -> set[str]:
        kernels, busy = consumers.kernels(self._app), set()
        for kernel_id in self._subscriptions.keys() - kernels.keys():
            self._unsubscribe(kernel_id)
        for kernel_id, kernel in kernels.items():
            if subscription := self._subscriptions.get(kernel_id):
                if subscription.is_busy():
                    busy.add(kernel_id)
            elif getattr(kernel, "execution_state", None) == "busy":
                # A gateway's kernel has no channel here, so the server's word is all there is.
                busy.add(kernel_id)
        return busy

    def _unsubscribe(self, kernel_id: str) -> None:
        if subscription := self._subscriptions.pop(kernel_id, None):
            subscription.stream.close()
