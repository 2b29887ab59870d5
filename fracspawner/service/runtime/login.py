"""Identifies a request's sender, by a hub token or by a browser's cookie and its XSRF token."""

from __future__ import annotations

from typing import Any

from jupyterhub.services.auth import HubOAuth, HubOAuthenticated
from tornado import web

from fracspawner.errors import Refused
from fracspawner.messages.reasons import Reason

_REMEMBER_RIGHTS_S = 20


def limit_cache() -> None:
    """Make a right that the hub removes end here within 30 s. Call it before the first request."""
    HubOAuth.instance(cache_max_age=_REMEMBER_RIGHTS_S)


class AuthenticatedHandler(HubOAuthenticated, web.RequestHandler):
    _sender: dict[str, Any] | None = None

    async def sender(self) -> dict[str, Any] | None:
        """The hub's model of the user or service. A cookie must also pass the XSRF check."""
        try:
            model: dict[str, Any] | None = await self.hub_auth.get_user(self, sync=False)
        except web.HTTPError as error:
            if error.status_code < 500:
                raise
            message = (
                "The hub could not say who you are. Try again soon. If this lasts, admins find "
                "the cause on the hub's spawn page and in its log."
            )
            raise Refused(Reason.HUB_AWAY, message, 503) from None
        if model and not self.hub_auth.check_scopes(self.hub_auth.access_scopes, model):
            raise Refused(Reason.FORBIDDEN, "This token may not use the fracspawner service.", 403)
        if model and not model.get("name"):
            raise Refused(Reason.FORBIDDEN, "The hub has no name for you. Log in again.", 403)
        self._sender = model
        return model

    def get_current_user(self) -> dict[str, Any] | None:
        # The XSRF check asks for it, and the stock method would block the event loop to answer.
        return self._sender
