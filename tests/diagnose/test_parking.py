"""The checks of parking that need no framework. test_doctor.py sees the doctor's fail."""

import re

from fracspawner.simulator import Card
from tests.clients.host import Host
from tests.diagnose.commands import accept, examine, with_fault


def test_the_doctor_says_how_long_a_park_and_a_wake_took_and_what_left_the_card(tmp_path):
    host = Host(tmp_path, Card(checkpoint_ms=200, restore_ms=300))
    outcome = examine(host.outside, "parking.driver")["parking.driver"]
    assert outcome["verdict"] == "pass", outcome["detail"]
    park_s, freed_mib, wake_s = map(float, re.findall(r"[\d.]+", outcome["detail"])[:3])
    assert park_s >= 0.2 and wake_s >= 0.3
    assert freed_mib >= 64 + host.cards[0].context_mib
    assert not host.cards[0].record().used_bytes


def test_a_neighbour_is_timed_and_the_calls_that_block_are_listed(host, tmp_path):
    parts = "--part=parking.neighbour", "--part=parking.blocking"
    neighbour, blocking = accept(host.outside, tmp_path / "results", *parts).values()
    # A loaded machine can stall the neighbour, so that verdict is not asserted.
    assert "a neighbour's slowest small kernel took" in neighbour["detail"]
    assert blocking["verdict"] == "pass", blocking["detail"]
    assert "cuEventQuery" in blocking["figures"]["calls_blocked"]


def test_work_that_does_not_wait_for_the_wake_is_named(host, tmp_path):
    environment = with_fault(host.outside, "parked_calls_do_not_wait")
    (outcome,) = accept(environment, tmp_path / "results", "--part=parking.blocking").values()
    assert outcome["verdict"] == "fail"
    assert outcome["detail"] == "cuMemcpyDtoH did not wait for the wake"
