"""`fracspawner run` and `fracspawner check` on an AMD card, beside one of NVIDIA's."""

import json
import os
import sys

import pytest

from fracspawner.diagnose.check.report import describe
from fracspawner.diagnose.check.survey import Survey, SurveyedCard
from fracspawner.diagnose.vendors import choose_vendor, visible_amd_cards
from fracspawner.diagnose.worker import Worker
from fracspawner.simulator import AmdCard, Card, create
from tests.clients.host import run
from tests.diagnose.commands import check, facts
from tests.support import rocm

FRACSPAWNER = (sys.executable, "-m", "fracspawner")
STATUS = {
    "profile_name": "Big",
    "now": "2030-01-01T00:00:00Z",
    "price": 1,
    "notice_s": 60,
    "grace_s": 3,
    "compute_percent": 100,
}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    cards = [Card(), AmdCard(vram_mib=8192), AmdCard("AMD Other", 4096)]
    return rocm.machine(tmp_path_factory.mktemp("cards"), cards)


def in_slice(machine, *arguments):
    return run(machine.environment(os.environ), "fracspawner", "run", *arguments)


def test_check_in_a_slice_that_run_made(machine):
    options = ("--vram=2GiB", "--compute=25", f"--card={machine.amd_cards[1].uuid}", "--report")
    done = in_slice(machine, *options, "--", *FRACSPAWNER, "check", "--json", "--runs=2")
    report = json.loads(done.stdout)
    assert report["title"] == "A slice of one AMD Other (simulated)"
    assert report["cards"][0]["usable_mib"] == 2048
    assert facts(report)["Card"].endswith("4 GiB (4,096 MiB)")
    assert facts(report)["Driver"] == "amdgpu, HIP 6.3"
    assert facts(report)["Your share"].startswith("26 of the card's 104 compute units (0-25)")
    assert [run["error"] for run in report["timing"]["runs"]] == [None, None]
    assert "steadiness is unknown" in report["timing"]["summary"]
    for words in ("of 2048 MiB", "GPU time   not measured", "compute units 0-25", "simulated"):
        assert words in done.stderr


def test_a_slice_inside_another_keeps_to_its_units(machine):
    inner = (*FRACSPAWNER, "run", "--vram=1GiB", "--compute=10", "--vendor=amd")
    outer = ("--vram=2GiB", "--vendor=amd", "--compute-units=52-103")
    done = in_slice(machine, *outer, "--", *inner, "--", "printenv", "HSA_CU_MASK")
    assert done.stdout == "0:52-61\n", done.stderr


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--vendor=amd --vram=9GiB", "more than the card's 8192 MiB"),
        ("--vendor=amd --vram=1GiB --card=2", "there is no card '2'. There are 0: AMD Instinct"),
        ("--vendor=amd --vram=1GiB --compute-units=100-104", "must be among 0-103"),
        ("--vendor=amd --vram=1GiB --compute-units=9-3", "rising ranges"),
        ("--vendor=amd --vram=1GiB --compute-units=0-3 --compute=5", "not both"),
        ("--vram=1GiB --compute-units=0-3", "is for AMD cards"),
    ],
)
def test_what_run_cannot_do_is_said(machine, options, said):
    done = in_slice(machine, *options.split(), "--", "true")
    assert (done.returncode, said in done.stderr) == (1, True), done.stderr


def test_the_vendor_and_the_cards_follow_the_variables(machine, monkeypatch):
    for name, value in machine.environment({}).items():
        monkeypatch.setenv(name, value)
    first, second = (card.uuid for card in machine.amd_cards)
    assert (choose_vendor(), choose_vendor(card=second)) == ("nvidia", "amd")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0,1")
    assert choose_vendor() == "amd"
    for setting in (f"{second},0", "1,7,0", ""):
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", setting)
        with Worker(vendor="amd") as worker:
            by_hip = [device["uuid"] for device in worker.call("card.devices")]
        assert [card.uuid for card in visible_amd_cards()] == by_hip
        assert by_hip == {"1,7,0": [second], "": []}.get(setting, [second, first])


def test_check_on_a_whole_card_counts_its_own_processes(tmp_path):
    environment = rocm.machine(tmp_path).environment(os.environ)
    with Worker(environment, "amd") as own:
        own.call("memory.fill", "linear", 2**30, 2**30)
        report = check(environment)
    assert (report["kind"], facts(report)["Seen on it"]) == ("whole_card", "1 process of yours")


def test_check_with_no_runtime_reads_the_kernels_files(tmp_path):
    report = check(create(tmp_path, [AmdCard()]).environment(os.environ), "--runs=1")
    assert facts(report)["Card"].startswith("AMD Instinct MI210")
    assert "no HIP runtime is installed" in report["notes"][0]
    assert "could not be timed" in report["timing"]["summary"]


def test_check_names_a_device_that_it_cannot_measure():
    device = {"name": "Inferentia2", "count": 2, "measured": False, "has_meter": False}
    report = describe(Survey(status=STATUS | {"device": device}, on_hub=True))
    assert report.kind == "unknown"
    assert report.title.endswith("Inferentia2, which this check cannot measure")


def test_several_whole_cards_are_not_taken_for_a_lost_library():
    card = {"slices": 1, "vram_mib": 8192, "leased_mib": 8192, "leased_percent": 100}
    status = STATUS | {"vram_mib": 8192, "card": card, "device": {"name": "MI210", "count": 2}}
    report = describe(Survey([SurveyedCard("MI210", uuid, 8192) for uuid in "ab"], status=status))
    assert report.title == "2 \N{MULTIPLICATION SIGN} MI210, whole and leased to you alone"
    assert not any("LD_PRELOAD" in note for note in report.notes)
