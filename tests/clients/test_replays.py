"""A slice of 1 GiB on a T4 has 924 MiB left once its context is made."""

import json

import pytest

from fracspawner.diagnose.worker import Worker
from fracspawner.simulator import Card
from fracspawner.slice import FRAMEWORK_VARIABLES
from fracspawner.units import MIB
from tests.clients.host import TIMEOUT_S, Host, answer, start

PYTORCH = "tests.clients.replays.pytorch"
SIZING = "tests.clients.replays.sizing"
H100 = Card("NVIDIA H100", 81000, context_mib=520, capability=(9, 0))


def in_mib(seen):
    return {name: value / MIB for name, value in seen.items()}


def untuned(environment):
    return {name: value for name, value in environment.items() if name not in FRAMEWORK_VARIABLES}


@pytest.mark.parametrize("pids", ["translated", "host", "hidden"])
def test_pytorch_can_explain_a_refusal_and_retry(tmp_path, pids):
    _, inside = Host(tmp_path, Card(), Card(pids=pids)).slice(1024, card=1)
    seen = answer(inside, PYTORCH, "caching")
    assert (seen["total"], seen["cached"]) == (1024 * MIB, 920 * MIB)
    assert (seen["free_at_refusal"], seen["retries"]) == (4 * MIB, 1)
    if pids != "host":
        assert seen["own_rows"] == [1020 * MIB]


@pytest.mark.parametrize("compute_bp", [None, 2500])
def test_pytorch_runs_out_of_memory_inside_a_capture(host, compute_bp):
    _, inside = host.slice(1024, compute_bp=compute_bp)
    assert in_mib(answer(inside, PYTORCH, "capture")) == {"taken": 920}


@pytest.mark.parametrize("build", ["old", "new"])
def test_pytorch_with_expandable_segments(host, build):
    _, inside = host.slice(1024)
    assert in_mib(answer(inside, PYTORCH, "expandable", build)) == {
        "free_when_reserved": 924,
        "taken": 920,
        "free_when_unmapped": 4,
        "free_when_released": 924,
    }


@pytest.mark.parametrize("stream", ["legacy", "per-thread"])
def test_pytorch_with_malloc_async(host, stream):
    _, inside = host.slice(1024)
    assert in_mib(answer(inside, PYTORCH, "malloc_async", stream)) == {
        "taken": 896,
        "taken_again": 896,
        "reserved": 896,
        "free_when_cached": 28,
        "free_when_emptied": 924,
    }


def test_a_device_reset_gives_everything_back(host):
    _, inside = host.slice(1024)
    assert answer(inside, PYTORCH, "reset") == {"taken": 14, "taken_again": 14}


@pytest.mark.parametrize("name", ["jax", "tensorflow"])
def test_two_notebooks_fit_because_the_first_does_not_take_it_all(host, name):
    _, inside = host.slice(2048)
    assert answer(inside, SIZING, name)["taken"] == 100 * MIB
    assert answer(untuned(inside), SIZING, name)["taken"] >= 1536 * MIB


def test_jax_takes_its_three_quarters_of_the_slice(host):
    _, inside = host.slice(2048)
    assert in_mib(answer(untuned(inside), SIZING, "jax")) == {"limit": 1536, "taken": 1536}


def test_tensorflow_keeps_most_of_a_small_slice_of_a_large_card(tmp_path):
    _, inside = Host(tmp_path, H100).slice(2048 + 520)
    assert answer(untuned(inside), SIZING, "tensorflow")["limit"] == 248 * MIB
    assert answer(inside, SIZING, "tensorflow")["limit"] == 1920 * MIB


def test_cupy_retries_after_freeing_its_cache(host):
    _, inside = host.slice(1024)
    assert in_mib(answer(inside, SIZING, "cupy")) == {"total": 1024, "taken": 900}


def test_vllm_starts_on_a_busy_card_and_survives_a_neighbour_leaving(host):
    _, inside = host.slice(4000)
    with Worker(host.outside) as neighbour:
        neighbour.call("memory.fill", "linear", 1024 * MIB, 8192 * MIB)
        assert answer(host.outside, SIZING, "vllm", "0.9") == {"started": False}
        with start(inside, SIZING, "vllm", "0.9") as vllm:
            assert vllm.stdout.readline() == "profiling\n"
            neighbour.call("memory.release")
            out, error = vllm.communicate("\n", TIMEOUT_S)
    assert vllm.returncode == 0, error
    assert json.loads(out) == {"started": True, "cache": (3600 - 1024 - 256) * MIB}


def test_vllm_needs_a_lower_fraction_where_the_context_is_over_a_tenth(tmp_path):
    _, inside = Host(tmp_path, H100).slice(4000)
    assert not answer(inside, SIZING, "vllm", "0.9")["started"]
    assert answer(inside, SIZING, "vllm", "0.8")["started"]
