"""`fracspawner admin`, against a real hub."""

import csv
import json
import os
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from fracspawner import cli
from fracspawner.cli.admin import client
from tests.console.school import MARKUP, SETTINGS, days_on
from tests.support.hub import Hub, ok, wait_for
from tests.support.receivers import Webhooks, free_port


@pytest.fixture(scope="module")
def hooks():
    with Webhooks() as hooks:
        hooks.statuses["broken"] = 500
        yield hooks


@pytest.fixture(scope="module")
def hub(tmp_path_factory, hooks):
    notifications = {"webhook": [hooks.url("well"), hooks.url("broken")]}
    settings = {**SETTINGS, "notifications": notifications}
    with Hub(tmp_path_factory.mktemp("admin"), settings, base_url="/school/", light=True) as hub:
        yield hub


@pytest.fixture
def admin(hub, capsys, monkeypatch):
    """Runs the command, with each string split at spaces and each list as it is. Gives what it
    printed: JSON with `--json`, and for a failure without that, its standard error too."""
    monkeypatch.setenv(client.URL_VARIABLE, hub.url)
    monkeypatch.setattr(client, "_PAUSES_S", (0.1, 0.5))

    def run(*parts, user=None, status=0):
        monkeypatch.setenv(client.TOKEN_VARIABLE, hub.token_of(user) if user else hub.token)
        words = [str(w) for part in parts for w in (part.split() if type(part) is str else part)]
        try:
            found = cli.main(["admin", *words])
        except SystemExit as exit:
            found = exit.code
        out, err = capsys.readouterr()
        assert found == status, out + err
        assert hub.token not in out + err
        return json.loads(out) if "--json" in words else out + err

    return run


def left_for(admin, user):
    members = admin("members list dl101 --json")
    return next(each["remaining"] for each in members if each["name"] == user)


def test_a_course_from_its_start_to_next_term(admin, tmp_path):
    assert "900.00 of 900.00" in admin("funds set physics 900")
    quota = json.dumps([{"amount": 5, "until": days_on(60)}])
    create = ["courses create ph1 budget=300 fund=physics", [f"quota={quota}", "name=Waves, 1"]]
    assert admin(*create, "--instructor teacher") == "Created the course ph1.\n"
    assert admin(*create, "--json", status=1)["reason"] == "exists"
    assert admin("courses set ph1 lab_only=true", user="teacher").split() == ["lab_only", "yes"]
    assert "Only an admin" in admin("courses set ph1 budget=9000", user="teacher", status=1)
    assert admin("courses show ph1 --json")["settings"]["budget"] == 300
    assert "Waves, 1" in admin("courses show ph1") and "ph1" in admin("funds list")

    (listed := tmp_path / "class.csv").write_text("Username,Section\np1,A\np2,B\n", "utf-16")
    assert "add   p1 (A)" in admin("members import ph1", [listed])
    assert admin("courses list --json", user="teacher")[0]["students"] == 0
    admin("members import ph1 --apply", [listed], user="teacher")
    assert "as instructor" in admin("members add ph1 teacher")
    admin("members add ph1 p3 --section A --section B")
    admin("members drop ph1 p2")
    assert [" ".join(line.split()) for line in admin("members list ph1").splitlines()[:3]] == [
        "NAME ROLE SECTIONS SPENT REMAINING",
        "p1 student A 0.00 5.00",
        "p3 student A, B 0.00 5.00",
    ]
    assert "2 grants, of 3.00 credits" in admin("grants add ph1 1.5 --section A --why Project")

    admin("teams create ph1", ["Red team"], "20 p1 p3")
    team = admin("teams set ph1", ["red team"], "--allowance 25 --json")
    assert (team["allowance"], len(team["members"])) == (25, 2)
    assert "p1, p3" in admin("teams list ph1")
    admin("teams disband ph1", ["Red team"])
    assert "no team 'Red'" in admin("teams set ph1 Red --allowance 1", status=1)

    lab = f"labs schedule ph1 --start {days_on(3)}T10:00 --minutes 30 --profile small"
    assert "It can be booked" in admin(lab, "--preview") and admin("labs list ph1 --json") == []
    first, second = admin(lab, f"--weekly-until {days_on(10)} --json")["ids"]
    assert "p1" in admin(f"labs seats ph1 {first}") and "scheduled" in admin("labs list")
    for _ in range(2):
        admin(f"labs extend ph1 {first} 15 --key once")
    admin(f"labs cancel ph1 {second}")
    assert admin("labs list ph1 --json")[0]["minutes"] == 45
    assert admin(f"labs end ph1 {first} --json", status=1)["reason"] == "not_started"

    assert f"quota ends on {days_on(60 + 26 * 7)}" in admin("courses copy ph1 ph2 --weeks 26")
    assert [each["name"] for each in admin("members list ph2 --json")] == ["teacher"]
    assert admin("courses archive ph1 --preview --json")["archived"] is None
    assert "labs_to_cancel  1" in admin("courses archive ph1")
    assert "ph1" not in admin("courses list") and "ph1" in admin("courses list --archived")
    admin("courses reopen ph1")

    admin("courses create unused")
    assert "add --yes" in admin("courses delete unused", status=1)
    admin("courses delete unused --yes")
    assert admin("courses show unused --json", status=1)["reason"] == "no_such_course"
    admin("funds set unused 1")
    admin("funds delete unused")
    changes = admin("audit --course ph1 --user teacher --action course")
    assert "teacher" in changes and "lab_only: no -> yes" in changes
    assert len(admin("audit --limit 3 --json")) == 3


def test_cards_usage_and_people(admin, hub):
    hub.start("student1", profile="small")
    card = hub.lease("student1")["card"]
    wait_for(lambda: hub.lease("student1")["charged"] > 0)
    assert card in admin("cards list") and "student1" in admin("cards slices", card)
    assert [admin("cards cordon --json", card)["cordoned"] for _ in range(2)] == [True, True]
    assert "draining" in admin("cards drain", card)
    assert admin("cards cancel-drain --json", card)["state"] == "ready"
    assert admin("cards uncordon --json", card)["in_service"]
    hub.stop("student1")

    [used] = admin("usage --by user --course dl101 --json", user="assistant")
    [row] = csv.DictReader(admin("usage --by user --course dl101 --csv").splitlines())
    assert (row["name"], float(row["credits"])) == ("student1", used["credits"])
    assert "dl101" in admin("usage") and "In all: 0.00" in admin("chargeback --by pool")

    for login in ("old", "new"):
        admin("members add other", login)
    assert "Nothing was changed" in admin("people merge old new", status=1)
    admin("people merge old new --yes")
    assert admin("people list old --json")[0]["name"] == "new"
    assert "other" in admin("people list new")
    admin("members drop other new")
    assert "other" not in admin("people list new")
    assert json.loads(admin("people export new"))["login"] == "new"
    assert "Nothing was changed" in admin("people erase new", status=1)
    admin("people erase new --yes")
    assert "nobody" in admin("people list new")


@contextmanager
def losing_answers(hub, count):
    """A way to the hub on which the first answers are lost. Gives its address."""
    lost, address = [], urlsplit(hub.url)

    def forward(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def serve():
        with suppress(OSError):
            while near := listener.accept()[0]:
                with near, socket.create_connection((address.hostname, address.port)) as far:
                    threading.Thread(target=forward, args=(near, far), daemon=True).start()
                    answer = far.recv(65536)
                    if len(lost) < count:
                        lost.append(answer)
                    else:
                        near.sendall(answer)
                        threading.Thread(target=forward, args=(far, near), daemon=True).start()
                        done.wait()
                    near.shutdown(socket.SHUT_RDWR)

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}{address.path}"
        done.set()
        listener.shutdown(socket.SHUT_RDWR)
    assert [each.split()[1] for each in lost] == [b"201"] * count


def test_a_write_whose_answer_is_lost_is_done_once(admin, hub):
    grant = "grants add dl101 2 --user student2 --why Outage"
    with losing_answers(hub, 1) as url:
        assert "Made 1 grant" in admin(grant, "--url", url)
    assert left_for(admin, "student2") == 12
    with losing_answers(hub, 3) as url:
        said = admin(grant, "--url", url, status=3)
    admin(grant, said[said.index("--key") :])
    assert left_for(admin, "student2") == 14
    newest = admin("grants list dl101 --json")[0]["id"]
    assert admin(f"grants withdraw dl101 {newest} --why Twice") == "Took back 2.00 credits.\n"
    assert "Outage" in admin("grants list dl101") and left_for(admin, "student2") == 12


def test_a_test_says_which_receivers_it_reached(admin, hooks):
    assert admin("alerts test webhook:1") == "Webhook 1: Sent.\n"
    assert hooks.accepted("well")[0]["test"]
    assert "Webhook 2: It answered with status 500." in admin("alerts test", status=1)
    assert "status 500" in admin("alerts receivers") and "no alerts" in admin("alerts list")
    assert "no receiver 'mail:1'" in admin("alerts test mail:1", status=1)


def test_mistakes_are_named(admin, hub, tmp_path):
    (tmp_path / "token").write_text(uuid.uuid4().hex)
    for words, status, says in (
        ("grants add dl101 lots --everyone --why x", 1, "amount: got 'lots'"),
        ("grants add dl101 1 --why x", 2, "--user"),
        ("courses set dl101 budgte=1", 1, "did you mean budget"),
        ("courses set dl101 quota=[1,", 2, "not JSON"),
        ("courses show ../cards", 1, "no course '../cards'"),
        ("courses show ..", 1, "only dots"),
        ("members import dl101 absent.csv", 1, "Cannot read absent.csv"),
        (f"courses list --token-file {tmp_path}/token", 1, "does not accept this token"),
        ("courses list --url hub.example.org", 1, "must be like https://"),
        (f"courses list --url {hub.url}wrong", 1, "the hub's exact address"),
        (f"courses list --url http://127.0.0.1:{free_port()}", 3, "Connection refused"),
    ):
        assert says in admin(words, status=status), words
    assert admin("cards list --json", user="instructor", status=1)["reason"] == "forbidden"


def test_it_needs_no_package_and_names_cannot_control_the_terminal(admin, hub):
    ok(hub.service("PATCH", "courses/other", json={"name": "Red\x1b[31m\nfake row"}))
    command = [sys.executable, "-S", "-m", "fracspawner", "admin", "--url", f"{hub.url}hub/home"]
    environment = {**os.environ, client.TOKEN_VARIABLE: hub.token_of("other-instructor")}
    root = os.path.dirname(os.path.dirname(os.path.dirname(cli.__file__)))
    listed = subprocess.check_output(
        [*command, "courses", "list"], env=environment, cwd=root, text=True
    )
    assert "Red [31m fake row" in listed and len(listed.splitlines()) == 2
    assert MARKUP in admin("members list other")
