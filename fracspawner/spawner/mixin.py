"""Gives any spawner a lease: no server starts without one, and each is released after its stop.

The class only connects parts. It uses none of the hooks that an admin can set, and whatever it
changes on the spawner for one run is put back when that run ends.
"""

from __future__ import annotations

import asyncio
import posixpath
import time
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from jupyterhub.spawner import Spawner
from jupyterhub.utils import maybe_future
from traitlets import Any as AnyTrait
from traitlets import Instance, Integer, default

from fracspawner.errors import Refused
from fracspawner.keys import token_digest
from fracspawner.messages.common import SERVICE_NAME, LeaseState
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import STATE_KEY, LeaseGrant, SpawnerState, Started, StartRequest
from fracspawner.rest import LEASE_VARIABLE
from fracspawner.rules.log_lines import log_line
from fracspawner.settings import Settings
from fracspawner.settings.resources import MAX_GRACE_S
from fracspawner.spawner import offline, options, profile_traits
from fracspawner.spawner.client import ServiceClient, ServiceUnavailable
from fracspawner.spawner.deployment import Deployment
from fracspawner.spawner.form.mixin import FormMixin
from fracspawner.spawner.ready_line import ready_line
from fracspawner.spawner.refusal import StartFailed, refuse, with_way_back
from fracspawner.spawner.requester import is_a_guests, reuses_anothers_options
from fracspawner.spawner.server_tokens import forget_access_scopes, withhold_staff_rights
from fracspawner.units import MIB, format_duration

_EXITED = "It was shut down from inside, or it crashed."
_CLEAN_UP_FOR_S = MAX_GRACE_S + 300
_CLEAN_UP_EVERY_S = 5


class FracMixin(FormMixin, Spawner):
    """Put it before the base: `class Mine(FracMixin, SomeSpawner)`."""

    deployment = Instance(
        Deployment, allow_none=True, help="Set by `fracspawner.configure`; not for setting by hand."
    ).tag(config=True)

    place_timeout = Integer(
        900,
        help="Seconds that a start waits for its card, as when a cluster must grow, in each of "
        "its profile's pools. This wait is free, and outside `start_timeout`.",
    ).tag(config=True)

    user_options: Any = AnyTrait()
    """JupyterHub 5 assigns any JSON, and would count a Dict's complaint as a failed start."""

    @default("user_options")
    def _no_options(self) -> dict[str, Any]:
        return {}

    def __init__(self, **kwargs: Any) -> None:
        self.lease: SpawnerState | None = None
        """Outlives a restart of the hub, unlike `grant`."""
        self.grant: LeaseGrant | None = None
        self._polled_as: str | None = None
        self._originals: dict[str, Any] = {}
        self._telling: asyncio.Task[None] | None = None
        self._reset_run()
        super().__init__(**kwargs)

    def _reset_run(self) -> None:
        self._failure: str | None = None
        self._charge_ended = False
        self._launching = False
        self._spawning: asyncio.Future[None] | None = None
        self._news: list[str] = []

    # For subclasses to override.

    async def apply_grant(self, grant: LeaseGrant) -> None:
        """Prepare the launch. The admin's hooks have run, and the place, if any, is ready."""
        if profile := self.frac_settings.profiles.get(grant.profile):
            self.override(**profile_traits.for_run(profile, self))
        if grant.cpu_milli:
            self._limit("cpu", grant.cpu_milli / 1000)
        if grant.ram_mib:
            self._limit("mem", grant.ram_mib * MIB)
        # A grant may be applied twice, so this starts from the limit that the admin set.
        limit = (grant.ram_mib or 0) * MIB or self._originals.get("mem_limit", self.mem_limit)
        if grant.parking_mib and limit:
            self.override(mem_limit=limit + grant.parking_mib * MIB)
        if grant.notebook:
            self.override(default_url=notebook_url(grant, self.default_url))

    async def launch(self) -> Any:
        """Start the server, and return what `Spawner.start` does."""
        return await maybe_future(super().start())

    async def describe_processes(self) -> Started:
        """After the launch: how the agent can tell the lease's processes."""
        return Started()

    async def terminate(self, now: bool) -> None:
        """Stop the server. The charge has ended."""
        await maybe_future(super().stop(now=now))

    async def clean_up(self, lease: SpawnerState) -> bool:
        """Runs after every stop and failed start. Says whether all its processes are gone,
        and may be called again if they are not."""
        return True

    def course_environment(self, grant: LeaseGrant) -> dict[str, str]:
        """The course's variables, written so that the server gets each value as it is."""
        return grant.environment

    # For subclasses to call.

    @property
    def frac_settings(self) -> Settings:
        return self._deployment.settings

    def override(self, **traits: Any) -> None:
        """Set traits for this run alone. Give new values; never change the old ones in place."""
        for name, value in traits.items():
            self._originals.setdefault(name, getattr(self, name))
            setattr(self, name, value)

    def say(self, message: str) -> None:
        """Add a line to the progress page."""
        if message not in self._news[-1:]:
            self._news.append(message)

    def save_state(self, at_once: bool = True) -> None:
        """The hub saves state only once a start returns, and it may crash before. Unless `at_once`,
        it is written when this task next waits, or sooner with a commit of the hub's own."""
        if self.orm_spawner is None:
            return
        self.orm_spawner.state = self.get_state()
        if at_once:
            self.user.db.commit()
        else:
            self.user.db.flush()  # Any request that ends meanwhile rolls back what is not flushed.
            asyncio.get_running_loop().call_soon(self.user.db.commit)

    async def relocate(self, why: str) -> LeaseGrant:
        """Ask for another place and wait for it. The caller applies the grant again."""
        assert self.lease is not None
        self.grant = await self._when_ready(await self.service.relocate(self.lease.lease_id, why))
        return self.grant

    # The service.

    @property
    def _deployment(self) -> Deployment:
        if self.deployment is None:
            raise StartFailed("jupyterhub_config.py must end with fracspawner.configure(c, ...).")
        return self.deployment

    @property
    def service_prefix(self) -> str:
        return f"{self.hub.base_url.removesuffix('hub/')}services/{SERVICE_NAME}/"

    @property
    def service_page(self) -> str:
        """With `subdomain_host`, the service has a host of its own."""
        service = self.user.settings.get("services", {}).get(SERVICE_NAME)
        return f"{service.host if service else ''}{self.service_prefix}"

    @property
    def service(self) -> ServiceClient:
        url = f"{self.frac_settings.service.own_url}{self.service_prefix}api/"
        return ServiceClient(url, self._deployment.keys.spawner)

    async def _hint(self, call: Awaitable[None]) -> None:
        """Make a call that may fail: reconciliation learns the same from the hub later."""
        try:
            await call
        except (ServiceUnavailable, Refused) as error:
            self.log.warning("fracspawner: left %s to reconciliation: %s", self._log_name, error)

    # Starting.

    async def _run_apply_user_options(self, user_options: object) -> None:
        given = options.unwrapped(user_options)
        ours, others = options.split(given or {})
        self.user_options = {**others, **ours}
        if self.orm_spawner is not None:
            self.orm_spawner.user_options = dict(self.user_options)
            self.user.db.commit()
        if given is None:
            raise refuse(self, self._logged(Refused(Reason.BAD_OPTION, options.NOT_AN_OBJECT)))
        await super()._run_apply_user_options(others)

    async def run_pre_spawn_hook(self) -> None:
        """Take the lease here: it is the last step before `start`, and outside its timeout."""
        withhold_staff_rights(self.user)
        if self.lease is not None:  # Its server ended while the hub was down.
            await self._finish_lease()
            self.save_state()
        await maybe_future(super().run_pre_spawn_hook())
        await self._failing_clearly(self._take_lease())

    async def start(self) -> Any:
        if self.grant is None:
            await self._failing_clearly(self._take_lease())
        assert self.lease is not None
        lease, self._launching = self.lease, True
        address = await self._failing_clearly(self.launch())
        lease.processes = await self.describe_processes()
        if self._spawn_future is not None:
            self._telling = asyncio.create_task(self._tell_when_ready(lease, self._spawn_future))
        return address

    async def _tell_when_ready(self, lease: SpawnerState, spawning: asyncio.Future[None]) -> None:
        await asyncio.wait([spawning])
        if self.lease is lease and lease.processes and self.ready and not spawning.cancelled():
            await self._hint(self.service.ready(lease.lease_id, lease.processes))

    async def _failing_clearly(self, step: Awaitable[Any]) -> Any:
        try:
            return await step
        except Refused as refusal:
            self._failure, self.last_refusal = refusal.message, refusal
            raise with_way_back(self, refuse(self, refusal)) from None
        except StartFailed as error:
            self._failure = error.jupyterhub_message
            with_way_back(self, error)
            raise
        except asyncio.CancelledError:
            self._failure = "The start was cancelled, or took too long."
            raise
        except Exception as error:
            self._failure = getattr(error, "jupyterhub_message", "The server could not be started.")
            raise

    async def _take_lease(self) -> None:
        self._spawning = self._spawn_future
        grant = await self._admit()
        self.lease = SpawnerState(lease_id=grant.lease_id, profile=grant.profile)
        self.save_state(at_once=False)
        self.grant = await self._when_ready(grant)
        if self.grant.place:
            self.say(ready_line(self.grant))
        await self.apply_grant(self.grant)

    async def _admit(self) -> LeaseGrant:
        ours, others = options.split(self.user_options)
        if reuses_anothers_options(self.handler, self.user.name):
            ours = {}  # The free profile. The saved options stay, for the user's own next start.
        elif is_a_guests(self.handler, self.orm_spawner):
            self.say("A guest's start has the free profile, since the server's owner would pay.")
            ours = {}
        elif not (self.apply_user_options or self.options_form):
            # Nobody else asked for these, so let the service say what was meant.
            ours |= options.misspelt(others)
        request = StartRequest(
            **dict(self.person),
            lease_id=uuid.uuid4().hex,
            options=ours,
            token_digest=token_digest(self.api_token),
        )
        # Noted first, so that a start cancelled in mid-request is released too.
        self.lease = SpawnerState(lease_id=request.lease_id, profile=str(ours.get("profile", "")))
        try:
            return await self.service.admit(request)
        except ServiceUnavailable as error:
            self.log.warning("fracspawner: the service is unavailable: %s", error)
        except Refused:
            self.lease = None  # Its id may now be a place in the line, which must not be released.
            raise
        try:
            return offline.admit(self.frac_settings, request)
        except Refused as refusal:
            raise self._logged(refusal) from None

    def _logged(self, refusal: Refused) -> Refused:
        """For a refusal that the service knows nothing of. It logs all others itself."""
        about = {"request": "start", "user": self.user.name, "server": self.name}
        line = log_line("refused", reason=refusal.reason, **about, message=refusal.message)
        self.log.info("fracspawner: %s", line)
        return refusal

    async def _when_ready(self, grant: LeaseGrant) -> LeaseGrant:
        deadline = time.monotonic() + self.place_timeout
        while grant.state == LeaseState.STARTING and grant.place and not grant.place.ready:
            waiting_for = grant.place.waiting_for or "Waiting for a card."
            if time.monotonic() > deadline:
                waited = format_duration(self.place_timeout)
                message = f"No card came in {waited}, and nothing was charged. Try again later."
                raise Refused(Reason.NO_CARD, f"{message} ({waiting_for})", 503)
            self.say(waiting_for)
            await asyncio.sleep(0.5)
            pool = grant.place.pool
            try:
                grant = await self.service.lease(grant.lease_id)
            except ServiceUnavailable:
                await asyncio.sleep(2)
            if grant.place and grant.place.pool != pool:
                deadline = time.monotonic() + self.place_timeout
        if grant.state in (LeaseState.STOPPING, LeaseState.ENDED):
            raise Refused(
                Reason.LEASE_ENDED, "The slice was withdrawn before the start. Try again.", 409
            )
        return grant

    def _limit(self, resource: str, amount: float) -> None:
        self.override(**{f"{resource}_limit": amount})
        if (getattr(self, f"{resource}_guarantee") or 0) > amount:
            self.override(**{f"{resource}_guarantee": amount})

    def get_env(self) -> dict[str, Any]:
        env: dict[str, Any] = super().get_env()
        if self.grant is not None:
            env = self.course_environment(self.grant) | env
            if profile := self.frac_settings.profiles.get(self.grant.profile):
                env |= profile.environment
            url = f"{self.frac_settings.service.users_url}{self.service_prefix}api/"
            env["FRACSPAWNER_SERVICE_URL"] = url
            env[LEASE_VARIABLE] = self.grant.lease_id
            if self.grant.materials:
                env["FRACSPAWNER_MATERIALS"] = self.grant.materials.model_dump_json()
        return env

    async def progress(self) -> AsyncIterator[dict[str, Any]]:
        """Our lines, and from the launch on the wrapped spawner's among them."""
        lines: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        relay, told = None, 0
        try:
            while self._spawn_pending:
                for message in self._news[told:]:
                    told += 1
                    yield {"message": message}
                if relay is None and self._launching:
                    relay = asyncio.ensure_future(self._relay_progress(lines))
                while not lines.empty():
                    yield lines.get_nowait()
                await asyncio.sleep(0.2)
        finally:
            if relay is not None:
                relay.cancel()

    async def _relay_progress(self, lines: asyncio.Queue[dict[str, Any]]) -> None:
        async with aclosing(super().progress()) as events:
            async for event in events:
                lines.put_nowait(event)

    # Stopping.

    async def stop(self, now: bool = False) -> None:
        await self._end_charge()
        await self.terminate(now)

    async def poll(self) -> int | None:
        status: int | None = await maybe_future(super().poll())
        return status

    async def poll_and_notify(self) -> int | None:
        if self._polled_as != self.user.name:
            # Also at the first poll, since the rename may have come while the server was starting.
            self._polled_as = self.user.name
            forget_access_scopes()
        status: int | None = await super().poll_and_notify()
        return status

    async def run_post_stop_hook(self) -> None:
        """Unlike `stop`, the hub also calls this after a failed start and a server's own exit."""
        try:
            await self._finish_lease(patiently=True)
        finally:
            await maybe_future(super().run_post_stop_hook())

    async def _end_charge(self) -> None:
        if self.lease is not None and self._failure is None and not self._charge_ended:
            self._charge_ended = True
            await self._hint(self.service.stopping(self.lease.lease_id))

    async def _finish_lease(self, patiently: bool = False) -> None:
        try:
            if (lease := self.lease) is not None:
                failure = self._failure or (None if self._charge_ended else _EXITED)
                await self._end_charge()
                if await self._cleaned_up(lease, patiently and lease.processes is not None):
                    await self._hint(self.service.release(lease.lease_id, failure))
        finally:
            self.lease = self.grant = None
            self._reset_run()
            while self._originals:
                setattr(self, *self._originals.popitem())

    async def _cleaned_up(self, lease: SpawnerState, patiently: bool) -> bool:
        """While this tries again, as when the engine or the cluster does not answer, the hub shows
        the server as stopping. So its place stays taken, and `stop_overdue` is raised."""
        deadline = time.monotonic() + _CLEAN_UP_FOR_S * patiently
        while not await self.clean_up(lease):
            if time.monotonic() >= deadline:
                self.log.error("fracspawner: %s's server may still be running", self._log_name)
                return False
            await asyncio.sleep(_CLEAN_UP_EVERY_S)
        return True

    # State. `clear_state` leaves the lease alone: spawners call it from `poll`, before the release.

    def get_state(self) -> dict[str, Any]:
        state: dict[str, Any] = super().get_state()
        if self.lease is not None:
            cancelled = self._spawning is not None and self._spawning.cancelled()
            state[STATE_KEY] = {**self.lease.model_dump(), "cancelled": cancelled}
        return state

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        if saved := state.get(STATE_KEY):
            self.lease = SpawnerState.model_validate(saved)
            if self.orm_spawner is not None:
                withhold_staff_rights(self.user)  # An earlier version may have started the server.


def notebook_url(grant: LeaseGrant, default_url: str) -> str:
    """Where a lab's notebook opens, in the interface that the admin chose."""
    folder = ""
    if materials := grant.materials:
        name = materials.repo.rstrip("/").rpartition("/")[2].removesuffix(".git")
        folder = materials.folder or name
    path = quote(posixpath.join(folder, (grant.notebook or "").lstrip("/")))
    return f"/tree/{path}" if default_url.startswith("/tree") else f"/lab/tree/{path}"
