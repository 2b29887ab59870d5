"""A real server in an on-demand slice, with the real agent and library."""

import json
import shlex
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import websocket

from fracspawner.messages.agent import GateOrder
from fracspawner.server import tabs
from tests.agent.rig import Rig
from tests.server.commands import ON_DEMAND, Shell
from tests.server.rig import Server, Service
from tests.server.test_memory import OPEN_GPU
from tests.server.test_outside_lab import terminal_of
from tests.support.hub import ok, wait_for

SLOW = {"vram_mib": 2048, "on_demand": ON_DEMAND, "next_heartbeat_s": 3600}
WAITING = GateOrder(state="waiting", message="You are number 3 in the line.")


@pytest.fixture(scope="module")
def rig():
    with Rig() as rig:
        rig.orders.test_parking = True
        rig.until(lambda report: report.parks)
        yield rig


@pytest.fixture(scope="module")
def lease(rig):
    return rig.lease(gate=WAITING)


@pytest.fixture(scope="module")
def service():
    with Service() as service:
        service.status = dict(SLOW)
        yield service


@pytest.fixture(scope="module")
def server(rig, lease, service, tmp_path_factory):
    folder = tmp_path_factory.mktemp("on-demand")
    environment = rig.environment(lease) | service.environment | {"HOME": str(folder / "home")}
    with Server(folder, environment) as server:
        yield server
    Shell(server.home, {}).signal_all()


def news_socket(server):
    url = server.socket_url(f"api/events/subscribe?token={server.token}")
    return closing(websocket.create_connection(url, timeout=120, http_no_proxy=["*"]))


def news_that(events, condition):
    def look():
        kind, data = events.recv_data(control_frame=True)
        view = kind == websocket.ABNF.OPCODE_TEXT and json.loads(data).get("view")
        return view and condition(view) and view

    return wait_for(look, "the news")


def beat_now(server, service):
    ok(server.request("DELETE", "api/fracspawner/stop"))
    return service.beats[-1]


def test_an_event_socket_is_an_open_tab(server, service):
    assert beat_now(server, service).tab_open is False
    with news_socket(server):
        wait_for(lambda: beat_now(server, service).tab_open, "the tab to count")


def test_a_tab_counts_for_two_minutes_after_it_last_answered():
    class Socket(tabs.WebSocketHandler):
        def __init__(self):
            pass

        def listen(self):
            pass

    class Logger:
        def add_listener(self, **_):
            pass

    now, logger, socket = 0, Logger(), Socket()
    watched = tabs.Tabs(lambda: now)
    watched.watch_event_sockets(logger)
    logger.add_listener(listener=socket.listen)
    now = 100
    socket.on_pong(b"")
    now = 219
    assert watched.any_open
    now = 221
    assert not watched.any_open


def test_a_job_outlives_its_terminal_and_its_wait_and_parking_are_news(server, service, lease):
    script = f"{OPEN_GPU}; gpu.allocate(200 << 20); print('got it'); import time; time.sleep(600)"
    submit = [sys.executable, "-m", "fracspawner", "submit", "--", sys.executable, "-c", script]
    with news_socket(server) as events:
        beats = len(service.beats)
        with terminal_of(server) as terminal:
            terminal.run(shlex.join(submit), until="is submitted")
        view = news_that(events, lambda view: [j["state"] for j in view["jobs"]] == ["waiting"])
        (job,) = view["jobs"]
        wait_for(lambda: len(service.beats) > beats + 3, "heartbeats that were not due")
        assert service.beats[-1].job_idle_s < 0.5

        lease.gate = GateOrder(state="attached", park_after_s=0.5)
        view = news_that(events, lambda view: view["memory"]["parked"])
        assert (view["memory"]["holders"], view["jobs"][0]["state"]) == ([], "running")
        assert view["memory"]["parked"][0]["mib"] >= 200
        assert beat_now(server, service).job_idle_s < 0.5
        log = ok(server.request("GET", f"api/contents/{job['output']}"))["content"]
        assert WAITING.message in log
        assert "got it" in log

        ok(server.request("DELETE", f"api/fracspawner/jobs/{job['id']}"))
        news_that(events, lambda view: view["jobs"][0]["state"] == "cancelled")
    wait_for(lambda: beat_now(server, service).job_idle_s > 1, "the server to be idle")


def test_a_new_size_a_missed_turn_and_a_coming_release_are_news(server, service):
    now = datetime.now(UTC)
    release = {"at": now + timedelta(minutes=5), "reason": "credits", "warn": True, "parks": False}
    release["message"] = "Your credits run out."
    with news_socket(server) as events:
        service.status["vram_mib"] = 4096
        beat_now(server, service)
        news_that(events, lambda view: view["memory"]["limit_mib"] == 4096)

        service.status["missed_turn"] = {"at": now, "profile_name": "Big", "options": {}}
        beat_now(server, service)
        news_that(events, lambda view: view["lease"]["missed_turn"])

        service.status["on_demand"] = ON_DEMAND | {"release": release}
        beat_now(server, service)
        news_that(events, lambda view: view["lease"]["on_demand"]["release"])
