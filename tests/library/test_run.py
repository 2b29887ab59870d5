"""`fracspawner run`, as its user types it."""

import os
import re
import signal
import subprocess
import sys

import pytest

from fracspawner import simulator
from tests.library.host import PATIENCE_S

RUN = [sys.executable, "-m", "fracspawner", "run"]
OPEN = "from fracspawner.agent.driver import *; gpu = Driver().open()\n"
SIZE = [sys.executable, "-c", OPEN + "print(gpu.memory()[1] >> 20, gpu.device.uuid)"]


@pytest.fixture
def machine(tmp_path):
    return simulator.create(tmp_path / "cards", [simulator.Card()] * 2)


@pytest.fixture
def environment(machine, tmp_path):
    (tmp_path / "tmp").mkdir()
    yield machine.environment(os.environ | {"TMPDIR": str(tmp_path / "tmp")})
    assert not any((tmp_path / "tmp").iterdir())


@pytest.fixture
def run(environment):
    def run(*words, **variables):
        options = {"capture_output": True, "text": True, "input": "typed", "timeout": PATIENCE_S}
        return subprocess.run([*RUN, *words], env=environment | variables, **options)

    return run


def test_the_command_sees_the_slice_on_the_chosen_card(run, machine):
    first, second = (f"2048 {card.uuid}\n" for card in machine.cards)
    assert run("--vram", "2GiB", "--", *SIZE).stdout == first
    assert run("--vram", "2GiB", "--card", "1", *SIZE).stdout == second
    assert run("--vram", "2GiB", "--card", machine.cards[1].uuid, *SIZE).stdout == second
    assert run("--vram", "2GiB", *SIZE, CUDA_VISIBLE_DEVICES="1").stdout == second


def test_the_report(run):
    code = "gpu.free(gpu.allocate(500 << 20)); gpu.time(300_000_000); gpu.allocate(1 << 30)"
    done = run("--vram", "1GiB", "--compute", "50", "--report", sys.executable, "-c", OPEN + code)
    assert done.returncode == 1
    report = done.stderr.partition("fracspawner run:")[2]
    assert 600 <= int(re.search(r"Peak VRAM +(\d+) MiB of 1024 MiB", report)[1]) <= 610
    assert float(re.search(r"GPU time +([\d.]+) s", report)[1]) == pytest.approx(0.3, abs=0.05)
    assert "1, the last for 1 GiB" in report
    assert "simulated" in report


def test_inside_a_slice_both_ceilings_hold(run):
    inner = [*RUN, "--vram", "1GiB", "--compute", "50", "--"]
    code = OPEN + "gpu.time(1000); gpu.allocate(600 << 20)\n"
    once = [sys.executable, "-c", code + "print(gpu.memory()[1] >> 20)"]
    assert run("--vram", "2GiB", "--compute", "50", "--", *inner, *once).stdout == "1024\n"
    twice = [sys.executable, "-c", code + f"import subprocess; subprocess.run({[*inner, *once]})"]
    assert "OUT_OF_MEMORY" in run("--vram", "1200MiB", "--", *twice).stderr


def test_a_slice_inside_another_is_on_the_same_card_and_calls_it_0(run, machine):
    inner = [*RUN, "--vram", "1GiB", "--card", "0", "sh", "-c", 'echo $CUDA_VISIBLE_DEVICES; "$@"']
    done = run("--vram", "2GiB", "--card", "1", "--", *inner, "sh", *SIZE)
    assert done.stdout == f"0\n1024 {machine.cards[1].uuid}\n"


def test_a_cpu_profile_cannot_give_itself_a_card(run):
    done = run("--vram", "0", "--", *RUN, "--vram", "1GiB", "env", "LD_PRELOAD=", *SIZE)
    assert "CUDA_ERROR_NO_DEVICE" in done.stderr


def test_no_vram_is_no_card(run):
    assert "CUDA_ERROR_NO_DEVICE" in run("--vram", "0", *SIZE).stderr


def test_with_no_driver_the_command_just_runs(run):
    done = run("--vram", "1GiB", "sh", "-c", "cat; echo $0; exit 7", "--report", LD_LIBRARY_PATH="")
    assert (done.returncode, done.stdout, done.stderr) == (7, "typed--report\n", "")


def test_a_driver_that_the_command_brings_is_guarded(run, machine):
    brought = ["env", f"LD_LIBRARY_PATH={machine.folder}"]
    assert run("--vram", "1GiB", *brought, *SIZE, LD_LIBRARY_PATH="").stdout.startswith("1024 ")


def test_a_temporary_folder_that_the_loader_cannot_use_is_passed_over(run, tmp_path):
    (tmp_path / "my files").mkdir()
    done = run("--vram", "1GiB", *SIZE, TMPDIR=str(tmp_path / "my files"))
    assert done.stdout.startswith("1024 ")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command(environment, number):
    code = f"import signal as s; s.signal({number}, s.SIG_DFL); print(flush=True); input()"
    command = [*RUN, "--vram", "1GiB", sys.executable, "-c", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(PATIENCE_S) == 128 + number


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("true", 2, "--vram"),
        ("--vram 2048 true", 2, "such as 2GiB"),
        ("--vram 1GiB --compute 0.25 true", 2, "from 1 to 100"),
        ("--vram 1GiB --", 1, "give a command"),
        ("--vram 16GiB true", 1, "more than the card's 15360 MiB"),
        ("--vram 1GiB --card 2 true", 1, "there is no card '2'"),
        ("--vram 1GiB absent-program", 127, "cannot run absent-program"),
        ("--vram 1GiB /", 126, "cannot run /"),
    ],
)
def test_a_mistake_is_named(run, words, status, said):
    done = run(*words.split())
    assert done.returncode == status
    assert said in done.stderr
    assert "Traceback" not in done.stderr
