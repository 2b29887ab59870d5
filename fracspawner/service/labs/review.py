"""Keeps labs that are to come in step with their class lists, budgets and cards."""

from __future__ import annotations

from sqlalchemy import func, select

from fracspawner.rules.labs import lead_s
from fracspawner.service.labs import money, places, shortfall
from fracspawner.service.labs.roll import UNCLOSED, Roll
from fracspawner.service.leases import capacity
from fracspawner.store.tables import HELD_CARDS, Card, Course, Lab, Member
from fracspawner.store.transaction import Tx

_SOON_S = 24 * 3600


def set_warm_up(tx: Tx, roll: Roll) -> None:
    """Set when the warm-up begins, by the size of the class, unless it has begun already."""
    lab, size = roll.lab, places.slice_of(tx, roll.lab)
    requests = bool(size) and capacity.is_elastic(tx)
    warm_at = lab.start_at - lead_s(len(roll.listed), requests)
    if warm_at > tx.now or lab.warm_at > tx.now:
        lab.warm_at = max(warm_at, tx.now)
    lab.warm_at = min(lab.warm_at, lab.start_at)
    roll.note_span()


def circumstances(tx: Tx) -> dict[str, tuple[object, ...]]:
    """For each course with labs, a fingerprint of what they depend on. It includes the day, so that
    a change which it misses is noticed within a day."""
    sizes = select(Member.course_id, func.count()).where(~Member.dropped).group_by(Member.course_id)
    people = dict(tx.db.execute(sizes).all())
    held = () if capacity.is_elastic(tx) else tx.all(Card, Card.state.in_(HELD_CARDS))
    cards = sum(card.in_service for card in held)
    with_labs = Course.id.in_(select(Lab.course_id).where(UNCLOSED))
    return {
        course.id: (course.terms_json, people.get(course.id), cards, tx.now // _SOON_S)
        for course in tx.all(Course, with_labs)
    }


def review(tx: Tx, course_id: str, soon_only: bool = False) -> None:
    soon = [Lab.opens_at <= tx.now + _SOON_S] if soon_only else []
    labs = tx.all(Lab, UNCLOSED, Lab.course_id == course_id, *soon, order=Lab.start_at)
    if not (rolls := [Roll.of(tx, lab) for lab in labs]):
        return
    coming = [roll for roll in rolls if roll.lab.opens_at > tx.now]
    for roll in coming:
        set_warm_up(tx, roll)
    money.book(tx, rolls)
    for roll in coming:
        shortfall.report(tx, roll, shortfall.foreseen(tx, roll))
