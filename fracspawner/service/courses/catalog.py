"""Courses and funds: creating them from the settings, and changing them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.rules import quota
from fracspawner.rules.causes import QUOTA_CAUSES
from fracspawner.service.billing import balances, ledger
from fracspawner.service.courses import members
from fracspawner.settings import CourseTerms, dump, explain
from fracspawner.store.tables import QUEUED, SERVING, Course, Fund, Lease, Role
from fracspawner.store.transaction import Tx

_LISTS = {"students": Role.STUDENT, "assistants": Role.ASSISTANT, "instructors": Role.INSTRUCTOR}


def seed(tx: Tx) -> None:
    """Apply what changed in the settings since they were last read, and nothing else."""
    for fund_id, given_fund in tx.settings.funds.items():
        fund = tx.db.get(Fund, fund_id)
        if fund is None or fund.seed != given_fund.amount_micro:
            set_fund(tx, fund_id, given_fund.amount_micro).seed = given_fund.amount_micro
    for course in tx.all(Course, Course.seed.is_not(None), Course.id.not_in(tx.settings.courses)):
        # A course that left the settings keeps its ledger, but is no longer open to everyone.
        if course.seed and course.seed.get("everyone"):
            _seed_course(tx, course, {**course.seed, "everyone": False})
    for course_id, given in tx.settings.courses.items():
        _seed_course(tx, tx.db.get(Course, course_id) or tx.add(Course(id=course_id)), dump(given))


def _seed_course(tx: Tx, course: Course, given: dict[str, Any]) -> None:
    before = course.seed or {}
    if given == before:
        return
    terms = dump(course.terms)
    for key in (before.keys() | given.keys()) - _LISTS.keys():
        if key not in given:
            terms.pop(key, None)
        elif key not in before or given[key] != before[key]:
            terms[key] = given[key]
    _set_terms(tx, course, CourseTerms.model_validate(terms))
    was, now = _roles(tx, before), _roles(tx, given)
    for user in was.keys() - now.keys():
        members.drop(tx, course, user, only_from="settings")
    for user, role in now.items():
        if was.get(user) != role:
            members.enrol(tx, course, user, role, "settings")
    course.seed = given


def _roles(tx: Tx, given: dict[str, Any]) -> dict[str, Role]:
    return {tx.settings.login(u): role for key, role in _LISTS.items() for u in given.get(key, [])}


def edit(tx: Tx, course: Course, changes: Mapping[str, Any], *, new: bool = False) -> None:
    """Change the keys given. None puts a key back to its default. A new course takes any dates."""
    merged = {k: v for k, v in {**dump(course.terms), **changes}.items() if v is not None}
    try:
        terms = CourseTerms.model_validate(merged)
        if "profiles" in changes:
            tx.settings.check_profiles(terms)
    except ValidationError as error:
        raise Refused(Reason.BAD_COURSE, "; ".join(explain(error, CourseTerms))) from None
    except ValueError as error:
        raise Refused(Reason.BAD_COURSE, str(error)) from None
    if not new:
        today = quota.day_of(tx.now, course.terms.time_zone)
        quota.check_edit(course.terms.quota, terms.quota, today)
    _set_terms(tx, course, terms)


def _set_terms(tx: Tx, course: Course, terms: CourseTerms) -> None:
    ledger.settle(tx, course)
    old_fund, fund = course.fund, None if terms.fund is None else tx.need(Fund, terms.fund)
    # A fund counts all that its courses have spent.
    for each, sign in ((old_fund, -1), (fund, 1)):
        if each is not None:
            each.spent += sign * course.spent
    course.terms_json = json.dumps(dump(terms), sort_keys=True)
    course.fund, course.self_enrolling = fund, terms.everyone or bool(terms.groups)
    if not terms.credits:
        waits_to_attach = Lease.state.in_(QUEUED) & Lease.home_id.is_not(None)
        under_way = Lease.state.in_(SERVING) | waits_to_attach
        for lease in tx.all(Lease, Lease.course_id == course.id, under_way):
            lease.set_price(0)
            lease.drop_deadlines(*QUOTA_CAUSES)
    ledger.forecast(tx, course)
    if old_fund is not None and old_fund is not fund:
        ledger.forecast_fund(tx, old_fund)


def set_fund(tx: Tx, fund_id: str, amount: int) -> Fund:
    fund = tx.db.get(Fund, fund_id) or tx.add(Fund(id=fund_id, amount=amount))
    for course in balances.courses_drawn_on(tx, Course.fund_id == fund_id):
        ledger.settle(tx, course)
    fund.amount = amount
    ledger.forecast_fund(tx, fund)
    return fund


def lease_in(tx: Tx, course_id: str, lease_id: str) -> Lease:
    lease = tx.db.get(Lease, lease_id)
    if lease is None or lease.course_id != course_id:
        raise Refused(Reason.NO_SUCH_LEASE, f"The course {course_id} has no lease {lease_id}.", 404)
    return lease
