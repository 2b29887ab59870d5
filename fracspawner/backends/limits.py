"""What the slice library is told about a lease."""

from __future__ import annotations

from fracspawner.messages.spawner import LeaseGrant
from fracspawner.slice.limits import Limits


def whole_cards(grant: LeaseGrant) -> list[str]:
    """The UUIDs of a lease of several cards, and none for any other. Such a lease runs without the
    library, which shows one card and has nothing to limit on a whole one."""
    uuids = grant.place.card_uuids if grant.place else []
    return list(uuids) if len(uuids) > 1 else []


def cards_of(grant: LeaseGrant) -> list[str]:
    """The UUIDs of all the lease's cards that are known."""
    uuid = grant.place and grant.place.card_uuid
    return whole_cards(grant) or ([uuid] if uuid else [])


def limits_of(grant: LeaseGrant, unnamed_card: str | None = None) -> Limits:
    """`unnamed_card` stands for the card in a pool that does not know which it will be."""
    if (place := grant.place) is None:
        return Limits(lease_id=grant.lease_id)
    return Limits(
        card_uuid=place.card_uuid or unnamed_card,
        vram_mib=grant.vram_mib,
        # On AMD cards the share is the compute units, and no launch waits.
        compute_bp=None if place.vendor == "amd" else grant.compute_bp,
        context_mib=place.context_mib,
        burst=grant.burst,
        priority=grant.priority,
        on_demand=grant.on_demand,
        lease_id=grant.lease_id,
        agent_address=place.agent_address,
        agent_key=place.agent_key,
        vendor=place.vendor,
        compute_units=place.compute_units,
    )
