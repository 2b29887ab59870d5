"""The spawn form: a tile for each profile, and below them the wrapped spawner's own form."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode

from jupyterhub.spawner import Spawner
from jupyterhub.utils import isoformat, maybe_future
from tornado.web import HTTPError

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason
from fracspawner.messages.spawner import Person, StartRequest
from fracspawner.spawner import offline, options
from fracspawner.spawner.client import ServiceUnavailable
from fracspawner.spawner.form import page
from fracspawner.spawner.refusal import (
    PAGE_QUERY_KEYS,
    PageAnswer,
    is_worth_logging,
    on_the_page,
    page_query,
)

# Spawner refuses a subclass that cannot start a server, so only the type checker sees it as a base.
if TYPE_CHECKING:
    _Base = Spawner
else:
    _Base = object


class ShowPageAgain(PageAnswer):
    """Redirects to the form. The hub would start a server after a form that raises nothing."""

    def __init__(self, query: str = "") -> None:
        super().__init__(303)
        kept = [(key, value) for key, value in parse_qsl(query) if key in PAGE_QUERY_KEYS]
        self.headers = {"Location": f"?{urlencode(kept)}"}


class FormMixin(_Base):  # type: ignore[misc,valid-type]
    last_refusal: Refused | None = None
    """Why this spawner's start was just refused."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.log.addFilter(is_worth_logging)

    @property
    def person(self) -> Person:
        groups = sorted(group.name for group in self.user.groups)
        account = isoformat(self.user.created)
        return Person(user=self.user.name, groups=groups, server_name=self.name, account=account)

    async def wrapped_form(self) -> str:
        return await super().get_options_form() or ""

    async def get_options_form(self) -> str:
        try:
            offer, unavailable = await self.service.offer(self.person), False
        except (ServiceUnavailable, Refused) as error:
            self.log.warning("fracspawner: the service is unavailable: %s", error)
            offer, unavailable = offline.offer(self.frac_settings), True
        saved = self.user_options if isinstance(self.user_options, dict) else {}
        refusal, self.last_refusal = self.last_refusal, None
        visit = page.Visit(
            saved=options.split(saved)[0],
            service_url=self.service_page,
            default_server=not self.name,
            query=page_query(self.handler),
            unavailable=unavailable,
            by_admin=bool(self.user.admin),
            refused=refusal is not None,
            joined_line=refusal is not None and refusal.reason == Reason.WAITING,
        )
        ours = page.render(offer, visit)
        return ours if page.takes_seat(offer, visit) else ours + await self.wrapped_form()

    async def run_options_from_form(self, form_data: options.FormData) -> dict[str, Any] | None:
        if leave := form_data.get(f"{options.FIELD_PREFIX}leave"):
            await self._leave_line()
            # The hub shows a spawner nothing of this request but its form.
            raise ShowPageAgain(str(leave[-1]))
        if f"{options.FIELD_PREFIX}seat" in form_data:
            return None  # The hub then leaves the saved options as they were, for after the lab.
        ours, others = options.split(
            {k: v for k, v in form_data.items() if not k.startswith(options.FIELD_PREFIX)}
        )
        others.pop("_xsrf", None)
        if any(options.FIELD_PREFIX + name in form_data for name in ("choice", "again")):
            ours = options.from_form(form_data)
        if others or self.options_form:
            others = await maybe_future(super().run_options_from_form(others)) or {}
        return await self._tried_out(ours, others)

    async def _tried_out(self, ours: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
        """Refuse, or join the line, while the answer can still be given on the spawn page.

        Once a start is under way, the hub leaves for its progress page within a second.
        """
        request = StartRequest(**dict(self.person), lease_id=uuid.uuid4().hex, options=ours)
        try:
            await self.service.try_out(request)
        except ServiceUnavailable as error:
            self.log.warning("fracspawner: the service is unavailable: %s", error)
        except Refused as refusal:
            self.user_options, self.last_refusal = {**others, **ours}, refusal
            raise on_the_page(refusal) from None
        return {**others, **ours}

    async def _leave_line(self) -> None:
        try:
            if line := (await self.service.offer(self.person)).line:
                await self.service.release(line.lease_id, None)
        except (ServiceUnavailable, Refused) as error:
            self.log.warning("fracspawner: the service is unavailable: %s", error)
            raise HTTPError(503, offline.UNAVAILABLE) from None

    async def options_from_query(self, query_data: options.FormData) -> dict[str, Any]:
        ours, others = options.split(query_data)
        if others:
            others = await maybe_future(super().options_from_query(others)) or {}
        return await self._tried_out(ours, others)
