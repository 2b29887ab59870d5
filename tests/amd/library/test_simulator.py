"""The simulated kernel driver, as AMD's runtime and our reader of the kernel's files see it."""

import subprocess
import sys
from pathlib import Path

import pytest

from fracspawner import simulator
from fracspawner.gpu import kfd
from fracspawner.units import MIB
from tests.amd.library.host import CARD_MIB, ask
from tests.library.building import run
from tests.library.host import until
from tests.support import needs, rocm


def as_the_kernel_shows(host, index=0):
    return kfd.cards(host.machine.folder / "root")[index]


def test_processes_share_a_card_and_their_files_stay_true(host):
    card, shown = host.machine.amd_cards[0], as_the_kernel_shows(host)
    assert (shown.uuid, shown.model) == (card.uuid, "AMD Instinct MI210 (simulated)")
    first, second = host.start(None, "shell"), host.start(None, "shell")
    assert ask(first, "describe") == f"2 {card.uuid} {CARD_MIB} {CARD_MIB} 104"
    assert [ask(first, "take 3000"), ask(second, "take 3000")] == ["0", "2"]
    assert shown.processes() == card.record().used_bytes == {first.pid: 3000 * MIB}
    assert shown.used_bytes() == 3000 * MIB
    card.set_busy(first.pid, 13)
    assert (shown.occupied_units(first.pid), shown.busy_percent()) == (13, 100)
    first.kill()
    until(lambda: shown.processes() == {} and shown.used_bytes() == 0)
    assert ask(second, "take 3000") == "0"
    with pytest.raises(simulator.SimulatorError, match="has not started HIP"):
        card.set_busy(first.pid, 1)


def test_a_process_in_a_container_has_its_card_alone_and_is_known_by_the_hosts_pid(host):
    unshare = [needs.program("unshare"), "--user", "--map-root-user", "--pid", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        needs.missing("user and PID namespaces")
    host.outside = host.machine.environment(host.outside, only=[host.card.uuid])
    outer = host.start(None, Path(unshare[0]), *unshare[1:], host.build.program("shell"))
    assert ask(outer, "describe").split()[:2] == ["1", host.card.uuid]
    assert ask(outer, "take 10") == "0"
    pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
    until(lambda: as_the_kernel_shows(host, 1).processes() == {pid: 10 * MIB})


def test_a_lost_card_leaves_the_machine_and_can_come_back(host):
    first, second = host.machine.amd_cards
    first.lose()
    assert as_the_kernel_shows(host).uuid == second.uuid
    assert ask(host.start(None, "shell"), "describe").split()[:2] == ["1", second.uuid]
    first.lose(False)
    assert as_the_kernel_shows(host).uuid == first.uuid


def test_a_folder_is_made_anew_for_either_vendor(host):
    folder = host.machine.folder
    assert simulator.create(folder, [simulator.AmdCard()]).cards == []
    assert not (folder / "libcuda.so.1").exists()
    machine = simulator.create(folder)
    assert (machine.amd_cards, len(machine.cards)) == ([], 1)
    assert not list(folder.glob("libamdhip64*"))
    assert kfd.ROOT_VARIABLE not in machine.environment()


@pytest.mark.parametrize(
    "fields", [{"vram_mib": 0}, {"compute_units": 2}, {"uuid": "GPU-" + "0" * 16}, {"uuid": "7"}]
)
def test_a_card_that_cannot_be_is_refused(fields):
    with pytest.raises(simulator.SimulatorError):
        simulator.AmdCard(**fields)


def test_the_runtime_is_not_installed_over_other_files(tmp_path):
    needs.program("micromamba")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(simulator.SimulatorError, match="holds other files"):
        simulator.install_rocm(tmp_path)


def test_the_command_line_simulates_amd_cards(hip_build):
    command = [sys.executable, "-m", "fracspawner.simulator", "--rocm", rocm.runtime()]
    options = ["--cards", "2", "--vram", "8GiB", "--", hip_build.program("shell")]
    count, _, *sizes = run(*command, *options, input="describe\n").split()[1:]
    assert (count, sizes) == ("2", ["8192", "8192", "104"])
