"""Measures an action: its CPU time alone, and how long another user's starts wait beside it."""

from __future__ import annotations

import multiprocessing
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from statistics import median

from benchmarks.growth.rig import BYSTANDER, Client, Service, running_service

_PAUSE_S = 0.01


def _start_and_stop(client: Client) -> tuple[float, float]:
    """The seconds that an admission took, and its release."""
    time.sleep(_PAUSE_S)
    began = time.perf_counter()
    lease_id = client.admit(BYSTANDER, "spare")
    admitted = time.perf_counter()
    client.release(lease_id)
    return admitted - began, time.perf_counter() - admitted


def _be_bystander(client: Client, parent: Connection) -> None:
    """Sends its longest wait when told to stop. Releases count too, since an admission that came
    in the place of one would have waited as long."""
    _start_and_stop(client)
    parent.send("ready")
    waits = [*_start_and_stop(client)]
    while not parent.poll():
        waits += _start_and_stop(client)
    parent.send(max(waits))


class Figures:
    """What the actions of one case took at one size."""

    def __init__(self) -> None:
        self.cpu_s = defaultdict[str, list[float]](list)
        self.wall_s = defaultdict[str, list[float]](list)
        self.wait_s: dict[str, float] = {}
        self.peak_mib = 0.0

    @contextmanager
    def alone(self, service: Service, action: str) -> Iterator[None]:
        cpu_s, began = service.cpu_s(), time.perf_counter()
        yield
        self.wall_s[action].append(time.perf_counter() - began)
        self.cpu_s[action].append(service.cpu_s() - cpu_s)
        self.peak_mib = service.peak_mib()

    @contextmanager
    def beside_starts(self, service: Service, action: str) -> Iterator[None]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        bystander = context.Process(target=_be_bystander, args=(service, theirs), daemon=True)
        bystander.start()
        theirs.close()
        ours.recv()
        yield
        ours.send("stop")
        self.wait_s[action] = ours.recv()
        bystander.join()


def empty_admission_s() -> float:
    with running_service() as service:
        return median(_start_and_stop(service)[0] for _ in range(100))
