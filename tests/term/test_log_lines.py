"""Each stop and refusal is one line of the log."""

import json
import logging

import pytest

from fracspawner.rules.log_lines import log_line
from fracspawner.service.runtime import outcomes
from tests.support.residents import PROFILES, Residents
from tests.support.world import DAY, HOUR, course


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, outcomes.log.name)
    return lambda: [each.getMessage() for each in caplog.records if each.name == outcomes.log.name]


@pytest.mark.parametrize(
    "name", ["a\nstopped user=b", 'a" reason="idle', "a b", "\x1b[2J\u2028\u202e", "李雷 %s", "\\"]
)
def test_a_name_stays_in_its_field_and_can_be_read_back(name):
    line = log_line("stopped", user=name, server="", course=None)
    assert line.isprintable()
    assert json.loads(line.removeprefix("stopped user=")) == name


def test_a_stop_that_a_refused_write_rolled_back_is_logged_once(make_world, logged):
    world = make_world()
    world.start("student2", "whole")
    world.refusal("student1", wait=True)
    world.now += 2 * DAY
    assert world.refusal("student3", "no-such").reason == "unknown_profile"
    assert logged() == []
    world.tick()
    world.tick()
    [line] = logged()
    assert line.startswith("wait_ended reason=expired user=student1 course=dl101 profile=small")


def test_a_stop_has_its_final_reason_however_often_it_is_reported(make_world, logged):
    world = make_world({"autostop": {"idle": "10m"}})
    idle, failed = world.start("student1"), world.admit("student2")
    world.release(failed, "No such\nimage.")
    world.tick()
    world.wait(HOUR)
    for lease in (idle, idle, failed):
        world.release(lease)
    world.reconcile_with()
    world.offer("stranger")
    first, second = logged()
    assert first.startswith("stopped reason=start_failed cause=start_failed user=student2")
    assert first.endswith('No such\\nimage."')
    assert second.startswith(
        f"stopped reason=idle cause=idle user=student1 course=dl101 profile=small lease={idle} "
        'message="Your server was stopped because it was idle.'
    )


def test_a_refused_attach_is_one_line_though_its_agent_repeats_it(make_world, logged):
    quota = [{"amount": 1, "until": "2026-01-01"}]
    world = make_world({"profiles": PROFILES, "courses": {"dl101": course(quota=quota)}})
    agents = Residents(world, None)
    home = agents.attach("student1")
    agents.wait(1010)
    for wants in (True, True, True, False, True):
        agents.says(home, wants=wants)
        world.status(home)
    assert [line.partition(" user=")[0] for line in logged()] == [
        "released reason=credits",
        *["refused reason=no_credits request=attach"] * 2,
    ]
