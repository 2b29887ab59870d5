"""Real PyTorch finds a slice of 1 GiB to be just like a card of that size.

On a T4 either has 924 MiB left once the context is made.
"""

import pytest

from fracspawner.simulator import Card
from tests.clients.host import Host
from tests.frameworks.places import PLACES, running

ALLOCATORS = {
    "caching": ("", "native"),
    "expandable": ("expandable_segments:True", "native"),
    "async": ("backend:cudaMallocAsync", "cudaMallocAsync"),
}


@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_it_runs_out_of_memory_and_recovers(pytorch, allocator, where):
    setting, backend = ALLOCATORS[allocator]
    card = Card(vram_mib=1024) if where == "bare" else Card()
    with running(pytorch, where, card, 1024, PYTORCH_CUDA_ALLOC_CONF=setting) as place:
        call = place.student.call
        seen = call("card")
        assert (seen["totals"], seen["allocator"]) == ([1024, 1024], backend)

        refusal = call("exhaust", piece_mib=64)
        assert refusal["taken"] == 896
        assert "out of memory" in refusal["error"].lower()
        assert 996 <= place.used_mib() <= 1024
        if backend == "native":
            assert call("expands") == (allocator == "expandable")
        if place.lease:
            assert place.rig.slice(place.lease).usage().refusals > 0
            place.assert_the_agent_sees_its_memory()

        # The cache is full of small blocks, so a large one fits only once they are given back.
        call("drop")
        assert place.used_mib() >= 996
        assert call("take", mib=800) == "cuda:0"
        call("drop")
        call("empty_cache")
        assert place.used_mib() == 100

        if backend == "native":
            assert call("exhaust_in_a_capture", piece_mib=64)["taken"] == 896
            call("empty_cache")
        assert place.call_on_the_card("train") == {"steps": 3, "devices": ["cuda:0"]}


@pytest.mark.parametrize("pids", ["translated", "host", "hidden"])
def test_its_error_describes_the_slice_on_the_second_of_two_cards(pytorch, tmp_path, pids):
    """It asks NVML for the message, and turns any failure there into an internal assertion."""
    host = Host(tmp_path, Card(), Card(pids=pids))
    with pytorch.start(host.slice(1024, card=1)[1]) as student:
        seen = student.call("card")
        assert (seen["count"], seen["uuid"]) == (1, host.cards[1].uuid)
        error = student.call("exhaust", piece_mib=64)["error"]
    assert "total capacity of 1024.00 MiB of which 28.00 MiB is free" in error
    if pids != "host":
        assert "this process has 996.00 MiB memory in use" in error


def test_running_out_does_not_touch_a_neighbour(pytorch, rig):
    greedy, modest = (rig.lease(1024, compute_bp=5000) for _ in range(2))
    with (
        pytorch.start(rig.environment(greedy)) as first,
        pytorch.start(rig.environment(modest)) as second,
    ):
        assert first.call("exhaust", piece_mib=64)["taken"] == 896
        assert second.call("take", mib=800) == "cuda:0"
        assert second.call("train") == {"steps": 3, "devices": ["cuda:0"]}
        assert rig.slice(modest).usage().refusals == 0
