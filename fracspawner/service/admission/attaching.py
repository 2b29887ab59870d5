"""What an on-demand server's user may do with its slice: take it, give it back, change its size."""

from __future__ import annotations

from dataclasses import replace

from fracspawner.errors import Refused
from fracspawner.messages.common import LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Options, Person
from fracspawner.rules import prices
from fracspawner.rules.causes import Cause
from fracspawner.service.admission.evaluation import Evaluation
from fracspawner.service.leases import attachments, capacity, lifecycle, line
from fracspawner.service.leases import choice as choices
from fracspawner.service.leases.activity import Activity, LeaseActivity
from fracspawner.service.leases.choice import Choice
from fracspawner.store.tables import QUEUED, Lease
from fracspawner.store.transaction import Tx
from fracspawner.units import format_size


def refusal(tx: Tx, home: Lease) -> Refused | None:
    """Why the server may not attach now. Its user may have left the course, or spent their
    credits, since it started."""
    options = Options(profile=home.profile, course=home.course_id, team_pays=bool(home.team_id))
    try:
        choice = choices.resolve(tx, Person(user=home.user), options)
        _check_attach(tx, home, replace(choice, rate=home.attach_rate))
    except Refused as refused:
        message = refused.message.removesuffix(choices.FILES_STAY).rstrip()
        return Refused(refused.reason, message, refused.status)
    return None


def _check_attach(tx: Tx, home: Lease, choice: Choice) -> None:
    assert home.server is not None
    attached = replace(choice, shape=choice.shape.attached)
    Evaluation(tx, home.user, home.server.name).check_allowed(attached, starts_now=False)


def join_line(tx: Tx, home: Lease) -> Lease:
    return attachments.new(tx, home, line.order_for(tx, home.shape.attached))


def check_on_demand(home: Lease) -> None:
    if home.state != LeaseState.RUNNING:
        raise Refused(Reason.NOT_RUNNING, f"This lease is {home.state}, not running.", 409)
    if not home.on_demand:
        raise _needs_restart("This server holds its slice for as long as it runs.")


def _needs_restart(why: str) -> Refused:
    return Refused(Reason.NEEDS_RESTART, f"{why} The server must be restarted for that.", 409)


def give_back(tx: Tx, home: Lease, activity: Activity, may_end: bool) -> None:
    """End the charge now. The processes that hold the slice are then parked, or else ended."""
    check_on_demand(home)
    attachment = attachments.of(tx, home)
    if attachment is None or attachment.state != LeaseState.RUNNING:
        return
    demand = activity.of(home.id, tx.now).demand(tx.now)
    parks = activity.parks(tx, home.card_id) and not demand.declines
    if not (may_end or parks or demand.holds is False):
        message = "What uses the GPU cannot be parked, so it would be ended, with its variables."
        raise Refused(Reason.WOULD_END, message, 409)
    lifecycle.stop(tx, attachment, Cause.GIVEN_BACK)


def resize(tx: Tx, person: Person, home: Lease, options: Options, recent: LeaseActivity) -> None:
    """Give the server another slice of its card. If it is attached, the new slice and its price
    apply at once. It keeps the CPU, RAM and environment that it started with."""
    check_on_demand(home)
    options = options.model_copy(update={"course": options.course or home.course_id})
    choice = _in_place(tx, home, choices.resolve(tx, person, options))
    shape, held_mib = choice.shape, recent.needed_mib(tx.now)
    if (choice.key, shape, choice.rate) == (home.profile, home.shape, home.attach_rate):
        return
    if held_mib > shape.vram_mib:
        message = (
            f"Your processes hold {format_size(held_mib)}, which is more than "
            f"{format_size(shape.vram_mib)}. Free some VRAM or restart a kernel first."
        )
        raise Refused(Reason.TOO_SMALL, message, 409)
    old = attachments.of(tx, home)
    running = old is not None and old.state == LeaseState.RUNNING
    _check_fits(tx, home, choice, old if running else None)

    home.profile, home.profile_name = choice.key, choice.profile.name or choice.key
    home.options, home.priority_extra = choices.stored_options(choice), choice.priority_extra
    attachments.reprice(tx, home, choice.rate)
    home.vram_mib, home.compute_bp, home.priority = shape.vram_mib, shape.compute_bp, shape.priority
    home.parking_mib, home.burst = shape.parking_mib, home.burst and choice.profile.burst
    if old is not None and running:
        _attach_in_place_of(tx, home, old)
    elif old is not None and old.state in QUEUED:
        lifecycle.end(tx, old, Cause.RESIZED)


def _attach_in_place_of(tx: Tx, home: Lease, old: Lease) -> None:
    """The turn goes on, with any notice that it is over."""
    notice = old.deadline(Cause.TURN_OVER)
    lifecycle.end(tx, old, Cause.RESIZED)
    new = join_line(tx, home)
    new.turn_began_at = old.turn_began_at or old.ready_at
    new.set_went_ahead(old.went_ahead)
    lifecycle.attach(tx, new)
    if notice is not None:
        new.set_deadline(notice.at, Cause.TURN_OVER, notice.detail)


def _in_place(tx: Tx, home: Lease, choice: Choice) -> Choice:
    """The choice, with the server's own CPU and RAM. Refused if only a new server could have it."""
    course = choice.course
    if not choice.shape.on_demand:
        raise _needs_restart("That profile is not on demand.")
    if home.pool not in choice.pools:
        raise _needs_restart("That profile's cards are in another pool.")
    if (course.id if course else None) != home.course_id:
        raise _needs_restart("Another course would pay.")
    if choice.team_id != home.team_id:
        raise _needs_restart("Another allowance would pay.")
    if choice.image != home.image:
        raise _needs_restart("That profile has another image.")
    choice = choice.in_pool(home.pool)
    shape = replace(choice.shape, cpu_milli=home.cpu_milli, ram_mib=home.ram_mib)
    if not choice.rate:
        return replace(choice, shape=shape)
    bursts = home.burst and choices.bursts(tx.settings, choice.profile)
    priced = prices.on_card_of(choice.priced_card_mib, choice.profile, shape)
    rate, extra = prices.rate_and_extra(choice.profile, priced, tx.settings.prices, bursts=bursts)
    return replace(choice, shape=shape, rate=rate, priority_extra=extra)


def _check_fits(tx: Tx, home: Lease, choice: Choice, running: Lease | None) -> None:
    """On the home card: as a home always, and as a slice if the server is attached."""
    assert home.pool is not None
    without = (home.id, *([running.id] if running else []))
    room = capacity.of_pool(tx, home.pool, *without).card(home.card_id)
    if room is None or choice.shape.vram_mib > room.size_mib:
        raise _needs_restart("Your card cannot give that slice.")
    if choice.shape.parking_mib > home.parking_mib and not room.holds(choice.shape):
        raise _needs_restart("There is too little RAM beside your card to park that slice.")
    if running is None:
        return
    _check_attach(tx, home, choice)
    grows = choice.shape.vram_mib > running.vram_mib or choice.shape.compute_bp > running.compute_bp
    others_wait = any(
        x.state in QUEUED for x in attachments.on_card(tx, room.card_id or "").values()
    )
    if grows and (others_wait or not room.holds(choice.shape.attached)):
        message = (
            "Your card has no room for that slice now. Give the GPU back and change again: "
            "the next use then waits for the new size."
        )
        raise Refused(Reason.NOTHING_FREE, message, 409)
