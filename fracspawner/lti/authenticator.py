"""Runs in the hub, and tells the service of each launch. No failure here stops a login."""

from __future__ import annotations

import asyncio
import copy
from logging import Logger
from typing import Any

from traitlets import Instance
from traitlets.config import LoggingConfigurable

from fracspawner.errors import Refused
from fracspawner.lti import claims
from fracspawner.messages.common import SERVICE_NAME
from fracspawner.messages.lti import Launch
from fracspawner.rest import RestClient, ServiceUnavailable

LOGIN_WAITS_S = 3
"""How long a login waits for its enrolment, so that the page after it shows the course."""
_PAUSES_S = (1, 2, 2, 5, 5, 5, *[10] * 10, *[60] * 58)
"""Between tries while the service is unavailable: an hour in all."""


class LaunchSender:
    """Sends each launch until the service has it. A person's newer launch from the same course
    takes the place of one that still waits."""

    def __init__(self, service: RestClient) -> None:
        self._service = service
        self._waiting: dict[tuple[str, ...], asyncio.Task[None]] = {}

    def __deepcopy__(self, memo: object) -> LaunchSender:
        return self  # traitlets copies its configuration.

    async def send(self, launch: Launch, base_url: str, log: Logger) -> None:
        path = f"{base_url}services/{SERVICE_NAME}/api/spawner/launch"
        key = (launch.user, launch.platform, launch.deployment, launch.context)
        if older := self._waiting.get(key):
            older.cancel()
        tried = asyncio.Event()
        task = self._waiting[key] = asyncio.create_task(self._deliver(path, launch, tried, log))

        def forget(_: object) -> None:
            tried.set()
            if self._waiting.get(key) is task:
                del self._waiting[key]

        task.add_done_callback(forget)
        try:
            async with asyncio.timeout(LOGIN_WAITS_S):
                await tried.wait()
        except TimeoutError:
            log.warning("fracspawner: %s logs in before their launch is recorded.", launch.user)

    async def _deliver(self, path: str, launch: Launch, tried: asyncio.Event, log: Logger) -> None:
        body = launch.model_dump(mode="json")
        for pause_s in _PAUSES_S:
            try:
                await asyncio.to_thread(self._service.call, "POST", path, body)
                return
            except Refused as refusal:
                log.error("fracspawner: the launch of %s was refused: %s", launch.user, refusal)
                return
            except ServiceUnavailable as error:
                if not tried.is_set():
                    log.warning("fracspawner: the launch of %s waits: %s", launch.user, error)
                tried.set()
            await asyncio.sleep(pause_s)
        log.error("fracspawner: the launch of %s was given up. They can launch again.", launch.user)


class LaunchMixin(LoggingConfigurable):
    """Goes before an authenticator of jupyterhub-ltiauthenticator. It runs round `post_auth_hook`,
    and so leaves that to the admin."""

    launch_sender = Instance(LaunchSender).tag(config=True)

    async def run_post_auth_hook(self, handler: Any, auth_model: dict[str, Any]) -> Any:
        # The admin's hook may drop the state, change the name or turn the person away.
        state = copy.deepcopy(auth_model.get("auth_state") or {})
        accepted = await super().run_post_auth_hook(handler, auth_model)  # type: ignore[misc]
        if accepted:
            try:
                launch = self.read_launch(accepted["name"], state, handler)
            except (ValueError, LookupError, TypeError) as error:
                self.log.error("fracspawner: a launch cannot be read: %s", error)
            else:
                if launch is not None:
                    await self.launch_sender.send(launch, handler.base_url, self.log)
        return accepted

    def read_launch(self, user: str, state: dict[str, Any], handler: Any) -> Launch | None:
        raise NotImplementedError


class Lti13Mixin(LaunchMixin):
    username_key: str

    def read_launch(self, user: str, state: dict[str, Any], handler: Any) -> Launch | None:
        return claims.launch_from_token(user, state, self.username_key or "sub")


class Lti11Mixin(LaunchMixin):
    def read_launch(self, user: str, state: dict[str, Any], handler: Any) -> Launch | None:
        # The state lacks the key. Of a repeated argument, the signature covers only the first.
        consumer_key = handler.get_arguments("oauth_consumer_key")[0]
        return claims.launch_from_form(user, state, consumer_key)


MIXINS = {"LTI13Authenticator": Lti13Mixin, "LTI11Authenticator": Lti11Mixin}
"""By the name of the class that each goes before, since its package may be absent."""
