"""Reads launches and members as platforms write them. Nothing here does I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from fracspawner.messages.lti import Launch, MembersService
from fracspawner.messages.public import RoleName

CLAIM = "https://purl.imsglobal.org/spec/lti/claim/"
MEMBERS_CLAIM = "https://purl.imsglobal.org/spec/lti-nrps/claim/namesroleservice"
_COURSE_ROLE = re.compile(
    r"(?:http://purl\.imsglobal\.org/vocab/lis/v2/membership[#/]|urn:lti:role:ims/lis/)?"
    r"(?P<main>[a-z]+)(?:[#/](?P<sub>[a-z]+))?"
)
"""A role in the institution or the system has another prefix, and says nothing of this course."""
_TEST_USER = "http://purl.imsglobal.org/vocab/lti/system/person#testuser"
_SECTION_FIELDS = ("sections", "section_names")
_LONGEST_TEXT = 255


def role_from(roles: Iterable[object]) -> RoleName | None:
    """The least of their roles in the course, so that a student is never taken for staff."""
    names = {str(role).strip().lower() for role in roles}
    if _TEST_USER in names:
        return None
    matches = [match for name in names if (match := _COURSE_ROLE.fullmatch(name))]
    main = {match["main"] for match in matches}
    if main & {"learner", "student"}:
        return "student"
    # Canvas gives an assistant the plain role Instructor as well.
    kinds_of_instructor = [match["sub"] or "" for match in matches if match["main"] == "instructor"]
    if "teachingassistant" in main or any(
        kind.startswith(("teachingassistant", "grader")) for kind in kinds_of_instructor
    ):
        return "assistant"
    return "instructor" if kinds_of_instructor else None


def sections_from(custom: Mapping[str, Any]) -> list[str] | None:
    """From a JSON array, or from names between commas. None if the platform does not say."""
    given = next((custom[name] for name in _SECTION_FIELDS if name in custom), None)
    if given is None or _is_unresolved(given):
        return None
    if isinstance(given, str) and given.startswith("["):
        with suppress(ValueError):
            given = json.loads(given)
    names = given if isinstance(given, list) else str(given).split(",")
    return sorted(set(map(plain_text, names)) - {""})


def _is_unresolved(value: object) -> bool:
    """A platform sends back a variable that it does not know as it was written."""
    return isinstance(value, str) and value.startswith("$")


def plain_text(value: object) -> str:
    """On one line, and short enough to store."""
    text = " ".join(str("" if value is None else value).split())
    return "".join(filter(str.isprintable, text))[:_LONGEST_TEXT]


def _mapping(value: object) -> Mapping[str, Any]:
    """PHP writes an empty object as an empty array."""
    return value if isinstance(value, Mapping) else {}


def launch_from_token(user: str, token: Mapping[str, Any], login_claim: str) -> Launch | None:
    """An LTI 1.3 launch. None if it is from no course."""
    context = _mapping(token.get(f"{CLAIM}context"))
    if not context.get("id"):
        return None
    members = None
    if url := _mapping(token.get(MEMBERS_CLAIM)).get("context_memberships_url"):
        audience = token["aud"]
        members = MembersService(
            url=url,
            client_id=token.get("azp") or (audience if isinstance(audience, str) else audience[0]),
            resource_link=_mapping(token.get(f"{CLAIM}resource_link")).get("id"),
            login_claim=login_claim,
        )
    return Launch(
        user=user,
        platform=token["iss"],
        deployment=token[f"{CLAIM}deployment_id"],
        context=context["id"],
        title=plain_text(context.get("title")),
        label=plain_text(context.get("label")),
        role=role_from(token.get(f"{CLAIM}roles") or ()),
        sections=sections_from(_mapping(token.get(f"{CLAIM}custom"))),
        members=members,
    )


def launch_from_form(user: str, form: Mapping[str, str], consumer_key: str) -> Launch | None:
    """An LTI 1.1 launch. None if it is from no course."""
    if not form.get("context_id"):
        return None
    custom = {key.removeprefix("custom_"): form[key] for key in form if key.startswith("custom_")}
    return Launch(
        user=user,
        platform=consumer_key,
        context=form["context_id"],
        title=plain_text(form.get("context_title")),
        label=plain_text(form.get("context_label")),
        role=role_from(form.get("roles", "").split(",")),
        sections=sections_from(custom),
    )


def custom_fields_of(member: Mapping[str, Any]) -> Mapping[str, Any]:
    """Those that the member's own launch would have, where the platform lists them."""
    messages = member.get("message")
    first = messages[0] if isinstance(messages, list) and messages else None
    return _mapping(_mapping(first).get(f"{CLAIM}custom"))


def login_of(member: Mapping[str, Any], login_claim: str) -> str | None:
    """What the authenticator would find under its `username_key` in the member's launch."""
    if login_claim.startswith("custom_"):
        value = custom_fields_of(member).get(login_claim.removeprefix("custom_"))
    else:
        value = member.get("user_id" if login_claim == "sub" else login_claim)
    return None if _is_unresolved(value) else plain_text(value) or None
