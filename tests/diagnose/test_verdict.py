import pytest

from fracspawner.diagnose.check import timing
from fracspawner.diagnose.check.survey import CardProcess, SurveyedCard
from fracspawner.diagnose.check.verdict import card_kind

IDLE = {"usable_mib": 14_900, "vram_mib": 15_360, "used_mib": 2, "busy_percent": 0, "processes": []}


@pytest.mark.parametrize(
    ("readings", "kind"),
    [
        ({}, "whole_card"),
        ({"used_mib": 450, "reserve_in_used": True}, "whole_card"),
        ({"used_mib": 104}, "unexplained_load"),
        ({"used_mib": 2000, "vram_mib": 81_559, "usable_mib": 81_000}, "unexplained_load"),
        ({"used_mib": 450, "processes": [CardProcess("desktop", 200, False)]}, "whole_card"),
        ({"layer": "libvgpu.so"}, "slice"),
        ({"used_mib": 900}, "unexplained_load"),
        ({"busy_percent": 60}, "unexplained_load"),
        ({"used_mib": 900, "processes": [CardProcess("unseen", 900, False)]}, "unexplained_load"),
        ({"used_mib": 900, "processes": [CardProcess("you", 880, False)]}, "whole_card"),
        ({"used_mib": 900, "processes": [CardProcess("you", None, False)]}, "whole_card"),
        ({"used_mib": 5000, "processes": [CardProcess("you", 880, False)]}, "unexplained_load"),
        ({"busy_percent": 60, "processes": [CardProcess("you", 100, True)]}, "whole_card"),
        ({"busy_percent": 60, "processes": [CardProcess("you", 100, None)]}, "whole_card"),
        ({"busy_percent": 60, "processes": [CardProcess("you", 100, False)]}, "unexplained_load"),
        ({"used_mib": 900, "processes": [CardProcess("another user", 880, True)]}, "shared_card"),
        ({"usable_mib": 4096}, "slice"),
        ({"usable_mib": 4864, "mig": True}, "mig"),
        ({"vgpu": True, "used_mib": 1200}, "vgpu"),
        ({"vram_mib": None, "used_mib": None, "busy_percent": None, "processes": None}, "unknown"),
    ],
)
def test_the_kind_of_card(readings, kind):
    assert card_kind(SurveyedCard("Tesla T4", "GPU-1", **IDLE | readings)) == kind


def summarise(*results):
    at = "2027-01-04T10:00:00+00:00"
    return timing.summarise(
        [timing.Run(at, None, x) if isinstance(x, str) else timing.Run(at, x) for x in results]
    )


def test_the_spread_is_the_range_over_the_median():
    found = summarise(1.0, 2.0, 2.5)
    assert (found.min_s, found.median_s, found.max_s, found.spread_percent) == (1, 2, 2.5, 75)
    assert "may not be your doing" in found.summary
    assert "steady" in summarise(1.0, 1.02).summary


def test_failed_runs_are_counted_and_never_timed():
    found = summarise(1.0, "the card was lost", 1.0)
    assert found.spread_percent == 0
    assert "1 of the runs failed: the card was lost" in found.summary


@pytest.mark.parametrize("results", [(), (1.0,), ("no room",)])
def test_too_few_runs_give_no_spread(results):
    assert summarise(*results).spread_percent is None
