"""The doctor's `framework` checks, run by a Python that has the real thing."""

import json

import pytest

from tests.clients.host import run

CHECKS = {
    "pytorch": ["framework.torch", "framework.torch-expandable", "framework.torch-async"],
    "jax": ["framework.jax"],
    "tensorflow": ["framework.tensorflow"],
}


def outcomes_of(framework, host, *arguments):
    environment = framework.environment(host.outside)
    done = run(environment, "fracspawner", "doctor", "--json", *arguments, python=framework.python)
    assert done.stdout, done.stderr
    return {each["name"]: each for each in json.loads(done.stdout)["checks"]}


@pytest.mark.parametrize("name", CHECKS)
def test_it_passes_and_says_that_nothing_was_computed(request, host, name):
    outcomes = outcomes_of(request.getfixturevalue(name), host, *CHECKS[name])
    assert list(outcomes) == CHECKS[name]
    for outcome in outcomes.values():
        assert outcome["verdict"] == "pass", outcome["detail"]
        assert "a simulated card computes nothing" in outcome["detail"]


@pytest.mark.parametrize("name", CHECKS)
def test_it_fails_without_the_library(request, host, name):
    check = CHECKS[name][0]
    outcome = outcomes_of(request.getfixturevalue(name), host, "--without-library", check)[check]
    assert outcome["verdict"] == "fail"
    assert outcome["detail"] == "it took 1,536 MiB with room for 1,024 MiB"
