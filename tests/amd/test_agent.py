"""A real agent beside a simulated AMD card, on which AMD's own runtime runs."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from fracspawner.rules import overrun
from fracspawner.simulator import AmdCard
from tests.agent.rig import Rig, reading

JOB = Path(__file__).with_name("hip_job.py")
# A process is taken to have no library after 4 s.
IMPATIENT = "from fracspawner.agent import escapes; escapes.CONNECTS_WITHIN_S = 1.5"


@pytest.fixture(scope="module")
def running_rig():
    with Rig(AmdCard(vram_mib=8192), cards_before=[AmdCard()], prelude=IMPATIENT) as rig:
        yield rig


@pytest.fixture
def rig(running_rig):
    yield running_rig
    running_rig.orders.slices.clear()


@contextmanager
def job(rig, lease, size_mib, *, library=True, card=1):
    """Without the library, the agent's card is the machine's second."""
    command = [sys.executable, JOB, str(size_mib), "0" if library else str(card)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=rig.environment(lease if library else None), **pipes) as run:
        assert json.loads(run.stdout.readline())["error"] == 0
        lease.root_pid = run.pid
        yield run.pid


def overruns(report, *leases):
    uses = {x.lease_id: overrun.SliceUse.of(x.vram_mib, reading(report, x)) for x in leases}
    return {key: found.cause for key, found in overrun.find(uses, 4096, 64).items()}


def test_use_and_work_are_read_from_the_kernel_and_the_rest_is_unknown(rig):
    card = rig.reports[0].card
    assert (card.vendor, card.vram_mib, card.compute_units) == ("amd", 8192, 104)
    busy, idle = rig.lease(compute_bp=2500), rig.lease()
    with job(rig, busy, 512) as pid, job(rig, idle, 256):
        rig.card.set_busy(pid, 26)
        report = rig.until(lambda r: reading(r, busy).gpu_percent == 25 and r.outside_mib == 0)
        assert 512 <= reading(report, busy).vram_mib < 530
        assert reading(report, busy).gpu_idle_s < 2
        assert reading(report, idle).gpu_idle_s is None
        rig.card.set_busy(pid, 0)
        report = rig.until(lambda r: reading(r, busy).gpu_idle_s > 1.5)
        assert reading(report, idle).counted_mib == reading(report, idle).vram_mib
        assert not reading(report, busy).without_library
    meters = [each.meter for r in rig.reports for each in r.slices if each.meter]
    assert {(meter.level, meter.recent_level) for meter in meters} == {("unknown", "unknown")}
    for report in rig.reports:
        unknown = report.interference_percent, report.throttled, report.context_mib, report.parks
        assert set(unknown) == {None}


def test_processes_without_the_library_are_overruns_unless_the_cards_are_theirs(rig):
    over, astray = rig.lease(vram_mib=1024), rig.lease()
    both = rig.lease(card_uuids=[card.uuid for card in rig.machine.amd_cards])
    with (
        job(rig, over, 2048, library=False),
        job(rig, astray, 64, library=False, card=0),
        job(rig, both, 64, library=False, card=0),
    ):
        report = rig.until(lambda r: len(overruns(r, over, astray)) == 2)
        assert overruns(report, over, astray) == {
            over.lease_id: overrun.Cause.NO_LIBRARY,
            astray.lease_id: overrun.Cause.OTHER_CARD,
        }
        assert not reading(report, both).without_library and not reading(report, both).connecting


def test_a_card_that_gives_no_occupancy_still_shows_the_work_of_its_only_lease(rig):
    lease = rig.lease()
    root = rig.machine.folder / "root/sys/class"
    with job(rig, lease, 64) as pid:
        (root / f"kfd/kfd/proc/{pid}/stats_{rig.card.gpu_id}/cu_occupancy").unlink()
        report = rig.until(
            lambda r: reading(r, lease).vram_mib and not reading(r, lease).gpu_percent
        )
        assert reading(report, lease).gpu_idle_s is None
        (root / "drm/renderD129/device/gpu_busy_percent").write_text("40\n")
        report = rig.until(lambda r: reading(r, lease).gpu_idle_s is not None)
        assert reading(rig.sync(), lease).gpu_percent is None


def test_a_card_that_leaves_the_kernels_list_is_lost(rig):
    rig.card.lose()
    try:
        assert rig.card.uuid in rig.until(lambda r: r.lost).error
    finally:
        rig.card.lose(False)
    rig.until(lambda r: r.error is None)
