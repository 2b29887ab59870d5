"""A GPU on demand in real JupyterLab servers, on two cards that each have room for one slice."""

import signal

import psutil
import pytest

from tests.support.hub import Hub, ok, wait_for
from tests.support.kernel import KernelError

GIB = 2**30
SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 2}},
    "profiles": {
        "most": {"vram": "10GiB", "on_demand": True, "price": 3.6},
        "more": {"vram": "12GiB", "on_demand": True, "price": 7.2},
        "dear": {"vram": "1GiB", "on_demand": True, "price": 36_000},
        "filler": {"vram": "10GiB"},
    },
    "parking": {"enabled": True, "after": "1h"},
    "courses": {"dl101": {"everyone": True, "quota": [{"amount": 10, "until": "2999-01-01"}]}},
}
OPEN = "from fracspawner.gpu.cuda import Driver; gpu = Driver().open(); print(gpu.device.uuid)"
FILL = "buffer = gpu.allocate(4096); gpu.write(buffer, b'weights!' * 512)"
READ = "print(gpu.read(buffer, 4096) == b'weights!' * 512)"
KEEP_BUSY = """
import threading, time
def work():
    own = Driver().open()  # A new thread has no current context.
    while not done.wait(0.2):
        own.launch(1000)
done = threading.Event()
(worker := threading.Thread(target=work, daemon=True)).start()
"""


@pytest.fixture(scope="module")
def running_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("demand"), SETTINGS) as hub:
        yield hub


@pytest.fixture
def hub(running_hub):
    yield running_hub
    print(running_hub.log()[-6000:], running_hub.cards())
    running_hub.stop_all()
    for card in running_hub.cards():
        ok(running_hub.service("DELETE", f"cards/{card['id']}/cordon"))


def home_of(hub, user):
    return next(lease for lease in hub.account(user)["leases"] if lease["on_demand"])


def view(hub, user):
    return ok(hub.service("GET", f"leases/{home_of(hub, user)['id']}"))["on_demand"]


def wait_until(hub, user, state):
    wait_for(lambda: view(hub, user)["state"] == state, f"{user} to be {state}", 60)


def test_two_students_take_turns_in_one_place_and_lose_nothing(hub):
    closed = hub.cards()[0]["id"]
    ok(hub.service("POST", f"cards/{closed}/cordon"))
    for user in ("ada", "bo"):
        hub.start(user, profile="most")
    with hub.kernel("ada") as ada, hub.kernel("bo") as bo:
        assert view(hub, "ada")["state"] == view(hub, "bo")["state"] == "detached"
        card = ada.run(OPEN)
        ada.run(FILL)
        ada.run(KEEP_BUSY)

        # The cell says that it waits, an interrupt ends that, and it can be run again.
        waiting = bo.send(OPEN)
        assert "number 1 in the line" in bo.first_output(waiting)
        [kernel] = ok(hub.request("GET", "user/bo/api/kernels", "bo"))
        ok(hub.request("POST", f"user/bo/api/kernels/{kernel['id']}/interrupt", "bo"))
        with pytest.raises(KernelError):
            bo.result(waiting)
        wait_until(hub, "bo", "detached")

        # The wait needs nothing of the Jupyter server and its extension.
        server = psutil.Process(int(bo.run("import os; print(os.getppid())")))
        waiting = bo.send(OPEN)
        wait_until(hub, "bo", "waiting")
        server.send_signal(signal.SIGSTOP)
        try:
            ada.run("assert worker.is_alive(); done.set()")
            wait_until(hub, "bo", "attached")
        finally:
            server.send_signal(signal.SIGCONT)
        assert bo.result(waiting) == card
        assert view(hub, "ada")["state"] == "parked"

        bo.run(FILL)
        ok(hub.request("POST", "user/bo/api/fracspawner/release", "bo"))
        wait_until(hub, "bo", "parked")
        assert ada.run(READ) == "True"
        ok(hub.request("PUT", "user/ada/api/fracspawner/slice", "ada", json={"profile": "more"}))
        wait_for(lambda: ada.run("print(gpu.memory()[1])") == str(12 * GIB), "the new size")
        assert bo.run(READ) == "True"
    assert view(hub, "ada")["saved"] > 0


def test_a_server_moves_to_the_card_with_room_and_one_with_no_credits_is_told_why(hub):
    hub.start("cy", profile="most")
    first = home_of(hub, "cy")["card"]
    hub.start("di", profile="dear")
    # Its card is the only one left open, so the slice that fills a card goes there.
    other = home_of(hub, "di")["card"]
    ok(hub.service("POST", f"cards/{other}/cordon"))
    hub.start("other", profile="filler")
    ok(hub.service("DELETE", f"cards/{other}/cordon"))
    with hub.kernel("cy") as first_kernel, hub.kernel("cy") as second, hub.kernel("di") as poor:
        uuids = {card["id"]: card["uuid"] for card in hub.cards()}
        assert first != other and first_kernel.run(OPEN) == second.run(OPEN) == uuids[other]
        assert home_of(hub, "cy")["card"] == other

        refused = poor.send(OPEN)
        with pytest.raises(KernelError, match="CUDA_ERROR"):
            poor.result(refused)
        assert "credits left" in view(hub, "di")["message"]
        assert poor.run("print(6 * 7)") == "42"
