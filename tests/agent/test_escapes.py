"""The agent names the processes of a slice that run without the library, and no others."""

import pytest

from fracspawner.agent.owners import ProcessOwners
from fracspawner.messages.agent import ProcessReading
from fracspawner.rules import overrun
from fracspawner.simulator import Card
from tests.agent.rig import Rig, reading, wait_for


def overruns(report, *leases):
    uses = {e.lease_id: overrun.SliceUse.of(e.vram_mib, reading(report, e)) for e in leases}
    found = overrun.find(uses, report.card.vram_mib - report.used_mib, margin_mib=128)
    return [found[each.lease_id].cause if each.lease_id in found else None for each in leases]


@pytest.mark.parametrize("tcp", [False, True], ids=["one machine", "a holder"])
def test_loaded_code_is_no_overrun_and_a_process_without_the_library_is(tcp):
    with Rig(tcp=tcp) as rig:
        honest, escaped = rig.lease(vram_mib=2048), rig.lease(vram_mib=1024)
        job = rig.job(honest)
        job.ask("allocate(1800), load_library(400)")
        stray = rig.job(escaped, library=False)
        stray.ask("rename('train\\n<b>'), allocate(3000)")
        rig.job(escaped)
        report = rig.until(
            lambda r: (
                reading(r, escaped).counted_mib == 100
                and [p.vram_mib for p in reading(r, escaped).without_library] == [3100]
            )
        )
        (named,) = reading(report, escaped).without_library
        assert named == ProcessReading(pid=stray.pid, name="train?<b>", vram_mib=3100)
        found = reading(report, honest)
        assert (found.vram_mib, found.counted_mib, found.without_library) == (2300, 1900, [])
        assert overruns(report, honest, escaped) == [None, overrun.Cause.NO_LIBRARY]
        wait_for(lambda: job.ask("free_mib()") == 0)
        assert job.ask("allocate(2)") == "CUDA_ERROR_OUT_OF_MEMORY"

        # A new agent sees the honest process before it hears from it.
        rig.stop_agent()
        rig.start_agent()
        rig.until(lambda r: reading(r, honest).counted_mib == 1900)
        assert not any(overruns(r, honest)[0] for r in rig.reports if reading(r, honest))


def test_a_slices_process_is_found_on_a_card_that_has_no_agent():
    with Rig(cards_before=[Card(), Card()]) as rig:
        rig.machine.cards[1].lose()
        escaped, honest = rig.lease(), rig.lease()
        rig.job(honest)
        rig.job()
        stray = rig.job(escaped, library=False)
        assert stray.pid in rig.machine.cards[0].record().used_bytes
        report = rig.until(lambda r: reading(r, escaped).without_library)
        (named,) = reading(report, escaped).without_library
        assert (named.pid, named.vram_mib, named.on_other_card) == (stray.pid, 100, True)
        assert (report.error, report.outside_mib, reading(report, escaped).vram_mib) == (None, 0, 0)
        assert overruns(report, escaped, honest) == [overrun.Cause.OTHER_CARD, None]
        stray.end()
        rig.until(lambda r: overruns(r, escaped) == [None])


def test_a_process_in_a_container_is_known_by_the_pid_that_its_user_sees(tmp_path):
    (tmp_path / "4321").mkdir()
    (tmp_path / "4321/status").write_text("Name:\tNSpid:\t9\nNSpid:\t4321\t57\nNSpgid:\t4321\t1\n")
    assert [ProcessOwners((), tmp_path).own_pid(pid) for pid in (4321, 8)] == [57, 8]
