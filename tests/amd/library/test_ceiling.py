"""The ceiling, under AMD's own HIP and HSA. The simulated card's record is the truth."""

import os
import random
import signal
import time

from fracspawner.units import MIB
from tests.amd.library.host import ask
from tests.library.host import until

OUT_OF_MEMORY, HSA_OUT_OF_RESOURCES = "2", "4104"


def test_every_route_fills_the_slice_and_no_more_and_gives_it_all_back(host):
    own = host.slice(600)
    rows = {name: rest for name, *rest in map(str.split, host.run(own, "routes").splitlines())}
    [free_after_graphs] = rows.pop("hipGraphAddMemAllocNode")
    assert int(free_after_graphs) < 64
    assert len(rows) == 15
    for name, (blocks, error, left_mib, free_mib) in rows.items():
        refusal = HSA_OUT_OF_RESOURCES if name.startswith("hsa") else OUT_OF_MEMORY
        # As on a full card, HIP puts further arrays in the host's memory.
        assert (blocks, error) == (("12", "0") if "Array" in name else ("9", refusal)), name
        assert int(left_mib) < 64, name
        assert int(free_mib) >= 596, name
    assert 576 * MIB <= host.card.record().peak_used_bytes <= 600 * MIB
    assert own.usage().refusals > len(rows)


def test_processes_share_one_ceiling_and_the_count_is_the_kernels(host):
    own = host.slice(1024)
    first, second = host.start(own, "shell"), host.start(own, "shell")
    assert ask(first, "take 700") == "0"
    assert ask(second, "describe").split()[2:4] == ["324", "1024"]
    assert ask(second, "take 326") == OUT_OF_MEMORY
    usage = own.usage()
    assert (usage.refusals, usage.last_refusal.size_bytes) == (1, 326 * MIB)
    assert usage.last_refusal.pid == second.pid
    assert ask(second, "take 324") == "0"
    assert own.usage().bytes_by_pid == host.card.record().used_bytes
    assert ask(first, "free") == "0"
    assert ask(second, "take 700") == "0"
    assert own.usage().peak_mib == 1024


def test_a_refusal_is_counted_once_whoever_makes_it_but_not_the_cards_own(host):
    own, neighbour = host.slice(1024), host.slice(4096)
    process = host.start(own, "shell")
    # HIP itself refuses the first. The kernel is asked for each of the others twice.
    sizes = (3000, 900, 900, 900)
    assert ask(process, "take 200") == "0"
    assert [ask(process, f"take {size}") for size in sizes] == [OUT_OF_MEMORY] * 4
    assert own.usage().refusals == 4
    assert ask(host.start(neighbour, "shell"), "take 3800") == "0"
    assert ask(process, "take 500") == OUT_OF_MEMORY
    assert (own.usage().refusals, own.usage().used_mib) == (4, 200)


def test_a_full_slice_can_still_make_its_first_stream(host):
    own = host.slice(1024)
    process = host.start(own, "shell")
    assert [ask(process, line) for line in ("take 1024", "fill", "take 1")] == ["0", "0", "2"]
    assert own.usage().bytes_by_pid == host.card.record().used_bytes
    assert own.usage().used_mib == 1025


def test_racing_threads_and_processes_never_pass_it(sanitized_host):
    host, own = sanitized_host, sanitized_host.slice(700)
    processes = [host.start(own, "shell") for _ in range(3)]
    for process in processes:
        print("race 400", file=process.stdin, flush=True)
    assert [process.stdout.readline() for process in processes] == ["0\n"] * 3
    record = host.card.record()
    assert 350 * MIB < record.peak_used_bytes <= 700 * MIB
    assert own.usage().refusals
    assert own.usage().bytes_by_pid == record.used_bytes


def test_a_process_that_is_killed_or_stopped_anywhere_holds_up_no_other(host):
    own, chance = host.slice(1024), random.Random(1)
    survivor = host.start(own, "shell")
    for _ in range(6):
        victim = host.start(own, "shell")
        print("race 100000000", file=victim.stdin, flush=True)
        until(lambda: own.usage().used_bytes)
        time.sleep(chance.uniform(0, 0.05))
        victim.send_signal(signal.SIGSTOP)
        os.waitpid(victim.pid, os.WUNTRACED)
        assert ask(survivor, "describe")
        victim.kill()
        victim.wait()
        assert own.usage().used_bytes == 0
        assert [ask(survivor, line) for line in ("take 1024", "free")] == ["0", "0"]


def test_a_forked_child_gets_nothing_and_keeps_nothing_of_its_parents(host):
    own = host.slice(1024)
    parent = host.start(own, "shell")
    assert ask(parent, "take 500") == "0"
    assert ask(parent, "fork 100") == "1"
    assert own.usage().bytes_by_pid == {parent.pid: 500 * MIB}
    parent.kill()
    parent.wait()
    assert own.usage().used_bytes == 0


def test_exec_gives_everything_back(host):
    own = host.slice(1024)
    process = host.start(own, "shell")
    assert [ask(process, line) for line in ("take 500", "exec")] == ["0", "0"]
    assert (own.usage().used_bytes, host.card.record().used_bytes) == (0, {})
