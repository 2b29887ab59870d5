"""Declares routes as typed functions, which gives their checks and their description.

    @route("POST", "courses/{course_id}/things", Access.STAFF, status=201)
    async def add_thing(call: Call, course_id: str, body: NewThing) -> Thing: ...

`body` and `query` are read into their models. A staff route with `course_id` in its path is checked
against that course before the function runs. Any other must itself keep to the caller's courses.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, TypeAdapter

from fracspawner.service.api.call import Call
from fracspawner.service.api.limits import MAX_BODY_BYTES
from fracspawner.service.courses.permissions import Access

__all__ = ["ROUTES", "Call", "File", "Route", "route"]

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])


class File(BaseModel):
    """An answer that is not JSON."""

    content: bytes
    content_type: str
    name: str | None = None


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    access: Access
    function: Callable[..., Awaitable[Any]]
    status: int
    max_body: int
    body: type[BaseModel] | None
    query: type[BaseModel] | None
    returns: Any
    answer: TypeAdapter[Any]
    when_archived: bool = False
    """It may write although the course in its path is archived."""

    @property
    def parameters(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    @property
    def pattern(self) -> str:
        return re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", re.sub(r"\.", r"\.", self.path))


ROUTES: list[Route] = []


def route(
    method: str,
    path: str,
    access: Access,
    status: int = 200,
    max_body: int = MAX_BODY_BYTES,
    when_archived: bool = False,
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        hints = get_type_hints(function)
        returns = hints["return"]
        code = 204 if returns is type(None) else status
        models = (hints.get("body"), hints.get("query"), returns, TypeAdapter(returns))
        ROUTES.append(Route(method, path, access, function, code, max_body, *models, when_archived))
        return function

    return register
