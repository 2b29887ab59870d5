"""The keeper, with real processes."""

import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from fracspawner import slice as slices
from fracspawner.backends.local import keeper
from tests.support.hub import running, wait_for

HELPERS = """
import os, pathlib, pty, signal, sys, time

def note(name):
    with open("notes", "a") as file:
        print(name, file=file)

def job(name, on_term=signal.SIG_DFL):
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, on_term)
            note(name)
            time.sleep(600)
        os._exit(0)
"""


@pytest.fixture
def keep(tmp_path):
    """Runs a script under a keeper, and waits until it has noted each of `ready`."""
    started = []

    def notes():
        path = tmp_path / "notes"
        return path.read_text().split() if path.exists() else []

    def start(script, *options, ready=()):
        code = HELPERS + textwrap.dedent(script)
        command = [keeper.built_keeper(), *options, "--", sys.executable, "-Sc", code]
        process = psutil.Popen(command, cwd=tmp_path, start_new_session=True)
        started.append(process)
        wait_for(lambda: set(ready) <= set(notes()))
        process.notes = notes
        return process

    yield start
    for process in started:
        if process.poll() is None:
            process.send_signal(signal.SIGQUIT)
            process.wait(60)


@pytest.mark.parametrize(("script", "status"), [("sys.exit(7)", 7), ("os.abort()", 134)])
def test_it_exits_as_its_command_did(keep, script, status):
    assert keep(script).wait(60) == status


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_stop_ends_detached_processes_and_kills_those_that_ignore_it(keep, how):
    script = "job('plain'); job('deaf', signal.SIG_IGN); time.sleep(600)"
    process = keep(script, "--grace=0.5", ready=["plain", "deaf"])
    family = process.children(recursive=True)
    assert len(family) >= 3
    process.send_signal(how)
    process.wait(60)
    assert not any(map(running, family))


def test_jobs_end_with_the_command(keep, tmp_path):
    script = """
        job("job")
        while not os.path.exists("go"):
            time.sleep(0.05)
    """
    process = keep(script, ready=["job"])
    family = process.children(recursive=True)
    (tmp_path / "go").touch()
    assert process.wait(60) == 0
    assert not any(map(running, family))


@pytest.mark.parametrize(
    ("options", "order"),
    [([], ["checkpoint", "server"]), (["--command-first"], ["server", "checkpoint"])],
)
def test_a_job_can_finish_its_checkpoint_before_the_server_is_told(keep, options, order):
    script = """
        def slowly(name):
            return lambda *_: (time.sleep(0.5), note(name), os._exit(0))
        job("job", slowly("checkpoint"))
        signal.signal(signal.SIGTERM, slowly("server"))
        note("main")
        time.sleep(600)
    """
    process = keep(script, "--grace=600", *options, ready=["job", "main"])
    process.terminate()
    process.wait(60)
    assert process.notes()[2:] == order


def test_an_open_terminal_and_a_suspended_job_do_not_use_up_the_grace(keep):
    script = """
        job("job", lambda *_: (note("checkpoint"), os._exit(0)))
        pid, terminal = pty.fork()
        if pid == 0:
            os.execvp("bash", ["bash", "--norc", "-i"])
        os.write(terminal, b"echo shell >> notes\\n")
        time.sleep(600)
    """
    process = keep(script, "--grace=600", ready=["job", "shell"])
    for each in process.children(recursive=True):
        each.suspend()
    process.terminate()
    process.wait(60)
    assert "checkpoint" in process.notes()


def test_sigquit_cuts_the_grace_short(keep):
    process = keep(
        "job('deaf', lambda *_: note('told')); time.sleep(600)", "--grace=600", ready=["deaf"]
    )
    family = process.children(recursive=True)
    process.terminate()
    wait_for(lambda: "told" in process.notes())
    process.send_signal(signal.SIGQUIT)
    process.wait(60)
    assert not any(map(running, family))


def test_it_stops_when_its_parent_is_killed():
    command = f"{keeper.built_keeper()} --parent=$$ -- sleep 600; true"
    parent = psutil.Popen(["sh", "-c", command])
    wait_for(lambda: len(parent.children(recursive=True)) == 2)
    family = parent.children(recursive=True)
    parent.kill()
    parent.wait()
    wait_for(lambda: not any(map(running, family)))


def in_slice(folder, *command, preload=None):
    limits = slices.Slice.open(folder).limits if preload is None else slices.Limits()
    keeper.install(folder, None)
    environment = os.environ | slices.environment(preload or folder, limits)
    done = subprocess.run([*keeper.command(folder, 1), *command], env=environment, cwd=folder)
    return done.returncode, keeper.Report.read(folder)


@pytest.fixture
def folder(tmp_path):
    return slices.prepare(tmp_path / "slice", slices.Limits()).folder


def test_a_command_runs_in_a_slice_that_is_in_force(folder):
    assert in_slice(folder, "sh", "-c", "exit 3") == (3, keeper.Report(True, None, 3))


def test_a_missing_command_is_named(folder):
    _, report = in_slice(folder, "no-such-server")
    assert report.failure == "cannot run no-such-server: No such file or directory"


@pytest.mark.parametrize(
    ("damaged", "why"), [(slices.LIBRARY_NAME, "could not be loaded"), ("limits", "not in force")]
)
def test_nothing_runs_in_a_slice_that_is_broken(folder, damaged, why):
    (folder / damaged).unlink()
    (folder / damaged).write_text("damaged")
    _, report = in_slice(folder, "touch", "ran", preload=folder)
    assert why in report.failure
    assert not (folder / "ran").exists()


def test_another_slice_does_not_count(folder, tmp_path):
    other = slices.prepare(tmp_path / "other", slices.Limits()).folder
    _, report = in_slice(folder, "true", preload=other)
    assert f"the slice in {other} is in force" in report.failure
