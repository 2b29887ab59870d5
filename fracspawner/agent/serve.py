"""The agent's loops: serve the slices, sample and probe the card, and report to the service.

A failure in one does not stop the others. While the service is unavailable, its last orders hold.
"""

from __future__ import annotations

import asyncio
import logging
import os
import resource
import signal
import time
from contextlib import suppress

from pydantic import ValidationError

from fracspawner.agent import clients
from fracspawner.agent.config import Config
from fracspawner.agent.escapes import GpuProcess
from fracspawner.agent.monitor import CardMonitor
from fracspawner.agent.nvml import CardError
from fracspawner.agent.prober import Prober, ProberError
from fracspawner.agent.sampler import Sampler
from fracspawner.errors import Refused
from fracspawner.messages.agent import AgentOrders, AgentReport
from fracspawner.rest import RestClient, ServiceUnavailable, body_of
from fracspawner.threads import in_daemon_thread

log = logging.getLogger(__name__)

_TICK_S, _IDLE_TICK_S = 0.05, 0.25
_SAMPLE_EVERY_S = 1.0
_ANSWER_S, _RETRY_S = 10, 1
_FIRST_PROBE_S = 15
_PROBE_RESTS_AFTER_S = 60
_PROBE_RETRY_S = 30


class Agent:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._monitor, self._prober, self._sampler = (
            CardMonitor(),
            Prober(),
            Sampler(config.card_uuid),
        )
        self._sampled, self._probed, self._report_now = (
            asyncio.Event(),
            asyncio.Event(),
            asyncio.Event(),
        )
        self._done = asyncio.Event()
        self._leaving = False
        self._sample_every_s = _SAMPLE_EVERY_S
        self._problems: dict[str, str | None] = {}

    async def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._leave)
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        listening = clients.listening(self._config.listen, self._monitor.tenants)
        async with listening, asyncio.TaskGroup() as group:
            jobs = (self._tick, self._sample, self._read_other_cards, self._probe, self._report)
            tasks = [group.create_task(job()) for job in jobs]
            await self._done.wait()
            for task in tasks:
                task.cancel()

    def _leave(self) -> None:
        """A holder's card goes back to the cluster as it exits, so its slices must stop first."""
        self._leaving = True
        (self._report_now if self._config.is_holder else self._done).set()

    def _note(self, subject: str, problem: Exception | str | None) -> None:
        """Logs when a problem begins, changes or ends. None means that there is none."""
        text = None if problem is None else str(problem)
        if text != self._problems.get(subject):
            if text is None:
                log.info("%s: %s works again", self._config.card_id, subject)
            else:
                log.warning("%s: %s failed: %s", self._config.card_id, subject, text)
        self._problems[subject] = text

    async def _tick(self) -> None:
        while self._config.parent_pid in (None, os.getppid()):
            self._monitor.tick(time.monotonic_ns())
            await asyncio.sleep(_TICK_S if self._monitor.tenants.clients else _IDLE_TICK_S)
        self._done.set()

    async def _sample(self) -> None:
        while True:
            try:
                probe_pid = self._prober.pid
                sample = await self._sampler.sample()
                self._monitor.read(sample, probe_pid or self._prober.pid, time.monotonic())
                self._note("reading the card", None)
                self._note("an optional reading", "; ".join(sample.failures) or None)
            except CardError as error:
                self._monitor.fail(error)
                self._note("reading the card", error)
                self._probed.set()
            self._sampled.set()
            await asyncio.sleep(self._sample_every_s)

    async def _read_other_cards(self) -> None:
        """A process without the library uses the machine's first card, so it may be on another."""
        while True:
            found = []
            if self._monitor.is_readable and self._monitor.tenants.placed:
                try:
                    found = await self._sampler.processes_elsewhere()
                    self._note("reading the other cards", None)
                except CardError as error:
                    self._note("reading the other cards", error)
            self._monitor.elsewhere = [
                GpuProcess(pid, size, on_other_card=True) for pid, size in found
            ]
            await asyncio.sleep(2 * self._sample_every_s)

    async def _probe(self) -> None:
        """Opens once to measure a context, and after that only while slices work: an idle context
        keeps a card from saving power."""
        measured = False
        await self._sampled.wait()
        while True:
            card = self._sampler.card
            if (
                card is None
                or not self._monitor.is_readable
                or (measured and not self._slices_work())
            ):
                await asyncio.sleep(_IDLE_TICK_S)
                continue
            try:
                before = await self._sampler.sample()
                async with self._prober.open(card.uuid):
                    if not measured:
                        after = await self._sampler.sample()
                        self._monitor.measure_context(before, after, self._prober.pid)
                        measured = True
                    else:
                        await self._time()
                self._probed.set()
            except (ProberError, CardError) as error:
                self._note("the probe", error)
                self._probed.set()
                await asyncio.sleep(_PROBE_RETRY_S)

    async def _time(self) -> None:
        async for timing in self._prober.timings():
            self._note("the probe", None)
            self._monitor.timings.append(timing)
            if not self._slices_work():
                return

    def _slices_work(self) -> bool:
        since = time.monotonic() - _PROBE_RESTS_AFTER_S
        tenants = self._monitor.tenants.placed.values()
        return any(t.worked_at is not None and t.worked_at > since for t in tenants)

    async def _report(self) -> None:
        await self._sampled.wait()
        # The first slices should be charged for a context as measured.
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_PROBE_S):
                await self._probed.wait()
        answered_at = time.monotonic()
        while True:
            self._report_now.clear()
            report = self._monitor.report(self._sampler.card, time.monotonic())
            report.leaving = self._leaving
            try:
                orders = await self._exchange(report)
            except (ServiceUnavailable, Refused) as error:
                self._note("reaching the service", error)
                wait_s, finished = float(_RETRY_S), self._is_orphan(time.monotonic() - answered_at)
            else:
                self._note("reaching the service", None)
                self._monitor.apply_orders(orders.slices)
                answered_at, wait_s = time.monotonic(), orders.next_report_s
                self._sample_every_s = min(_SAMPLE_EVERY_S, wait_s)
                finished = orders.exit or (report.leaving and not self._monitor.tenants.placed)
            if finished:
                self._done.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self._report_now.wait()

    async def _exchange(self, report: AgentReport) -> AgentOrders:
        service = RestClient(self._config.report_url, f"key {self._config.key}", _ANSWER_S)
        answer = await in_daemon_thread(service.send, "POST", "", report.model_dump_json())
        try:
            return AgentOrders.model_validate_json(body_of(*answer))
        except ValidationError:
            raise ServiceUnavailable("its answer cannot be read") from None

    def _is_orphan(self, silent_s: float) -> bool:
        """True if a holder should exit: the service has long been silent, and no slice is left."""
        limit_s = self._config.orphan_s
        if limit_s is None or (silent_s < limit_s and not self._leaving):
            return False
        return not self._monitor.in_use(sees_processes=self._config.host_pid)
