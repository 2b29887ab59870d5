"""Cards from a cluster: one holder pod for each, placed by the stock scheduler and autoscaler.

All that it knows is in the pods' names and labels, so a restart loses nothing. A holder is deleted
together with the slices on its card, so none is left on a card that someone else may be given.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

from kubernetes_asyncio import client, config

from fracspawner.backends.base import CardOrder, CardStatus, Fleet
from fracspawner.backends.kubernetes import (
    HOLDER_LABEL,
    HUB_LABEL,
    Manifest,
    further_holder_label,
    groups,
    image,
    status,
)
from fracspawner.backends.kubernetes.api import ClusterError, Pods
from fracspawner.backends.kubernetes.holder import holder_name, make_holder, make_holders_secret
from fracspawner.backends.kubernetes.holder_status import card_status, is_beyond_reach, was_held
from fracspawner.backends.kubernetes.inherited import UserPods
from fracspawner.settings import Settings

log = logging.getLogger(__name__)

_CALLS_AT_ONCE = 8
_EVENTS_EVERY_S = 3


class KubernetesFleet(Fleet):
    def __init__(self, settings: Settings, prefix: str, pods: Pods | None = None) -> None:
        self._settings, self._service_url = settings, f"{settings.service.users_url}{prefix}api/"
        self._users = UserPods.from_environment()
        self._client: Any = None
        self._pods = pods
        self._image: image.OurImage | None = None
        self._events: list[Manifest] = []
        self._events_read = -float("inf")
        self._turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def sync(self, orders: Sequence[CardOrder]) -> list[CardStatus]:
        pods = await self._connected()
        listed = await pods.labelled(HUB_LABEL, self._users.hub)
        holders = {pod["metadata"]["name"]: pod for pod in listed}
        if any(status.unschedulable(pod) or status.is_being_set_up(pod) for pod in listed):
            await self._read_events(pods)
        incomplete = groups.incomplete_groups(orders, holders)
        group_of = {order.id: group for group in incomplete for order in group.orders}
        statuses = await asyncio.gather(
            *(self._serve(pods, order, holders, group_of.get(order.id)) for order in orders)
        )
        kept = {holder_name(o) for o, said in zip(orders, statuses, strict=True) if not said.lost}
        kept |= {group.placeholder_name for group in incomplete}
        unwanted = [pod for name, pod in holders.items() if name not in kept]
        await asyncio.gather(*(self._give_back(pods, pod) for pod in unwanted))
        return statuses

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def _connected(self) -> Pods:
        if self._pods is None:
            configuration = client.Configuration()
            try:
                config.load_incluster_config(client_configuration=configuration)
            except config.ConfigException:
                await config.load_kube_config(client_configuration=configuration)
            for name, value in self._users.api_options.items():
                setattr(configuration, name, value)
            self._client = client.ApiClient(configuration)
            self._pods = Pods(client.CoreV1Api(self._client), self._users.namespace)
        return self._pods

    async def _read_events(self, pods: Pods) -> None:
        if time.monotonic() - self._events_read >= _EVENTS_EVERY_S:
            reasons = status.SCALE_UP_REASONS + status.NO_SCALE_UP_REASONS + status.SET_UP_FAILURES
            self._events = [event for reason in reasons for event in await pods.events(reason)]
            self._events_read = time.monotonic()

    async def _serve(
        self, pods: Pods, order: CardOrder, holders: dict[str, Manifest], group: groups.Group | None
    ) -> CardStatus:
        holder = holders.get(holder_name(order))
        if holder is None and was_held(order):
            return CardStatus(order.id, details=order.details, lost=True)
        if order.pool not in self._settings.pools and (holder is None or order.uuid is None):
            return CardStatus(order.id, waiting_for="The pool no longer exists.", unavailable=True)
        node = group.node(holders) if group else None
        try:
            async with self._turns:
                if holder is None and group and node is None:
                    return await self._find_node(pods, order, group, holders)
                if holder is None:
                    log.info("Making the holder %s for card %s", holder_name(order), order.id)
                    holder = await pods.create(await self._holder(pods, order, holders, node))
                # Until it runs: the Secret of an earlier holder of its name may be on its way out.
                if holder and holder["status"].get("phase") == "Pending":
                    await pods.create_secret(make_holders_secret(order, holder))
        except ClusterError as error:
            log.warning("No holder could be made for card %s: %s", order.id, error)
            message = f"The cluster did not take our request for a GPU: {error}."
            return CardStatus(order.id, waiting_for=message, unavailable=not error.passing)
        if holder is None:
            return CardStatus(order.id, waiting_for="Asking the cluster for a GPU.")
        return card_status(order, holder, self._events, self._settings, time.time())

    async def _find_node(
        self, pods: Pods, order: CardOrder, group: groups.Group, holders: dict[str, Manifest]
    ) -> CardStatus:
        """Each of the group's cards asks for its placeholder, and the first makes it."""
        placeholder = holders.get(group.placeholder_name) or await pods.create(
            groups.make_placeholder(group, await self._holder(pods, order, holders), self._settings)
        )
        if placeholder is None:
            waiting_for = f"Asking the cluster for {len(group.orders)} GPUs."
            return CardStatus(order.id, waiting_for=waiting_for)
        return groups.status_by_placeholder(
            order, group, placeholder, self._events, self._settings, time.time()
        )

    async def _holder(
        self, pods: Pods, order: CardOrder, holders: dict[str, Manifest], node: str | None = None
    ) -> Manifest:
        self._image = self._image or await image.find(pods, self._settings.kubernetes.image)
        others = list(holders.values())
        return make_holder(
            order, self._settings, self._users, self._image, self._service_url, others, node
        )

    async def _give_back(self, pods: Pods, holder: Manifest) -> None:
        """What fails here is tried again by the next sync."""
        name = holder["metadata"]["name"]
        # A silent node never confirms a deletion, and a user's pod would keep its name for ever.
        at_once = is_beyond_reach(holder, self._settings, time.time())
        if status.is_terminating(holder) and not at_once:
            return
        log.info("Deleting the holder %s%s", name, ", whose node is silent" if at_once else "")
        try:
            async with self._turns:
                slices = await pods.labelled(HOLDER_LABEL, name)
                slices += await pods.labelled(further_holder_label(name), "true")
                for pod in [*slices, holder]:
                    await pods.delete(pod, at_once=at_once)
        except ClusterError as error:
            log.warning("The holder %s could not be deleted: %s", name, error)
