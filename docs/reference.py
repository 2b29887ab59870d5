"""Writes settings.md and api.md from the models. `make docs` runs it, and a test compares."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from fracspawner.messages.reasons import Reason
from fracspawner.service.api.openapi import describe
from fracspawner.settings import Settings, Span
from fracspawner.settings.courses import WeeklyQuota
from fracspawner.units import format_duration, format_size

_MADE = "<!-- Generated from the models by `make docs`. -->"

_SETTINGS_INTRO = """\
# Settings

One YAML file, a dict given to `fracspawner.configure`, or `custom.fracspawner` in Helm values.
`fracspawner validate FILE` checks it. A misspelt key is an error.

| Kind | Written as |
|---|---|
| size | `2GiB`, `2 GB`, `2Gi`, `2048MiB`. A bare number is an error. |
| duration | `30s`, `90m`, `1h30m`. A bare number is an error. |
| credits | A number with up to six decimals. |
| range | One value, or `{min, max, default}` for the student to choose from. |
"""

_API_INTRO = """\
# REST API

Routes are under `/services/fracspawner/api/`. `openapi.json` there has every field and limit.

```sh
curl -H "Authorization: token $TOKEN" https://hub.example.org/services/fracspawner/api/users/student1
```

Make the token on the hub's Token page. A server's own token works only for routes about its owner.
A refusal is `{"reason": "no_credits", "message": "..."}`, with a 4xx status, or 503 while the
database or the hub is unavailable. Programs should read the [reason](#reasons-for-a-refusal), and
show the message. Amounts are credits, and times are ISO 8601.
[Request limits](operating.md#limits-on-requests) apply.

## Retries and stale edits

All three headers are optional. The console sends them.

- `Idempotency-Key: ANY-TEXT`. The same request with the same key is carried out once in 24 hours.
  A repeat gets the first answer, or 409 `already_done` if the service no longer has it.
- `If-Match: "VERSION"`. An edit is refused with 412 `stale` if the thing has changed since you read
  its `version`. Courses, funds, members, teams, labs, seats, cards, people and links to a platform
  have one.
- `If-None-Match: *`. A `PUT` of a fund or a member is refused with 412 if there is one already.
"""

_KINDS = {"mib": "size", "s": "duration", "micro": "credits", "bp": "percent", "milli": "cores"}
_SCALES = {"micro": 10**6, "milli": 1000, "bp": 100}
_PLAIN = {bool: "true or false", int: "number", float: "number", str: "text", Path: "path"}


def _table(headings: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *cells]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _inner(annotation: Any, path: str) -> Iterator[tuple[str, type[BaseModel]]]:
    """The sections that a key holds, each with its path."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield path, annotation
    origin = get_origin(annotation)
    path += ".NAME" if origin is dict else "[]" if origin is list else ""
    for argument in get_args(annotation):
        yield from _inner(argument, path)


def _kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (list, dict):
        return "list" if origin is list else "mapping"
    if arguments:
        return _kind(arguments[0])
    return {**_PLAIN, date: "date", Span: "size"}.get(annotation, "")


def _default(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", [], {}) or isinstance(value, BaseModel):
        return ""
    if name.endswith(("_mib", "_s")):
        return f"`{(format_size if name.endswith('_mib') else format_duration)(value)}`"
    if scale := _SCALES.get(name.rpartition("_")[2]):
        value /= scale
    written = TypeAdapter(Any).dump_python(value, mode="json")
    return f"`{written if isinstance(written, str) else json.dumps(written).removesuffix('.0')}`"


def _sections(path: str, model: type[BaseModel], seen: dict[type, str]) -> Iterator[str]:
    rows, below = [], []
    for name, field in model.model_fields.items():
        key, meaning = field.alias or name, field.description or ""
        kind = _KINDS.get(name.rpartition("_")[2]) or _kind(field.annotation)
        for inner_path, inner in _inner(field.annotation, f"{path}.{key}".lstrip(".")):
            if inner not in seen:
                seen[inner] = inner_path
                below.append((inner_path, inner))
            anchor = "".join(c for c in seen[inner].lower() if c.isalnum() or c == "_")
            kind = f"[section](#{anchor})"
        rows.append([f"`{key}`", kind, _default(name, field), meaning])
    title = f"`{path}`" if path else "Top level"
    about = " ".join((model.__doc__ or "").split())
    yield f"## {title}\n\n{about}\n\n{_table(['Key', 'Kind', 'Default', 'Meaning'], rows)}"
    for inner_path, inner in below:
        yield from _sections(inner_path, inner, seen)


def settings_page() -> str:
    seen: dict[type, str] = {}
    parts = [*_sections("", Settings, seen), *_sections("courses.NAME.quota", WeeklyQuota, seen)]
    return "\n".join([_MADE, _SETTINGS_INTRO, *parts])


def _fields(schema: dict[str, Any], known: dict[str, Any]) -> list[str]:
    schema = known.get(schema.get("$ref", "").rpartition("/")[2], schema)
    required = schema.get("required", ())
    return [f"**{name}**" if name in required else name for name in schema.get("properties", ())]


def api_page() -> str:
    description = describe()
    known, groups = description["components"]["schemas"], dict[str, list[list[str]]]()
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            query = [f"?{p['name']}" for p in operation["parameters"] if p["in"] == "query"]
            takes = ", ".join([*query, *_fields(body.get("schema", {}), known)])
            row = [f"`{method.upper()} {path[1:]}`", operation["summary"], takes]
            groups.setdefault(operation["description"].partition(": ")[2], []).append(row)
    parts = [
        f"## {who.rstrip('.')}\n\n{_table(['Route', 'Does', 'Takes (**required**)'], rows)}"
        for who, rows in groups.items()
    ]
    reasons = [[f"`{reason}`", reason.meaning] for reason in sorted(Reason)]
    parts.append(f"## Reasons for a refusal\n\n{_table(['Reason', 'Means'], reasons)}")
    return "\n".join([_MADE, _API_INTRO, *parts])


PAGES = {"settings.md": settings_page, "api.md": api_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        Path(__file__).with_name(file_name).write_text(page())
