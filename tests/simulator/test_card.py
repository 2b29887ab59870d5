"""The simulated card, seen through the driver's own API and against its own record."""

import json
import os
import signal
import subprocess
import sys

import pytest
from pytest import approx

from fracspawner import simulator
from fracspawner.simulator import Card, SimulatorError
from fracspawner.units import MIB
from tests.agent.rig import wait_for

MS = 1_000_000


def test_a_kernel_takes_its_time_whatever_its_grid(bench):
    job = bench.job()
    job.ask(f"gpu.launch({20 * MS}), gpu.launch({30 * MS}, blocks=4096), gpu.synchronize()")
    job.ask(f"gpu.launch_graph(gpu.graph({5 * MS}, kernels=4)), gpu.synchronize()")
    assert bench.card.record().delivered_s == {job.pid: approx(0.07)}


@pytest.mark.parametrize(("blocks", "busy_s"), [(1, 0.3), (20, 0.6), (40, 1.2)])
def test_streams_run_side_by_side_while_they_fit(bench, blocks, busy_s):
    job = bench.job()
    job.ask(f"[gpu.launch({300 * MS}, {blocks}, stream=gpu.stream()) for _ in range(4)]")
    job.ask("gpu.synchronize()")
    assert bench.card.record().busy_s == approx(busy_s, abs=0.1)


@pytest.mark.parametrize("joined_by", ["an event", "the legacy stream"])
def test_a_stream_waits_for_the_work_that_it_depends_on(bench, joined_by):
    elapsed_ms = bench.run(
        f"""
        from ctypes import byref, c_float
        from fracspawner.agent.driver import Driver
        driver = Driver()
        gpu = driver.open()
        start, middle, end = (driver.create("cuEventCreate", 0) for _ in range(3))
        first = driver.create("cuStreamCreate", 0)
        second = gpu.stream() if {joined_by == "an event"} else None
        driver.call("cuEventRecord", start, first)
        gpu.launch({100 * MS}, stream=first)
        if second:
            driver.call("cuEventRecord", middle, first)
            driver.call("cuStreamWaitEvent", second, middle, 0)
        gpu.launch({50 * MS}, stream=second)
        driver.call("cuEventRecord", end, second)
        driver.call("cuEventSynchronize", end)
        driver.call("cuEventElapsedTime", byref(elapsed := c_float()), start, end)
        print(elapsed.value)
        """
    )
    assert elapsed_ms >= 150
    assert bench.card.record().busy_s == approx(0.15)


@pytest.mark.parametrize(("written", "least_s", "most_s"), [(7, 0, 0.08), (8, 0.1, 0.1)])
def test_a_kernel_waits_for_the_host_or_its_time_limit(bench, written, least_s, most_s):
    bench.run(
        f"""
        from ctypes import addressof, c_size_t, c_uint32, c_void_p
        from fracspawner.agent.driver import Driver
        driver = Driver()
        gpu = driver.open()
        module = driver.create("cuModuleLoadData", b".version 6.0 .entry fracspawner_wait")
        kernel = driver.create("cuModuleGetFunction", module, b"fracspawner_wait")
        flag, value = driver.create("cuMemAllocHost_v2", c_size_t(4)), c_uint32(7)
        parameters = (c_void_p * 2)(addressof(flag), addressof(value))
        driver.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
        c_uint32.from_address(flag.value).value = {written}
        gpu.synchronize()
        print(0)
        """
    )
    assert least_s <= bench.card.record().busy_s <= most_s


@pytest.mark.parametrize(("slice_us", "switch_us"), [(2000, 100), (1000, 250)])
def test_processes_take_equal_turns_and_switches_cost(make, slice_us, switch_us):
    bench = make(Card(slice_us=slice_us, switch_us=switch_us))
    jobs = [bench.job() for _ in range(3)]
    for job in jobs:
        job.ask(f"gpu.launch({600_000 * MS})")
    before = bench.card.record()
    after = wait_for(lambda: (r := bench.card.record()).at_s > before.at_s + 0.5 and r)
    span_s, given_s = after.at_s - before.at_s, after.delivered_s - before.delivered_s
    useful = slice_us / (slice_us + switch_us)
    assert [given_s[job.pid] / span_s for job in jobs] == approx([useful / 3] * 3, abs=0.005)
    assert (after.switching_s - before.switching_s) / span_s == approx(1 - useful, abs=0.005)


def test_event_times_include_a_neighbours_turns(bench):
    job, neighbour = bench.job(), bench.job()
    quickest = f"min(gpu.time_on_card({41 * MS}) for _ in range(5))"
    assert job.ask(quickest) == approx(0.041, rel=0.1)
    neighbour.ask(f"gpu.launch({600_000 * MS})")
    assert job.ask(quickest) == approx(0.041 + 20 * 0.0022, rel=0.1)


def test_a_throttled_card_is_slower_and_says_why(bench):
    job = bench.job()
    bench.card.throttle(50)
    job.ask(f"gpu.time({20 * MS})")
    assert bench.card.record().busy_s == approx(0.04)
    asked = "[nvmlDeviceGetClockInfo(card, 1), nvmlDeviceGetCurrentClocksThrottleReasons(card)]"
    assert bench.nvml(asked) == [750, 0x20]


def test_memory_is_shared_and_comes_back_when_a_process_is_killed(bench):
    first, second = bench.job(), bench.job()
    first.ask("allocate(10000)")
    first.ask(f"gpu.launch({600_000 * MS})")
    assert second.ask("free_mib()") == 15360 - 10000 - 200
    assert second.ask("allocate(6000)") == "CUDA_ERROR_OUT_OF_MEMORY"
    first.end()
    assert isinstance(second.ask("allocate(6000)"), int)
    record = bench.card.record()
    assert record.used_bytes == {second.pid: 6100 * MIB}
    assert bench.card.record().busy_s == record.busy_s


def test_a_stopped_process_holds_up_no_other(bench):
    stopped, job = bench.job(), bench.job()
    stopped.ask("work(kernel_ms=0.01, kernels=1)")
    for _ in range(30):
        os.kill(stopped.pid, signal.SIGSTOP)
        job.ask(f"gpu.time({MS})")
        os.kill(stopped.pid, signal.SIGCONT)
    assert bench.card.record().delivered_s[job.pid] == approx(0.03)


def test_modules_and_stacks_take_memory_unannounced(bench):
    job = bench.job()
    job.ask("load_module(64)")
    job.ask("gpu.set_stack_bytes(2048)")
    assert bench.card.record().used_bytes[job.pid] == (100 + 64 + 40) * MIB


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        (Card(), lambda pid: [[pid, 100 * MIB]]),
        (Card(pids="host"), lambda pid: [[pid + 5_000_000, 100 * MIB]]),
        (Card(pids="hidden"), lambda pid: []),
        (Card(process_memory=False), lambda pid: [[pid, None]]),
        (Card(mig=True), lambda pid: "Insufficient Permissions"),
    ],
)
def test_nvml_names_processes_as_each_driver_does(make, card, expected):
    bench = make(card)
    job = bench.job()
    rows = "[[p.pid, p.usedGpuMemory] for p in nvmlDeviceGetComputeRunningProcesses(card)]"
    assert bench.nvml(rows) == expected(job.pid)


def test_nvmls_utilisation_is_late_and_noisy(bench):
    at_once, waited_s, readings = bench.run(
        """
        import time
        from pynvml import *
        from fracspawner.agent.driver import Driver
        nvmlInit()
        card, gpu = nvmlDeviceGetHandleByIndex(0), Driver().open()
        def read(): return nvmlDeviceGetUtilizationRates(card).gpu
        start = time.monotonic()
        gpu.launch(10**12)
        first, waited = read(), time.monotonic() - start
        time.sleep(0.6)
        print(json.dumps([first, waited, [time.sleep(0.17) or read() for _ in range(16)]]))
        """
    )
    assert at_once == 0 or waited_s > 1 / 6
    assert 90 <= min(readings) < max(readings) <= 100


def test_a_lost_card_fails_cuda_and_nvml(bench):
    job = bench.job()
    bench.card.fail_nvml()
    assert bench.nvml("nvmlDeviceGetName(card)") == "Unknown Error"
    assert job.ask("free_mib()") == 15260
    bench.card.lose()
    assert bench.nvml("nvmlDeviceGetName(card)") == "GPU is lost"
    assert job.ask("allocate(1)") == "CUDA_ERROR_UNKNOWN"


@pytest.mark.parametrize(
    ("mode", "expected"), [(0, [900, 901]), (2, [0, 0])], ids=["global", "relaxed"]
)
def test_an_event_query_from_another_thread_spoils_a_capture_unless_relaxed(bench, mode, expected):
    found = bench.run(
        f"""
        import threading
        from ctypes import byref, c_int, c_void_p
        from fracspawner.agent.driver import Driver
        gpu = Driver().open()
        cuda, stream, codes = gpu.driver.library, gpu.stream(), []
        event = gpu.driver.create("cuEventCreate", 0)
        def query():
            cuda.cuThreadExchangeStreamCaptureMode(byref(c_int({mode})))
            codes.append(cuda.cuEventQuery(event))
        cuda.cuStreamBeginCapture_v2(stream, 0)
        thread = threading.Thread(target=query)
        thread.start()
        thread.join()
        print(json.dumps([*codes, cuda.cuStreamEndCapture(stream, byref(c_void_p()))]))
        """
    )
    assert found == expected


@pytest.mark.parametrize(
    ("name", "version", "flags", "export"),
    [
        ("cuCtxCreate", 2000, 0, "cuCtxCreate"),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 13000, 0, "cuCtxCreate_v4"),
        ("cuLaunchKernel", 7000, 2, "cuLaunchKernel_ptsz"),
        ("cuMemAlloc", 3020, 2, "cuMemAlloc_v2"),
        ("cuMemAlloc_v2", 13000, 0, None),
        ("cuMemAllocAsync", 10000, 0, None),
    ],
)
def test_a_lookup_gives_the_export_of_that_version(bench, name, version, flags, export):
    found, wanted = bench.run(
        f"""
        from ctypes import *
        cuda, found = CDLL("libcuda.so.1"), c_void_p()
        assert not cuda.cuGetProcAddress_v2(
            b"{name}", byref(found), {version}, c_uint64({flags}), None
        )
        print(json.dumps([found.value, {export!r} and cast(cuda[{export!r}], c_void_p).value]))
        """
    )
    assert found == wanted


def test_cards_are_chosen_as_cuda_and_containers_choose_them(make):
    bench = make(Card(), Card(), Card())
    uuids = [card.uuid for card in bench.machine.cards]
    code = """
        from fracspawner.agent.driver import Driver
        print(json.dumps([device.uuid for device in Driver().devices()]))
    """
    assert bench.run(code, CUDA_VISIBLE_DEVICES=f"2,{uuids[0]},9,1") == [uuids[2], uuids[0]]
    assert bench.run(code, **bench.machine.environment(only=uuids[1:2])) == uuids[1:2]


def test_the_command_runs_on_cards_that_say_they_are_simulated():
    command = [
        sys.executable,
        "-m",
        "fracspawner.simulator",
        "--cards",
        "2",
        "--vram",
        "8GiB",
        "--",
    ]
    listed = subprocess.check_output(
        [*command, sys.executable, "-m", "fracspawner.agent", "--list"]
    )
    found = [(card["model"], card["vram_mib"]) for card in json.loads(listed)]
    assert found == [("Tesla T4 (simulated)", 8192)] * 2
    assert subprocess.run([*command, "sh", "-c", "exit 7"]).returncode == 7


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--vram", "lots", "true"], "--vram lots"),
        (["--cards", "65", "true"], "at most 64"),
        (["--cards", "-1", "true"], "--cards"),
        (["no-such-program"], "no-such-program"),
    ],
)
def test_the_command_names_a_mistake(arguments, said):
    command = [sys.executable, "-m", "fracspawner.simulator", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and said in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("bad", [{"vram_mib": 0}, {"switch_us": -1}, {"pids": "x"}, {"uuid": "x"}])
def test_an_impossible_card_is_refused(tmp_path, bad):
    with pytest.raises(SimulatorError, match=f"(?i){next(iter(bad))}"):
        simulator.create(tmp_path, [Card(**bad)])
