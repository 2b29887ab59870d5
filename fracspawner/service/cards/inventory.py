"""The life of a card: found or requested, ready, drained, given back or lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import func, select

from fracspawner.backends.base import CardOrder, CardStatus
from fracspawner.keys import Keys
from fracspawner.messages.agent import CardReading
from fracspawner.messages.common import CardState, LeaseState
from fracspawner.rules.causes import Cause
from fracspawner.service.leases import capacity, deadlines, lifecycle, line, placing
from fracspawner.service.leases import choice as choices
from fracspawner.service.runtime import alerts, audit
from fracspawner.service.runtime.versions import version_of
from fracspawner.store.tables import HELD_CARDS, PLACED, Alert, Card, Lease, Server
from fracspawner.store.transaction import Tx
from fracspawner.units import DAY_S

HELD = Card.state.in_(HELD_CARDS)
_LOSS = Alert.kind == "card_lost"
_LOSS_STANDS_S = DAY_S
_LOSS_EXPLAINS_S = 60
"""A server that was found gone this shortly before its card is taken to have gone with it."""


def leases_on(tx: Tx, card: Card) -> list[Lease]:
    """Attachments are left out, since they follow their servers."""
    placed = Lease.state.in_(PLACED) & Lease.home_id.is_(None)
    maybe = (Lease.card_id == card.id) | (Lease.cards > 1)
    return [x for x in tx.all(Lease, placed, maybe, order=Lease.number) if card.id in x.card_ids]


def _other_cards(tx: Tx, lease: Lease, card: Card) -> list[Card]:
    return [tx.need(Card, card_id) for card_id in lease.card_ids if card_id != card.id]


def note_machines_cards(tx: Tx, readings: Sequence[CardReading]) -> None:
    """On one machine: give each card that is there to the pool of its vendor that names most of its
    model, so that an L40S goes to `L40S` before `L4`."""
    wanted: dict[str, tuple[str, CardReading]] = {}
    pools = sorted(tx.settings.pools.items(), key=lambda item: -len(item[1].model or ""))
    for pool_id, pool in pools:
        model = (pool.model or "").casefold()
        theirs = [r for r in readings if r.uuid not in wanted and r.vendor == pool.vendor]
        matching = [reading for reading in theirs if model in reading.model.casefold()]
        wanted |= {reading.uuid: (pool_id, reading) for reading in matching[: pool.max_cards]}
        if matching:
            alerts.clear(tx, "no_cards", pool_id)
        else:
            found = ", ".join(sorted({reading.model for reading in readings})) or "none"
            message = f"No card fits the pool {pool_id}. This machine's cards: {found}."
            if readings and all(reading.vendor != pool.vendor for reading in readings):
                message += f" For those, the pool needs `vendor: {readings[0].vendor}`."
            alerts.raise_alert(tx, "no_cards", pool_id, message)
    for card in tx.all(Card, HELD):
        if card.uuid in wanted and wanted[card.uuid][0] == card.pool:
            note_reading(tx, card, wanted.pop(card.uuid)[1])
        else:
            lose(tx, card, "It is no longer one of the pool's cards.")
    for pool_id, reading in wanted.values():
        before = tx.first(Card, Card.uuid == reading.uuid, order=Card.gone_at.desc())
        card = capacity.request_card(tx, pool_id)
        card.cordoned = bool(before and before.cordoned)
        note_reading(tx, card, reading)


def note_reading(tx: Tx, card: Card, reading: CardReading) -> None:
    """Record an agent's reading. If the card's size is not as planned, place its leases again."""
    if card.uuid not in (None, reading.uuid):
        lose(tx, card, "Its agent now has another card.")
        return
    if card.uuid is None:
        card.came_at = tx.now
    resized = card.vram_mib != reading.vram_mib
    card.uuid, card.model, card.simulated = reading.uuid, reading.model, reading.simulated
    card.vram_mib = reading.vram_mib
    card.compute_units, card.compute_unit_step = reading.compute_units, reading.compute_unit_step
    if resized:
        _fit_again(tx, card, [lease for lease in leases_on(tx, card) if lease.ready_at is None])


def earlier_hold(tx: Tx, card: Card) -> Card | None:
    """Another of our cards that is the same GPU, and keeps it. A device plugin that time-slices
    gives one GPU to several holders."""
    if card.uuid is None or card.state == CardState.GONE or not capacity.is_elastic(tx):
        return None
    same = tx.all(Card, HELD, Card.uuid == card.uuid)
    first = min(same, key=lambda c: (c.state == CardState.REQUESTED, c.requested_at, c.id))
    return None if first is card else first


def move_unlaunched(tx: Tx, card: Card, why: str) -> None:
    """Find other places for the leases that wait for a card that has gone out of service."""
    if card.state == CardState.REQUESTED:
        _evacuate(tx, card, why, was_ready=False)


def note_context(tx: Tx, card: Card, context_mib: int) -> None:
    """A large context makes the reserve grow, and so leaves less to lease than was planned."""
    resized = tx.settings.reserve_mib(context_mib) != tx.settings.reserve_mib(card.context_mib)
    card.context_mib = context_mib
    if resized:
        # Once its card is ready, a start may have been launched with the size that it has.
        _fit_again(tx, card, leases_on(tx, card) if card.state == CardState.REQUESTED else [])


def _fit_again(tx: Tx, card: Card, planned: list[Lease]) -> None:
    if card.pool not in tx.settings.pools:
        return
    for lease in (*planned, *line.leases_in(tx, line.order_in(tx, [card.pool]))):
        _resize(tx, lease)
    for lease in planned:
        lease.card_id, lease.other_card_ids = None, []
    for lease in planned:
        placing.move(tx, lease, "Its card has less memory than was planned.")


def _resize(tx: Tx, lease: Lease) -> None:
    if lease.home_id is None and (choice := choices.price_again(tx, lease)):
        lease.vram_mib, lease.compute_bp = choice.shape.vram_mib, choice.shape.compute_bp
        lease.parking_mib = choice.shape.parking_mib if lease.on_demand else 0
        lease.lower_price(choice.rate, choice.priority_extra)


def mark_ready(card: Card) -> None:
    if card.state == CardState.REQUESTED:
        card.state, card.waiting_for, card.empty_since = CardState.READY, None, None


def orders(tx: Tx, keys: Keys) -> list[CardOrder]:
    vendors = {pool_id: pool.vendor for pool_id, pool in tx.settings.pools.items()}
    return [
        CardOrder(
            card.id,
            card.pool,
            keys.card(card.id),
            card.uuid,
            dict(card.details),
            avoid_nodes=_avoided_nodes(tx, card) if card.state == CardState.REQUESTED else (),
            group=card.group_id,
            vendor=vendors.get(card.pool, "nvidia"),
        )
        for card in tx.all(Card, HELD, order=Card.requested_at)
    ]


def _avoided_nodes(tx: Tx, card: Card) -> tuple[str, ...]:
    """Where the leases that wait for this card could not run."""
    avoided = {card_id for lease in leases_on(tx, card) for card_id in lease.avoided}
    nodes = {tx.need(Card, card_id).details.get("node") for card_id in avoided}
    return tuple(sorted(node for node in nodes if node))


def note_statuses(tx: Tx, statuses: Sequence[CardStatus]) -> None:
    held = {card.id: card for card in tx.all(Card, HELD)}
    for item in statuses:
        if (card := held.get(item.id)) is None or card.state == CardState.GONE:
            continue
        if _is_apart_from_its_group(tx, card, item):
            card.never_came = True
            _retire(tx, card, "The cards that were found are not on one machine.")
        elif item.unavailable:
            card.never_came = True
            _retire(tx, card, item.waiting_for or "No card could be had.")
            if not tx.first(Card, HELD, Card.pool == card.pool, Card.uuid.is_not(None)):
                message = f"The pool {card.pool} has no card, and could get none. "
                alerts.raise_alert(tx, "no_cards", card.pool, message + (item.waiting_for or ""))
        elif item.lost:
            lose(tx, card, item.waiting_for or "Its holder is gone.")
        else:
            card.details = item.details or card.details
            card.agent_address = item.agent_address or card.agent_address
            card.waiting_for = item.waiting_for
    with_cards = {card.pool for card in held.values() if card.state == CardState.READY}
    for alert in tx.all(Alert, alerts.STANDING, Alert.kind == "no_cards"):
        if alert.subject in with_cards or alert.subject not in tx.settings.pools:
            alert.cleared_at = tx.now


def _group_of(tx: Tx, card: Card) -> list[Card]:
    """The others that were requested with a card that is still to come."""
    if card.group_id is None or card.state != CardState.REQUESTED:
        return []
    return tx.all(Card, HELD, Card.group_id == card.group_id, Card.id != card.id)


def _is_apart_from_its_group(tx: Tx, card: Card, status: CardStatus) -> bool:
    nodes = {status.details.get("node"), *(x.details.get("node") for x in _group_of(tx, card))}
    return len(nodes - {None}) > 1


def lose(tx: Tx, card: Card, why: str) -> None:
    if card.state == CardState.GONE:
        return
    if card.state != CardState.REQUESTED:
        vanished = _just_vanished_from(tx, card)
        for server in vanished:
            lifecycle.correct_cause(server, Cause.CARD_LOST, None)
        leases = [*leases_on(tx, card), *(server.lease for server in vanished)]
        ids = list(dict.fromkeys(lease.id for lease in leases))
        message = f"The card {card.id} of the pool {card.pool} was lost. {why}"
        alerts.raise_alert(tx, "card_lost", card.id, message, card_id=card.id, lease_ids=ids)
    _retire(tx, card, why)


def _just_vanished_from(tx: Tx, card: Card) -> list[Server]:
    """After an outage, the hub may say that a server is gone before the fleet says its card is."""
    just_ended = select(Lease.server_id).where(
        Lease.state.in_((LeaseState.STOPPING, LeaseState.ENDED)),
        (Lease.card_id == card.id) | (Lease.cards > 1),
        func.coalesce(Lease.ended_at, tx.now) >= tx.now - _LOSS_EXPLAINS_S,
    )
    vanished = tx.all(Server, Server.id.in_(just_ended), Server.end_cause == Cause.VANISHED)
    return [server for server in vanished if card.id in server.lease.card_ids]


def _retire(tx: Tx, card: Card, why: str) -> None:
    """If it was still to come, the rest of its group that is still to come is given up too."""
    was_ready = card.state != CardState.REQUESTED
    unneeded = [each for each in _group_of(tx, card) if each.state == CardState.REQUESTED]
    # All go before any lease is moved, or it could be put on one of the others.
    for each in (card, *unneeded):
        _mark_gone(tx, each)
    for each in (card, *unneeded):
        _evacuate(tx, each, why, was_ready)


def _mark_gone(tx: Tx, card: Card) -> None:
    card.state, card.gone_at = CardState.GONE, tx.now
    for alert in tx.all(Alert, alerts.STANDING, Alert.card_id == card.id, ~_LOSS):
        alert.cleared_at = tx.now


def _evacuate(tx: Tx, card: Card, why: str, was_ready: bool) -> None:
    for lease in leases_on(tx, card):
        # Once all its cards were ready, a start may have been launched on them.
        others = _other_cards(tx, lease, card)
        launched = was_ready and all(each.state != CardState.REQUESTED for each in others)
        if lease.state == LeaseState.HELD or (lease.state == LeaseState.STARTING and not launched):
            placing.move(tx, lease, why)
        else:
            lifecycle.stop(tx, lease, Cause.CARD_LOST)


def abandon(tx: Tx, card: Card) -> None:
    """The card's agent was told to exit: move or stop the card's leases."""
    if card.state == CardState.REQUESTED:
        lose(tx, card, "Its holder was told to leave.")
    elif card.state != CardState.GONE:
        card.state = CardState.DRAINING
        _evacuate(tx, card, "Its holder was told to leave.", was_ready=True)


def version(card: Card) -> str:
    return version_of(card.cordoned, card.state == CardState.DRAINING)


@contextmanager
def _on_record(tx: Tx, card: Card, action: str) -> Iterator[None]:
    def state() -> dict[str, object]:
        return {"cordoned": card.cordoned, "state": card.state}

    before = state()
    yield
    audit.record(tx, action, subject=f"card {card.id}", before=before, after=state())


def cordon(tx: Tx, card: Card) -> None:
    with _on_record(tx, card, "card.cordoned"):
        card.cordoned = True


def uncordon(tx: Tx, card: Card) -> None:
    with _on_record(tx, card, "card.uncordoned"):
        card.cordoned = False


def cancel_drain(tx: Tx, card: Card) -> None:
    """Servers that have not stopped yet go on. The card stays cordoned."""
    if card.state == CardState.DRAINING:
        with _on_record(tx, card, "card.drain_cancelled"):
            card.state = CardState.READY
        for lease in leases_on(tx, card):
            others = _other_cards(tx, lease, card)
            if lease.server and all(each.state != CardState.DRAINING for each in others):
                lease.server.drop_deadlines(Cause.DRAIN)


def drain(tx: Tx, card: Card) -> None:
    """Stop its servers, with notice. Then it goes back to the cluster, or stays cordoned."""
    with _on_record(tx, card, "card.drained"):
        _drain(tx, card)


def _drain(tx: Tx, card: Card) -> None:
    card.cordoned = True
    if card.state == CardState.REQUESTED and capacity.is_elastic(tx):
        _retire(tx, card, "Its card was drained.")
    if card.state != CardState.READY:
        return
    card.state = CardState.DRAINING
    for lease in leases_on(tx, card):
        if lease.server is None:
            placing.move(tx, lease, "Its card was drained.")
        else:
            deadlines.give_notice(tx, lease.server, Cause.DRAIN)


def tidy_pools(tx: Tx) -> None:
    """Finish drains, give back cards that have stood empty, and keep the warm spares."""
    in_use = set(tx.db.scalars(select(Lease.card_id).where(Lease.state.in_(PLACED)).distinct()))
    in_use.update(x for lease in capacity.with_several_cards(tx) for x in lease.other_card_ids)
    elastic, wanted = capacity.is_elastic(tx), line.pools_with_a_line(tx)
    spares: dict[str, list[Card]] = {pool_id: [] for pool_id in tx.settings.pools}
    for card in tx.all(Card, HELD, order=Card.requested_at):
        card.empty_since = None if card.id in in_use else card.empty_since or tx.now
        if card.empty_since is None or card.state == CardState.GONE:
            continue
        if card.state == CardState.DRAINING and not elastic:
            card.state = CardState.READY
        elif elastic and (
            card.state == CardState.DRAINING or card.traded_in or card.pool not in spares
        ):
            _retire(tx, card, "")
        elif elastic and card.in_service:
            spares[card.pool].append(card)
        elif elastic and not card.cordoned and _stood_long(tx, card):
            _retire(tx, card, "")
    for pool_id, pool in tx.settings.pools.items():
        if not elastic or pool.direct or pool_id in wanted:
            continue
        for card in spares[pool_id][pool.warm_cards :]:
            if card.state != CardState.GONE and _stood_long(tx, card):
                _retire(tx, card, "")
        if (missing := pool.warm_cards - len(spares[pool_id])) > 0:
            for _ in range(min(missing, capacity.of_pool(tx, pool_id).can_request)):
                capacity.request_card(tx, pool_id)


def clear_old_alerts(tx: Tx) -> None:
    """An overrun's alert ends with its lease. A lost card's stands until its pool has a new card
    that is ready, or for a day."""
    over = ~Alert.subject.in_(select(Lease.id).where(Lease.state.in_(PLACED)))
    for alert in tx.all(Alert, alerts.STANDING, Alert.kind == "overrun", over):
        alert.cleared_at = tx.now
    for alert in tx.all(Alert, alerts.STANDING, _LOSS):
        pool_id, since = tx.need(Card, alert.card_id).pool, Card.requested_at >= alert.raised_at
        replaced = tx.first(Card, Card.state == CardState.READY, Card.pool == pool_id, since)
        if replaced or tx.now >= alert.raised_at + _LOSS_STANDS_S:
            alert.cleared_at = tx.now


def _stood_long(tx: Tx, card: Card) -> bool:
    return tx.now - (card.empty_since or tx.now) >= tx.settings.pools[card.pool].release_after_s
