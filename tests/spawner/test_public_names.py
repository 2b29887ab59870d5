"""What was written against release 0.1.0 keeps working: its names stay where they were."""

import inspect
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest

IMPORTABLE = {
    "fracspawner": "configure __version__",
    "fracspawner.cli": "main",
    "fracspawner.spawner.configure": "configure wrap",
    "fracspawner.spawner.mixin": "FracMixin",
    "fracspawner.spawner.local": "FracSpawner",
    "fracspawner.spawner.kube": "FracKubeSpawner wire",
    "fracspawner.spawner.systemd": "FracSystemdSpawner",
    "fracspawner.server.app": "FracspawnerApp",
    # What the spawners' traits and hooks receive, return and raise.
    "fracspawner.messages.spawner": "Grant Place SpawnerState Started Person Offer StartRequest",
    "fracspawner.messages.common": "LeaseState EndReason",
    "fracspawner.settings": "Settings Materials Profile Pool load",
    "fracspawner.spawner.deployment": "Deployment",
    "fracspawner.spawner.client": "ServiceClient ServiceAway",
    "fracspawner.spawner.refusal": "StartFailed",
    "fracspawner.errors": "Refused UserError",
    "fracspawner.keys": "Keys",
    # What the manual and the tour import.
    "fracspawner.simulator": "Card create",
    "fracspawner.agent.driver": "Driver",
    "fracspawner.demo.neighbour": "Neighbour",
}
RUNNABLE = [
    "fracspawner.__main__",
    "fracspawner.agent.__main__",
    "fracspawner.service.__main__",
    "fracspawner.simulator.__main__",
    "fracspawner.spawner.pod_init",
]
HOOKS = {
    "fracspawner.spawner.mixin:FracMixin": {
        "apply_grant": ["grant"],
        "launch": [],
        "describe_processes": [],
        "terminate": ["now"],
        "clean_up": ["lease"],
        "override": ["traits"],
        "say": ["message"],
        "save_state": ["at_once"],
        "relocate": ["why"],
        "wrapped_form": [],
    },
    "fracspawner.spawner.local:FracSpawner": {
        "unix_owner": [],
        "run_under": ["keeper_command", "grant"],
        "keeper_pid": [],
        "folder_of": ["lease_id"],
    },
}


@pytest.mark.parametrize("module", IMPORTABLE)
def test_a_public_name_is_importable_where_it_was(module):
    found = import_module(module)
    assert [name for name in IMPORTABLE[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("module", RUNNABLE)
def test_a_command_runs_from_the_module_that_it_did(module):
    assert find_spec(module) is not None


@pytest.mark.parametrize("spawner", HOOKS)
def test_a_hook_takes_the_arguments_that_it_did(spawner):
    for name, arguments in HOOKS[spawner].items():
        parameters = inspect.signature(getattr(resolve_name(spawner), name)).parameters
        assert list(parameters)[: len(arguments) + 1] == ["self", *arguments], name


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("fracspawner", "fracspawner.spawner.local:FracSpawner"),
        ("fracspawner-kube", "fracspawner.spawner.kube:FracKubeSpawner"),
    ],
)
def test_an_entry_point_gives_its_class_with_its_traits(name, path):
    spawner = entry_points(group="jupyterhub.spawners")[name].load()
    assert spawner is resolve_name(path)
    assert spawner.__name__ == path.partition(":")[2]  # The name of its section in a config file.
    assert {"deployment", "place_timeout"} <= set(spawner.class_trait_names(config=True))
    assert {"frac_settings", "service", "service_prefix", "service_page"} <= set(dir(spawner))
