"""The agent's life: read the card, tell the service, and do as it says."""

from __future__ import annotations

import asyncio
import logging
import os
import signal

from fracspawner.agent import link, nvml
from fracspawner.agent.config import Config
from fracspawner.messages.agent import AgentOrders, AgentReport
from fracspawner.units import MIB

log = logging.getLogger(__name__)


def _read(config: Config) -> AgentReport:
    try:
        device = nvml.open_card(config.card_uuid)
        sample = device.sample()
    except nvml.CardError as error:
        return AgentReport(error=str(error), lost=error.lost)
    return AgentReport(
        card=device.reading,
        used_mib=sample.used_bytes // MIB,
        busy_percent=sample.busy_percent,
        throttled=sample.throttled,
    )


async def serve(config: Config) -> None:
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    orders = AgentOrders()
    while not (orders.exit or stop.is_set()) and config.parent_pid in (None, os.getppid()):
        try:
            orders = await link.exchange(config, _read(config))
        except link.ServiceAway as error:
            log.warning("The service does not answer: %s", error)
        await asyncio.wait([asyncio.create_task(stop.wait())], timeout=orders.next_report_s)
