"""HIP sees the slice as the only card, however it is loaded and whatever the environment says."""

import os
import socket
import sys
import time
from pathlib import Path

import pytest

from fracspawner import slice as slices
from fracspawner.units import MIB
from tests.amd.library.host import ask
from tests.library.host import until
from tests.support import needs, rocm

NO_DEVICE = "100\n"
BINDINGS = """
import ctypes
from rocm.bindings import hip

print(*map(int, hip.hipMemGetInfo()))
print(*(int(hip.hipMalloc(mib << 20)[0]) for mib in (600, 600)))
print(int(hip.hipMallocManaged(600 << 20, 1)[0]), int(hip.hipGetLastError()[0]))

found, library = ctypes.c_void_p(), ctypes.CDLL("libamdhip64.so")
assert not library.hipGetProcAddress(b"hipMallocManaged", ctypes.byref(found), 603, 0, None)
managed = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint)
print(managed(found.value)(ctypes.byref(ctypes.c_void_p()), 600 << 20, 1))
"""
BOTH_VENDORS = """
import ctypes
print(ctypes.CDLL("libcuda.so.1").cuInit(0), ctypes.CDLL("libamdhip64.so").hipInit(0))
"""


def test_amds_python_bindings_and_hips_own_look_ups_meet_the_ceiling(host):
    path = rocm.with_bindings({})["PYTHONPATH"]
    printed = host.run(host.slice(1024), Path(sys.executable), "-c", BINDINGS, PYTHONPATH=path)
    assert printed.splitlines() == [f"0 {1024 * MIB} {1024 * MIB}", "0 2", "2 2", "2"]


@pytest.mark.parametrize("flags", [os.RTLD_LAZY, os.RTLD_NOW | os.RTLD_DEEPBIND])
def test_hip_may_come_with_a_plugin(host, flags):
    plugin = host.build.program("plugin", "-shared", "-fPIC", "-Wl,-z,now")
    loads, own = host.build.program("loads", linked=False), host.slice(1024)
    assert host.run(own, loads, plugin, flags) == "1024 2 2 0 2\n"
    assert own.usage().refusals == 3


@pytest.mark.parametrize("variables", [[], ["ROCR_VISIBLE_DEVICES=0", "HSA_CU_MASK=0:0-103"]])
def test_the_card_and_the_compute_units_do_not_depend_on_the_environment(host, variables):
    own = host.slice(1024, compute_units="26-39,64-65")
    kept = [f"LD_LIBRARY_PATH={host.machine.folder}", *variables]
    process = host.start(own, Path(needs.program("env")), "-i", *kept, host.build.program("shell"))
    assert ask(process, "describe") == f"1 {host.card.uuid} 1024 1024 16"
    assert [ask(process, line) for line in ("take 8", "fill")] == ["0", "0"]
    assert set(host.card.queue_masks(process.pid)) == {frozenset([*range(26, 40), 64, 65])}


def test_a_stream_with_a_mask_of_its_own_counts_from_the_slices_first_unit(host):
    process = host.start(host.slice(1024, compute_units="26-39,64-65"), "shell")
    assert ask(process, f"mask {0b1100_0000_0000_0011}") == "0"
    assert frozenset({26, 27, 64, 65}) in host.card.queue_masks(process.pid)


def test_no_card_is_shown_without_one_or_when_it_is_hidden_or_the_limits_are_damaged(host):
    cpu_only = host.slice(0, card_uuid=None)
    assert host.run(cpu_only, "shell", ROCR_VISIBLE_DEVICES="0") == NO_DEVICE
    assert host.run(host.slice(), "shell", ROCR_VISIBLE_DEVICES="") == NO_DEVICE
    for units in ("", "3-1", "0-7,7", "0-1024", "0,", "1-", "0x1"):
        own = host.slice(compute_units="0-7")
        text = (own.folder / "limits").read_text()
        (own.folder / "limits").unlink()
        (own.folder / "limits").write_text(text.replace("=0-7", f"={units}"))
        done = host.attempt(own, "shell")
        assert done.stdout == NO_DEVICE, units
        assert done.stderr.endswith("it is damaged\n")


def test_a_slice_within_a_slice_is_held_to_both(host):
    outer, inner = host.slice(600), host.slice(1024)
    nested = slices.environment(inner.folder, inner.limits, host.environment(outer))
    env = Path(needs.program("env"))
    preload = f"LD_PRELOAD={nested['LD_PRELOAD']}"
    process = host.start(outer, env, preload, host.build.program("shell"))
    assert [ask(process, "take 400") for _ in range(2)] == ["0", "2"]
    assert (outer.usage().used_mib, inner.usage().used_mib) == (400, 400)


@pytest.mark.parametrize(("vendor", "results"), [("amd", "100 0\n"), ("nvidia", "0 100\n")])
def test_both_libraries_in_one_process_each_guard_their_vendor(host, vendor, results):
    card = host.card if vendor == "amd" else host.machine.cards[0]
    own = host.slice(card_uuid=card.uuid, vendor=vendor)
    other = host.slice(0, card_uuid=None, vendor="nvidia" if vendor == "amd" else "amd")
    cleared = ["-i", f"LD_LIBRARY_PATH={host.machine.folder}", sys.executable, "-c", BOTH_VENDORS]
    preload = f"{own.library}:{other.library}"
    assert host.run(own, Path(needs.program("env")), *cleared, LD_PRELOAD=preload) == results


def test_the_agent_hears_of_memory_and_work_and_is_obeyed(host):
    path = host.folder / "agent"
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(path))
        agent.listen()
        agent.settimeout(60)
        own = host.slice(lease_id="L", agent_address=f"unix:{path}", agent_key="K")
        process = host.start(own, "shell")
        connection, _ = agent.accept()
    connection.settimeout(60)
    with connection, connection.makefile() as lines:
        assert next(lines) == f"hello 1 L K {process.pid}\n"
        assert ask(process, "take 100") == "0"
        for word, *fields in map(str.split, lines):
            assert word == "state"
            if fields[1] == str(100 * MIB):
                break
        assert own.usage().last_active_at is None
        connection.sendall(f"unseen {900 * MIB}\n".encode())
        until(lambda: own.usage().unseen_bytes)
        assert ask(process, "take 26") == "2"
        assert [ask(process, line) for line in ("take 2", "fill")] == ["0", "0"]
        assert next(line for line in lines if line.startswith("busy")).split()[3:] == ["0"] * 3
    assert process.pid in own.usage().last_active_by_pid
    # Queues that stand idle are not work.
    until(lambda: time.time() > own.usage().last_active_at + 0.5)
