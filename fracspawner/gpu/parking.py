"""`python -m fracspawner.gpu.parking CARD_UUID` tests whether a process can park on that card.

It fills a buffer, parks and wakes itself, and reads the buffer back. It exits with 0, or with 1
and a sentence that says why not. A failure can leave CUDA unusable, so it needs a process of its
own. Standard library only.
"""

from __future__ import annotations

import argparse
import os
import threading
import time
from typing import NoReturn

from fracspawner.gpu.cuda import Driver, DriverError
from fracspawner.gpu.nvml import Nvml, NvmlCard, NvmlError
from fracspawner.units import MIB

OLDEST_DRIVER = 580
"""The first that can restore a process in a container that sees only some of the cards."""
TIME_LIMIT_S = 60
_BUFFER_BYTES = 4 * MIB
_LOCK_TIMEOUT_MS = 10_000
_RELEASE_WAIT_S = 2


class CannotPark(Exception):
    """Its text is one sentence that says why."""


def known_obstacle(card: NvmlCard) -> str | None:
    """Why parking must not be tried on this card, or None if NVML shows no reason."""
    version = card.nvml.driver_version() or ""
    major = version.partition(".")[0]
    if major.isdigit() and int(major) < OLDEST_DRIVER:
        return f"Parking needs NVIDIA's driver {OLDEST_DRIVER} or later, and this is {version}."
    if card.mig_enabled():
        return "The driver cannot park a process on a card in MIG mode."
    if card.persistence_mode() == 0:
        # Without it, a restore has been refused to an ordinary user, which ends the process.
        return "Parking needs persistence mode, which `nvidia-smi -pm 1` turns on."
    return None


def park_and_wake(card_uuid: str) -> None:
    """Raises `CannotPark` unless this process leaves the card and comes back intact."""
    card = _open_card(card_uuid)
    if obstacle := known_obstacle(card):
        raise CannotPark(obstacle)
    listed_before = set(card.processes() or ())
    contents = os.urandom(_BUFFER_BYTES)
    try:
        driver = Driver()
        if not hasattr(driver.library, "cuCheckpointProcessLock"):
            raise CannotPark("This CUDA driver has no checkpoint calls.")
        gpu = driver.open(card_uuid)
        buffer = gpu.allocate(len(contents))
        gpu.write(buffer, contents)
    except DriverError as error:
        raise CannotPark(f"The test of parking could not use the card: {error}.") from None
    listed_pid = _own_listed_pid(card, listed_before)
    try:
        driver.lock(_LOCK_TIMEOUT_MS)
        driver.checkpoint()
    except DriverError as error:
        raise CannotPark(f"The driver did not park a test process: {error}.") from None
    left_the_card = listed_pid is None or _wait_until_gone(card, listed_pid)
    try:
        driver.restore()
        driver.unlock()
        contents_after = gpu.read(buffer, len(contents))
    except DriverError as error:
        raise CannotPark(f"The driver did not wake a parked test process: {error}.") from None
    if not left_the_card:
        raise CannotPark("A parked test process kept its memory on the card.")
    if contents_after != contents:
        raise CannotPark("A test process's buffer changed while it was parked.")


def _open_card(card_uuid: str) -> NvmlCard:
    try:
        card = Nvml().card(card_uuid)
    except NvmlError as error:
        raise CannotPark(f"Parking needs NVML, which did not start: {error}.") from None
    if card is None:
        raise CannotPark(f"NVML shows no card {card_uuid}.")
    return card


def _own_listed_pid(card: NvmlCard, listed_before: set[int]) -> int | None:
    """NVML's number for this process, which may be the host's. None if it cannot be told."""
    new = set(card.processes() or ()) - listed_before
    if os.getpid() in new:
        return os.getpid()
    return new.pop() if len(new) == 1 else None


def _wait_until_gone(card: NvmlCard, pid: int) -> bool:
    deadline = time.monotonic() + _RELEASE_WAIT_S
    while (card.processes() or {}).get(pid, 0) != 0:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _fail(sentence: str) -> NoReturn:
    """Skips the exit handlers, since the driver's would block in a process that is still parked."""
    try:
        print(sentence, flush=True)
    finally:
        os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fracspawner.gpu.parking",
        description="Test whether a process can park on a card, and wake with its memory intact.",
    )
    parser.add_argument("card_uuid", metavar="CARD_UUID", help="as `nvidia-smi -L` gives it")
    card_uuid = parser.parse_args().card_uuid
    os.environ["CUDA_VISIBLE_DEVICES"] = card_uuid  # As in a slice.
    too_long = f"The test of parking did not end within {TIME_LIMIT_S} s."
    watchdog = threading.Timer(TIME_LIMIT_S, _fail, [too_long])
    watchdog.daemon = True
    watchdog.start()
    try:
        park_and_wake(card_uuid)
    except CannotPark as error:
        _fail(str(error))


if __name__ == "__main__":
    main()
