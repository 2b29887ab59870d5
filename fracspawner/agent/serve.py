"""The agent's loops: serve the slices, sample and probe the card, and report to the service.

A failure in one does not stop the others. While the service is unavailable, its last orders hold.
"""

from __future__ import annotations

import asyncio
import logging
import math
import os
import resource
import signal
import time
from contextlib import suppress

from pydantic import ValidationError

from fracspawner.agent import clients
from fracspawner.agent.config import Config
from fracspawner.agent.monitor import CardMonitor
from fracspawner.agent.parking_check import parking_problem
from fracspawner.agent.prober import Prober, ProberError
from fracspawner.agent.readings import CardError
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
_MEMORY_EVERY_S = 0.05
_SELF_TEST_RETRY_S = 900
_REPORT_GAP_S, _REPORTS_SAVED = 0.05, 40
"""On average reports are this far apart at least, however often the slices ask for one."""


class Agent:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._monitor, self._prober, self._sampler = (
            CardMonitor(config.vendor.takes_turns),
            Prober(),
            Sampler(config.card_uuid, config.vendor),
        )
        self._sampled, self._probed, self._report_now = (
            asyncio.Event(),
            asyncio.Event(),
            asyncio.Event(),
        )
        self._done = asyncio.Event()
        self._read_memory_now, self._test_parking = asyncio.Event(), asyncio.Event()
        self._gates = self._monitor.tenants.context
        self._gates.report_now = self._report_now.set
        self._gates.read_memory_now = self._read_memory_now.set
        self._parking_problem: str | None = None
        self._own_context = asyncio.Lock()
        """The card's reserve has room for the probe or the parking self-test, but not both."""
        self._leaving = False
        self._answered_at = time.monotonic()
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
            on_demand_jobs = (self._read_memory, self._check_parking)
            tasks = [group.create_task(job()) for job in (*jobs, *on_demand_jobs)]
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
                probe_pid, began_at = self._prober.pid, time.monotonic()
                sample = await self._sampler.sample()
                probe_pid = probe_pid or self._prober.pid
                self._monitor.read(sample, probe_pid, began_at, time.monotonic())
                self._note("reading the card", None)
                self._note("an optional reading", "; ".join(sample.failures) or None)
            except CardError as error:
                self._monitor.fail(error)
                self._note("reading the card", error)
                self._probed.set()
            self._sampled.set()
            await asyncio.sleep(self._sample_every_s)

    async def _read_memory(self) -> None:
        """Reads the card's memory at once when a slice is given back or a process is to wake."""
        sampler = Sampler(self._config.card_uuid, self._config.vendor, memory_only=True)
        while True:
            await self._read_memory_now.wait()
            self._read_memory_now.clear()
            probe_pid, began_at, sample = self._prober.pid, time.monotonic(), None
            with suppress(CardError):
                sample = await sampler.sample()
            now = time.monotonic()
            if self._monitor.read_memory(sample, sampler.card, probe_pid, began_at, now):
                self._read_memory_now.set()
                await asyncio.sleep(_MEMORY_EVERY_S)

    async def _check_parking(self) -> None:
        if not self._config.vendor.can_park:
            return
        while not self._gates.parks:
            await self._test_parking.wait()
            card = self._sampler.card
            if card is None or not self._monitor.has_room_for_self_test(card, self._prober.pid):
                await asyncio.sleep(self._sample_every_s)
                continue
            self._monitor.self_test_until = math.inf
            async with self._own_context:
                self._parking_problem = await parking_problem(card.uuid)
            self._monitor.self_test_until = time.monotonic()
            self._gates.parks = self._parking_problem is None
            self._note("the parking self-test", self._parking_problem)
            self._report_now.set()
            if not self._gates.parks:
                await asyncio.sleep(_SELF_TEST_RETRY_S)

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
            self._monitor.elsewhere = found
            await asyncio.sleep(2 * self._sample_every_s)

    async def _probe(self) -> None:
        """Opens once to measure a context, and after that only while slices work: an idle context
        keeps a card from saving power."""
        if not self._config.vendor.takes_turns:
            self._probed.set()
            return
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
                async with self._own_context, self._prober.open(card.uuid):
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
            if not self._slices_work() or self._monitor.self_test_until == math.inf:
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
        self._answered_at = due_at = time.monotonic()
        allowed_at = -math.inf
        while True:
            self._report_now.clear()
            if is_due := time.monotonic() >= due_at:
                self._monitor.measure(time.monotonic())
            wait_s = await self._report_once()
            now = time.monotonic()
            due_at = now + wait_s if is_due else min(due_at, now + wait_s)
            allowed_at = max(allowed_at, now - _REPORTS_SAVED * _REPORT_GAP_S) + _REPORT_GAP_S
            await asyncio.sleep(allowed_at - now)
            with suppress(TimeoutError):
                async with asyncio.timeout(due_at - time.monotonic()):
                    await self._report_now.wait()

    async def _report_once(self) -> float:
        """Returns the time until the next. Reports never overlap, so orders answer the latest."""
        tenants = self._monitor.tenants
        waiting, tenants.after_next_report = tenants.after_next_report, []
        report = self._monitor.report(self._sampler.card, time.monotonic())
        report.leaving = self._leaving
        report.parks, report.parking_problem = self._gates.parks, self._parking_problem
        try:
            orders = await self._exchange(report)
        except (ServiceUnavailable, Refused) as error:
            self._note("reaching the service", error)
            silent_s = time.monotonic() - self._answered_at
            self._monitor.miss_orders(silent_s, time.monotonic())
            wait_s, finished = float(_RETRY_S), self._is_orphan(silent_s)
        else:
            self._note("reaching the service", None)
            self._answered_at, wait_s = time.monotonic(), orders.next_report_s
            self._monitor.apply_orders(orders.slices, self._answered_at)
            self._sample_every_s = min(_SAMPLE_EVERY_S, wait_s)
            (self._test_parking.set if orders.test_parking else self._test_parking.clear)()
            finished = orders.exit or (report.leaving and not tenants.placed)
        for go_on in waiting:
            go_on()
        if finished:
            self._done.set()
        return wait_s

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
