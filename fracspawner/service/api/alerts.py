"""Routes about alerts, and those who are sent them."""

from __future__ import annotations

from sqlalchemy import select

from fracspawner.errors import Refused
from fracspawner.messages import public
from fracspawner.messages.alerts import AlertQuery, ReceiverTest, ReceiverView
from fracspawner.messages.reasons import Reason
from fracspawner.service.api.routing import Call, route
from fracspawner.service.courses import permissions
from fracspawner.service.courses.permissions import Access
from fracspawner.service.notifications import outbox, receivers, status
from fracspawner.service.reporting import views
from fracspawner.service.runtime import alerts, audit
from fracspawner.store.tables import Alert
from fracspawner.store.transaction import Tx
from fracspawner.units import shown


@route("GET", "alerts", Access.STAFF)
async def list_alerts(call: Call, query: AlertQuery) -> list[public.AlertView]:
    """Alerts, newest first. Staff see those about their own courses."""

    def work(tx: Tx) -> list[public.AlertView]:
        rows = select(Alert).order_by(Alert.id.desc()).limit(query.limit).offset(query.offset)
        if query.course is not None:
            permissions.check(tx, call.caller, Access.STAFF, query.course)
            rows = rows.where(Alert.course_id == query.course)
        elif not call.caller.admin:
            rows = rows.where(Alert.course_id.in_(permissions.staffed_courses(tx, call.caller)))
        if query.card is not None:
            rows = rows.where(Alert.card_id == query.card)
        if query.standing:
            rows = rows.where(alerts.STANDING)
        return [views.alert_view(alert) for alert in tx.db.scalars(rows)]

    return await call.runner.read(work)


@route("GET", "receivers", Access.ADMIN)
async def list_receivers(call: Call) -> list[ReceiverView]:
    """The webhooks and mailboxes that alerts are sent to, and how that is going."""
    return await call.runner.read_slow(lambda tx: status.views_of(tx, status.in_use(tx)))


@route("GET", "courses/{course_id}/receivers", Access.STAFF)
async def list_course_receivers(call: Call, course_id: str) -> list[ReceiverView]:
    """A course's webhooks and staff, and whether its alerts reach each."""
    return await call.runner.read(
        lambda tx: status.views_of(tx, receivers.of_course(tx, course_id))
    )


@route("POST", "receivers/test", Access.ADMIN, status=202)
async def send_test(call: Call, body: ReceiverTest) -> list[ReceiverView]:
    """Send a test. `GET receivers` has each outcome once `testing` is false."""

    def work(tx: Tx) -> list[ReceiverView]:
        found = receivers.of_admins(tx.settings)
        problem = "The setting `notifications` gives admins no webhook and no address."
        if body.receiver is not None:
            found = list(filter(None, [receivers.find(tx, body.receiver)]))
            problem = f"There is no receiver {shown(body.receiver)}, or it has no address."
        if not found:
            raise Refused(Reason.NO_SUCH_RECEIVER, problem, 404)
        outbox.queue_test(tx, found)
        for each in found:
            audit.record(tx, "receiver.tested", person=each.login, subject=each.id)
        return status.views_of(tx, found)

    return await call.runner.write(work)
