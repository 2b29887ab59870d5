"""Courses and funds: creating them from the settings, and changing them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from sqlalchemy import func, select

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.rules import quota
from fracspawner.rules.causes import QUOTA_CAUSES
from fracspawner.service.billing import allowances, balances, ledger
from fracspawner.service.courses import automatic, course_requests, departments, members
from fracspawner.service.courses.spelling import name_key
from fracspawner.service.runtime import audit
from fracspawner.service.runtime.versions import version_of
from fracspawner.settings import CourseTerms, dump, explain
from fracspawner.settings.environment import check_datasets
from fracspawner.store.tables import QUEUED, SERVING, Course, Fund, Lease, Role
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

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
        _seed_course(tx, tx.db.get(Course, course_id) or _add(tx, course_id), dump(given))
    automatic.warn(tx)


def create(tx: Tx, course_id: str, terms: Mapping[str, Any]) -> Course:
    check_id_is_free(tx, Course, course_id)
    course = _add(tx, course_id)
    edit(tx, course, terms, new=True)
    return course


def _add(tx: Tx, course_id: str) -> Course:
    audit.record(tx, "course.created", course=course_id)
    return tx.add(Course(id=course_id))


def check_id_is_free(tx: Tx, table: type[Course | Fund], new_id: str) -> None:
    """CS101 beside cs101 would be taken for one thing."""
    if taken := tx.first(table, func.lower(table.id) == new_id.lower()):
        thing = table.__name__.lower()
        raise Refused(Reason.EXISTS, f"There is already a {thing} {taken.id}.", 409)


def version(course: Course) -> str:
    return version_of(course.terms_json)


def _seed_course(tx: Tx, course: Course, given: dict[str, Any]) -> None:
    before = course.seed or {}
    if given == before or course.archived_at is not None:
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
    if changes.get("quota"):
        local = quota.today_in(merged.get("time_zone"), tx.now)
        merged["quota"] = quota.hold_back(merged["quota"], course.terms.quota, local)
    try:
        terms = CourseTerms.model_validate(merged)
        if terms.department != course.terms.department:
            terms = terms.model_copy(update={"department": _spelt(tx, course, terms.department)})
        if "profiles" in changes:
            tx.settings.check_profiles(terms)
        added = dict(sorted(terms.datasets.items() - course.terms.datasets.items()))
        check_datasets(course.id, added, tx.settings.dataset_locations)
    except ValidationError as error:
        raise Refused(Reason.BAD_COURSE, "; ".join(explain(error, CourseTerms))) from None
    except ValueError as error:
        raise Refused(Reason.BAD_COURSE, str(error)) from None
    if not new:
        today = quota.day_of(tx.now, course.terms.time_zone)
        quota.check_edit(course.terms.quota, terms.quota, today)
    _set_terms(tx, course, terms)
    automatic.warn(tx)


def _spelt(tx: Tx, course: Course, department: str) -> str:
    """As other courses spell the department, if they differ only in capitals and spaces."""
    others = tx.db.scalars(select(Course).where(Course.id != course.id).order_by(Course.id))
    known = [other.terms.department for other in others]
    alike = (each for each in known if name_key(each) == name_key(department))
    return department if department in known else next(alike, " ".join(department.split()))


def _set_terms(tx: Tx, course: Course, terms: CourseTerms) -> None:
    ledger.settle(tx, course)
    departments.note_change(tx, course, terms.department)
    old_fund, fund = course.fund, None if terms.fund is None else tx.need(Fund, terms.fund)
    # A fund counts all that its courses have spent.
    for each, sign in ((old_fund, -1), (fund, 1)):
        if each is not None:
            each.spent += sign * course.spent
    before, after = (each.model_dump(mode="json") for each in (course.terms, terms))
    audit.record(tx, "course.edited", course=course.id, before=before, after=after)
    allowances.note_edit(tx, course, terms)
    course.terms_json = json.dumps(dump(terms), sort_keys=True)
    course.fund, course.self_enrolling = fund, terms.everyone or bool(terms.hub_groups)
    course_requests.close_if_funded(tx, course)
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
    fund = tx.db.get(Fund, fund_id)
    before, after = {"amount": fund.amount / MICRO} if fund else None, {"amount": amount / MICRO}
    action = "fund.edited" if fund else "fund.created"
    audit.record(tx, action, subject=f"fund {fund_id}", before=before, after=after)
    if fund is None and fund_id not in tx.settings.funds:
        check_id_is_free(tx, Fund, fund_id)
    fund = fund or tx.add(Fund(id=fund_id, amount=amount))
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
