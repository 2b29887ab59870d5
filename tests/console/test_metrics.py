"""The metrics, and the alert rules run on them by Prometheus's own tool."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fracspawner.rules.causes import Cause
from fracspawner.service.leases import lifecycle
from fracspawner.service.reporting import metrics
from fracspawner.service.reporting.wait_histogram import WaitHistogram
from fracspawner.service.runtime import alerts
from tests.support import needs
from tests.support.residents import PROFILES, Residents
from tests.support.world import HOUR, STUDENTS, course

RULES = Path(__file__).parents[2] / "helm-values" / "alerts.yaml"
DEPARTMENT = 'A "quoted"\\ name'
GIVEN = {
    "funds": {"faculty": {"amount": 2.1}},
    "courses": {"dl101": course(budget=2.1, fund="faculty", department=DEPARTMENT)},
}


@pytest.fixture
def world(make_world):
    return make_world(GIVEN)


def scrape(world, waits=None):
    histogram = world.read((waits or WaitHistogram()).read)
    return metrics.render([*world.read(metrics.gather, world.activity), histogram]).decode()


def samples(text):
    return {
        (sample.name.removeprefix("fracspawner_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def promtool(*arguments, given=None):
    command = [needs.program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_firing(folder, text, expected, up=1):
    """After ten minutes of this scrape."""
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    series = [{"series": name, "values": f"{float(value):f}+0x10"} for name, _, value in lines]
    series.append({"series": 'up{job="fracspawner"}', "values": f"{up}+0x10"})
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "10m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (folder / "case.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", folder / "case.yaml")


def test_metrics_tell_what_runs_and_name_nobody(world):
    world.start("student1")
    world.wait(HOUR)
    world.report(world.cards()[0].id, used_mib=700, busy_percent=40)
    text = scrape(world)
    promtool("check", "metrics", given=text)
    found = samples(text)
    card = (world.cards()[0].id, "t4")
    assert found["leases", "t4", "running"] == 1
    assert found["card_vram_leased_bytes", *card] == 2 * 2**30
    assert found["card_busy_ratio", *card] == 0.4
    assert found["course_spent_credits", "dl101", DEPARTMENT] == 0.12
    assert found["fund_spent_credits", "faculty"] == 0.12
    assert "student1" not in text


def test_an_on_demand_server_counts_as_a_slice_only_while_it_is_attached(make_world):
    world = make_world({"profiles": PROFILES})
    agents = Residents(world)
    first, _ = agents.attach("student1", "large"), agents.attach("student2", "large")
    agents.says(world.start("student3", "large"), wants=True)
    agents.wait(40)
    agents.says(world.start("student4", "large"), wants=True)
    agents.says(first)
    found, card = samples(scrape(world)), (world.cards()[0].id, "t4")
    states = ("attached", "waiting", "detached")
    assert [found["on_demand_servers", "t4", state] for state in states] == [2, 1, 1]
    assert (found["card_on_demand_servers", *card], found["card_slices", *card]) == (4, 2)
    assert (found["leases", "t4", "running"], found["leases_ended_last_hour", "user"]) == (2, 0)
    assert (found["attaches_last_hour", "t4"], found["attach_wait_p95_seconds", "t4"]) == (4, 40)


def waits_in(text, outcome, pool="t4"):
    """The buckets that add something, and the sum."""
    found, below, buckets = samples(text), 0, {}
    for key, total in found.items():
        if key[0] == "wait_seconds_bucket" and key[2:] == (outcome, pool) and total > below:
            buckets[key[1]], below = total - below, total
    return buckets, found["wait_seconds_sum", outcome, pool]


def test_each_wait_is_counted_once_when_it_is_over_and_a_restart_changes_nothing(make_world):
    world, kept = make_world(), WaitHistogram()
    first = world.start("student1", "whole")
    world.start("student4", "cpu")
    for user in ("student2", "student3"):
        world.refusal(user, "whole", wait=True)
    world.wait(45)
    assert waits_in(scrape(world, kept), "started") == ({"1.0": 1}, 0)
    world.on_lease(world.place("student3").lease_id, lifecycle.end, Cause.ASKED)
    assert waits_in(scrape(world, kept), "left") == ({"60.0": 1}, 45)
    world.wait(55)
    world.polls("student2")
    world.release(first)
    world.wait(30)  # Taking the turn and starting the server are no part of the wait.
    world.start("student2", "whole")
    for histogram in (kept, kept, WaitHistogram()):
        assert waits_in(scrape(world, histogram), "started") == ({"1.0": 1, "120.0": 1}, 100)
        assert waits_in(scrape(world, histogram), "left") == ({"60.0": 1}, 45)


def test_waits_for_an_attach_and_for_a_card_to_come_are_counted(make_world):
    pools = {"t4": {"model": "Tesla T4", "vram": "16896MiB", "max_cards": 1}}
    world = make_world({"profiles": PROFILES, "pools": pools, "fleet": "kubernetes"})
    lease = world.admit("student5", "small")
    world.wait(200)
    world.bring_cards()
    world.wait(20)
    world.on_server(lease, lifecycle.mark_ready)
    world.release(lease)
    assert waits_in(scrape(world), "started") == ({"300.0": 1}, 200)
    agents = Residents(world)
    first, _ = agents.attach("student1", "large"), agents.attach("student2", "large")
    third = world.start("student3", "large")
    agents.says(third, wants=True)
    agents.wait(40)
    agents.says(first)
    agents.says(third, wants=True)
    assert waits_in(scrape(world), "started") == ({"1.0": 2, "60.0": 1, "300.0": 1}, 240)


def test_no_rule_fires_in_health_and_each_fires_in_its_trouble(world, tmp_path):
    world.report(world.cards()[0].id, used_mib=0)
    assert_firing(tmp_path, scrape(world), [])

    for user in STUDENTS[:5]:
        world.release(world.admit(user), "It would not start.")
    world.start("student1", "whole")
    world.refusal("student2", wait=True)
    world.wait(HOUR - 60)
    kinds = "lab_shortfall card_lost overrun stop_overdue server_silent receiver_failing"
    for kind in kinds.split():
        world.write(alerts.raise_alert, kind, "x", "Something is wrong.")
    rules = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    outages = {"FracspawnerDown", "FracspawnerDatabaseDown"}
    assert_firing(tmp_path, scrape(world), rules - outages)
    assert_firing(tmp_path, metrics.render(None).decode(), ["FracspawnerDatabaseDown"])
    assert_firing(tmp_path, "", ["FracspawnerDown"], up=0)
