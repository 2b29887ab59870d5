"""The files in helm-values/, against the chart's schema and our own."""

import json
import os
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from fracspawner.backends.kubernetes import HOLDER_COMPONENT
from fracspawner.cli import main
from fracspawner.settings import helm, load, read_yaml, schema

FOLDER = Path(__file__).parents[2] / "helm-values"
FILES = ["base", "gpu-operator", "k3s", "aks", "eks", "gke", "postgresql", "example"]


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
def test_each_file_is_valid_alone_and_over_the_base(ours, name, tmp_path):
    ours.validate(read(name))
    assert "# Tested: " in (FOLDER / f"{name}.yaml").read_text()
    assert main(["validate", str(FOLDER / f"{name}.yaml")]) == 0
    mine = tmp_path / "mine.yaml"
    mine.write_text("hub: {image: {name: registry.local/hub}}")
    files = [str(FOLDER / f"{each}.yaml") for each in ("base", name, "example")]
    assert main(["validate", "--strict", *files, str(mine)]) == 0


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
