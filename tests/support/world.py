"""The real service and store on a clock that the test turns, with no hub and no HTTP."""

import uuid
from datetime import UTC, datetime

from fracspawner import settings as settings_module
from fracspawner.backends.base import CardStatus
from fracspawner.errors import Refused
from fracspawner.keys import Keys
from fracspawner.messages.agent import AgentReport, CardReading
from fracspawner.messages.server import Heartbeat, StopRequest
from fracspawner.messages.spawner import Person, StartRequest
from fracspawner.service.admission import gates, offer, starting, status, waiting
from fracspawner.service.api import server
from fracspawner.service.cards import inventory
from fracspawner.service.courses.permissions import Caller
from fracspawner.service.leases import lifecycle, line, reconcile
from fracspawner.service.leases.activity import Activity
from fracspawner.service.loops import background
from fracspawner.service.parts import make_runner
from fracspawner.service.reporting import views
from fracspawner.store.tables import Card, Course, Lease, Role, Server

MINUTE, HOUR, DAY = 60, 3600, 86400

SETTINGS = {
    "pools": {"t4": {"model": "Tesla T4", "vram": "16896MiB"}},  # 16 GiB can be leased
    "profiles": {
        "cpu": {},
        "small": {"vram": "2GiB", "compute": 12.5, "price": 0.12},
        "half": {"vram": "1/2"},
        "custom": {"vram": {"min": "1GiB", "max": "16GiB"}, "compute": 10},
        "whole": {"dedicated": True, "price": 2},
    },
    "autostop": {"idle": "never", "max_runtime": "never", "gpu_idle": "never"},
}
ADMIN = Caller("admin", (), in_person=True, admin=True)
STUDENTS = [f"student{number}" for number in range(1, 21)]


def at(text):
    """Seconds since the epoch of an ISO time, which is in UTC unless it says otherwise."""
    time = datetime.fromisoformat(text)
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())


def course(**terms):
    return {"instructors": ["instructor"], "students": STUDENTS, **terms}


class World:
    """Plays the spawner, the agents and the users' servers. Keys in `given` replace SETTINGS'."""

    def __init__(self, folder, given=None, now="2025-09-10T09:00", card_count=1, url=None):
        self.folder, self.url, self.now = folder, url, at(now)
        self.runner = None
        self.restart({"courses": {"dl101": course()}, **(given or {})})
        if self.settings.fleet != "kubernetes":
            self.plug_in(card_count)

    def restart(self, changes=None):
        """The service stops and starts again, perhaps with changed settings."""
        self.close()
        self.given = {**getattr(self, "given", SETTINGS), **(changes or {})}
        service = {"state_dir": str(self.folder), "database_url": self.url}
        service |= self.given.get("service", {})
        self.settings = settings_module.load({**self.given, "service": service})
        self.keys, self.activity = Keys.load(self.folder), Activity()
        self.runner, self.watching_since = make_runner(self.settings, lambda: self.now), self.now
        self.write(lambda tx: None)

    def close(self):
        if self.runner is not None:
            self.runner.close()

    def write(self, work, *args, **kwargs):
        return self.runner.write_now(work, *args, **kwargs)

    def read(self, work, *args, **kwargs):
        return self.runner.read_now(work, *args, **kwargs)

    # Time

    def tick(self):
        return self.write(background.tick, self.activity)

    def reconcile_with(self, *hub_servers):
        known = self.read(reconcile.known_servers)
        return self.write(reconcile.apply, known, reconcile.by_user(hub_servers), self.now)

    def wait(self, seconds):
        self.go_to(self.now + seconds)

    def go_to(self, when):
        self.now = at(when) if isinstance(when, str) else when
        self.tick()

    # Cards

    def reading(self, number, vram_mib=16896):
        return CardReading(uuid=f"GPU-{number}", model="Tesla T4", vram_mib=vram_mib)

    def plug_in(self, count):
        self.write(inventory.note_machines_cards, [self.reading(number) for number in range(count)])
        self.bring_cards()

    def bring_cards(self, vram_mib=16896):
        """Every card that was requested gets its agent."""
        for card in self.cards():
            if card.state == "requested":
                self.write(inventory.note_statuses, [CardStatus(card.id, agent_address="agent")])
                name = (card.uuid or card.id).removeprefix("GPU-")
                self.report(card.id, card=self.reading(name, vram_mib))

    def report(self, card_id, **fields):
        return self.write(
            gates.answer_report, card_id, AgentReport(**fields), self.activity, self.keys
        )

    def cards(self):
        return self.read(views.card_views, self.activity)

    def on_card(self, card_id, step):
        return self.write(lambda tx: step(tx, tx.need(Card, card_id)))

    # Leases, by their ids

    def admit(self, user, profile="small", server_name="", lease_id=None, groups=None, **options):
        request = StartRequest(
            user=user,
            groups=groups,
            server_name=server_name,
            lease_id=lease_id or uuid.uuid4().hex,
            options={"profile": profile, **options},
        )
        answer = self.write(starting.admit, request)
        if isinstance(answer, Refused):
            raise answer
        return answer.id

    def start(self, user, profile="small", **options):
        """Admitted, and ready at once."""
        lease_id = self.admit(user, profile, **options)
        self.on_server(lease_id, lifecycle.mark_ready)
        return lease_id

    def refusal(self, user, profile="small", **options):
        try:
            self.admit(user, profile, **options)
        except Refused as refusal:
            return refusal
        raise AssertionError(f"{user} was not refused {profile}")

    def release(self, lease_id, failure=None):
        """Its server has gone."""
        self.on_server(lease_id, reconcile.spawner_released, failure, self.watching_since)
        self.on_lease(lease_id, lambda tx, lease: self.activity.roll_up(lease))
        self.write(waiting.serve)

    def change_slice(self, lease_id, then, when="now"):
        self.write(server.stop_server, ADMIN, lease_id, StopRequest(when=when, then=then))

    def run(self, user, seconds, profile="small", **options):
        lease_id = self.start(user, profile, **options)
        self.wait(seconds)
        self.release(lease_id)
        return lease_id

    def on_lease(self, lease_id, step, *args):
        return self.write(lambda tx: step(tx, tx.need(Lease, lease_id), *args))

    def on_server(self, server_id, step, *args):
        return self.write(lambda tx: step(tx, tx.need(Server, server_id), *args))

    def lease(self, lease_id):
        return self.on_lease(lease_id, views.lease_view, self.activity)

    def beat(self, lease_id, idle_s=0, **fields):
        beat = Heartbeat(idle_s=idle_s, **fields)
        self.activity.note_heartbeat(lease_id, beat, self.now)
        self.activity.note_tab(self.read(lambda tx: tx.need(Lease, lease_id).user), beat, self.now)
        return self.status(lease_id)

    def status(self, lease_id):
        return self.on_lease(lease_id, status.status_of, self.activity, "/")

    # Courses

    def on_course(self, step, *args, course_id="dl101"):
        return self.write(lambda tx: step(tx, tx.need(Course, course_id), *args))

    def balance(self, user, course_id="dl101"):
        return self.on_course(views.balance, user, Role.STUDENT, course_id=course_id)

    def statement(self, user, course_id="dl101"):
        return self.on_course(views.statement_of, user, course_id=course_id)

    def offer(self, user):
        return self.write(offer.offer_for, Person(user=user))

    def polls(self, *users):
        """Their spawn pages ask the service, and a tick follows."""
        for user in users:
            self.activity.presence.note(user, self.now)
        self.tick()

    def place(self, user):
        return self.write(line.view_for, user)
