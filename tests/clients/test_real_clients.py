"""Clients that others wrote, in a 1 GiB slice. After the context, fourteen 64 MiB pieces fit."""

import importlib.metadata

import pytest

from fracspawner.diagnose.worker import Worker
from fracspawner.simulator import Card
from fracspawner.units import MIB
from tests.clients.host import Host, answer, run
from tests.support import needs

PROGRAMS = "tests.clients.programs"
FITS = 14 * 64 * MIB
MEMORY = [924 * MIB, 1024 * MIB]


def installed(package):
    try:
        importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        needs.missing(f"the package {package}")


@pytest.mark.parametrize("per_thread_stream", ["0", "1"])
def test_cuda_bindings(host, per_thread_stream):
    installed("cuda-bindings")
    made, inside = host.slice(1024, compute_bp=2500)
    inside["CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"] = per_thread_stream
    refused = [FITS, "CUDA_ERROR_OUT_OF_MEMORY"]
    seen = answer(inside, f"{PROGRAMS}.with_bindings")
    assert seen == {"memory": MEMORY, "total": 1024 * MIB, "linear": refused, "async": refused}
    usage = made.usage()
    assert (usage.refusals, usage.peak_bytes) == (2, FITS + 100 * MIB)
    assert usage.last_active_at is not None


@pytest.mark.parametrize("pools", [True, False])
def test_cuda_core(tmp_path, pools):
    installed("cuda-core")
    _, inside = Host(tmp_path, Card(pools=pools)).slice(1024)
    first, second = answer(inside, f"{PROGRAMS}.with_core")
    assert first["taken"] == second["taken"] == FITS
    assert "CUDA_ERROR_OUT_OF_MEMORY" in first["refusal"]


@pytest.mark.parametrize("package", ["numba", "numba-cuda"])
def test_numba(host, package):
    installed(package)
    _, inside = host.slice(1024)
    seen = answer(inside, f"{PROGRAMS}.with_numba", package)
    assert seen == {"memory": MEMORY, "taken": FITS, "code": 2, "copied": [0, 1, 2, 3, 4]}


def test_nvitop_as_a_library(four_cards):
    installed("nvitop")
    card = four_cards.cards[2]
    _, inside = four_cards.slice(1024, card=2)
    with Worker(four_cards.outside | {"CUDA_VISIBLE_DEVICES": card.uuid}) as neighbour:
        neighbour.call("memory.fill", "linear", 1024 * MIB, 4096 * MIB)
        seen = answer(inside, f"{PROGRAMS}.with_nvitop")
    memory = {"total": 1024 * MIB, "used": 356 * MIB, "free": 668 * MIB}
    assert seen == [{"uuid": card.uuid, "own_row": True} | memory]


def test_nvitop_as_a_command(host):
    installed("nvitop")
    _, inside = host.slice(1000)
    done = run(inside, "nvitop", "--once")
    assert done.returncode == 0, done.stderr
    assert "/ 1000MiB" in done.stdout
