"""Every route, with every role and with servers' tokens."""

import base64
import csv
import re

import psutil
import pytest

from fracspawner.service.api import ROUTES
from tests.console.school import FORMULA, MARKUP, MONITOR_TOKEN, lab_in, school
from tests.support.hub import ok, wait_for

ADMIN = {"admin"}
INSTRUCTORS = ADMIN | {"instructor"}
STAFF = INSTRUCTORS | {"assistant"}
ANY_STAFF = STAFF | {"other-instructor"}
SELF = {"student1", "student1's server"}
SERVERS = {"student1's server", "instructor's server", "admin's server"}
ANYONE = ANY_STAFF | SELF | SERVERS | {"student2", "monitor"}

# Who may call what about dl101 and student1. It is written apart from the routes' own
# declarations, and the first match counts.
MAY = {
    r"\w+ spawner/.*|POST cards/{card_id}/report": set(),
    r"GET (me|openapi.json)": ANYONE,
    r"\w+ receivers.*": ADMIN,
    r"\w+ platform-courses.*": ADMIN,
    r"\w+ people.*": ADMIN,
    r"POST courses/{course_id}/members": INSTRUCTORS,
    r"GET metrics": ADMIN | {"monitor"},
    r"POST courses/{course_id}/archive": INSTRUCTORS,
    r"DELETE courses/{course_id}(/archive)?|POST courses/{course_id}/copy.*": ADMIN,
    r"POST courses|\w+ (cards|pools|funds).*": ADMIN,
    r"GET (audit|chargeback|planning.*)": ADMIN,
    r"GET (courses|labs|alerts|usage)": ANY_STAFF,
    r"GET users/{name}(/labs|/teams|/statements/{course_id})?": STAFF | SELF,
    r"GET users/{name}/offer|POST users/{name}/line|\w+ leases/.*": ADMIN | SELF,
    r"PATCH courses/{course_id}|(PUT|DELETE) courses/{course_id}/members/{name}": INSTRUCTORS,
    r"\w+ courses/{course_id}/(class-list.*|hub-groups|platform-courses)": INSTRUCTORS,
    r"(POST|PUT|DELETE) courses/{course_id}/team.*": INSTRUCTORS,
    r"GET courses/{course_id}.*|\w+ courses/{course_id}/(labs|leases).*": STAFF,
    r"POST courses/{course_id}/(grants|withdrawals|refunds)": STAFF,
}
BODIES = {"line": {"profile": "small", "course": "dl101"}, "heartbeat": {"idle_s": 0}}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with school(tmp_path_factory.mktemp("rights")) as hub:
        for user in ("student1", MARKUP, FORMULA):
            hub.start(user, profile="small")
            wait_for(lambda user=user: hub.lease(user)["charged"] > 0)
        yield hub


def server_token(hub, user):
    """As a notebook would read it, from a server that this test has started."""
    if not hub.server(user):
        hub.start(user, profile="cpu")
    for process in hub.process.children(recursive=True):
        try:
            if (variables := process.environ()).get("JUPYTERHUB_USER") == user:
                return variables["JUPYTERHUB_API_TOKEN"]
        except psutil.Error:
            continue
    raise AssertionError(f"{user} has no server")


def new_lab(hub):
    return ok(hub.service("POST", "courses/dl101/labs", "instructor", json=lab_in(5)))["id"]


def test_every_route_with_every_role(hub):
    people = ANYONE - SERVERS - {"monitor"}
    tokens = {name: hub.token_of(name) for name in people} | {"monitor": MONITOR_TOKEN}
    tokens |= {name: server_token(hub, name.removesuffix("'s server")) for name in SERVERS}
    tokens |= {"nobody": "", "an unknown token": "0" * 32}
    real = {"course_id": "dl101", "lease_id": hub.lease("student1")["id"], "lab_id": new_lab(hub)}
    real |= {"platform_course_id": 1}
    real |= {"card_id": "none", "fund_id": "faculty", "team_id": 0}
    wrong = []
    # What stops the student's server, and with it its token, comes last.
    for route in sorted(ROUTES, key=lambda route: route.path.endswith("/stop")):
        label = f"{route.method} {route.path}"
        allowed = next((who for rule, who in MAY.items() if re.fullmatch(rule, label)), None)
        assert allowed is not None, f"say in MAY who may call {label}"
        name = "student1" if route.path.startswith("users/") else "student5"
        name = "never-seen" if route.path.startswith("people/") else name  # Nobody is erased.
        path = route.path.format(**real, name=name)
        body = BODIES.get(route.path.rpartition("/")[2], {})
        for who, token in tokens.items():
            headers = {"Authorization": f"token {token}"}
            status = hub.service(route.method, path, json=body, headers=headers).status_code
            if (status not in (401, 403)) != (who in allowed) or status == 429 or status >= 500:
                wrong.append((label, who, status))
    assert wrong == []


def test_another_courses_things_cannot_be_reached_through_ones_own(hub):
    lab, lease = new_lab(hub), hub.lease("student1")["id"]
    wish = {"user": "student1", "amount": 1, "why": "x"}
    [grant] = ok(hub.service("POST", "courses/dl101/grants", json=wish))["entries"]
    for method, path, body in (
        ("GET", f"labs/{lab}/seats", None),
        ("DELETE", f"labs/{lab}", None),
        ("POST", f"leases/{lease}/stop", {}),
        ("POST", "refunds", {"lease": lease, "why": "x"}),
        ("POST", "grants", wish),
        ("POST", "withdrawals", {"grant": grant["id"], "why": "x"}),
    ):
        response = hub.service(method, f"courses/other/{path}", "other-instructor", json=body)
        assert response.status_code == 404, path


def test_staff_cannot_open_students_files(hub):
    hub.start("student3", profile="cpu")
    scopes = ok(hub.api("GET", "user", "instructor"))["scopes"]
    assert [s for s in scopes if s.startswith("access:servers")] == [
        "access:servers!user=instructor"
    ]


def test_usage_holds_the_callers_courses_alone(hub):
    def names(user, query):
        return {row["name"] for row in ok(hub.service("GET", f"usage?{query}", user))}

    assert names("assistant", "by=user") == {"student1"}
    assert names("other-instructor", "by=user") == {MARKUP, FORMULA}
    assert names("instructor", "by=department") == {"Computer Science"}
    assert names("admin", "by=course") == {"dl101", "other"}
    assert hub.service("GET", "usage?course=other", "instructor").status_code == 403


def test_names_stay_text_in_csv(hub):
    for by in ("user", "department"):
        response = hub.service("GET", f"usage?by={by}&format=csv", "other-instructor")
        assert response.headers["Content-Type"] == "text/csv; charset=utf-8"
        lines = response.content.decode("utf-8-sig").splitlines()
        names = [row["name"] for row in csv.DictReader(lines)]
        assert names[-1] == "'=1+1;'@sum(a1),\"é\""


def test_a_class_list_from_a_group_a_file_and_bad_input(hub):
    def preview(**body):
        return hub.service("POST", "courses/other/class-list/preview", json=body)

    assert ok(hub.service("GET", "courses/other/hub-groups")) == ["visitors"]
    assert [each["login"] for each in ok(preview(group="visitors"))["added"]] == [
        "student1",
        "student2",
    ]
    graded = "Username,Quiz\nstudent7,87.25\n".encode("utf-16")
    response = preview(file=base64.b64encode(graded).decode(), add_only=True)
    assert ok(response)["added"][0]["login"] == "student7" and "87.25" not in response.text
    for body, status, says in (
        ({"group": "absent"}, 404, "no group 'absent'"),
        ({"text": " "}, 400, "empty"),
        ({"text": "a", "group": "visitors"}, 400, "give one of"),
        ({"file": "a"}, 400, "file"),
        ({"file": base64.b64encode(b"a" * 10_500_000).decode()}, 400, "10 MB"),
        ({"text": "\n".join(f"s{number}" for number in range(50_200))}, 400, "50,000 rows"),
    ):
        response = preview(**body)
        assert (response.status_code, says in response.json()["message"]) == (status, True)
