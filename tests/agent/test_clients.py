"""The socket of a real agent, with clients that speak the protocol by hand, well and badly."""

import random
import socket
import threading
import time
from contextlib import suppress

import pytest
from pytest import approx

from fracspawner.agent.clients import MAX_UNAUTHENTICATED
from tests.agent.rig import Rig, reading

MS = 1_000_000


def overlap_of(first, second, shift_ns=0):
    """Both claim the same time. On a stalled machine a line may be too late to count."""
    for _ in range(20):
        now_ns = time.monotonic_ns()
        second.say("state", now_ns + shift_ns, 0, 0)
        second.say("busy", now_ns + shift_ns - 100 * MS, now_ns + shift_ns, 100 * MS)
        first.say("busy", now_ns - 100 * MS, now_ns, 100 * MS)
        settled_ns = others_ns = 0
        while settled_ns < 99.9 * MS:
            more = first.hear("overlap")
            settled_ns, others_ns = settled_ns + more[0], others_ns + more[1]
        if others_ns / settled_ns == approx(0.5, abs=0.05):
            return True
        time.sleep(0.15)
    return False


def still_serves(rig):
    return overlap_of(rig.connect(rig.lease()), rig.connect(rig.lease()))


@pytest.mark.parametrize("tcp", [False, True])
def test_two_slices_are_told_their_overlap(tcp):
    with Rig(tcp=tcp) as rig:
        assert still_serves(rig)


@pytest.mark.parametrize("shift_s", [-10, 86400])
def test_a_client_may_have_another_clock(rig, shift_s):
    assert overlap_of(rig.connect(rig.lease()), rig.connect(rig.lease()), shift_s * 10**9)


def test_only_a_slice_on_this_card_gets_in_and_only_with_its_key(rig):
    lease, other, cpu = rig.lease(), rig.lease(), rig.lease(vram_mib=0)
    for hello in (
        ("hello", 1, lease.lease_id, other.key, 1),
        ("hello", 1, lease.lease_id, "-", 1),
        ("hello", 1, lease.lease_id, "é", 1),
        ("hello", 2, lease.lease_id, lease.key, 1),
        ("hello", 1, cpu.lease_id, cpu.key, 1),
        ("hello", 1, "0" * 32, lease.key, 1),
        ("hello",),
        ("busy", 1, 2, 1),
    ):
        line = rig.connect()
        line.say(*hello)
        assert line.hear("unseen") is None, hello


def test_junk_ends_its_own_connection_and_no_other(rig):
    lease = rig.lease()
    good = rig.connect(lease)
    for junk in (
        b"busy 1 2\n",
        b"busy 2 1 1\n",
        b"busy -1 2 1\n",
        b"busy 1 2e9 1\n",
        b"busy 1  2 1\n",
        b"state 1 2 " + b"9" * 30 + b"\n",
        b"\xff\xfe\n",
        b"x" * 600,
        b"x" * 600 + b"\n",
    ):
        line = rig.connect(lease)
        line.socket.sendall(junk)
        assert line.hear("nothing") is None, junk
    good.say("a-newer-word", 1, 2)
    good.say("state", time.monotonic_ns(), 0, 0, 0, "a-newer-field")
    assert overlap_of(good, rig.connect(rig.lease()))


def test_a_lease_that_ends_is_cut_off(rig):
    line = rig.connect(rig.lease())
    rig.orders.slices.clear()
    assert line.hear("nothing") is None
    assert rig.sync().slices == []


def test_silent_connections_do_not_keep_a_slice_out(rig):
    silent = [rig.connect() for _ in range(MAX_UNAUTHENTICATED + 20)]
    assert still_serves(rig)
    assert silent[0].hear("nothing") is None


def test_a_client_that_floods_and_never_reads_does_not_hold_up_the_others(rig):
    line = rig.connect(rig.lease(compute_bp=1000, burst=True))

    def flood():
        with suppress(OSError):
            while True:
                line.socket.sendall(b"state 1 1 1\nnoise\n" * 5000)

    (thread := threading.Thread(target=flood)).start()
    try:
        assert still_serves(rig)
        assert thread.is_alive()
    finally:
        line.socket.shutdown(socket.SHUT_RDWR)
        thread.join()


def test_fuzzed_messages_never_upset_the_agent(rig):
    choose, leases = random.Random(7), [rig.lease(compute_bp=2500, burst=True) for _ in range(3)]

    def number():
        near_ns = max(0, time.monotonic_ns() + choose.randint(-1500, 100) * MS)
        return choose.choice([0, 1, near_ns, near_ns, choose.randrange(10**9), 2**63 - 1])

    for round_number in range(60):
        line = rig.connect(choose.choice(leases))
        with suppress(OSError):
            for _ in range(25):
                numbers = [*sorted((number(), number())), number(), number(), number()]
                text = bytearray(
                    " ".join(map(str, [choose.choice(["busy", "state"]), *numbers])).encode()
                )
                if round_number % 3 == 0:
                    text[choose.randrange(len(text))] = choose.randrange(256)
                line.socket.sendall(text + b"\n")
        if round_number % 2:
            line.close()
    report = rig.until(lambda r: all(reading(r, each).meter.window_s >= 2 for each in leases))
    assert all(0 <= each.gpu_percent <= 100 for each in report.slices if each.gpu_percent)
    rig.orders.slices.clear()
    assert still_serves(rig)


def test_a_slice_is_told_of_an_overrun_and_of_its_end(rig):
    lease = rig.lease()
    line = rig.connect(lease)
    lease.stop_in_s = 41.5
    assert line.hear("overrun") == [42]
    lease.stop_in_s = None
    while (seconds := line.hear("overrun")) != [0]:
        assert seconds == [42]
