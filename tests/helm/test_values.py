"""The files in helm-values/, against the chart's schema and our own."""

import json
import os
import re
from datetime import datetime
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from fracspawner.backends.kubernetes import HOLDER_COMPONENT
from fracspawner.cli import main
from fracspawner.settings import helm, load, read_yaml, schema
from tests.support.world import World

FOLDER = Path(__file__).parents[2] / "helm-values"
EXAMPLES = {"gpu-operator": "example"} | {
    overlay: f"example-{overlay}" for overlay in ("k3s", "aks", "eks", "gke", "dra")
}
PAIRS = [
    *EXAMPLES.items(),
    *(("dra", "example-amd"), ("eks", "example-npu"), ("gpu-operator", "example-pools")),
]
FILES = ["base", "postgresql", *EXAMPLES, *(example for _, example in PAIRS)]


def read(name):
    return read_yaml(FOLDER / f"{name}.yaml")


def without_required(part):
    """The chart's `required` keys are met by its defaults, which our files are merged over."""
    if isinstance(part, dict):
        kept = {k: v for k, v in part.items() if not (k == "required" and isinstance(v, list))}
        return {key: without_required(value) for key, value in kept.items()}
    return [without_required(item) for item in part] if isinstance(part, list) else part


@pytest.fixture(scope="module")
def chart():
    path = os.environ.get("FRACSPAWNER_CHART_SCHEMA")
    if not path:
        # Skipped in CI too: no package has this file, so a machine cannot be expected to.
        pytest.skip("needs the chart's values.schema.yaml, named by FRACSPAWNER_CHART_SCHEMA")
    return Draft7Validator(without_required(yaml.safe_load(Path(path).read_text())))


@pytest.fixture(scope="module")
def ours():
    return Draft7Validator(json.loads((FOLDER / "values.schema.json").read_text()))


@pytest.mark.parametrize("name", FILES)
def test_the_chart_takes_each_file(chart, name):
    chart.validate(read(name))
    chart.validate(helm.merge(read("base"), read(name)))


def test_the_chart_would_notice_a_mistake(chart):
    assert not chart.is_valid({"singleuser": {"networkPolicy": {"egres": []}}})


@pytest.mark.parametrize("name", FILES)
def test_each_file_is_valid_alone(ours, name):
    ours.validate(read(name))
    assert "# Tested: " in (FOLDER / f"{name}.yaml").read_text()
    assert main(["validate", str(FOLDER / f"{name}.yaml")]) == 0


def files_of(tmp_path, *overlays, example):
    """As the guide says: the base, overlays, and a copy of an example that is filled in."""
    text = (FOLDER / f"{example}.yaml").read_text()
    mine = tmp_path / "my-values.yaml"
    mine.write_text(text.replace("CHANGE_ME_", "my-").replace(".example.org", ".local"))
    return [*(str(FOLDER / f"{name}.yaml") for name in ("base", *overlays)), str(mine)]


@pytest.mark.parametrize("more", [[], ["postgresql"]])
@pytest.mark.parametrize(("overlay", "example"), PAIRS)
def test_each_example_is_complete_once_filled_in(overlay, example, more, tmp_path, capsys):
    *ours, mine = files_of(tmp_path, overlay, *more, example=example)
    assert main(["validate", "--strict", *ours, mine]) == 0
    assert main(["validate", "--strict", *ours, str(FOLDER / f"{example}.yaml")]) == 1
    assert "client_secret: still has the example's CHANGE_ME" in capsys.readouterr().err


@pytest.mark.parametrize(("overlay", "example"), PAIRS)
def test_an_examples_student_can_start_each_profile_today(overlay, example, tmp_path):
    values = helm.read_values(files_of(tmp_path, overlay, example=example))
    given = helm.at(values, helm.OURS) | {"fleet": "kubernetes"}
    world = World(tmp_path, given, now=datetime.now().strftime("%Y-%m-%dT%H:%M"))
    for profile in given["profiles"]:
        world.release(world.admit("my-student", profile))
    world.close()


def test_the_devices_that_the_npu_example_has_in_comments_are_valid_too(tmp_path):
    *ours, mine = files_of(tmp_path, "eks", example="example-npu")
    Path(mine).write_text(re.sub(r"(?m)^      # ", "      ", Path(mine).read_text()))
    assert len(helm.at(helm.read_values([mine]), f"{helm.OURS}.pools")) == 5
    assert main(["validate", "--strict", *ours, mine]) == 0


def test_a_pool_with_holders_is_refused_on_gke(tmp_path, capsys):
    assert main(["validate", "--strict", *files_of(tmp_path, "gke", example="example")]) == 1
    assert "pools.t4: holders cannot work, since GKE" in capsys.readouterr().err


def test_the_committed_schema_is_current(ours):
    remedy = "run: fracspawner validate --schema values > helm-values/values.schema.json"
    assert ours.schema == schema.values_schema(), remedy
    Draft7Validator.check_schema(ours.schema)


@pytest.mark.parametrize(
    ("settings", "valid"),
    [
        ({"profiles": {"cpu": None, "own": {"vram": {"min": "1GiB", "max": "8GiB"}}}}, True),
        ({"autostop": {"idle": "never"}}, True),
        ({"pools": {"t4": {"kubernetes": {"node_selector": {"gpu": True}}}}}, True),
        ({"pools": {"t4": {"max_card": 2}}}, False),
        ({"pools": {"t4": {"vram": 15}}}, False),
        ({"kubernetes": {"card_access": "magic"}}, False),
    ],
)
def test_an_editor_agrees_with_the_hub(ours, settings, valid, tmp_path):
    values = {"custom": {"fracspawner": settings}}
    (tmp_path / "values.yaml").write_text(json.dumps(values))
    assert ours.is_valid(values) == valid
    if valid:
        load(settings)
    else:
        assert main(["validate", str(tmp_path / "values.yaml")]) == 1


def test_users_may_reach_the_service_and_the_holders_and_nothing_more():
    defaults = load()
    opened = {
        (rule["ports"][0]["port"], *rule["to"][0]["podSelector"]["matchLabels"].values())
        for rule in read("base")["singleuser"]["networkPolicy"]["egress"]
    }
    assert opened == {
        (defaults.service.port, "hub"),
        (defaults.kubernetes.agent_port, HOLDER_COMPONENT),
    }
