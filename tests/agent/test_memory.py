"""The agent as the second line: NVML's account against the slices' own."""

import pytest

from fracspawner.agent.memory import MemoryAccount, ReportedUse, audit
from fracspawner.agent.nvml import Sample
from fracspawner.agent.owners import ProcessOwners
from fracspawner.messages.agent import SliceOrder
from fracspawner.simulator import Card
from fracspawner.units import MIB
from tests.agent.rig import Rig, reading, wait_for

BLIND = [Card(pids="host"), Card(pids="hidden"), Card(process_memory=False)]
MANY = range(20, 32)


def test_memory_taken_unseen_is_fed_back_into_the_slices_books(rig):
    lease = rig.lease(vram_mib=1024)
    job = rig.job(lease)
    module = job.ask("load_module(400)")
    wait_for(lambda: job.ask("free_mib()") == 1024 - 100 - 400)
    assert job.ask("allocate(600)") == "CUDA_ERROR_OUT_OF_MEMORY"
    job.ask(f"gpu.driver.call('cuModuleUnload', __import__('ctypes').c_void_p({module}))")
    wait_for(lambda: job.ask("free_mib()") == 1024 - 100)


def test_a_slice_without_the_library_is_seen_for_what_it_holds_and_does(rig):
    lease = rig.lease(vram_mib=1024)
    job = rig.job(lease, library=False)
    job.ask("allocate(3000)")
    report = rig.until(lambda r: reading(r, lease).vram_mib == 3100 and r.outside_mib == 0)
    assert reading(report, lease).gpu_idle_s is None
    job.ask("work()")
    report = rig.until(lambda r: (reading(r, lease).gpu_percent or 0) > 20)
    assert reading(report, lease).gpu_idle_s < 30


def test_a_cpu_profile_and_an_unknown_process_are_outside(rig):
    cpu, innocent, idle = rig.lease(vram_mib=0), rig.lease(vram_mib=0), rig.lease()
    stray, unknown = rig.job(cpu, library=False), rig.job()
    unknown.ask("allocate(900)")
    report = rig.until(lambda r: r.outside_mib == 1100 and reading(r, cpu))
    assert (reading(report, cpu).vram_mib, reading(report, idle).vram_mib) == (100, 0)
    assert reading(report, innocent) is None
    stray.end()
    unknown.end()
    rig.until(lambda r: r.outside_mib == 0)


@pytest.mark.parametrize("card", BLIND, ids=["host pids", "hidden pids", "no sizes"])
def test_where_nvml_cannot_say_whose_memory_it_is_nobody_is_blamed(card):
    with Rig(card) as rig:
        assert rig.reports[0].context_mib == 100
        lease = rig.lease(vram_mib=1024)
        job = rig.job(lease)
        job.ask("allocate(700)")
        rig.until(lambda r: r.used_mib >= 800 and r.outside_mib == 0)
        rig.job().ask("allocate(2000)")
        report = rig.until(lambda r: (r.outside_mib or 0) >= 2000)
        assert report.outside_mib <= 2100
        assert reading(report, lease).vram_mib is None
        assert job.ask("free_mib()") == 1024 - 800


def test_what_each_process_holds_outside_its_row_is_no_stranger():
    with Rig(Card(unlisted_mib=6)) as rig:
        lease, idle = rig.lease(), rig.lease()
        for _ in range(12):
            rig.job(lease)
        report = rig.until(lambda r: reading(r, lease).vram_mib == 12 * 94)
        assert (report.used_mib, reading(report, idle).vram_mib) == (1200, 0)
        assert [rig.sync().outside_mib for _ in range(3)] == [0, 0, 0]


def sample(used_mib, rows):
    sizes = rows and {pid: size and size * MIB for pid, size in rows.items()}
    return Sample(used_mib * MIB, sizes, None)


@pytest.mark.parametrize(
    ("read", "owners", "slice_mib", "outside_mib"),
    [
        (sample(570, {1: 300, 2: 200, 9: 60}), {1: "a", 2: "a", 9: None}, 500, 0),
        (sample(60, {9: 60}), {9: None}, 0, 0),
        (sample(860, {1: 500, 3: 300, 9: 60}), {1: "a", 3: None, 9: None}, 500, 300),
        (sample(360, {3: 300, 9: 60}), {3: "cpu", 9: None}, 0, 300),
        # A process in another namespace, and one that has just ended.
        (sample(1560, {1: 500, 9: 60}), {1: "a", 9: None}, 500, 1000),
        (sample(1560, {1: 500, 3: 1000, 9: 60}), {1: "a", 9: None}, 500, 1000),
        # Managed memory is in the library's count and in the card's total, but in no process's row.
        (sample(560, {1: 100, 9: 60}), {1: "a", 9: None}, 100, 0),
        (sample(1560, {1: 100, 9: 60}), {1: "a", 9: None}, 100, 1000),
        (sample(460, {1: 100, 3: 300, 9: 60}), {1: "a", 3: None, 9: None}, 100, 300),
        # The same, beside many processes that each hold 6 MiB in no row.
        (
            sample(632, dict.fromkeys(MANY, 10) | {9: 60}),
            dict.fromkeys(MANY, "a") | {9: None},
            120,
            0,
        ),
        # Only the slice's own word is left, and the driver may hold a little more than that.
        (sample(700, {1: 300, 2: None}), {1: "a", 2: "a"}, None, 0),
        (sample(700, None), {}, None, 0),
        (sample(1600, None), {}, None, 1000),
    ],
)
def test_every_byte_is_a_slices_the_probes_or_outside(read, owners, slice_mib, outside_mib):
    found = audit(read, owners, {"a": ReportedUse(500 * MIB, 1)}, 9, 100 * MIB)
    assert found.of("a") == (slice_mib and slice_mib * MIB)
    assert found.outside_bytes == outside_mib * MIB


def unseen_after(steps):
    """Each second the slice says what it has counted and its peak, and then NVML is read."""
    account, found = MemoryAccount(), []
    for at, (counted, peak, real) in enumerate(steps):
        account.note(counted, peak, at)
        account.reconcile(real, at + 0.5)
        found.append(account.unseen_bytes)
    return found


def test_memory_that_comes_and_goes_between_readings_is_not_unseen():
    assert set(unseen_after([(100, 900, 900)] * 10)) == {0}
    assert set(unseen_after([(size, size, size + 100) for size in range(0, 1000, 100)])) <= {0}


def test_unseen_memory_is_not_forgotten_while_the_books_change():
    found = unseen_after([(100, 100, 150)] * 4 + [(900, 900, 950)] * 4 + [(900, 900, 900)] * 4)
    assert found[3:8] == [50] * 5
    assert found[-1] == 0


UID = "0f6b2f0e-1c1d-4a5b-9c3e-7d2a11112222"


@pytest.mark.parametrize(
    ("cgroup", "name", "parent", "expected"),
    [
        (f"0::/kubepods/burstable/pod{UID}/abc", "python", 1, "pod"),
        (f"0::/../kubepods-pod{UID.replace('-', '_')}.slice/cri-abc.scope", "python", 1, "pod"),
        ("0::/system.slice/jupyter-student1.service", "python", 1, "unit"),
        ("4:memory:/system.slice/jupyter-student1.service/sub\n0::/", "python", 1, "unit"),
        ("0::/system.slice/jupyter-student1.service2", "python", 1, None),
        (f"0::/system.slice/docker-{'c' * 64}.scope", "python", 1, "container"),
        (f"0::/../{'c' * 64}", "python", 1, "container"),
        ("0::/", "python", 51, "kept"),
        ("0::/", "a) S 50 (b", 1, None),
        ("0::/", "python", 99, None),
    ],
)
def test_a_process_belongs_to_its_pod_cgroup_or_keeper(tmp_path, cgroup, name, parent, expected):
    for pid, its_name, its_parent in (
        (1, "init", 0),
        (50, "k", 1),
        (51, "sh", 50),
        (60, name, parent),
    ):
        (folder := tmp_path / str(pid)).mkdir()
        (folder / "stat").write_text(f"{pid} ({its_name}) S {its_parent}{' 0' * 48}\n")
        (folder / "cgroup").write_text(f"{cgroup if pid == 60 else '0::/'}\n")
    marks = {
        "pod": {"pod_uid": UID},
        "unit": {"cgroup": "/system.slice/jupyter-student1.service"},
        "container": {"cgroup": "c" * 64},
        "kept": {"root_pid": 50},
        "everything": {"root_pid": 1, "cgroup": "/"},
    }
    orders = [SliceOrder(lease_id=n, key="k", vram_mib=1, **mark) for n, mark in marks.items()]
    assert ProcessOwners(orders, tmp_path).lease_of(60) == expected
