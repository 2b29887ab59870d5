"""`fracspawner submit`, `jobs` and `status`, with real processes and a stand-in for the service."""

import json
import os
import shlex
import signal
import sys
from datetime import UTC, datetime, timedelta

import pytest

from fracspawner.messages.spawner import CourseOffer, Offer, ProfileOffer
from tests.server.commands import ON_DEMAND, Shell
from tests.server.rig import Service
from tests.server.test_service import LINE
from tests.support.hub import wait_for

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"
SMALL = {"vram_mib": 2048, "on_demand": ON_DEMAND}


@pytest.fixture
def service():
    """Without the Jupyter server, which these commands do not need."""
    with Service() as service:
        service.status = dict(SMALL)
        yield service


@pytest.fixture
def shell(service, tmp_path):
    shell = Shell(tmp_path, service.environment)
    yield shell
    shell.signal_all()


def test_jobs_run_in_order_in_the_submitters_directory_and_environment(shell):
    work = shell.home / "my work"
    work.mkdir()
    (work / "json.py").write_text("raise SystemExit('a student wrote this')")
    said = shell.submit(f'echo "$KEY in $PWD"; {UNTIL_GO}; echo 1 >>order', KEY="s3cret")
    assert said == f"Job 1 is submitted. Its output goes to {shell.home}/job-1.log\n"
    command = [f"{os.path.dirname(sys.executable)}/fracspawner", "submit", "--", "sh", "-c"]
    inner = shlex.join([*command, "echo 4 $PWD >>../order"])
    shell.submit("echo 2 >>order; echo oops >&2; exit 3")
    assert "behind 2 more" in shell.submit(f"echo 3 >>order; cd 'my work'; {inner}")
    shell.wait_for_states("running", "queued", "queued")
    assert not (shell.home / "order").exists()

    (shell.home / "go").touch()

    jobs = shell.wait_for_states("done", "failed", "done", "done")
    assert (shell.home / "order").read_text() == f"1\n2\n3\n4 {work}\n"
    assert [job["exit_status"] for job in jobs] == [0, 3, 0, 0]
    assert (shell.home / "job-1.log").read_text() == f"s3cret in {shell.home}\n"
    assert (shell.home / "job-2.log").read_text() == "oops\n"
    assert jobs[3]["output"] == str(work / "job-4.log")
    assert "failed with status 3" in shell.output("jobs")
    assert not any("s3cret" in path.read_text() for path in shell.home.rglob("*.json"))


def test_cancelling_ends_detached_and_stubborn_processes(shell):
    stubborn = "trap '' TERM; echo $$ >pid; exec sleep 600"
    shell.submit(f"(setsid env -i HOME=$HOME sh -c {shlex.quote(stubborn)} &); sleep 600")
    shell.submit("touch ran")
    assert int(shell.wait_for_file("pid")) in shell.processes()
    for _ in range(2):
        said = shell.output("jobs", "cancel", 1, 2)
        assert said == "Job 1 is cancelled.\nJob 2 is cancelled.\n"
    wait_for(lambda: not shell.processes(), "the processes to go")
    assert not (shell.home / "ran").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_jobs_that_the_servers_stop_cut_off_are_shown_as_such(shell, number):
    shell.submit("trap 'sleep 0.5; echo saved; exit 0' TERM; echo >up; sleep 600 & wait")
    shell.submit("touch ran")
    shell.wait_for_file("up")
    shell.signal_all(number)
    wait_for(lambda: not shell.processes(), "the processes to go")

    shell.environment["FRACSPAWNER_LEASE_ID"] = "cd" * 16
    shell.submit("true")
    jobs = shell.wait_for_states("failed", "failed", "done")
    assert [job["cut_off"] for job in jobs] == [True, True, False]
    assert "cut off when its server stopped" in shell.output("jobs")
    assert ("saved" in (shell.home / "job-1.log").read_text()) == (number == signal.SIGTERM)
    assert not (shell.home / "ran").exists()


def test_a_killed_runner_fails_its_job_and_leaves_nothing_beside_the_next(shell):
    shell.submit("sleep 600 & echo $PPID $! >pids; wait")
    runner, child = map(int, shell.wait_for_file("pids").split())
    shell.submit(f"! grep -s sleep /proc/{child}/cmdline")
    os.kill(runner, signal.SIGKILL)
    assert not shell.wait_for_states("failed", "done")[0]["cut_off"]


def test_servers_that_share_a_home_have_their_own_queues(shell):
    other = Shell(shell.home, shell.environment | {"JUPYTERHUB_SERVER_NAME": "../second"})
    other.environment["FRACSPAWNER_LEASE_ID"] = "cd" * 16
    shell.submit(f"echo first; {UNTIL_GO}")
    other.submit("echo second")
    assert other.wait_for_states("done")[0]["output"] == str(shell.home / "job-1-2.log")
    shell.wait_for_states("running")


@pytest.fixture
def changes(service):
    """The options of each change of size that the service has made."""
    profiles = [
        ProfileOffer(profile=key, name=key.title(), included=False, on_demand=on_demand, pool=pool)
        for key, on_demand, pool in [("big", True, "t4"), ("far", True, "l4"), ("own", False, "t4")]
    ]
    offer = Offer(courses=[CourseOffer(course=None, name="", profiles=profiles)])
    made = []

    def change(options):
        made.append(options)
        service.status["profile"] = options["profile"]
        return 204, ""

    service.answers = {("GET", "offer"): lambda _: (200, offer.model_dump_json())}
    service.answers["PUT", "slice"] = change
    return made


def test_a_profile_is_waited_for_and_changed_back_even_after_a_cancel(shell, service, changes):
    change = service.answers["PUT", "slice"]
    full = json.dumps({"reason": "nothing_free", "message": "Your card has no room."})
    service.answers["PUT", "slice"] = lambda _: (409, full)
    shell.submit("sleep 600", "--profile", "big")
    assert "Your card has no room." in shell.wait_for_file("job-1.log")
    shell.wait_for_states("queued")
    service.answers["PUT", "slice"] = change
    shell.wait_for_states("running")
    assert changes == [{"profile": "big", "course": None}]
    shell.output("jobs", "cancel", 1)
    wait_for(lambda: changes[1:] == [ON_DEMAND["options"]], "the change back")


def test_a_job_whose_size_is_refused_fails_without_running(shell, service, changes):
    refusal = {"reason": "needs_restart", "message": "That profile has another image."}
    service.answers["PUT", "slice"] = lambda _: (409, json.dumps(refusal))
    shell.submit("touch ran", "--profile", "big")
    assert shell.wait_for_states("failed")[0]["message"] == refusal["message"]
    assert not (shell.home / "ran").exists()


@pytest.mark.parametrize(
    ("status", "words", "sentence"),
    [
        (
            SMALL,
            "submit --profile far -- true",
            "another pool of cards. Restart your server on Far",
        ),
        (SMALL, "submit --profile own -- true", "Own is not a GPU on demand."),
        (SMALL, "submit --profile huge -- true", "Yours are: big, far, own."),
        ({}, "submit --profile big -- true", "has no card, and cannot get one"),
        ({"vram_mib": 1024}, "submit --profile big -- true", "its size is fixed"),
        (SMALL, "submit --", "give a command"),
        (SMALL, "submit -- pyhton a.py", "no program 'pyhton'"),
        (SMALL, "submit -- 'python src/a.py'", "Leave out the quotes"),
        (SMALL, "jobs cancel", "give its number"),
        (SMALL, "jobs cancel 9", "no job '9'"),
    ],
)
def test_what_cannot_be_is_refused_with_a_sentence(
    shell, service, changes, status, words, sentence
):
    service.status = status
    done = shell.run(*shlex.split(words))
    assert done.returncode == 1
    assert sentence in done.stderr
    assert list(shell.home.iterdir()) == []


def test_a_job_is_taken_with_a_warning_where_there_is_no_gpu_and_in_an_outage(shell, service):
    assert shell.run("submit", "--", "true").stderr == ""
    service.status = {}
    assert "this server has no GPU" in shell.run("submit", "--", "true").stderr
    service.answer = 503, "{}"
    shell.output("submit", "--", "./missing")
    assert "not answering" in shell.run("status").stderr
    assert "No such file" in shell.wait_for_states("done", "done", "failed")[2]["message"]


@pytest.mark.parametrize("words", ["status", "jobs", "submit true"])
def test_outside_a_server_they_say_so(shell, words):
    done = shell.run(*words.split(), FRACSPAWNER_LEASE_ID="")
    assert (done.returncode, "in a terminal of a server" in done.stderr) == (1, True)


def test_status_gives_credits_slice_line_and_what_is_coming(shell, service):
    def coming(minutes, message, **more):
        at = datetime.now(UTC) + timedelta(minutes=minutes)
        return {"at": at, "reason": "credits", "message": message, "warn": False, **more}

    service.status |= {"remaining": 1.25, "charged": 0.03, "compute_percent": 25, "line": LINE}
    service.status["paced"] = True
    service.status["stop"] = coming(90, "It is idle.\x1b[2J", can_keep_running=True)
    service.status["on_demand"] = ON_DEMAND | {"state": "waiting", "position": 3, "estimate_s": 240}
    assert shell.output("status").splitlines() == [
        "Profile  Small",
        "Slice    2 GiB of VRAM, 25% of the card's time, on demand",
        "GPU      Waiting: number 3 in line, about 4 min.",
        "Credits  1.25 left.",
        "Cost     0.12 an hour while attached. 0.03 so far, and 0.50 saved.",
        "Line     For Big: number 2 in line.",
        "Stop     Unless it is used, your server stops in 1 h 30 min. It is idle. [2J",
    ]
    release = coming(20, "Your credits run out.", parks=True)
    service.status["on_demand"] = ON_DEMAND | {"state": "attached", "release": release}
    assert "You lose the GPU in 20 min. Your credits run out." in shell.output("status")
    status = json.loads(shell.output("status", "--json"))
    assert (status["remaining"], status["on_demand"]["state"]) == (1.25, "attached")
