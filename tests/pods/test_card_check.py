"""A server whose container lacks its card exits before it listens, and so before any charge."""

import os
import subprocess
import sys

import pytest

from fracspawner import simulator
from fracspawner.backends.kubernetes.pod_watch import judge
from fracspawner.container import init
from fracspawner.container.entry import CARD_ADVICE_VARIABLE
from fracspawner.messages.spawner import Place
from fracspawner.settings import load
from fracspawner.slice.folder import prepare
from fracspawner.slice.limits import Limits
from tests.pods import test_other_cards
from tests.pods.samples import START, pod_with
from tests.pods.test_other_cards import ON_AMD
from tests.pods.test_user_pod import ON_CARD, UUID, leased, variables

ENTER = f"""
import os, runpy, sys
runpy.run_path(sys.argv[1] + "/python/fracspawner/container/entry.py")["enter"](sys.argv[1])
print("{CARD_ADVICE_VARIABLE}" in os.environ, "libcuda" in open("/proc/self/maps").read())
"""


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    init.fill(folder := tmp_path_factory.mktemp("volume"), None)
    return folder


def enter(volume, card_uuid, driver_folder, place=ON_CARD):
    # The check must not wait for an agent, so this one is absent.
    agent = {"agent_address": f"unix:{volume}/none", "agent_key": "key", "lease_id": "lease"}
    library = prepare(volume / "slice", Limits(card_uuid, 2048, 5000, **agent)).library
    environment = variables(leased(place)["spec"]["containers"][0]) | {
        "LD_PRELOAD": str(library),
        "LD_LIBRARY_PATH": str(driver_folder),
    }
    return run_entry(volume, environment)


def run_entry(volume, environment):
    environment = environment | {"PATH": os.defpath}
    # With -s it leaves pip's configuration alone.
    command = [sys.executable, "-s", "-c", ENTER, volume]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def shown_to_the_student(done):
    ended = {"exitCode": done.returncode, "message": done.stderr}
    pod = pod_with(containerStatuses=[{"name": "notebook", "state": {"terminated": ended}}])
    return judge(pod, [], None, load(), START).why


def test_a_server_with_its_card_goes_on_and_has_not_loaded_the_driver(volume, tmp_path):
    machine = simulator.create(tmp_path)
    for card_uuid, place in [(machine.cards[0].uuid, ON_CARD), ("any", Place(pool="mig"))]:
        done = enter(volume, card_uuid, machine.folder, place)
        assert (done.returncode, done.stdout) == (0, "False False\n"), done.stderr


def test_another_card_fails_the_start_and_names_the_setting(volume, tmp_path):
    why = shown_to_the_student(enter(volume, UUID, simulator.create(tmp_path).folder))
    assert why.startswith("The slice's card is not in its container (CUDA_ERROR_NO_DEVICE)")
    assert "kubernetes.card_access: default-runtime" in why


def test_no_driver_fails_the_start_of_a_pool_without_holders(volume, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # Hides this machine's own, if it has one.
    why = shown_to_the_student(enter(volume, "any", tmp_path, Place(pool="mig")))
    assert "libcuda.so.1, is not on the library path" in why
    assert "pools.mig.kubernetes.resource: nvidia.com/mig-1g.5gb" in why


def test_an_amd_card_is_checked_by_its_devices(volume, tmp_path):
    machine = simulator.create(tmp_path, [simulator.AmdCard()] * 2)
    own, other = (card.uuid for card in machine.amd_cards)
    (tmp_path / "root/dev/dri/renderD129").unlink()

    def start(uuid, root=tmp_path / "root"):
        library = prepare(volume / "slice", Limits(uuid, 2048, vendor="amd")).library
        pod = test_other_cards.leased(ON_AMD.model_copy(update={"card_uuid": uuid}))
        added = {"LD_PRELOAD": str(library), "FRACSPAWNER_SYSFS_ROOT": str(root)}
        return run_entry(volume, variables(pod["spec"]["containers"][0]) | added)

    assert start(own).returncode == 0
    why = shown_to_the_student(start(other))
    assert f"/dev/dri has no device of {other}" in why
    assert "pools.mi210.kubernetes.claim_template: fracspawner-card" in why
    assert "/dev/kfd is missing" in shown_to_the_student(start(own, tmp_path))


def test_one_card_of_two_fails_the_start(tmp_path):
    init.fill(tmp_path, None)
    machine = simulator.create(tmp_path / "machine")
    first = ON_CARD.model_copy(update={"card_uuid": machine.cards[0].uuid})
    (notebook,) = test_other_cards.leased(test_other_cards.with_second(first))["spec"]["containers"]
    done = run_entry(tmp_path, machine.environment(variables(notebook)))
    assert "CUDA counts 1 of 2 devices" in shown_to_the_student(done)


def test_a_cpu_profile_is_not_checked():
    assert CARD_ADVICE_VARIABLE not in variables(leased(None)["spec"]["containers"][0])
