"""Asks the platform for a course's members, by Names and Role Provisioning.

The access token goes to the configured site alone, whatever a launch or a page of members says,
and no redirect is followed. A list is given whole or not at all.
"""

from __future__ import annotations

import asyncio
import json
import re
import secrets
import time
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from requests.utils import parse_header_links
from tornado.httpclient import HTTPClientError, HTTPResponse
from tornado.httputil import url_concat
from tornado.simple_httpclient import SimpleAsyncHTTPClient

from fracspawner.errors import Refused
from fracspawner.lti.claims import plain_text
from fracspawner.lti.tool_key import ToolKey
from fracspawner.messages.lti import MembersService
from fracspawner.messages.reasons import Reason
from fracspawner.settings.hub import Lti

_SCOPE = "https://purl.imsglobal.org/spec/lti-nrps/scope/contextmembership.readonly"
_MEDIA_TYPE = "application/vnd.ims.lti-nrps.v2.membershipcontainer+json"
_ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
_MOST_MEMBERS = 60_000
_MOST_PAGE_BYTES = 30 * 1024 * 1024
_REQUEST_TIMEOUT_S = 30
_LIST_TIMEOUT_S = 100
"""Less than the console waits."""

Member = dict[str, Any]


def _site(url: str) -> str:
    parts = urlsplit(url.lower())
    host = parts.netloc.removesuffix(":443") if parts.scheme == "https" else parts.netloc
    return f"{parts.scheme}://{host}"


def why_not_asked(settings: Lti, url: str) -> str | None:
    """None if members may be fetched from this address."""
    if settings.token_url is None:
        return "An admin has not set lti.token_url."
    allowed = _site(settings.platform_url or settings.token_url)
    try:
        site = _site(url)
    except ValueError:
        site = "an address that cannot be read"
    if site == allowed:
        return None
    return (
        f"The platform lists members at {plain_text(site)}, and only {allowed} may be asked. "
        "If that is the platform's site, an admin can set lti.platform_url to it."
    )


class PlatformFailed(Refused):
    def __init__(self, why: str) -> None:
        super().__init__(Reason.PLATFORM_FAILED, f"{why} Nothing was changed.", 502)


class _NoSuchList(PlatformFailed):
    """The platform does not have the list, or does not give it to us."""


class PlatformClient:
    """For one synchronisation. Close it afterwards."""

    def __init__(self, settings: Lti, key: ToolKey) -> None:
        self._settings, self._key = settings, key
        self._http = SimpleAsyncHTTPClient(force_instance=True, max_body_size=_MOST_PAGE_BYTES)

    def close(self) -> None:
        self._http.close()

    async def members(self, service: MembersService) -> list[Member]:
        """With their custom fields, where the platform gives those."""
        try:
            async with asyncio.timeout(_LIST_TIMEOUT_S):
                return await self._members(service)
        except TimeoutError:
            raise PlatformFailed(
                f"The platform took over {_LIST_TIMEOUT_S} s to list members."
            ) from None

    async def _members(self, service: MembersService) -> list[Member]:
        token = await self._token(service.client_id)
        members = await self._pages(service.url, token)
        if service.resource_link is None:
            return members
        # Only a link's list has custom fields, and it leaves out those who cannot open that link.
        try:
            of_link = await self._pages(
                url_concat(service.url, {"rlid": service.resource_link}), token
            )
        except _NoSuchList:
            return members
        messages = {str(member["user_id"]): member.get("message") for member in of_link}
        return [{**each, "message": messages.get(str(each["user_id"]))} for each in members]

    async def _token(self, client_id: str) -> str:
        url, now = self._settings.token_url or "", int(time.time())
        assertion = {
            "iss": client_id,
            "sub": client_id,
            "aud": self._settings.token_audience or url,
            "iat": now - 5,  # The platform's clock may be behind.
            "exp": now + 60,
            "jti": secrets.token_urlsafe(16),
        }
        form = {
            "grant_type": "client_credentials",
            "client_assertion_type": _ASSERTION_TYPE,
            "client_assertion": self._key.sign(assertion),
            "scope": _SCOPE,
        }
        response = await self._fetch(url, method="POST", body=urlencode(form))
        answer = _json_of(response)
        token = answer.get("access_token")
        if response.code == 200 and isinstance(token, str) and re.fullmatch("[!-~]+", token):
            return token
        said = plain_text(answer.get("error_description") or answer.get("error"))
        raise PlatformFailed(
            f"The platform gave no access token ({said or f'status {response.code}'}). An admin "
            "can check that it has this hub's key set, and lets the hub read members."
        )

    async def _pages(self, first_url: str, token: str) -> list[Member]:
        headers = {"Authorization": f"Bearer {token}", "Accept": _MEDIA_TYPE}
        members: list[Member] = []
        seen: set[str] = set()
        url: str | None = first_url
        while url is not None:
            if why := why_not_asked(self._settings, url):
                raise PlatformFailed(why)
            if url in seen or len(members) > _MOST_MEMBERS:
                raise PlatformFailed("The platform's list of members does not end.")
            seen.add(url)
            response = await self._fetch(url, headers=headers)
            if response.code != 200:
                why = f"The platform answered the request for members with status {response.code}."
                is_absent = url == first_url and response.code in (400, 403, 404)
                raise _NoSuchList(why) if is_absent else PlatformFailed(why)
            page = _json_of(response).get("members")
            if not isinstance(page, list) or not all(map(_is_member, page)):
                raise PlatformFailed("The platform's answer is not a list of members.")
            members += page
            url = _next_page(url, response)
        return members

    async def _fetch(self, url: str, **options: Any) -> HTTPResponse:
        try:
            return await self._http.fetch(
                url,
                follow_redirects=False,
                raise_error=False,
                request_timeout=_REQUEST_TIMEOUT_S,
                **options,
            )
        except (OSError, HTTPClientError, ValueError) as error:
            raise PlatformFailed(f"The platform at {_site(url)} did not answer: {error}.") from None


def _is_member(item: object) -> bool:
    return isinstance(item, dict) and "user_id" in item and isinstance(item.get("roles"), list)


def _json_of(response: HTTPResponse) -> dict[str, Any]:
    try:
        answer = json.loads(response.body)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _next_page(url: str, response: HTTPResponse) -> str | None:
    links = parse_header_links(response.headers.get("Link", ""))
    following = next((link["url"] for link in links if link.get("rel") == "next"), None)
    try:
        return following and urljoin(url, following)
    except ValueError:
        raise PlatformFailed("The address of the platform's next page cannot be read.") from None
