"""Runs `fracspawner doctor` and `fracspawner check` on simulated cards, as their users do."""

import json
from pathlib import Path

from fracspawner.diagnose.doctor import CHECKS
from tests.clients.host import run

HERE = Path(__file__).parent
ACCEPTANCE = "fracspawner.diagnose.acceptance"
# A loaded machine can fail these, by leaving their processes without a CPU.
ON_THE_CLOCK = {
    *(each.name for each in CHECKS if each.group == "share"),
    *("driver.events", "driver.turns", "driver.wait", "driver.switches"),
    *("measures.tiny-kernels", "measures.calls", "measures.switching", "parking.neighbour"),
}


def examine(environment, *arguments):
    """The doctor's outcomes, by name."""
    done = run(environment, "fracspawner", "doctor", "--json", *arguments)
    assert done.stdout, done.stderr
    outcomes = {each["name"]: each for each in json.loads(done.stdout)["checks"]}
    assert done.returncode == any(each["verdict"] == "fail" for each in outcomes.values())
    return outcomes


def accept(environment, results, *arguments):
    """What `make test-gpu` reports after a rehearsal, by the name of the check."""
    options = "--short", "--json", f"--results={results}"
    done = run(environment, ACCEPTANCE, *options, *arguments)
    assert done.stdout, done.stderr
    return {each["name"]: each for each in json.loads(done.stdout)["checks"]}


def check(environment, *arguments):
    done = run(environment, "fracspawner", "check", "--json", *(arguments or ("--runs", "0")))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def facts(report):
    return {fact["label"]: fact["value"] for fact in report["facts"]}


def with_fault(environment, fault):
    """`fault` names a function in faults/sitecustomize.py, or is None."""
    if fault is None:
        return environment
    return environment | {"PYTHONPATH": str(HERE / "faults"), "FAULT": fault}
