"""What the slice library is told about a lease."""

from __future__ import annotations

from fracspawner.messages.spawner import LeaseGrant
from fracspawner.slice.limits import Limits


def limits_of(grant: LeaseGrant, unnamed_card: str | None = None) -> Limits:
    """`unnamed_card` stands for the card in a pool that does not know which it will be."""
    if (place := grant.place) is None:
        return Limits(lease_id=grant.lease_id)
    return Limits(
        card_uuid=place.card_uuid or unnamed_card,
        vram_mib=grant.vram_mib,
        compute_bp=grant.compute_bp,
        context_mib=place.context_mib,
        burst=grant.burst,
        priority=grant.priority,
        on_demand=grant.on_demand,
        lease_id=grant.lease_id,
        agent_address=place.agent_address,
        agent_key=place.agent_key,
    )
