"""Saving and typing outside Lab are activity, and terminals get the notice of a stop."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.server.commands import ON_DEMAND
from tests.server.rig import PREFIX
from tests.server.terminal import Terminal
from tests.server.test_activity import active_since, rest
from tests.support.hub import ok, wait_for

FILE = {"type": "file", "format": "text", "content": "print(1)"}


def idle_stop(message):
    at = datetime.now(UTC) + timedelta(minutes=5)
    return {"at": at, "reason": "idle", "message": message, "warn": True, "can_keep_running": True}


@contextmanager
def terminal_of(server):
    name = ok(server.request("POST", "api/terminals"))["name"]
    try:
        with Terminal(server.socket_url(f"terminals/websocket/{name}"), server.token) as terminal:
            yield terminal
    finally:
        server.request("DELETE", f"api/terminals/{name}")


def test_a_save_counts_unless_it_fails_or_may_be_labs_autosave(server, service):
    def save(**headers):
        url = f"{server.url}api/contents/saved.py"
        headers = {"Authorization": f"token {server.token}", **headers}
        return server.http.put(url, json=FILE, headers=headers, timeout=240)

    origin = server.url.removesuffix(PREFIX)
    for page in ({}, {"Referer": f"{server.url}lab"}):  # As our extension does.
        headers = {"Authorization": f"token {server.token}", **page}
        ok(server.http.get(f"{server.url}api/fracspawner/status", headers=headers))
    rest(service)
    moment = time.monotonic() - 1
    ok(save(Origin=origin, Referer=f"{server.url}lab/tree/saved.py"))
    ok(save(Origin=origin))
    ok(server.request("GET", "api/contents/saved.py"))
    assert save(Authorization="token wrong").status_code == 403
    assert not active_since(service, moment)
    # Notebook 7 has these pages too, but here no extension has called from them.
    classic = [f"{server.url}{page}/saved.py" for page in ("nbclassic/edit", "edit")]
    for headers in ({}, *({"Origin": origin, "Referer": page} for page in classic)):
        moment = rest(service, 2)
        ok(save(**headers))
        assert service.next_beat().idle_s < time.monotonic() - moment - 1.9


def test_typing_counts_but_output_and_the_emulators_replies_do_not(server, service):
    with terminal_of(server) as terminal:
        terminal.run("while sleep 0.5; do echo tick$((1+1)); done", until="tick2")

        def idle_though_replying(beat):
            terminal.type("\x1b[12;1R\x1b[?1;2c\x1b[O\x1b]11;rgb:0000/0000/0000\x1b\\")
            return beat.idle_s > 5

        service.wait_for_beat(idle_though_replying, "idleness")
        moment = time.monotonic() - 1
        terminal.type("\x1b[A")  # the up arrow
        wait_for(lambda: active_since(service, moment), "the key to count", 20)
        assert not active_since(service, moment, "job_idle_s")


def test_a_terminal_is_told_of_a_stop_once_and_again_if_it_comes_back(server, service):
    with terminal_of(server) as terminal:
        terminal.run("echo ready$((1+1))", until="ready2")
        for _ in range(2):
            service.status = {"stop": idle_stop("It is idle.\x1b[2J")}
            shown = terminal.read(until="Save your work.")
            assert "Your server stops in 5 min. It is idle. [2J Save your work." in shown
            service.next_beat()
            assert "Your server" not in terminal.run("echo next$((1+1))", until="next2")
            service.status = {}
            service.next_beat()


def test_a_terminal_is_told_that_the_gpu_will_go(server, service):
    at = datetime.now(UTC) + timedelta(minutes=5)
    release = {"at": at, "reason": "credits", "message": "No credits.", "warn": True}
    with terminal_of(server) as terminal:
        service.status = {"on_demand": ON_DEMAND | {"release": release | {"parks": False}}}
        shown = terminal.read(until="Your server stays.")
        assert "You lose the GPU in 5 min. No credits. Programs that use it will be ended" in shown
