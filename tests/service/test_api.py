"""The REST API on a real hub."""

import asyncio

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
)
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.keys import Keys, token_digest
from fracspawner.service.api import limits
from fracspawner.service.api.openapi import describe
from tests.support.hub import Hub, ok, wait_for

QUOTA = [{"amount": 10, "until": "2999-01-01"}]
SETTINGS = {
    "service": {"reconcile_every": "1h"},  # The spawner's word alone must begin a charge.
    "pools": {"t4": {"vram": "15GiB", "max_cards": 1}},
    "profiles": {"small": {"vram": "2GiB", "price": 3.6}},
    "courses": {
        name: {"students": ["student1", "student2"], "instructors": ["instructor"], "quota": QUOTA}
        for name in ("dl101", "fuzzed")
    },
}
SMALL = {"profile": "small", "course": "dl101"}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("api"), SETTINGS, light=True) as hub:
        yield hub


def staff(hub, method, path, **body):
    return ok(hub.service(method, f"courses/dl101/{path}", "instructor", json=body or None))


def test_staff_stop_grant_and_refund(hub):
    hub.start("student1", **SMALL)
    wait_for(lambda: hub.lease("student1")["charged"] > 0)
    [lease] = staff(hub, "GET", "leases?live=true")
    staff(hub, "POST", f"leases/{lease['id']}/stop", why="Please use the CPU")
    ended = hub.wait_for_lease("student1", "ended")
    assert ended["end_reason"] == "staff" and "Please use the CPU" in ended["end_message"]
    assert hub.server("student1") is None

    assert (
        staff(hub, "POST", "refunds", lease=lease["id"], why="Sorry")["total"] == -ended["charged"]
    )
    staff(hub, "POST", "grants", user="student1", amount=2.5, why="A project")
    statement = ok(hub.service("GET", "users/student1/statements/dl101", "student1"))
    assert [line["kind"] for line in statement["lines"]] == [
        "allowance",
        "charge",
        "refund",
        "grant",
    ]
    assert statement["balance"] == hub.account("student1")["balances"]["dl101"]["remaining"] == 12.5
    assert staff(hub, "GET", "exposure")["exposure"] == 20


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b"{", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'{"amount": NaN, "user": "student1", "why": "x"}', 400, "amount"),
        (b'{"amount": 1, "user": "student1", "why": "\\u0000"}', 400, "NUL"),
        (b'{"amuont": 1, "user": "student1", "why": "x"}', 400, "amuont"),
        (b'{"amount": 1, "user": "student1", "why": " "}', 400, "words that say why"),
        (b'{"expires": "2999-01-01T10:00"}', 400, "expires: got '2999-01-01T10:00'; expected a"),
        (b" " * (limits.MAX_BODY_BYTES + 1), 413, "at most 262,144 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(hub, body, status, says):
    response = hub.service("POST", "courses/dl101/grants", "instructor", data=body)
    assert response.status_code == status and says in response.json()["message"]


def test_a_flood_is_refused_while_another_student_starts(hub):
    url = f"{hub.url}services/fracspawner/api/users/student1/offer"
    headers = {"Authorization": f"token {hub.token_of('student1')}"}
    hub.token_of("student2")
    ok(hub.http.get(url, headers=headers))

    async def flood_and_start():
        client = SimpleAsyncHTTPClient(force_instance=True, max_clients=1000)
        options = {"headers": headers, "raise_error": False, "request_timeout": 120}
        flood = [client.fetch(url, **options) for _ in range(4 * limits.BURST)]
        server = await asyncio.to_thread(hub.start, "student2", **SMALL)
        return server, {response.code for response in await asyncio.gather(*flood)}

    server, statuses = asyncio.run(flood_and_start())
    assert server["ready"] and statuses == {200, 429}
    hub.stop("student2")


def test_the_token_that_the_spawner_names_is_good_for_its_own_heartbeats_alone(hub):
    key = {"Authorization": f"key {Keys.load(hub.folder / 'state').spawner}"}
    own, other = "a" * 32, "b" * 32
    for lease_id in (own, other):
        request = {"user": "student1", "server_name": lease_id, "lease_id": lease_id}
        request["token_digest"] = token_digest(f"of-{lease_id}")
        ok(hub.service("POST", "spawner/admit", json=request, headers=key))

    def status(method, path, token=f"of-{own}"):
        headers = {"Authorization": f"token {token}"}
        return hub.service(method, path, json={"idle_s": 0}, headers=headers).status_code

    assert status("POST", f"leases/{own}/heartbeat") == 200
    assert status("POST", f"leases/{own}/heartbeat", token_digest(f"of-{own}")) == 401
    assert status("POST", f"leases/{other}/heartbeat") == 401
    assert status("POST", f"leases/{own}/stop") == 401
    for lease_id in (own, other):
        hub.service("POST", f"spawner/leases/{lease_id}/release", json={}, headers=key)


@pytest.mark.parametrize(
    ("path", "status"),
    [("nowhere", 404), ("courses/dl101/grants", 413), ("courses/dl101/class-list/preview", 413)],
)
def test_the_refusal_of_a_large_body_gets_through_the_proxy(hub, path, status):
    for body in (bytes(20 * 2**20), (bytes(2**20) for _ in range(20))):
        assert hub.service("POST", path, "instructor", data=body).status_code == status


def test_an_early_refusal_tells_the_proxy_that_its_connection_ends(hub):
    url = f"http://127.0.0.1:{hub.plan.settings['service']['port']}/services/fracspawner/api/cards"
    refused, unknown = hub.http.put(url), hub.http.get(url)
    assert (refused.status_code, refused.headers["Connection"]) == (405, "close")
    assert unknown.status_code == 401 and "Connection" not in unknown.headers


OPERATIONS = [
    (method.upper(), path) for path, methods in describe()["paths"].items() for method in methods
]


@pytest.fixture(scope="module")
def schema(hub):
    description = ok(hub.service("GET", "openapi.json"))
    loaded = schemathesis.openapi.from_dict(description)
    loaded.config.update(
        base_url=f"http://127.0.0.1:{hub.plan.port}{description['servers'][0]['url']}"
    )
    return loaded


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_generated_requests_get_answers_that_fit_the_description(hub, schema, method, path):
    """Half of the requests name things that exist, so that they get past the 404."""
    keys, operation = Keys.load(hub.folder / "state"), schema[path][method]
    [lease, *_] = hub.account("student2")["leases"] or [{"id": "0" * 32}]
    real = {"course_id": "fuzzed", "name": "student2", "lease_id": lease["id"]}
    cases = operation.as_strategy() | operation.as_strategy(GenerationMode.NEGATIVE)
    cases |= operation.as_strategy().map(lambda case: with_names(case, real))

    @settings(max_examples=24, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(cases)
    def send(case):
        authorization = f"token {hub.token}"
        if path.startswith("/spawner/"):
            authorization = f"key {keys.spawner}"
        elif path.endswith("/report"):
            authorization = f"key {keys.card(str(case.path_parameters['card_id']))}"
        checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
        response = case.call(session=hub.http, headers={"Authorization": authorization})
        case.validate_response(response, checks=checks)

    send()


def with_names(case, real):
    for name in case.path_parameters.keys() & real.keys():
        case.path_parameters[name] = real[name]
    return case


def test_a_class_list_of_a_million_keys_is_refused_unread(hub):
    body = b"{" + b"".join(b'"k%d":0,' % number for number in range(10**6)) + b'"text":"a"}'
    answer = hub.service("POST", "courses/dl101/class-list/preview", "instructor", data=body)
    assert answer.status_code == 400 and "too many keys" in answer.json()["message"]
