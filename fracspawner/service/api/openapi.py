"""The OpenAPI description, made from the routes and their models."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from fracspawner import __version__
from fracspawner.messages.common import Refusal
from fracspawner.messages.public import Document
from fracspawner.service.api.routing import ROUTES, Call, File, Route, route
from fracspawner.service.courses.permissions import Access

_SECURITY = {
    "token": "A JupyterHub token, as `token TOKEN`.",
    "key": "One of the service's own keys, as `key KEY`.",
}


@cache
def describe(base_url: str = "/services/fracspawner/api") -> dict[str, Any]:
    wanted: list[tuple[Any, JsonSchemaMode, TypeAdapter[Any]]] = [
        ("refusal", "serialization", TypeAdapter(Refusal))
    ]
    for index, each in enumerate(ROUTES):
        if each.body is not None:
            wanted.append(((index, "body"), "validation", TypeAdapter(each.body)))
        if each.status != 204 and (kinds := _json_kinds(each)):
            wanted.append(((index, "answer"), "serialization", TypeAdapter(kinds[0])))
    found, shared = TypeAdapter.json_schemas(wanted, ref_template="#/components/schemas/{model}")
    schemas = {key: schema for (key, _), schema in found.items()}
    paths: dict[str, dict[str, Any]] = {}
    for index, each in enumerate(ROUTES):
        parts = (schemas.get((index, "body")), schemas.get((index, "answer")), schemas["refusal"])
        paths.setdefault(f"/{each.path}", {})[each.method.lower()] = _operation(each, *parts)
    header = {"type": "apiKey", "in": "header", "name": "Authorization"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "fracspawner", "version": __version__},
        "servers": [{"url": base_url}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {k: {**header, "description": v} for k, v in _SECURITY.items()},
        },
    }


def _json_kinds(each: Route) -> list[Any]:
    kinds = get_args(each.returns) if File in get_args(each.returns) else [each.returns]
    return [kind for kind in kinds if kind is not File]


def _json(schema: object) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _operation(each: Route, body: object, answer: object, refusal: object) -> dict[str, Any]:
    content = _json(answer) if answer else {}
    if File in (each.returns, *get_args(each.returns)):
        content["text/*"] = {}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in each.parameters
    ]
    if each.query is not None:
        query = each.query.model_json_schema()
        parameters += [
            {
                "name": name,
                "in": "query",
                "required": name in query.get("required", ()),
                "schema": s,
            }
            for name, s in query["properties"].items()
        ]
    by_key = each.access in (Access.SPAWNER, Access.AGENT)
    return {
        "operationId": f"{each.function.__module__.rpartition('.')[2]}_{each.function.__name__}",
        "summary": " ".join((inspect.getdoc(each.function) or "").split()),
        "description": f"Who may call it: {each.access.value}",
        "security": [{"key" if by_key else "token": []}],
        "parameters": parameters,
        **({"requestBody": {"content": _json(body)}} if body else {}),
        "responses": {
            str(each.status): {"description": "Done.", **({"content": content} if content else {})},
            "default": {"description": "Refused.", "content": _json(refusal)},
        },
    }


@route("GET", "openapi.json", Access.USER)
async def read_description(call: Call) -> Document:
    """This description."""
    return Document.model_validate(describe(f"{call.service.prefix}api"))
