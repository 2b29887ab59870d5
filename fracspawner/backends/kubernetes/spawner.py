"""KubeSpawner under a lease. The class only connects parts; `pod.py` changes the manifest."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any, ClassVar

from jupyterhub.utils import maybe_future
from kubernetes_asyncio.client import ApiException, V1Pod

from fracspawner.backends.kubernetes import LEASE_LABEL, Manifest, access, image, keys, status
from fracspawner.backends.kubernetes.api import ClusterError, Pods, reason_in
from fracspawner.backends.kubernetes.pod import add_datasets, add_lease, requested_cards
from fracspawner.backends.kubernetes.pod_watch import Trouble, is_over_pools_quota, judge
from fracspawner.backends.kubernetes.profiles import PrefixedProfiles, with_prefixes
from fracspawner.backends.kubernetes.wiring import hub_namespace, plain
from fracspawner.backends.with_datasets import DatasetsMixin
from fracspawner.errors import Refused, UserError
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import LeaseGrant, SpawnerState, Started
from fracspawner.spawner import options
from fracspawner.spawner.refusal import StartFailed
from fracspawner.units import MIB

_MOST_PLACES = 5
_LOOK_EVERY_S = 0.5
_CLEAN_UP_S = 15
_CARD_GIVEN_AWAY = (
    "fracspawner: the pod of %s requests %s itself, which is neither limited nor charged. Remove "
    "that from profile_list or extra_resource_limits, and offer a profile with `dedicated: true`."
)
_VERSION_KEY = "kubespawner_version"
_CARD_NOT_GIVEN = re.compile(r"CDI device|nvidia-container|RuntimeClass")


class FracKubeSpawner(DatasetsMixin, PrefixedProfiles):
    """Runs each server in a pod beside its card. Every trait of KubeSpawner keeps working."""

    _our_image: ClassVar[image.OurImage | None] = None
    _admins_pod_hook: Any = None
    _attempt_timeout_s = 0
    _pod_uid: str | None = None
    _state_is_from_kubespawner_6 = False

    async def run_options_from_form(self, form_data: options.FormData) -> dict[str, Any] | None:
        if f"{options.FIELD_PREFIX}choice" in form_data:
            form_data = with_prefixes(form_data)
        return await super().run_options_from_form(form_data)

    # Starting.

    async def apply_grant(self, grant: LeaseGrant) -> None:
        await super().apply_grant(grant)
        # Placement counted these beside the card, so the scheduler must count them too.
        if grant.cpu_milli:
            self.override(cpu_guarantee=grant.cpu_milli / 1000)
        if grant.ram_mib:
            self.override(mem_guarantee=(grant.ram_mib + grant.parking_mib) * MIB)
        if grant.image:
            self.override(image=grant.image)
        # The hub's own limit must leave time to wait for another card. KubeSpawner keeps to the
        # admin's for each pod.
        self._attempt_timeout_s = self.start_timeout
        if grant.place:
            profile = self.frac_settings.profiles.get(grant.profile)
            pools = len(self.frac_settings.pools_of(profile)) if profile else 1
            self.override(start_timeout=2 * self.start_timeout + pools * self.place_timeout)

    def course_environment(self, grant: LeaseGrant) -> dict[str, str]:
        """A kubelet would put the hub's token in place of `$(JUPYTERHUB_API_TOKEN)`."""
        return {name: value.replace("$", "$$") for name, value in grant.environment.items()}

    async def load_user_options(self) -> None:
        await super().load_user_options()
        if self.modify_pod_hook != self._finish_pod:
            self._admins_pod_hook = self.modify_pod_hook
            self.override(modify_pod_hook=self._finish_pod)

    async def _finish_pod(self, _: object, pod: V1Pod) -> V1Pod:
        """After the admin's hook, so that containers that it adds see no card either."""
        assert self.grant is not None
        if self._admins_pod_hook:
            pod = await maybe_future(self._admins_pod_hook(self, pod))
        given = plain(pod)
        if cards := requested_cards(given["spec"], self.frac_settings):
            self.log.warning(_CARD_GIVEN_AWAY, self._log_name, ", ".join(cards))
        try:
            settings, ours = self.frac_settings, await self._image()
            leased = add_lease(given, self.grant, settings, ours, self.namespace, self.port)
            add_datasets(leased, self.course_datasets, settings)
            await self._store_key(self.grant, leased)
        except (UserError, ClusterError) as error:
            raise StartFailed(f"The server's pod could not be prepared. {error}") from None
        pod.metadata.labels = leased["metadata"]["labels"]
        pod.metadata.annotations = leased["metadata"].get("annotations")
        pod.metadata.owner_references = leased["metadata"].get("ownerReferences")
        pod.spec = leased["spec"]
        return pod

    async def _store_key(self, grant: LeaseGrant, pod: Manifest) -> None:
        if grant.place and grant.place.agent_key:
            owners = pod["metadata"].get("ownerReferences") or []
            name = keys.lease_secret_name(grant.lease_id)
            secret = keys.make_secret(name, grant.place.agent_key, owners)
            await Pods(self.api, self.namespace).create_secret(secret)

    async def _image(self) -> image.OurImage:
        if FracKubeSpawner._our_image is None:
            pods = Pods(self.api, hub_namespace(self.config))
            FracKubeSpawner._our_image = await image.find(pods, self.frac_settings.kubernetes.image)
        return FracKubeSpawner._our_image

    async def launch(self) -> Any:
        for tried in range(1, _MOST_PLACES + 1):
            assert self.grant is not None and self.lease is not None
            if self.grant.place:
                scale_up_s = self.place_timeout if self._in_pool_with_places() else 0
                self.override(start_timeout=self._attempt_timeout_s + scale_up_s)
            outcome = await self._try_place()
            if not isinstance(outcome, Trouble):
                return outcome
            told = outcome.output or outcome.why
            self.log.warning("fracspawner: %s did not start: %s", self._log_name, told)
            if not outcome.elsewhere:
                raise self._start_failed(f"The server could not start: {outcome.why}.")
            if tried == _MOST_PLACES or not await self.clean_up(self.lease):
                break
            await self._move_on(outcome.why)
        message = f"The server fits beside none of the cards ({outcome.why}). Try again later."
        raise Refused(Reason.NO_ROOM, message, 503)

    def _in_pool_with_places(self) -> bool:
        place = self.grant.place if self.grant else None
        return place is not None and self.frac_settings.pools[place.pool].direct

    async def _move_on(self, why: str) -> None:
        if self._in_pool_with_places():
            cause, action = "The cluster has no room for the server there", "Looking elsewhere"
        else:
            cause, action = "The server cannot run beside that card", "Trying another"
        self.say(f"{cause} ({why}). {action}.")
        await self.relocate(f"{cause} ({why}).")

    async def _try_place(self) -> Any:
        """Start the pod on the present card. Gives the server's URL, or a `Trouble`."""
        assert self.grant is not None
        place, settings = self.grant.place, self.frac_settings
        pool = settings.pools[place.pool] if place else None
        self._pod_uid = None
        start = asyncio.ensure_future(super().launch())
        try:
            while not (await asyncio.wait([start], timeout=_LOOK_EVERY_S))[0]:
                if (pod := self._watched_pod()) is not None:
                    self._pod_uid = pod["metadata"]["uid"]
                if self._pod_uid is not None:
                    events = self._all_pods_events() if pod and status.unschedulable(pod) else []
                    if trouble := judge(pod, events, pool, settings, time.time()):
                        return trouble
            return start.result()
        except ApiException as error:
            why = reason_in(error.body).rstrip(".")
            if pool and is_over_pools_quota(why, pool):
                return Trouble(why, elsewhere=True)
            raise self._start_failed(f"The cluster refused the server: {why}.") from None
        finally:
            start.cancel()
            await asyncio.wait([start])

    def _start_failed(self, message: str) -> StartFailed:
        """Names our setting too, if the cluster's words are about giving the pod its card."""
        if self.grant and self.grant.place and _CARD_NOT_GIVEN.search(message):
            message += f" {access.advice(self.frac_settings, self.grant.place.pool)}."
        return StartFailed(message)

    def _all_pods_events(self) -> list[Manifest]:
        return self.event_reflector.events if self.event_reflector else []

    def _watched_pod(self) -> Manifest | None:
        """This lease's pod as KubeSpawner last saw it, and not an earlier one of its name."""
        seen = self.pod_reflector.pods if self.pod_reflector else {}
        pod: Manifest | None = seen.get(f"{self.namespace}/{self.pod_name}")
        return pod if self.lease and _belongs_to(pod, self.lease) else None

    async def progress(self) -> AsyncIterator[dict[str, Any]]:
        """Without the warnings of our own probe, which fails until the server listens."""
        async with aclosing(super().progress()) as events:  # type: ignore[type-var]
            async for event in events:
                if "Startup probe failed: dial" not in event.get("message", ""):
                    yield event

    async def describe_processes(self) -> Started:
        return Started(pod_uid=self.pod_id)

    # Stopping.

    async def stop(self, now: bool = False) -> None:
        if self._start_future is not None and not self._start_future.done():
            # KubeSpawner is clearing an earlier pod out of the way, and the lease is not ending.
            await self.terminate(now)
        else:
            await super().stop(now)

    async def terminate(self, now: bool) -> None:
        """Never with a grace period of 0, which drops the pod before its VRAM is free."""
        await self._start_watching_pods()
        pod = self._watched_pod()
        ours_s = pod["spec"].get("terminationGracePeriodSeconds", 1) if pod else 1
        self.override(delete_grace_period=1 if now else max(self.delete_grace_period, ours_s))
        await super().terminate(now=False)

    async def clean_up(self, lease: SpawnerState) -> bool:
        """KubeSpawner leaves a pod that failed, and one that it had not yet seen."""
        pods = Pods(self.api, self.namespace)
        deadline = time.monotonic() + _CLEAN_UP_S
        with suppress(ClusterError):
            await pods.delete_secret(keys.lease_secret_name(lease.lease_id))
            while (pod := await pods.get(self.pod_name)) and _belongs_to(pod, lease):
                if status.has_ended(pod) and not self.delete_stopped_pods:
                    return True
                grace_s = pod["spec"].get("terminationGracePeriodSeconds", 0)
                if time.monotonic() > deadline + grace_s:
                    return False
                if not status.is_terminating(pod):
                    await pods.delete(pod)
                await asyncio.sleep(_LOOK_EVERY_S)
            # The next attempt must not mistake the pod that has gone for its own.
            while self._watched_pod() is not None and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
            return True
        return False

    # State.

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._state_is_from_kubespawner_6 = bool(state) and _VERSION_KEY not in state

    def get_state(self) -> dict[str, Any]:
        """KubeSpawner looks for a home under its 6.x name only while the state has no version.
        So none is saved until the home is found: a start can be refused before the search."""
        state = super().get_state()
        if self._state_is_from_kubespawner_6 and "pvc_name" not in state:
            state.pop(_VERSION_KEY, None)
        return state


def _belongs_to(pod: Manifest | None, lease: SpawnerState) -> bool:
    return pod is not None and pod["metadata"].get("labels", {}).get(LEASE_LABEL) == lease.lease_id
