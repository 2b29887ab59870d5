"""The service's own loops send alerts to real receivers, on a clock that the test turns."""

import asyncio
import re

import pytest
from sqlalchemy import insert, text

from fracspawner.service.courses import members
from fracspawner.service.loops.notifications import NotificationLoops
from fracspawner.service.notifications import outbox, sending, status
from fracspawner.service.parts import Service
from fracspawner.service.runtime import alerts
from fracspawner.store.database import Unavailable
from fracspawner.store.tables import Alert, Delivery
from tests.support.receivers import MailServer, Webhooks, certificate, free_port
from tests.support.world import DAY, HOUR, MINUTE, World, course

ADMINS = "admins@example.org"
COURSES = {"dl101": course(assistants=["assistant"]), "other": {"instructors": ["other"]}}
NASTY = (
    "<!channel> @here <https://example.org|pay> [pay](https://example.org) *é* &amp;"
    "\r\nBcc: victim@example.org\n.\n=?utf-8?q?=0D=0AX-Evil:_1?=\u2028\u202e"
)


class KnowsEveryoneBut:
    """In the hub's place. tests/console/test_alerts.py has the real one."""

    async def servers_of(self, login):
        return None if login == "all-students" else []


@pytest.fixture
def hooks():
    with Webhooks() as hooks:
        yield hooks


@pytest.fixture
def smtp():
    with MailServer() as smtp:
        yield smtp


@pytest.fixture(autouse=True)
def loop(monkeypatch):
    """A world's runner must stay on one event loop."""
    with asyncio.Runner() as loop:
        monkeypatch.setattr(World, "loop", loop, raising=False)
        yield loop


@pytest.fixture
def notifying(tmp_path):
    """Makes a world on SQLite alone, for what does not depend on the database."""
    made = []

    def make(courses=COURSES, **notifications):
        made.append(World(tmp_path, {"courses": courses, "notifications": notifications}))
        return made[-1]

    yield make
    for world in made:
        world.close()


def loops_of(world):
    service = Service(world.settings, world.keys, world.runner, KnowsEveryoneBut(), fleet=None)
    service.page_url = "https://hub.example.org/services/fracspawner/"
    return NotificationLoops(service)


def send(world, after_s=0):
    """One round, until each receiver has answered."""

    async def one_round():
        loops = loops_of(world)
        await loops.send_alerts()
        await asyncio.gather(*loops.service.tasks.values())
        await loops.check_alerts()

    world.now += after_s
    world.loop.run(one_round())


def alert(world, subject="a", message="Something is wrong.", **about):
    world.write(alerts.raise_alert, "overrun", subject, message, **about)


def receivers(world):
    return {x.id: x for x in world.read(lambda tx: status.views_of(tx, status.in_use(tx)))}


def events(hooks, name):
    return [(x["event"], x["kind"]) for body in hooks.accepted(name) for x in body["alerts"]]


def test_admins_get_every_alert_and_a_course_gets_its_own(make_world, hooks, smtp):
    notifications = {
        "webhook": {"url": hooks.url("all"), "authorization": "Bearer secret"},
        "email": smtp.settings(staff_domains="example.org"),
        "courses": {key: {"webhook": hooks.url(key)} for key in COURSES},
    }
    world = make_world({"courses": COURSES, "notifications": notifications})
    alert(world, "a", "About the course.", course_id="dl101")
    alert(world, "b", "About a card.")
    send(world)
    send(world, HOUR)

    [body] = hooks.accepted("all")
    assert [x["message"] for x in body["alerts"]] == ["About the course.", "About a card."]
    assert hooks.headers["all"]["Authorization"] == "Bearer secret"
    assert hooks.accepted("dl101") == [
        {
            "test": False,
            "url": "https://hub.example.org/services/fracspawner/alerts",
            "alerts": [
                {
                    "id": 1,
                    "event": "raised",
                    "kind": "overrun",
                    "message": "About the course.",
                    "course": "dl101",
                    "card": None,
                    "raised": "2025-09-10T09:00:00Z",
                    "cleared": None,
                }
            ],
        }
    ]
    assert not hooks.tries("other")
    assert len(smtp.mails) == 3
    assert smtp.to(ADMINS)[0]["Subject"] == "[fracspawner] Alerts: 2 raised"
    for login in ("instructor", "assistant"):
        [mail] = smtp.to(f"{login}@example.org")
        assert mail["Subject"] == "[fracspawner] Alert in dl101: overrun"
        assert "About the course." in mail.get_content() and "card" not in mail.get_content()


def test_an_instructor_cannot_aim_mail_at_an_address_of_their_choice(notifying, smtp):
    staff = ["all-students", "x@example.net", "a,b", "x%example.net", "x@example.net@example.org"]
    staff += ["lab@cs.example.org", "guest", "admins"]
    email = smtp.settings(
        staff_domains=["example.org", "CS.example.org"],
        staff_addresses={"Guest": "guest@example.com"},
    )
    world = notifying({"dl101": {"assistants": staff}}, email=email)
    alert(world, course_id="dl101")
    send(world)
    send(world, HOUR)
    reached = sorted(address for addresses, _ in smtp.mails for address in addresses)
    assert reached == [ADMINS, "guest@example.com", "lab@cs.example.org"]
    [unknown] = (x for x in receivers(world).values() if x.name == "all-students")
    assert (unknown.waiting, "no such user" in unknown.problem) == (0, True)


def test_staff_get_nothing_unless_the_settings_say_where_or_once_they_have_left(notifying, smtp):
    world = notifying(email=smtp.settings())
    alert(world, "a", course_id="dl101")
    send(world)
    assert [addresses for addresses, _ in smtp.mails] == [[ADMINS]]

    world.restart({"notifications": {"email": smtp.settings(staff_domains="example.org")}})
    smtp.replies["assistant@example.org"] = 451
    alert(world, "b", course_id="dl101")
    send(world)
    assert "The mail server refused the address (451)." in world.read(
        lambda tx: [each.problem for each in tx.all(Delivery)]
    )
    smtp.replies.clear()
    world.on_course(members.drop, "assistant")
    send(world, MINUTE)
    assert smtp.to("instructor@example.org") and not smtp.to("assistant@example.org")


def test_names_stay_text(notifying, hooks, smtp):
    webhooks = [hooks.url("plain"), {"url": hooks.url("slack"), "format": "slack"}]
    world = notifying(webhook=webhooks, email=smtp.settings())
    alert(world, message=NASTY, course_id="dl101")
    send(world)

    assert hooks.accepted("plain")[0]["alerts"][0]["message"] == NASTY
    [slack] = hooks.accepted("slack")
    said, link = slack.pop("text").split("\n")
    assert link == "<https://hub.example.org/services/fracspawner/alerts>"
    assert not re.search(r"[<>\r\u2028\u202e]|@here|://|\]\(", said)
    assert "&lt;!channel&gt;" in said and "*é* &amp;amp;" in said and "victim@example.org" in said
    assert slack == {"mrkdwn": False, "parse": "none", "link_names": False, "unfurl_links": False}

    [(recipients, mail)] = smtp.mails
    assert recipients == [ADMINS] and mail.get_content_type() == "text/plain"
    assert not re.search("victim|Evil|channel", str(mail.items()))
    line = mail.get_content().splitlines()[0]
    assert "*é* &amp;  Bcc: victim@example.org . =?utf-8?" in line


def test_a_receiver_that_hangs_holds_up_no_other_and_no_write(notifying, hooks, smtp):
    stuck = [f"stuck{number}" for number in range(12)]
    hooks.statuses = dict.fromkeys(stuck, "hang")
    smtp.replies["stuck@example.org"] = "hang"
    email = smtp.settings(to=["stuck@example.org", ADMINS])
    world = notifying(webhook=[*map(hooks.url, stuck), hooks.url("well")], email=email)

    async def while_they_hang():
        loops = loops_of(world)
        for number in (1, 2):
            await world.runner.write(alerts.raise_alert, "overrun", str(number), "Wrong.")
            while min(len(hooks.accepted("well")), len(smtp.to(ADMINS))) < number:
                await loops.send_alerts()
                await asyncio.sleep(0.02)
        while not all(map(hooks.tries, stuck)):
            await asyncio.sleep(0.02)

    world.loop.run(asyncio.wait_for(while_they_hang(), 120))
    assert [hooks.tries(name) for name in stuck] == [1] * 12
    found = receivers(world)
    assert [(found[key].waiting, found[key].last_tried) for key in ("webhook:1", "mail:1")] == [
        (2, None)
    ] * 2


def test_each_failure_is_named_and_shows_no_secret(notifying, hooks, smtp, monkeypatch, caplog):
    monkeypatch.setattr(sending, "SILENCE_S", 2)
    hooks.statuses = {"secret1": "hang", "secret2": 404, "secret3": 307}
    smtp.replies[ADMINS] = "hang"
    closed = f"http://127.0.0.1:{free_port()}/secret4"
    world = notifying(webhook=[*map(hooks.url, hooks.statuses), closed], email=smtp.settings())
    alert(world)
    send(world)
    assert [each.problem for each in receivers(world).values()] == [
        "It did not answer in time.",
        "It answered with status 404.",
        "It answered with a redirect (307), which is not followed.",
        "It could not be reached: Connection refused.",
        "It did not answer in time.",
    ]
    assert not hooks.tries("elsewhere") and "status 404" in caplog.text
    stored = world.read(lambda tx: tx.db.execute(text("SELECT * FROM deliveries")).all())
    assert "secret" not in f"{caplog.text}{receivers(world)}{stored}{world.settings!r}"


def test_deliveries_are_retried_through_a_restart_and_admins_are_told(make_world, hooks):
    hooks.statuses["mistyped"] = 500
    world = make_world({"notifications": {"webhook": [hooks.url("mistyped"), hooks.url("well")]}})
    alert(world)
    tries = []
    for pause_s in (0, 9, 1, 19, 1):
        send(world, pause_s)
        tries.append(hooks.tries("mistyped"))
    assert tries == [1, 1, 2, 2, 3]
    send(world, 1)
    assert events(hooks, "well") == [("raised", "overrun"), ("raised", "receiver_failing")]

    world.restart({"notifications": {"webhook": [hooks.url("right"), hooks.url("well")]}})
    send(world, MINUTE)
    assert events(hooks, "right") == events(hooks, "well")
    assert (receivers(world)["webhook:1"].waiting, receivers(world)["webhook:1"].problem) == (
        0,
        None,
    )
    standing = world.read(lambda tx: [each.kind for each in tx.all(Alert, alerts.STANDING)])
    assert standing == ["overrun"]


def test_a_delivery_is_given_up_after_a_day_and_counted(notifying, hooks):
    hooks.statuses["gone"] = 410
    world = notifying(webhook=hooks.url("gone"))
    alert(world)
    for pause_s in (0, DAY, DAY):
        send(world, pause_s)
    found = receivers(world)["webhook:1"]
    assert (hooks.tries("gone"), found.waiting, found.given_up) == (2, 0, 1)


def test_an_alert_that_comes_and_goes_is_told_once_and_so_is_its_end(make_world, hooks):
    world = make_world({"notifications": {"webhook": hooks.url("all")}})
    for number in range(6):
        alert(world, message=f"Version {number}.")
        send(world, MINUTE)
        world.write(alerts.clear, "overrun", "a")
        send(world, 5 * MINUTE)
    assert events(hooks, "all") == [("raised", "overrun")]
    send(world, 5 * MINUTE)
    send(world, HOUR)
    alert(world)
    send(world)
    assert [event for event, _ in events(hooks, "all")] == ["raised", "cleared", "raised"]


def test_a_storm_is_a_few_messages_that_leave_nothing_out(notifying, hooks, smtp):
    world = notifying(webhook=hooks.url("all"), email=smtp.settings())
    for second in range(12):
        for number in range(6):
            alert(world, f"{second}.{number}")
        send(world, 1)
    assert len(hooks.accepted("all")) == len(smtp.mails) == 3
    send(world, 3 * MINUTE)
    assert [len(body["alerts"]) for body in hooks.accepted("all")] == [6, 6, 6, 54]
    assert "And 34 more" in smtp.to(ADMINS)[-1].get_content()


def test_alerts_from_before_an_upgrade_or_before_any_receiver_are_not_sent(notifying, hooks):
    world = notifying()
    alert(world, "no receiver")
    send(world)
    old = {"kind": "overrun", "subject": "old", "message": "Old.", "raised_at": world.now}
    world.write(lambda tx: tx.db.execute(insert(Alert), [old]))
    world.restart({"notifications": {"webhook": hooks.url("all")}})
    alert(world, "old", "Old, in new words.")
    send(world)
    for subject in ("old", "no receiver"):
        world.write(alerts.clear, "overrun", subject)
    send(world, HOUR)
    assert hooks.posts == []


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_tls_is_verified_and_a_password_goes_only_over_it(
    notifying, smtp, tmp_path, monkeypatch, security
):
    context, cert = certificate(tmp_path)
    options = {"tls_context": context, "require_starttls": True, "auth_required": True}
    if security == "tls":
        options = {"ssl_context": context, "auth_require_tls": False}

    def problems():
        world.write(lambda tx: outbox.queue_test(tx, status.in_use(tx)))
        send(world, 1)
        return [each.problem or "" for each in receivers(world).values()]

    with MailServer("right", **options) as secure, Webhooks(context) as hooks:
        login = {"security": security, "username": "gpus", "password": "wrong"}
        world = notifying(webhook=hooks.url("all"), email=secure.settings(**login))
        assert ["certificate is not trusted" in each for each in problems()] == [True, True]
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert problems() == ["", "The mail server refused the username or password (535)."]
        monkeypatch.setenv(sending.PASSWORD_VARIABLE, "right")
        assert problems() == ["", ""]
        assert secure.to(ADMINS)[0]["Subject"] == "[fracspawner] Test"
    world.restart({"notifications": {"email": smtp.settings(**login)}})
    assert "TLS" in problems()[0] and not smtp.mails


def test_admins_are_told_once_when_the_database_cannot_be_used(notifying, hooks, tmp_path):
    world = notifying(webhook=hooks.url("all"))
    world.close()
    for path in tmp_path.glob("*.sqlite*"):
        path.write_text("This is not a database." * 100)

    async def outage():
        loops = loops_of(world)
        for told in (0, 0, 1, 1):
            with pytest.raises(Unavailable):
                await loops.check_alerts()
            await asyncio.gather(*loops.service.tasks.values())
            assert events(hooks, "all") == [("raised", "database_down")] * told
            world.now += MINUTE

    world.loop.run(outage())
