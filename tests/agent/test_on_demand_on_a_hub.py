"""On-demand servers with the real hub, service, agents and library."""

import time

import pytest

from tests.agent import parking_proof
from tests.agent.kernels import KernelHub
from tests.support.hub import wait_for

USERS = ["student1", "student2", "student3"]
SETTINGS = {
    "pools": {"t4": {"vram": "2GiB", "max_cards": 2}},
    "profiles": {"small": {"vram": "1GiB", "price": 3.6, "on_demand": True}},
    "autostop": {"grace": "1s"},
    "courses": {
        "dl101": {"students": USERS, "quota": [{"amount": 10, "until": "2999-01-01"}]},
        "spent": {"students": ["broke"], "quota": [{"amount": 0, "until": "2999-01-01"}]},
    },
}


@pytest.fixture
def hub(tmp_path):
    """Two cards, with one place each."""
    with KernelHub(tmp_path, SETTINGS) as hub:
        yield hub
        assert "Traceback" not in hub.log(), hub.log()


def card_of(hub, kernel):
    return next(card for card in hub.machine.cards if card.record().used_bytes[kernel.process.pid])


def paid_leases(hub, user):
    return [lease for lease in hub.account(user)["leases"] if lease["home"]]


def test_attach_move_wait_refusal_and_release(hub):
    agents_settled_at = time.monotonic() + 4  # A new agent moves no server.
    for user in (*USERS, "broke"):
        hub.start(user, profile="small")
    homes = {user: hub.lease(user)["card"] for user in USERS}
    [alone] = [user for user in USERS if list(homes.values()).count(homes[user]) == 1]
    first, second = (user for user in USERS if user != alone)
    kernels = {user: hub.new_kernel(user) for user in homes}

    broke = hub.new_kernel("broke")
    assert broke.run("use()") == "CUDA_ERROR_DEVICE_UNAVAILABLE"
    assert "No GPU was attached" in broke.stderr() and paid_leases(hub, "broke") == []

    assert kernels[first].run("use()") is True
    assert [lease["state"] for lease in paid_leases(hub, first)] == ["running"]
    wait_for(lambda: time.monotonic() > agents_settled_at)
    assert kernels[second].run("use()") is True
    assert card_of(hub, kernels[second]) is not card_of(hub, kernels[first])
    companion = hub.new_kernel(second)
    assert companion.run("use()") is True
    assert card_of(hub, companion) is card_of(hub, kernels[second])

    kernels[alone].begin("use()")
    wait_for(lambda: "number 1 in the line" in kernels[alone].stderr())
    companion.end()
    assert kernels[alone].is_busy()
    kernels[second].run("close()")
    assert kernels[alone].answer() is True
    assert [lease["state"] for lease in paid_leases(hub, second)] == ["ended"]
    assert kernels[first].run("use()") is True
    assert len(paid_leases(hub, first)) == 1
    for kernel in (broke, *kernels.values()):
        kernel.end()


def test_ten_kernels_share_four_places_through_parks_wakes_and_kills(tmp_path):
    parking_proof.prove(tmp_path, wakes=20, seed=1, kills={"kernel": 3, "agent": 1, "service": 1})
