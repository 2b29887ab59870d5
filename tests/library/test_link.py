"""The library's side of the agent's socket, against a stand-in that says what the test tells it."""

import random
import socket
import threading
import time
from contextlib import suppress

import pytest

from benchmarks.shares import MS
from fracspawner.units import MIB
from tests.library.host import PATIENCE_S, go, until
from tests.library.test_pacing import delivered_s, start_load


class Agent:
    def __init__(self, family, place):
        self.server = socket.create_server(place, family=family)
        self.server.settimeout(PATIENCE_S)
        self.address = f"unix:{place}"
        if family != socket.AF_UNIX:
            host = f"[{place[0]}]" if family == socket.AF_INET6 else place[0]
            self.address = f"tcp:{host}:{self.server.getsockname()[1]}"
        self.limits = {"agent_address": self.address, "lease_id": "lease1", "agent_key": "key1"}
        self.connection = self.lines = None

    def accept(self):
        self.hang_up()
        self.connection = self.server.accept()[0]
        self.connection.settimeout(PATIENCE_S)
        self.lines = self.connection.makefile()
        return self.lines.readline().split()

    def hang_up(self):
        if self.connection:
            self.lines.close()
            self.connection.close()

    def say(self, line):
        self.connection.sendall(f"{line}\n".encode())

    def hear(self, word):
        """The numbers of each such line, until the connection ends."""
        with suppress(ConnectionError):
            for line in self.lines:
                if line.startswith(f"{word} "):
                    yield [int(field) for field in line.split()[1:]]

    def answer_busy(self, answer):
        def serve():
            with suppress(OSError):
                for numbers in self.hear("busy"):
                    self.say(answer(numbers[2]))

        (thread := threading.Thread(target=serve, daemon=True)).start()
        return thread


@pytest.fixture
def agent(request, tmp_path_factory):
    family = getattr(request, "param", socket.AF_UNIX)
    places = {socket.AF_INET: ("127.0.0.1", 0), socket.AF_INET6: ("::1", 0)}
    try:
        made = Agent(family, places.get(family) or str(tmp_path_factory.mktemp("a") / "socket"))
    except OSError:
        if family != socket.AF_INET6:
            raise
        pytest.skip("this machine has no IPv6")
    with made.server:
        yield made
        made.hang_up()


@pytest.mark.parametrize("agent", [socket.AF_UNIX, socket.AF_INET, socket.AF_INET6], indirect=True)
def test_the_lines_add_up_to_the_work(host, load, agent):
    began_ns = time.monotonic_ns()
    job = start_load(host, host.slice(**agent.limits), load, kernel_ns=30 * MS, rounds=10)
    assert agent.accept() == ["hello", "1", "lease1", "key1", str(job.pid)]
    lines = list(agent.hear("busy"))
    assert sum(line[2] for line in lines) == pytest.approx(300 * MS, rel=0.1)
    for start, end, busy, own, queued in lines:
        assert began_ns < start < end < time.monotonic_ns()
        assert busy == own <= end - start
        assert queued <= start - began_ns


def test_unseen_memory_counts_until_the_agent_goes(host, agent):
    own = host.slice(**agent.limits)
    process = host.start(own, "ceiling", "grab")
    agent.accept()
    agent.say(f"unseen {300 * MIB}\noverrun 60")
    until(lambda: own.usage().overrun_stop_at)
    assert time.time() < own.usage().overrun_stop_at <= time.time() + 60
    go(process)
    assert process.stdout.readline() == "624\n"
    assert next(s for s in agent.hear("state") if s[1] == 724 * MIB)[3] == 724 * MIB
    agent.say("overrun 0")
    until(lambda: own.usage().overrun_stop_at is None)
    agent.hang_up()
    until(lambda: own.usage().used_mib == 724)
    assert agent.accept()[0] == "hello"


def test_the_neighbours_turns_are_refunded(host, load, agent):
    """At 1%, two seconds of work would take minutes if all of it were billed."""
    own = host.slice(compute_bp=100, **agent.limits)
    job = start_load(host, own, load, kernel_ns=10 * MS, rounds=200)
    agent.accept()
    answering = agent.answer_busy(lambda busy: f"overlap {busy} {busy * 99 // 100}")
    assert job.wait(PATIENCE_S) == 0
    answering.join()
    assert own.usage().gpu_s < 1


@pytest.mark.parametrize("burst", [True, False])
def test_only_a_slice_with_burst_takes_up_an_allowance(host, load, agent, burst):
    own, began = host.slice(compute_bp=1000, burst=burst, **agent.limits), time.monotonic()
    job = start_load(host, own, load, kernel_ns=10 * MS)
    agent.accept()
    answering = agent.answer_busy(lambda _: "allow 10000")

    def ahead_s():
        return delivered_s(host) - 0.1 * (time.monotonic() - began)

    until(lambda: ahead_s() > 0.3 if burst else delivered_s(host) > 0.25)
    assert burst or ahead_s() < 0.08
    job.kill()
    answering.join()


@pytest.mark.parametrize("state", ["absent", "deaf"])
def test_without_the_agent_the_cap_holds_and_nothing_waits_for_it(host, load, agent, state):
    if state == "absent":
        agent.server.close()
    own, began = host.slice(compute_bp=2500, burst=True, **agent.limits), time.monotonic()
    assert start_load(host, own, load, kernel_ns=MS, rounds=400).wait(PATIENCE_S) == 0
    assert time.monotonic() - began > (0.4 - 0.06) / 0.25


def test_no_message_breaks_the_library_or_its_ceiling(each_host, agent):
    own, choose = each_host.slice(compute_bp=2500, **agent.limits), random.Random(1)
    process = each_host.start(own, "work", "long_kernel")
    agent.accept()
    words = [b"overlap", b"allow", b"unseen", b"overrun", b"overlapx", b"", b"\0", b"\xff" * 600]
    numbers = [0, 1, -1, 10_001, 2**31, 2**50, 2**63, 2**64, 10**400, "", "1e9", "0x10", "%n%s"]
    until(lambda: own.usage().gpu_s)
    for _ in range(5000):
        fields = (str(choose.choice(numbers)).encode() for _ in range(choose.randrange(4)))
        line = b" ".join([choose.choice(words), *fields]) + choose.choice([b"\n"] * 9 + [b""])
        agent.connection.sendall(line if choose.random() < 0.9 else choose.randbytes(40))
    agent.say("\nunseen 12345")
    until(lambda: own.usage().unseen_bytes == 12345)
    assert own.usage().used_bytes == 100 * MIB + 12345
    assert process.communicate("\n")[0] == ""
    assert process.returncode == 0


def test_a_descriptor_that_the_program_took_over_is_left_alone(host, agent):
    process = host.start(host.slice(**agent.limits), "work", "closes_everything")
    agent.accept()
    go(process)
    assert agent.accept()[0] == "hello"
    go(process)
    assert process.wait(PATIENCE_S) == 0
