"""The simulated driver's checkpoint calls, the contents of buffers, and the test of parking."""

import subprocess
import sys
import textwrap

import pytest

from fracspawner.gpu.cuda import CheckpointState
from fracspawner.simulator import Card, SimulatorError
from fracspawner.units import MIB
from tests.agent.rig import wait_for

PARK = "gpu.driver.lock(), gpu.driver.checkpoint()"
WAKE = "gpu.driver.restore(), gpu.driver.unlock()"
DONE = [None, None]
LISTED = "[row.pid for row in nvmlDeviceGetComputeRunningProcesses(card)]"


def run(bench, code):
    """The `result` that the code leaves, with the names of buffers.py at hand."""
    start = "import os, threading, time\nfrom tests.simulator.buffers import *\n"
    return bench.run(f"{start}{textwrap.dedent(code)}\nprint(json.dumps(result))")


@pytest.mark.parametrize(
    ("behaviour", "intact"),
    [
        ("work", ["small", "large", "pitched", "pooled", "virtual", "graph", "pinned", "array"]),
        ("lose_contents", ["pinned"]),
    ],
)
def test_buffers_of_every_route_come_back_at_their_addresses(make, behaviour, intact):
    code = """
        buffers, data = by_each_route(), os.urandom(SIZE)
        for pointer in buffers.values():
            gpu.write(pointer, data)
        array = new_array(data)
        for _ in range(2):
            park(), wake()
        result = [name for name, pointer in buffers.items() if gpu.read(pointer, SIZE) == data]
        result += ["array"] * (read_array(array) == data)
        """
    assert run(make(Card(checkpoints=behaviour)), code) == intact


def test_fills_and_copies_within_the_card_change_the_contents(bench):
    code = """
        result = []
        for pointer in by_each_route().values():
            fill(pointer, 7, 4), fill(pointer + 1, 0, 2)
            driver.call("cuMemcpyDtoD_v2", c_uint64(pointer + 4), c_uint64(pointer), c_size_t(2))
            result.append(list(gpu.read(pointer, 6)))
        """
    assert run(bench, code) == [[7, 0, 0, 7, 7, 0]] * 7


def test_contents_follow_virtual_memory_to_another_address(bench):
    code = """
        handle = physical()
        first = mapped(handle)
        gpu.write(first, b"kept")
        driver.call("cuMemUnmap", c_uint64(first), GRANULE)
        park(), wake()
        result = gpu.read(mapped(handle), 4).decode()
        """
    assert run(bench, code) == "kept"


def test_a_checkpointed_process_leaves_the_card_and_its_room_can_be_used(make):
    bench = make(Card(vram_mib=1000))
    job = bench.job()
    job.ask("allocate(600), load_module(50)")
    assert job.ask(PARK) == DONE
    assert bench.nvml(f"[{LISTED}, nvmlDeviceGetMemoryInfo(card).free]") == [[], 1000 * MIB]
    neighbour = bench.job()
    assert isinstance(neighbour.ask("allocate(800)"), int)
    neighbour.end()
    assert job.ask(WAKE) == DONE
    assert bench.nvml(LISTED) == [job.pid]
    record = bench.card.record()
    assert record.used_bytes == {job.pid: 750 * MIB}
    assert (record.checkpoints, record.restores, record.fatal_restores) == (1, 1, 0)
    assert (record.peak_used_bytes, record.refused_allocations) == (900 * MIB, 0)


def test_a_restore_that_finds_too_little_room_is_fatal(make):
    bench = make(Card(vram_mib=1000))
    job, neighbour = bench.job(), bench.job()
    job.ask(f"allocate(600), {PARK}")
    neighbour.ask("allocate(400)")
    assert job.ask("gpu.driver.restore()") == "CUDA_ERROR_OUT_OF_MEMORY"
    neighbour.end()
    assert job.ask("gpu.driver.restore()") == "CUDA_ERROR_OPERATING_SYSTEM"
    assert job.ask("gpu.driver.unlock()") == "CUDA_ERROR_ILLEGAL_STATE"
    assert job.ask("gpu.driver.checkpoint_state()") == CheckpointState.FAILED
    record = bench.card.record()
    assert (record.fatal_restores, record.refused_allocations, record.used_bytes) == (1, 1, {})


def test_each_call_needs_its_own_state(bench):
    code = """
        calls = [driver.lock, driver.checkpoint, driver.restore, driver.unlock]
        result = []
        for call, allowed in zip(calls, [[0], [1, 3], [2], [1, 3]]):
            others = [other for index, other in enumerate(calls) if index not in allowed]
            refusals = {code(other) for other in others}
            result.append([driver.checkpoint_state(), *refusals, code(call)])
        """
    assert run(bench, code) == [[0, 401, 0], [1, 401, 0], [2, 401, 0], [1, 401, 0]]


def test_a_lock_waits_for_the_work_and_gives_up_at_its_timeout(bench):
    job = bench.job()
    job.ask("gpu.launch(200_000_000), gpu.driver.lock()")
    assert bench.card.record().delivered_s[job.pid] == pytest.approx(0.2)
    job.ask("gpu.driver.unlock(), gpu.launch(600 * 10**9)")
    assert job.ask("gpu.driver.lock(20)") == "CUDA_ERROR_NOT_READY"
    assert job.ask("gpu.driver.checkpoint_state()") == CheckpointState.RUNNING
    assert isinstance(job.ask("allocate(2)"), int)


@pytest.mark.parametrize("instant", [False, True])
def test_calls_block_until_the_process_is_unlocked(make, instant):
    bench = make(Card(instant=instant))
    job = bench.job()
    launch = "gpu.driver.call('cuCtxSetCurrent', gpu.context) or gpu.launch(1)"
    if instant:  # Its launches take a short cut, which needs no context.
        launch = "gpu.launch(1)"
    job.ask(f"(thread := __import__('threading').Thread(target=lambda: {launch})).name")
    job.ask(f"gpu.launch(1), gpu.synchronize(), {PARK}, thread.start()")
    wait_for(lambda: bench.card.record().blocked_calls == 1)
    assert job.ask("gpu.driver.restore() or thread.join(0.05) or thread.is_alive()") is True
    assert job.ask("gpu.driver.unlock() or thread.join(30) or thread.is_alive()") is False


@pytest.mark.parametrize(
    "taking",
    [
        "driver.create('cuMemAllocManaged', GRANULE, 1)",
        "driver.call('cuIpcGetMemHandle', create_string_buffer(64), c_uint64(gpu.allocate(64)))",
        "driver.integer('cuMemExportToShareableHandle', physical(1), 1, ZERO)",
    ],
)
def test_managed_or_shared_memory_ruins_a_checkpoint(bench, taking):
    code = f"{taking}\nresult = [code(park), code(driver.unlock), driver.checkpoint_state()]"
    assert run(bench, code) == [801, 401, CheckpointState.FAILED]
    assert bench.card.record().fatal_checkpoints == 1


def test_checkpoints_can_be_turned_off_refused_or_slowed(bench):
    job = bench.job()
    bench.card.set_checkpoints("off")
    assert job.ask(PARK) == "CUDA_ERROR_NOT_SUPPORTED"
    bench.card.set_checkpoints("refused")
    assert job.ask(PARK) == "CUDA_ERROR_OPERATING_SYSTEM"
    assert job.ask("gpu.driver.unlock()") is None
    bench.card.set_checkpoints(checkpoint_ms=50, restore_ms=80)
    now = "time.monotonic()"
    start, parked, woken = job.ask(f"[{now}, ({PARK}) and {now}, ({WAKE}) and {now}]")
    assert parked - start >= 0.05
    assert woken - parked >= 0.08
    with pytest.raises(SimulatorError, match="must be one of work, off"):
        bench.card.set_checkpoints("sometimes")


def self_test(bench, uuid=None):
    command = [sys.executable, "-m", "fracspawner.gpu.parking", uuid or bench.card.uuid]
    done = subprocess.run(command, env=bench.env, capture_output=True, text=True, timeout=90)
    assert not done.stderr
    return done.returncode, done.stdout


def test_the_self_test_parks_and_wakes_on_the_card_that_it_is_given(make):
    bench = make(Card(), Card(process_memory=False))
    assert self_test(bench, bench.machine.cards[1].uuid) == (0, "")
    assert [card.record().restores for card in bench.machine.cards] == [0, 1]
    assert self_test(bench, "GPU-0") == (1, "NVML shows no card GPU-0.\n")


@pytest.mark.parametrize(
    ("card", "words"),
    [
        (Card(driver_version=575), "driver 580 or later, and this is 575"),
        (Card(mig=True), "MIG"),
        (Card(persistence=False), "persistence mode"),
        (Card(vram_mib=50), "could not use the card"),
        (Card(checkpoints="off"), "NOT_SUPPORTED (801)"),
        (Card(checkpoints="lose_contents"), "buffer changed"),
        (Card(checkpoints="keep_memory", pids="host", driver_version=580), "kept its memory"),
    ],
)
def test_the_self_test_says_why_a_card_cannot_park(make, card, words):
    status, said = self_test(make(card))
    assert (status, said.count("\n")) == (1, 1)
    assert words in said
