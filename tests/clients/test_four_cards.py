"""Tutorials set CUDA_VISIBLE_DEVICES, in the shell or from Python, and most set it to 0."""

import subprocess
import sys

import pytest

from fracspawner.diagnose.worker import Unavailable, Worker
from fracspawner.units import MIB
from tests.clients.host import ROOT

SETTINGS = [None, "0", "1", "3", "0,1,2,3", "3,2", "{own}", "{other}", "{other},{own}", "all"]


def start(host, environment, setting, where):
    value = setting and setting.format(own=host.cards[2].uuid, other=host.cards[0].uuid)
    if where == "shell":
        changed = environment | {"CUDA_VISIBLE_DEVICES": value}
        return Worker({name: text for name, text in changed.items() if text is not None})
    worker = Worker(environment)
    worker.call("card.set_variable", "CUDA_VISIBLE_DEVICES", value)
    return worker


def in_use(host):
    return [sum(card.record().used_bytes.values()) // MIB for card in host.cards]


@pytest.mark.parametrize("where", ["shell", "python"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_slice_reaches_its_own_card_alone(four_cards, setting, where):
    _, inside = four_cards.slice(1024, card=2)
    with start(four_cards, inside, setting, where) as worker:
        assert [card["uuid"] for card in worker.call("card.devices")] == [four_cards.cards[2].uuid]
        worker.call("memory.fill", "linear", 64 * MIB, 2048 * MIB)
        assert in_use(four_cards) == [0, 0, 996, 0]
        assert worker.call("card.nvml_uuids") == [four_cards.cards[2].uuid]


@pytest.mark.parametrize("where", ["shell", "python"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_cpu_profile_reaches_none(four_cards, setting, where):
    _, inside = four_cards.slice(0, card=None)
    with start(four_cards, inside, setting, where) as worker:
        with pytest.raises(Unavailable, match="CUDA_ERROR_NO_DEVICE"):
            worker.call("card.open_card")
        assert in_use(four_cards) == [0, 0, 0, 0]


def printed(environment, code):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=environment, cwd=ROOT, text=True).split()


@pytest.mark.parametrize(
    ("change", "number"),
    [("pass", "0"), ("del os.environ[name]", "0"), ("os.environ[name] = '1'", "1")],
)
def test_the_variable_is_a_number_before_and_after_cuda_starts(four_cards, change, number):
    """vLLM and its workers read it with int(), and use that as an index into NVML."""
    code = f"""if True:
        import os, pynvml
        from fracspawner.agent.driver import Driver
        name = "CUDA_VISIBLE_DEVICES"
        print(os.environ[name])
        {change}
        pynvml.nvmlInit()
        print(pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex({number})))
        print(Driver().open().device.uuid, flush=True)
        os.system("echo $" + name)"""
    own = four_cards.cards[2].uuid
    assert printed(four_cards.slice(1024, card=2)[1], code) == ["0", own, own, number]


def test_with_no_slice_the_variable_does_choose_the_card(four_cards):
    with start(four_cards, four_cards.outside, "3", "python") as worker:
        worker.call("card.open_card")
        assert in_use(four_cards) == [0, 0, 0, 100]
