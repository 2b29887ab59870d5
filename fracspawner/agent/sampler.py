"""Reads NVML from a thread, so that a driver that is slow or hangs holds up no slice."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future

from fracspawner.agent import nvml
from fracspawner.messages.agent import CardReading

PATIENCE_S = 20.0


class Sampler:
    def __init__(self, uuid: str | None) -> None:
        self._uuid = uuid
        self._device: nvml.Device | None = None
        self._reading: asyncio.Future[nvml.Sample] | None = None
        self._turn = asyncio.Lock()
        self.card: CardReading | None = None

    async def sample(self) -> nvml.Sample:
        """Raises CardError. While one call hangs, no other is made."""
        async with self._turn:
            if self._reading is None or self._reading.done():
                result: Future[nvml.Sample] = Future()
                threading.Thread(target=self._read, args=(result,), daemon=True).start()
                self._reading = asyncio.wrap_future(result)
            try:
                async with asyncio.timeout(PATIENCE_S):
                    return await asyncio.shield(self._reading)
            except TimeoutError:
                raise nvml.CardError(f"NVML has not answered for {PATIENCE_S:.0f} s") from None

    def _read(self, result: Future[nvml.Sample]) -> None:
        try:
            if self._device is None:
                self._device = nvml.open_card(self._uuid)
                self.card, self._uuid = self._device.reading, self._device.reading.uuid
            result.set_result(self._device.sample())
        except Exception as error:
            # A driver that was reloaded knows none of the old handles.
            self._device = None
            nvml.shut_down()
            known = isinstance(error, nvml.CardError)
            result.set_exception(error if known else nvml.CardError(f"NVML failed: {error!r}"))
