"""A slice of 1 GiB on a T4 has 924 MiB left once its context is made."""

import json

from fracspawner.diagnose.worker import Worker
from fracspawner.simulator import Card
from fracspawner.units import MIB
from tests.clients.host import TIMEOUT_S, Host, answer, start

SIZING = "tests.clients.replays.sizing"
H100 = Card("NVIDIA H100", 81000, context_mib=520, capability=(9, 0))


def in_mib(seen):
    return {name: value / MIB for name, value in seen.items()}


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
