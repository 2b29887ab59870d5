"""Real PyTorch does the same things in a slice as on a bare card, at the slice's share."""

import pytest

from tests.frameworks.places import PLACES, running

TRAINED = {"steps": 3, "devices": ["cuda:0"]}


@pytest.fixture(scope="module", params=PLACES)
def place(request, pytorch, tmp_path_factory):
    # With an empty cache, torch.compile has to build its kernels and load them.
    cache = str(tmp_path_factory.mktemp("compiled"))
    with running(pytorch, request.param, TORCHINDUCTOR_CACHE_DIR=cache) as place:
        yield place


@pytest.mark.parametrize("model", ["mlp", "resnet", "transformer", "lstm"])
@pytest.mark.parametrize("precision", ["full", "mixed"])
def test_a_model_trains(place, model, precision):
    assert place.call_on_the_card("train", model=model, mixed=precision == "mixed") == TRAINED


def test_numbers_survive_the_way_to_the_card_and_back(place):
    assert place.call_on_the_card("round_trip", numbers=[3, 1, 4]) == [3, 1, 4]


def test_forked_workers_feed_it_and_take_no_memory_on_the_card(place):
    seen = place.call_on_the_card("train_from_forked_workers", workers=2)
    assert (seen["steps"], seen["devices"], seen["pinned"]) == (8, ["cuda:0"], [True])
    assert len(set(seen["pids"]) - {place.student.pid}) == 4
    assert set(place.rig.card.record().delivered_s).isdisjoint(seen["pids"])
    assert set(place.rig.card.record().used_bytes).isdisjoint(seen["pids"])


def test_a_compiled_model_trains(place):
    assert place.call_on_the_card("train_compiled", steps=3) == TRAINED | {"graphs": 1}


def test_one_stream_waits_for_another(place):
    assert place.call_on_the_card("wait_across_streams", sleep_ms=50) >= 49.9


@pytest.mark.parametrize("work", ["training", "graph", "streams"])
def test_only_the_cap_limits_its_share(place, work):
    place.student.call("prepare", work=work)
    place.assert_share()


def test_the_profiler_runs(place):
    assert "aten::addmm" in place.call_on_the_card("profile")
