"""Remembers what each pool's cards have cost, so that a new price leaves past bills as they are."""

from __future__ import annotations

from collections import defaultdict

from fracspawner.store.tables.reports import PoolCost
from fracspawner.store.transaction import Tx
from fracspawner.units import MICRO


def by_pool(tx: Tx) -> dict[str, list[PoolCost]]:
    """Oldest first."""
    found = defaultdict(list)
    for row in tx.all(PoolCost, order=PoolCost.id):
        found[row.pool].append(row)
    return dict(found)


def follow_settings(tx: Tx) -> None:
    known, currency = by_pool(tx), tx.settings.currency
    for pool_id, pool in tx.settings.pools.items():
        cost = None if pool.cost_hour is None else round(pool.cost_hour * MICRO)
        if rows := known.get(pool_id):
            changed = (rows[-1].cost_hour, rows[-1].currency) != (cost, currency)
            since = max(tx.now, rows[-1].since_at)
        else:
            changed, since = cost is not None, 0
        if changed:
            tx.db.add(PoolCost(pool=pool_id, since_at=since, cost_hour=cost, currency=currency))
