"""The large actions. Each case builds its data at `part` of the full size, and then does its
actions once for each of `rounds`, which measure them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import date, timedelta
from typing import Any

from benchmarks.growth.rig import QUOTA, Service, answer_of, running_service, wait_until

Measure = Callable[[Service, str], AbstractContextManager[None]]
Rounds = Iterable[Measure]
_SEATS_A_CARD = 8


def _add_course(service: Service, course: str, size: int, **terms: Any) -> list[str]:
    students = [f"{course}-student{number}" for number in range(size)]
    service.call("POST", "courses", {"id": course, "quota": QUOTA, "budget": 10**7, **terms})
    service.call("PUT", f"courses/{course}/class-list", {"text": "\n".join(students)})
    return students


def _weekly_lab(weeks: int, days_ahead: int = 3, hour: int = 10) -> dict[str, Any]:
    first = date.today() + timedelta(days=days_ahead)
    last = first + timedelta(weeks=weeks - 1)
    start = f"{first}T{hour:02}:00"
    return {"start": start, "weekly_until": str(last), "minutes": 60, "profile": "eighth"}


def _cards_for(seats: int) -> int:
    return -(-seats // _SEATS_A_CARD)


def cordon(part: float, rounds: Rounds) -> None:
    """600 labs of four courses of 600 students. Without the card, none of them fits."""
    size, weeks = round(600 * part), round(50 * part)
    with running_service(_cards_for(size)) as service:
        for number in range(4):
            _add_course(service, f"course{number}", size)
            for hour in (9, 12, 15):
                wish = _weekly_lab(weeks, 3 + number, hour)
                service.call("POST", f"courses/course{number}/labs", wish)
        card = next(card["id"] for card in service.cards() if card["pool"] == "t4")

        def alerts_exceed(count: int) -> bool:
            return bool(service.call("GET", f"alerts?standing=true&limit=1&offset={count}"))

        for measure in rounds:
            with measure(service, "a cordon, until every lab has its alert"):
                service.call("POST", f"cards/{card}/cordon", {})
                wait_until(lambda: alerts_exceed(12 * weeks - 1))
            with measure(service, "its end, until every alert has cleared"):
                service.call("DELETE", f"cards/{card}/cordon")
                wait_until(lambda: not alerts_exceed(0))


def booking(part: float, rounds: Rounds) -> None:
    """A lab in each of 52 weeks for 1,000 students."""
    size, labs = round(1000 * part), "courses/dl101/labs"
    with running_service(_cards_for(size)) as service:
        _add_course(service, "dl101", size)
        for measure in rounds:
            with measure(service, "booking it"):
                lab = f"{labs}/{service.call('POST', labs, _weekly_lab(52))['id']}"
            with measure(service, "editing every date"):
                service.call("PATCH", lab, {"minutes": 90, "following": True})
            with measure(service, "cancelling every date"):
                service.call("DELETE", f"{lab}?following=true")


def _grant_to_all(service: Service) -> int:
    wish = {"amount": 1, "everyone": True, "why": "For the project."}
    return service.call("POST", "courses/dl101/grants", wish)["entries"][0]["id"]


def grant(part: float, rounds: Rounds) -> None:
    """A grant to 5,000 students."""
    with running_service() as service:
        _add_course(service, "dl101", round(5000 * part))
        for measure in rounds:
            with measure(service, "the grant"):
                wish = {"grant": _grant_to_all(service), "everyone": True, "why": "A mistake."}
            with measure(service, "its withdrawal"):
                service.call("POST", "courses/dl101/withdrawals", wish)


def preview(part: float, rounds: Rounds) -> None:
    """A lab's preview after 50 grants to 300 students."""
    size = round(300 * part)
    with running_service(_cards_for(size)) as service:
        _add_course(service, "dl101", size)
        for _ in range(50):
            _grant_to_all(service)
        for measure in rounds:
            with measure(service, "one date"):
                service.call("POST", "courses/dl101/labs/preview", _weekly_lab(1))
            with measure(service, "14 weeks"):
                service.call("POST", "courses/dl101/labs/preview", _weekly_lab(14))


def fund(part: float, rounds: Rounds) -> None:
    """343 courses on one fund."""
    with running_service() as service:
        service.call("PUT", "funds/faculty", {"amount": 10**6})
        for number in range(round(343 * part)):
            (student,) = _add_course(service, f"course{number}", 1, fund="faculty")
        for measure in rounds:
            with measure(service, "a start"):
                lease_id = service.start(student, "eighth")
            with measure(service, "a stop"):
                service.as_spawner(f"leases/{lease_id}/stopping", {})
                service.release(lease_id)


def start_up_cpu_s(part: float) -> float:
    """The first start-up with 500 courses on one fund in the settings."""
    terms = {"quota": QUOTA, "budget": 10**4, "fund": "faculty"}
    courses = {f"course{n}": {**terms, "students": [f"s{n}"]} for n in range(round(500 * part))}
    with running_service(funds={"faculty": {"amount": 10**6}}, courses=courses) as service:
        return service.cpu_s()


def _fill_pool(service: Service, waiting: int) -> list[str]:
    """Gives students who will have to wait. The service has seen their tokens before."""
    first, *others = _add_course(service, "dl101", waiting + 1)
    service.start(first, "whole")
    for student in others:
        service.call("GET", "me", auth=f"token {student}")
    return others


def _join_at_once(service: Service, students: list[str]) -> list[dict[str, Any]]:
    wish = {"profile": "eighth"}
    sent = [service.send("POST", f"users/{each}/line", wish, f"token {each}") for each in students]
    return [answer_of(connection) for connection in sent]


def _leave(service: Service, places: list[dict[str, Any]]) -> None:
    for place in places:
        service.call("DELETE", f"leases/{place['lease_id']}")


def rush(part: float, rounds: Rounds) -> None:
    """300 students join the line at once."""
    with running_service() as service:
        students = _fill_pool(service, round(300 * part))
        for measure in rounds:
            with measure(service, "all of them"):
                places = _join_at_once(service, students)
            _leave(service, places)


def line(part: float, rounds: Rounds) -> None:
    """One more joins a line of 1,700."""
    with running_service() as service:
        last, *others = _fill_pool(service, round(1700 * part) + 1)
        for student in others:
            _join_at_once(service, [student])
        for measure in rounds:
            with measure(service, "the join"):
                places = _join_at_once(service, [last])
            _leave(service, places)


def keys(part: float, rounds: Rounds) -> None:
    """14 MB of JSON with a million unknown keys, sent as a class list."""
    body = json.dumps({f"k{number:07}": 0 for number in range(round(10**6 * part))}).encode()
    body = body.replace(b": ", b":")
    with running_service() as service:
        for measure in rounds:
            with measure(service, "its refusal"):
                answer_of(service.send("PUT", "courses/other/class-list", body), refused_with=400)


CASES = {case.__name__: case for case in (cordon, booking, grant, preview, fund, rush, line, keys)}
