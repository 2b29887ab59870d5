"""A process of an on-demand slice moves its GPU state to RAM, and brings it back."""

import os
import signal
import time

import pytest

from fracspawner import simulator
from fracspawner.units import MIB
from tests.library.building import NATIVE, compile_c, run
from tests.library.host import Host, until
from tests.library.on_demand import UNAVAILABLE, OnDemand

READ, KEPT = "gpu.read(block, 4)", "b'kept'"
LOST = "error 709"
GIB = 1024 * MIB


def started(on_demand, scenario, *flags):
    program = on_demand.host.build.program("parks", *flags, output=f"parks{len(flags)}")
    process = on_demand.connect(on_demand.start(program, scenario))
    process.link.grant()
    assert process.result() == "ready"
    return process


def declined(kernel):
    return kernel.link.until("holds", "park 0", lambda gate: gate.why != "-").why


def test_it_parks_when_idle_and_wakes_only_after_go(on_demand):
    kernel, usage, card = on_demand.attached(), on_demand.slice.usage, on_demand.card
    kernel.run("gpu.launch(1000)")
    size_bytes = usage().used_bytes
    assert kernel.link.states(4, "park 600000") == {"holds"}
    assert kernel.link.park().size_bytes == size_bytes == (card.context_mib + 64) * MIB
    assert (card.record().used_bytes, usage().used_bytes, usage().bytes_by_pid) == ({}, 0, {})
    assert usage().parked_by_pid == {kernel.pid: size_bytes}
    kernel.begin(READ)
    gate = kernel.link.until("wakes")
    assert (gate.size_bytes, kernel.link.states(), card.record().restores) == (
        size_bytes,
        {"wakes"},
        0,
    )
    kernel.link.say(f"go {gate.ask}")
    assert kernel.result() == KEPT
    assert (usage().used_bytes, usage().parked_by_pid) == (size_bytes, {})
    assert card.record().blocked_calls == 0


def test_none_parks_while_another_process_of_the_slice_works(on_demand):
    idle, busy = on_demand.attached(), on_demand.attached()
    busy.run("gpu.launch(10**12)")
    busy.link.until("holds", where=lambda gate: gate.idle_ns == 0)
    idle.link.until("holds", where=lambda gate: gate.idle_ns > 10**9)
    assert idle.link.states(4, "park 1000") == {"holds"}
    busy.process.kill()
    idle.link.until("parked", "park 1000")


def test_a_wake_that_is_refused_interrupted_or_does_not_fit_loses_nothing(on_demand):
    kernel = on_demand.attached()
    kernel.link.park()
    kernel.begin(READ)
    kernel.link.say(f"no {kernel.link.until('wakes').ask} No credits.")
    assert (kernel.said(), kernel.result()) == ("fracspawner: No credits.", UNAVAILABLE)
    kernel.link.until("parked")
    kernel.begin(READ)
    kernel.link.until("wakes")
    kernel.process.send_signal(signal.SIGINT)
    assert kernel.result() == "interrupted"
    kernel.link.until("parked")
    other = on_demand.attached()
    other.run("gpu.allocate(gpu.memory()[0] - 8 * MIB)")
    kernel.begin(READ)
    kernel.link.grant("wakes")
    assert kernel.result() == "error 2"
    assert "the slice has 8 MiB free" in kernel.said()
    kernel.link.until("parked")
    assert on_demand.card.record().restores == 0
    other.run("gpu.close()")
    kernel.begin(READ)
    kernel.link.grant("wakes")
    assert kernel.result() == KEPT


def test_frees_and_polls_do_not_wake_it_and_take_effect_later(on_demand):
    kernel, usage = on_demand.attached(), on_demand.slice.usage
    kernel.run("spare = gpu.allocate(128 * MIB); event = driver.create('cuEventCreate', 0)")
    kernel.run("from concurrent.futures import ThreadPoolExecutor; pool = ThreadPoolExecutor(1)")
    before_bytes, memory = usage().used_bytes, kernel.run("gpu.memory()")
    kernel.link.park()
    for cell in (
        "driver.call('cuCtxPushCurrent_v2', gpu.context)",
        "driver.call('cuEventQuery', event)",
        "driver.call('cuEventDestroy_v2', event)",
        "gpu.synchronize()",
        "gpu.free(spare)",
        "driver.call('cuCtxPopCurrent_v2', None)",
        "pool.submit(driver.call, 'cuCtxSetCurrent', gpu.context).result()",
    ):
        assert kernel.run(cell) == "None", cell
    assert kernel.run("gpu.memory()") == memory
    assert kernel.run("driver.integer('cuCtxGetDevice'), Driver().version() > 0") == "(0, True)"
    assert usage().gate_by_pid == {kernel.pid: "parked"}
    kernel.begin(READ)
    kernel.link.grant("wakes")
    assert kernel.result() == KEPT
    assert usage().used_bytes == before_bytes - 128 * MIB
    assert on_demand.card.record().used_bytes == {kernel.pid: usage().used_bytes}
    assert kernel.run("cuda.cuEventQuery(event)") == "400"
    assert kernel.run("pool.submit(gpu.read, block, 4).result()") == KEPT
    assert on_demand.card.record().blocked_calls == 0


def test_a_parked_process_cleans_up_and_exits_without_waking(on_demand):
    kernel = on_demand.attached()
    kernel.run("import atexit; atexit.register(gpu.close); atexit.register(gpu.free, block)")
    kernel.link.park()
    kernel.process.stdin.close()
    assert {gate.state for gate in kernel.link.gates()} <= {"parked"}
    assert (kernel.process.wait(), kernel.said()) == (0, "")


@pytest.mark.parametrize("binding", [(), ("-Wl,-z,now", "-fno-plt")], ids=["lazy", "now"])
def test_a_call_with_no_hook_wakes_it_by_every_route(on_demand, binding):
    process = started(on_demand, "routes", *binding)
    for _route in range(4):
        process.link.park()
        process.begin("")
        process.link.grant("wakes")
        assert process.result() == "0"
    assert on_demand.card.record().blocked_calls == 0


def test_a_call_that_no_gate_saw_is_found_blocked_and_wakes_it(on_demand):
    process = started(on_demand, "ungated")
    process.link.park()
    assert process.link.states(4) == {"parked"}
    process.begin("")
    process.link.grant("wakes")
    assert process.result() == "0"
    assert on_demand.card.record().blocked_calls == 1


def test_an_exit_handler_that_blocks_in_the_driver_does_not_keep_it_alive(on_demand):
    process = started(on_demand, "ungated_at_exit")
    process.link.park()
    process.begin("")
    assert {gate.state for gate in process.link.gates()} <= {"parked"}
    assert process.process.wait() == 7


def test_parking_waits_for_a_launch_that_its_share_holds_behind_the_gate(on_demand):
    kernel = on_demand.attached()
    kernel.link.say("size 1024 500")
    until(lambda: on_demand.slice.usage().limit_bytes)
    kernel.run("gpu.time(100_000_000)")
    kernel.begin("gpu.launch(1000)")
    until(lambda: on_demand.slice.usage().held_s or not kernel.is_waiting())
    kernel.link.until("parked", "leave 100 1 -")
    until(lambda: not kernel.is_waiting() or on_demand.card.record().blocked_calls)
    assert on_demand.card.record().blocked_calls == 0


def test_no_call_of_busy_threads_is_caught_in_the_driver(each_host):
    with OnDemand(each_host) as on_demand:
        process = started(on_demand, "busy_threads")
        for _cycle in range(100):
            process.link.say("leave 100 1 -")
            process.link.say(f"go {process.link.until('wakes', 'leave 100 1 -').ask}")
            process.link.until("holds")
        process.begin("")
        for gate in process.link.gates():
            if gate.state == "wakes":
                process.link.say(f"go {gate.ask}")
        assert (process.process.wait(), process.process.stderr.read()) == (0, b"")
    record = each_host.card.record()
    assert (record.blocked_calls, record.restores >= 100) == (0, True)


@pytest.mark.parametrize("parks", [0, 1])
def test_one_that_cannot_park_in_time_says_so_and_ends(on_demand, parks):
    kernel, bystander = on_demand.attached(), on_demand.initialised()
    kernel.run("gpu.launch(10**12)")
    assert kernel.link.states(2, f"leave 60 {parks} Not yet.") == {"holds"}
    for each in (bystander, kernel):
        each.link.say(f"leave 0 {parks} Your turn is over.")
    assert kernel.said() == "fracspawner: Your turn is over."
    assert kernel.process.wait() == os.EX_TEMPFAIL
    assert bystander.run("1") == "1"


def test_a_checkpoint_that_has_begun_may_finish_after_the_time_to_leave(on_demand):
    on_demand.card.set_checkpoints(checkpoint_ms=2500)
    kernel = on_demand.attached()
    kernel.link.say("leave 60 1 -")
    time.sleep(1)
    kernel.begin(READ)
    kernel.link.say(f"go {kernel.link.until('wakes', 'leave 0 1 Too late.').ask}")
    assert kernel.result() == KEPT


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ("driver.create('cuMemAllocManaged', ctypes.c_size_t(MIB), 1)", "managed memory"),
        ("cuda.cuIpcGetMemHandle(ctypes.c_buffer(64), ctypes.c_uint64(block))", "shared GPU"),
        ("driver.call('cuStreamBeginCapture_v2', gpu.stream(), 2)", "capturing"),
        ("ctypes.CDLL(os.environ['NCCL']).start()", "NCCL"),
    ],
)
def test_it_declines_what_the_driver_cannot_restore(on_demand, tmp_path, cell, why):
    source = '#include <dlfcn.h>\nint start(void) { return !dlsym(0, "cuGetProcAddress_v2"); }'
    compile_c("-shared", "-fPIC", "-o", tmp_path / "libnccl.so.2", source=source)
    kernel = on_demand.attached(NCCL=tmp_path / "libnccl.so.2")
    kernel.run(cell)
    assert why in declined(kernel)
    assert kernel.link.states(2, "leave 60 1 -") == {"holds"}
    record = on_demand.card.record()
    assert (record.checkpoints, record.fatal_checkpoints) == (0, 0)


def attached_with_driver(on_demand, name, **variables):
    driver = on_demand.host.build.program(name, "-shared", "-fPIC", linked=False)
    (on_demand.host.folder / "libcuda.so.1").symlink_to(driver)
    kernel = on_demand.initialised(LD_LIBRARY_PATH=on_demand.host.folder, **variables)
    kernel.begin("context = driver.create('cuDevicePrimaryCtxRetain', 0)")
    kernel.link.grant()
    assert kernel.result() == "None"
    return kernel


def test_it_declines_with_a_driver_that_lacks_the_calls(on_demand):
    kernel = attached_with_driver(on_demand, "sparse_driver")
    assert declined(kernel) == "this driver has no checkpoint calls"


def test_it_declines_under_mps(on_demand):
    kernel = attached_with_driver(on_demand, "checkpointing_driver", MPS="1")
    assert declined(kernel) == "it runs under MPS"


def test_it_declines_on_a_mig_partition(tmp_path, builds):
    card = simulator.Card(model="NVIDIA A100-SXM4-40GB MIG 1g.5gb", mig=True)
    with Host(tmp_path, builds(), card) as host, OnDemand(host) as on_demand:
        assert declined(on_demand.attached()) == "its card is a MIG partition"


@pytest.mark.parametrize(("failures", "result"), [("2", "0"), ("99", "709")])
def test_a_failing_unlock_is_tried_again_and_then_counts_as_a_loss(on_demand, failures, result):
    kernel = attached_with_driver(on_demand, "checkpointing_driver", UNLOCK_FAILURES=failures)
    kernel.link.park()
    kernel.begin("cuda.cuMemAlloc_v2(ctypes.c_buffer(8), ctypes.c_size_t(MIB))")
    kernel.link.grant("wakes")
    assert kernel.result() == result
    if result != "0":
        assert "restart the kernel" in kernel.said()
        assert declined(kernel) == "the driver could not unlock it (CUDA error 304)"


def test_it_declines_what_would_not_fit_in_ram(tmp_path, builds):
    ram_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // MIB
    card = simulator.Card(vram_mib=2 * ram_mib + 4096)
    with Host(tmp_path, builds(), card) as host, OnDemand(host, vram_mib=2 * ram_mib) as on_demand:
        kernel = on_demand.attached()
        kernel.run(f"large = gpu.allocate({ram_mib} * MIB)")
        assert "too little free RAM" in declined(kernel)
        kernel.run("gpu.free(large)")
        kernel.link.park()


@pytest.mark.parametrize(
    ("line", "folder", "limit", "usage", "cached"),
    [
        ("0::/pod/user", "pod", "memory.max", "memory.current", "inactive_file"),
        ("0::/outside/the/container", "", "memory.max", "memory.current", "inactive_file"),
        (
            *("4:memory:/pod/user", "memory/pod/user"),
            *("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_the_ram_left_is_the_least_of_any_cgroup_above(
    tmp_path, line, folder, limit, usage, cached
):
    source = """#include <stdio.h>\n#include "core/ram.c"
        int main(int n, char **words) { printf("%" PRIu64, ram_available_bytes(words[1])); }"""
    compile_c("-D_GNU_SOURCE", f"-I{NATIVE}", "-o", tmp_path / "ram", source=source)
    files = {
        "proc/meminfo": f"MemTotal: 1 kB\nMemAvailable:   {8 * GIB // 1024} kB\n",
        "proc/self/cgroup": f"9:pids:/\n{line}\n",
        "sys/fs/cgroup/pod/user/memory.max": "max\n",
        f"sys/fs/cgroup/{folder}/{usage}": f"{3 * GIB}\n",
        f"sys/fs/cgroup/{folder}/memory.stat": f"anon 5\n{cached} {GIB}\n",
    }
    for limit_gib, left_gib in (4, 2), (64, 8), (1, 0):
        for name, text in (files | {f"sys/fs/cgroup/{folder}/{limit}": limit_gib * GIB}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        assert int(run(tmp_path / "ram", tmp_path)) == left_gib * GIB


@pytest.mark.parametrize(
    ("behaviour", "why"), [("off", "lock it (CUDA error 801)"), ("refused", "checkpoint it")]
)
def test_it_runs_on_after_the_driver_refuses(on_demand, behaviour, why):
    on_demand.card.set_checkpoints(behaviour)
    kernel = on_demand.attached()
    assert why in declined(kernel)
    assert kernel.run(READ) == KEPT


def test_after_a_fatal_restore_calls_fail_and_say_why(on_demand):
    kernel = on_demand.attached()
    kernel.link.park()
    outsider = on_demand.start(inside=False)
    outsider.run("gpu = Driver().open(); gpu.allocate(gpu.memory()[0] - 8 * MIB)")
    kernel.begin(READ)
    kernel.link.grant("wakes")
    assert kernel.result() == LOST
    assert "restart the kernel" in kernel.said()
    kernel.link.until("none")
    assert (kernel.run(READ), kernel.run("driver.open()")) == (LOST, LOST)
    assert on_demand.slice.usage().used_bytes == 0
    kernel.process.stdin.close()
    assert kernel.process.wait() == 0
    until(lambda: on_demand.slice.usage().gate_by_pid == {})
