"""The extension between Lab and the service, when all is well and when it is not."""

import json
import subprocess
import sys

import pytest
import websocket

from fracspawner.server.app import NEWS_EVENT
from tests.server.rig import Server, Service
from tests.support.hub import ok, wait_for

LINE = {"lease_id": "cd" * 16, "profile": "big", "profile_name": "Big", "course": None}
LINE |= {"options": {}, "price": 0.12, "position": 2, "held_until": None}
STOP = "/api/leases/{lease}/stop"
USER = "/api/users/student%201"


@pytest.mark.parametrize(
    ("method", "route", "body", "path"),
    [
        ("POST", "stop", {"when": "job_ends"}, STOP),
        ("POST", "stop", {"then": {"profile": "cpu"}}, STOP),
        ("DELETE", "stop", None, STOP),
        ("POST", "release", {"may_end": True}, "/api/leases/{lease}/release"),
        ("PUT", "slice", {"profile": "big"}, "/api/leases/{lease}/slice"),
        ("GET", "offer", None, USER + "/offer?replacing={lease}"),
        ("POST", "line", {"profile": "big"}, f"{USER}/line"),
        ("DELETE", "line", None, f"/api/leases/{LINE['lease_id']}"),
    ],
)
def test_requests_reach_the_service(server, service, method, route, body, path):
    service.status = {"line": LINE}
    wait_for(lambda: (server.view()["lease"] or {}).get("line"), "a place in line")
    service.requests.clear()
    ok(server.request(method, f"api/fracspawner/{route}", json=body))
    assert (method, path.format(lease=service.lease_id), body) in service.requests


def test_a_refusal_keeps_its_sentence(server, service):
    refusal = {"reason": "no_credits", "message": "You have no credits left."}
    service.answer = 403, json.dumps(refusal)
    response = server.request("POST", "api/fracspawner/stop", json={"then": {"profile": "big"}})
    assert (response.status_code, response.json()) == (409, refusal)


@pytest.mark.parametrize("answer", [(503, "{}"), (200, "<html>"), (200, "[]"), (302, "")])
def test_an_outage_keeps_the_old_figures_and_is_logged_once(server, service, answer):
    service.status = {"remaining": 1.25}
    wait_for(lambda: (server.view()["lease"] or {}).get("remaining") == 1.25, "the balance")
    logged = len(server.log())
    service.answer = answer
    wait_for(lambda: server.view()["away"], "the outage")
    for _ in range(3):
        server.request("DELETE", "api/fracspawner/stop")
    view = server.view()
    assert view["lease"]["remaining"] == 1.25
    assert view["lease_age_s"] >= 1
    service.answer = None
    ok(server.request("DELETE", "api/fracspawner/stop"))
    assert not server.view()["away"]
    news = server.log()[logged:]
    assert (news.count("service is unavailable"), news.count("service is back")) == (1, 1)
    assert "Traceback" not in news


@pytest.mark.parametrize(
    "body",
    [
        *(f'{{"input_age_s": {bad}}}' for bad in ["-1", "NaN", "1e999", '"soon"', "true", "[]"]),
        f'{{"since": 1{"0" * 400}}}',
        "[1]",
        "{",
    ],
)
def test_bad_input_is_refused(server, body):
    assert server.request("POST", "api/fracspawner/status", data=body).status_code == 400


@pytest.mark.parametrize(
    "route",
    [
        *("GET status", "POST status", "POST stop", "DELETE stop"),
        *("GET offer", "POST line", "DELETE line", "POST check"),
        *("POST release", "PUT slice", "GET jobs", "POST jobs", "DELETE jobs/1"),
    ],
)
def test_every_route_needs_a_login(server, route):
    method, name = route.split()
    server.http.cookies.clear()
    both = {"headers": {"X-XSRFToken": "same"}, "cookies": {"_xsrf": "same"}}
    response = server.http.request(method, f"{server.url}api/fracspawner/{name}", **both)
    assert response.status_code == 403


def test_a_stopping_server_tells_open_tabs_why(tmp_path):
    with Service() as service:
        service.status = {"next_heartbeat_s": 3600}
        with Server(tmp_path, service.environment) as server:
            events = websocket.create_connection(
                server.socket_url(f"api/events/subscribe?token={server.token}"),
                timeout=120,
                http_no_proxy=["*"],
            )
            assert wait_for(lambda: server.view()["lease"], "a status")["state"] == "running"
            assert server.view()["memory"] is None
            assert service.beats[0].vram_used_mib is None
            service.status = {"state": "stopping", "end_message": "Staff stopped it."}
        event = json.loads(events.recv())
        events.close()
    assert event["schema_id"] == NEWS_EVENT
    assert event["view"]["lease"]["end_message"] == "Staff stopped it."


def test_it_needs_nothing_of_the_hubs():
    code = "import sys, fracspawner.server.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.split(".")[1] for name in modules if name.startswith("fracspawner.")}
    assert ours == {
        *("errors", "files", "jobs", "procfs", "rest", "server", "slice", "threads", "units")
    }
    assert not {"pydantic", "sqlalchemy", "jupyterhub", "psutil"} & set(modules)
