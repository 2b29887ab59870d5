"""Real JAX does the same things in a slice as on a bare card, within the slice's limits."""

import pytest

from fracspawner.simulator import Card
from tests.frameworks.places import PLACES, VRAM_MIB, running


@pytest.fixture(scope="module", params=PLACES)
def place(request, jax):
    card = Card(vram_mib=VRAM_MIB) if request.param == "bare" else Card()
    with running(jax, request.param, card) as place:
        assert place.student.call("cards") == [place.rig.card.name]
        yield place


def test_only_in_a_slice_does_it_leave_room_for_a_second_notebook(place):
    place.student.call("take", mib=16)
    if place.lease:
        assert place.used_mib() < VRAM_MIB / 4
        place.assert_the_agent_sees_its_memory()
    else:
        assert place.used_mib() > VRAM_MIB * 3 / 4


def test_a_compiled_gradient_trains_a_convnet(place):
    assert place.call_on_the_card("train") == ["gpu:0"]


def test_only_the_cap_limits_its_share(place):
    place.assert_share()


def test_it_runs_out_of_memory_and_recovers(place):
    refusal = place.student.call("exhaust", piece_mib=64)
    assert "RESOURCE_EXHAUSTED" in refusal["error"]
    assert VRAM_MIB / 2 < refusal["taken"] < VRAM_MIB
    assert place.used_mib() <= VRAM_MIB
    assert place.call_on_the_card("train") == ["gpu:0"]


def test_timing_its_candidates_costs_little_more_than_running_them(place):
    """Each waits behind a kernel that spins until the host has queued it, or for 100 ms.

    Holding the candidate back would leave that kernel spinning, at the slice's expense.
    """
    before = place.rig.card.record().delivered_s[place.student.pid]
    place.student.call("compile_convolution")
    spent_s = place.rig.card.record().delivered_s[place.student.pid] - before
    # Eight engines run twice each, which is more than a slice can have saved up.
    assert 0 < spent_s - 16 * 0.0217 < 0.3
