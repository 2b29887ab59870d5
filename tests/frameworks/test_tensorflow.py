"""Real TensorFlow does the same things in a slice as on a bare card, within the slice's limits."""

import pytest

from fracspawner.simulator import Card
from tests.frameworks.places import PLACES, VRAM_MIB, running

TRAINED = {"epochs": 2, "devices": ["GPU:0"]}


@pytest.fixture(scope="module", params=PLACES)
def place(request, tensorflow):
    card = Card(vram_mib=VRAM_MIB) if request.param == "bare" else Card()
    with running(tensorflow, request.param, card) as place:
        assert place.student.call("cards") == [place.rig.card.name]
        yield place


def test_only_in_a_slice_does_it_leave_room_for_a_second_notebook(place):
    place.student.call("take", mib=16)
    if place.lease:
        assert place.used_mib() < VRAM_MIB / 4
        place.assert_the_agent_sees_its_memory()
    else:
        assert place.used_mib() > VRAM_MIB * 3 / 4


@pytest.mark.parametrize("compiler", ["xla", "none"])
def test_keras_fits_a_convnet(place, compiler):
    assert place.call_on_the_card("train", xla=compiler == "xla") == TRAINED


def test_only_the_cap_limits_its_share(place):
    place.assert_share()


def test_it_runs_out_of_memory_and_recovers(place):
    refusal = place.student.call("exhaust", piece_mib=64)
    assert "OOM" in refusal["error"] or "failed to allocate" in refusal["error"]
    assert refusal["taken"] > VRAM_MIB / 2
    assert place.used_mib() <= VRAM_MIB
    assert place.call_on_the_card("train") == TRAINED


def test_it_can_use_most_of_a_small_slice_of_a_large_card(tensorflow):
    """Left to itself it sets 1,800 MiB aside on such a card."""
    h100 = Card("NVIDIA H100", 81000, context_mib=520, capability=(9, 0))
    with running(tensorflow, "slice", h100, 2048 + 520) as place:
        assert 1792 <= place.student.call("exhaust", piece_mib=64)["taken"] <= 2048
