"""Rows, as the REST API and the pages show them."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

from sqlalchemy import Select, func, select

from fracspawner.messages import public
from fracspawner.messages.common import moment
from fracspawner.service.billing import balances, statement, wallets
from fracspawner.service.cards import inventory
from fracspawner.service.courses import automatic, catalog, members
from fracspawner.service.labs import seat_entries
from fracspawner.service.leases import attachments, capacity, devices, lifecycle, line
from fracspawner.service.leases.activity import FRESH_S, Activity
from fracspawner.service.runtime import alerts
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import PLACED, QUEUED, Alert, Card, Course, Entry, Fund, Lease, Role
from fracspawner.store.tables.teams import Team
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO

_TEAM = select(Team.name).where(Team.id == Entry.team_id).scalar_subquery().label("team")


def credits(micro: int | None) -> float | None:
    return None if micro is None else micro / MICRO


def lease_view(tx: Tx, lease: Lease, activity: Activity) -> public.LeaseView:
    course, recent = tx.course(lease.course_id), activity.leases.get(lease.id)
    paid_until = None if lease.stopped_at else balances.paid_until(lease, course)
    peaks = (lease.vram_peak_mib, recent.vram_peak_mib if recent else None)
    seat, seat_from_course = seat_entries.shown_with(tx, lease) or (None, None)
    server = tx.need(Lease, lease.home_id).server if lease.home_id else lease.server
    attachment = attachments.of(tx, lease)
    ticket = (attachment or lease).ticket if (attachment or lease).state in QUEUED else None
    return public.LeaseView(
        id=lease.id,
        state=lease.state,
        user=lease.user,
        server_name=server.name if server else "",
        on_demand=lease.on_demand,
        home=lease.home_id,
        attachments=_attachments_view(tx, lease, attachment) if lease.on_demand else None,
        absent=ticket is not None and ticket.absent,
        moved_up=ticket is not None and ticket.queued_at == line.MOVED_UP,
        course=lease.course_id,
        team=tx.need(Team, lease.team_id).name if lease.team_id else None,
        profile=lease.profile,
        pool=lease.pool,
        card=lease.card_id,
        other_cards=lease.other_card_ids,
        device=devices.of_lease(tx, lease),
        vram_mib=lease.vram_mib,
        compute_percent=lease.compute_bp / 100,
        priority=lease.priority,
        price=lease.rate / MICRO,
        charged=(lease.charged + balances.unbilled(lease, course, tx.now)) / MICRO,
        seat_charged=credits(seat),
        seat_from_course=credits(seat_from_course),
        created=moment(lease.created_at),
        ready=moment(lease.ready_at),
        stopped=moment(lease.stopped_at),
        paid_until=moment(paid_until.at) if paid_until else None,
        end_reason=lease.end_reason,
        end_message=lifecycle.end_message(lease),
        vram_peak_mib=max((peak for peak in peaks if peak is not None), default=None),
        refusals=max(lease.refusals, recent.refusals if recent else 0),
    )


def _attachments_view(tx: Tx, home: Lease, live: Lease | None) -> public.Attachments:
    charged, seconds = attachments.totals(tx, home)
    owed = balances.unbilled(live, tx.course(home.course_id), tx.now) if live else 0
    return public.Attachments(
        count=attachments.count(tx, home),
        seconds=seconds,
        charged=(charged + owed) / MICRO,
        state=live.state if live else None,
    )


def balance(tx: Tx, course: Course, user: str, role: Role) -> public.Balance:
    wallet, shared = wallets.of_user(tx, course, user), balances.course_left(tx, course)
    remaining = wallet.left if wallet else shared
    theirs = (Entry.course_id == course.id) & (Entry.user == user)
    spent = (
        balances.total(tx, theirs, wallets.OWN_SPENDING) + balances.owed(tx, course, [user])[user]
    )
    return public.Balance(
        remaining=credits(remaining),
        spent=spent / MICRO,
        available=credits(
            remaining if remaining is None or shared is None else min(remaining, shared)
        ),
        fund=balances.limiting_fund(tx, course),
        role=role.value,
        next_reset=moment(course.schedule.next_reset(tx.now)) if wallet else None,
        opens=moment(course.schedule.opens(tx.now)) if wallet else None,
    )


def statement_of(tx: Tx, course: Course, user: str) -> public.Statement:
    lines = statement.lines(tx, course, user)
    totals = list(accumulate(each.amount for each in lines))
    return public.Statement(
        user=user,
        course=course.id,
        balance=totals[-1] / MICRO if totals else 0,
        lines=[
            public.StatementLine(
                at=moment(each.at),
                kind=each.kind,
                amount=each.amount / MICRO,
                balance=total / MICRO,
                text=each.text,
                lease=each.lease_id,
                by=each.by,
                why=each.why,
            )
            for each, total in zip(lines, totals, strict=True)
        ],
    )


def course_view(tx: Tx, course: Course, viewer: str) -> public.CourseView:
    students, role = len(members.students(tx, course)), members.role_in(tx, course.id, viewer)
    accrued = balances.shared_balance(tx, course).accrued
    return public.CourseView(
        id=course.id,
        name=course.name,
        role=role.value if role else None,
        students=students,
        spent=round(course.spent + accrued) / MICRO,
        booked=course.booked / MICRO,
        remaining=credits(balances.course_left(tx, course)),
        fund=balances.limiting_fund(tx, course),
        exposure=course.schedule.allowance() * students / MICRO if course.schedule else None,
        settings=course.terms,
        archived=moment(course.archived_at),
        version=catalog.version(course),
        automatic=automatic.is_open(course),
    )


def entries_view(tx: Tx, rows: Select[Any]) -> public.Entries:
    """`rows` is a query of entries. They are read as columns, since there may be thousands."""
    entries = tx.db.execute(rows.with_only_columns(*Entry.__table__.c, Entry.user, _TEAM)).all()
    return public.Entries(
        total=sum(entry.amount for entry in entries) / MICRO,
        entries=[
            public.EntryView(
                id=entry.id,
                at=moment(entry.written_at),
                user=entry.user,
                team=entry.team,
                kind=entry.kind,
                amount=entry.amount / MICRO,
                payer=entry.payer,
                lease=entry.lease_id,
                corrects=entry.corrects_id,
                expires=moment(entry.expires_at),
                by=entry.by,
                why=entry.why,
            )
            for entry in entries
        ],
    )


def fund_view(tx: Tx, fund: Fund) -> public.FundView:
    sharers = tx.all(Course, Course.fund_id == fund.id, order=Course.id)
    shared = balances.shared_balance(tx, fund)
    return public.FundView(
        id=fund.id,
        amount=fund.amount / MICRO,
        spent=round(fund.spent + shared.accrued) / MICRO,
        booked=sum(course.booked for course in sharers) / MICRO,
        courses=[course.id for course in sharers],
        remaining=shared.left / MICRO,
        version=version_of(fund.amount),
    )


def alert_view(alert: Alert) -> public.AlertView:
    return public.AlertView(
        id=alert.id,
        kind=alert.kind,
        message=alert.message,
        card=alert.card_id,
        course=alert.course_id,
        leases=alert.lease_ids,
        raised=moment(alert.raised_at),
        cleared=moment(alert.cleared_at),
    )


def pool_views(tx: Tx) -> list[public.PoolView]:
    counted = select(Lease.pool, func.count()).where(Lease.state.in_(PLACED), ~Lease.on_demand)
    taken = dict(tx.db.execute(counted.group_by(Lease.pool)).all())
    return [
        public.PoolView(
            id=pool_id,
            device=devices.of_pool(tx, pool_id),
            places=pool.places,
            taken=taken.get(pool_id, 0),
            waiting=line.length_in(tx, pool_id),
        )
        for pool_id, pool in tx.settings.pools.items()
    ]


def card_views(tx: Tx, activity: Activity) -> list[public.CardView]:
    sums = (func.count(), func.sum(Lease.vram_mib), func.sum(Lease.compute_bp))
    placed = select(Lease.card_id, *sums).where(capacity.SHOWN_ON_CARD).group_by(Lease.card_id)
    loads = {card_id: [int(n) for n in load] for card_id, *load in tx.db.execute(placed)}
    for lease in capacity.with_several_cards(tx):
        for card_id in lease.other_card_ids:
            loads.setdefault(card_id, [1, lease.vram_mib, lease.compute_bp])
    homes = Counter(
        tx.db.scalars(select(Lease.card_id).where(Lease.state.in_(PLACED), Lease.on_demand))
    )
    standing = defaultdict(list)
    for alert in tx.all(Alert, alerts.STANDING, order=Alert.id):
        standing[alert.card_id].append(alert_view(alert))
    views = []
    for card in sorted(
        tx.all(Card, inventory.HELD), key=lambda c: (c.pool, c.requested_at, c.uuid or "")
    ):
        pool, watch = tx.settings.pools.get(card.pool), activity.cards.get(card.id)
        report = watch.report if watch and tx.now - watch.read_at < FRESH_S else None
        vram_mib = card.vram_mib or (pool.vram_mib if pool else None) or 0
        slices, leased_mib, leased_bp = loads.get(card.id, (0, 0, 0))
        views.append(
            public.CardView(
                id=card.id,
                pool=card.pool,
                state=card.state,
                model=card.model,
                uuid=card.uuid,
                node=card.details.get("node"),
                simulated=card.simulated,
                vram_mib=vram_mib,
                leasable_mib=max(
                    0, vram_mib - tx.settings.reserve_mib(card.context_mib) - card.outside_mib
                ),
                leased_mib=leased_mib,
                leased_percent=leased_bp / 100,
                slices=slices,
                on_demand_servers=homes[card.id],
                used_mib=report.used_mib if report else None,
                busy_percent=report.busy_percent if report else None,
                interference_percent=report.interference_percent if report else None,
                has_meter=pool is not None and pool.vendor == "nvidia",
                in_service=card.in_service,
                cordoned=card.cordoned,
                version=inventory.version(card),
                error=card.error,
                waiting_for=card.waiting_for if card.state == "requested" else None,
                alerts=standing[card.id],
            )
        )
    return views
