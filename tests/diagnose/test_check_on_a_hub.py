"""`fracspawner check` with the variables of a real server on a real hub."""

from itertools import takewhile

import pytest

from tests.clients.host import run, start
from tests.diagnose.commands import check, facts
from tests.hub.classroom import inside
from tests.support.hub import Hub

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "15GiB", "max_cards": 2}},
    "profiles": {
        "cpu": {"name": "CPU only"},
        "small": {"name": "Small", "vram": "2GiB", "compute": 25, "price": 0.5},
        "demand": {"name": "On demand", "vram": "2GiB", "price": 0.5, "on_demand": True},
        "whole": {"name": "Whole card", "dedicated": True},
    },
    "autostop": {"idle": "30m", "notice": "5m", "max_runtime": "8h", "grace": "3s"},
    "courses": {
        "dl101": {
            "students": ["student1", "student2", "student3", "student4"],
            "quota": [{"amount": 10, "until": "2999-01-01"}],
        }
    },
}


@pytest.fixture(scope="module")
def shells(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), SETTINGS, light=True) as hub:
        profiles = {"student1": "small", "student2": "small", "student3": "whole"}
        profiles["student4"] = "demand"
        for user, profile in profiles.items():
            hub.start(user, profile=profile)
            hub.wait_for_lease(user, "running")
        yield {user: inside(hub, user)["env"] for user in profiles}


def test_a_student_learns_the_terms_and_no_name(shells):
    done = run(shells["student1"], "fracspawner", "check", "--runs", "2")
    assert done.returncode == 0, done.stderr
    text = " ".join(done.stdout.split())
    for words in (
        "A slice of one Tesla T4 (simulated)",
        "Your memory 2 GiB",
        "25% of the card's time",
        "Small, 0.50 credits an hour",
        "2 slices, yours included",
        "4 GiB of 15 GiB of its memory, and 50% of its time",
        "unless you work. A server stops after 30 min with no work and no input. "
        "You are warned 5 min ahead.",
        "A server may run for 8 h at a time.",
        "Your credits run out then.",
        "SIGTERM, and 3 s to exit",
        "in 2 runs",
    ):
        assert words in text
    assert "student2" not in text


def test_a_dedicated_card_is_whole(shells):
    report = check(shells["student3"])
    assert report["title"] == "A whole Tesla T4 (simulated), leased to you alone"
    assert facts(report)["On the card"] == "only you"
    assert facts(report)["Your share"] == "all of the card's time"


@pytest.mark.parametrize(
    ("over", "cost", "cut_short"), [("24h", "12.00", True), ("1h", "0.50", False)]
)
def test_a_long_timing_is_told_its_cost_and_whether_it_can_finish(shells, over, cost, cut_short):
    with start(shells["student1"], "fracspawner", "check", "--over", over) as process:
        lines = list(takewhile(lambda line: not line.startswith("Timing"), process.stdout))
        process.terminate()
    text = " ".join(" ".join(lines).split())
    assert f"costs {cost} credits" in text
    assert ("may be stopped before the last run" in text) == cut_short


def test_a_shell_that_has_lost_the_library_is_warned(shells):
    report = check(shells["student1"] | {"LD_PRELOAD": ""})
    assert report["kind"] == "slice"
    assert any("lost LD_PRELOAD" in note for note in report["notes"])


def test_a_gpu_on_demand_is_not_called_free(shells):
    found = facts(check(shells["student4"]))
    assert found["Profile"] == "On demand, 0.50 credits an hour while the GPU is in use"
    assert "The server stays" in found["The slice goes"]
    assert "0 slices" not in found["On the card"]
