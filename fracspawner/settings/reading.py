"""Reads settings, and says of each mistake the key, the value and what was expected."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from fracspawner.errors import UserError
from fracspawner.settings.hub import Settings
from fracspawner.units import shown

_OWN_LABEL = re.compile(r"\[key\]$|(function-\w+|list)\[")
"""What pydantic puts in a path for a mapping's key, or for one member of a union."""
_MOST_PROBLEMS = 20
_MOST_BYTES = 16 * 1024 * 1024
_MOST_VALUES = 1_000_000
_DATE = "a date such as 2027-09-15"
# In place of pydantic's words, by its name for the mistake.
_EXPECTED = {
    "model_type": "keys and values",
    "dict_type": "keys and values",
    "list_type": "a list, such as [one, two]",
    "string_type": "text, in quotes if need be",
    "path_type": "a path",
    "date_type": _DATE,
    "date_from_datetime_parsing": _DATE,
    "date_from_datetime_inexact": _DATE,
    "timezone_aware": "a time with its offset, such as 2027-09-15T18:00+02:00",
}
# Looked for in what was read up to a syntax error.
_TYPING_SLIPS = {
    r"(?m)^ *\t\Z": "Indent with spaces, not tabs.",
    r"(?m)^ *\xa0|:\xa0": "Replace its no-break spaces, which come from copying a web page.",
    r"(?m)^[ \t]*//": "A comment starts with #.",
}
_SURPRISING_SCALAR = re.compile(r"[-+]?0[0-9_xb]\w*|.*[:_].*|yes|no|on|off", re.IGNORECASE)


class SettingsError(UserError):
    """Settings that cannot be used."""


class _Loader(yaml.SafeLoader):
    """YAML as its writers expect: the logins `00412` and `no` stay text, and no key comes twice."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        typed = tag.endswith((":int", ":float", ":bool")) and _SURPRISING_SCALAR.fullmatch(value)
        return self.DEFAULT_SCALAR_TAG if typed or tag.endswith((":timestamp", ":value")) else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Checked here, before `<<` has merged in the keys that this mapping overrides.
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {shown(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Without this, each merge of merges multiplies the pairs. A pair's last place counts.
        node.value = list(dict.fromkeys(reversed(node.value)))[::-1]

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):  # as for "\U99999999"
            problem = "found a number or an escape that is out of range"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark()) from None

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # as for `!!int many`
            problem = f"{shown(node.value)} is not a usable {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


def read_yaml(path: str | PathLike[str]) -> dict[str, Any]:
    """The keys and values in a YAML or JSON file."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise SettingsError(f"{path} is larger than 16 MiB, which no settings file is")
    try:
        data = _parse(content)
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"{path} is not text ({error.reason}); save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise SettingsError(f"{path} is not valid YAML: {_describe(error)}") from None
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply") from None
    if not isinstance(data, dict | None):
        raise SettingsError(f"{path}: got {shown(data)}; expected keys such as pools and profiles")
    if _is_endless(data):
        raise SettingsError(f"{path} has over {_MOST_VALUES:,} values, counting its aliases")
    return data or {}


def _parse(content: bytes) -> object:
    # YAML reads most JSON, but not its tabs, nor the two escapes that it writes an emoji as.
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except ValueError:
        return yaml.load(content, _Loader)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise yaml.MarkedYAMLError(problem=f"the key {shown(key)} is given twice")
        found[key] = value
    return found


def _describe(error: yaml.MarkedYAMLError) -> str:
    """Where the fault is and what it is, without quoting a line that may hold a password."""
    parts = []
    for text, mark in ((error.context, error.context_mark), (error.problem, error.problem_mark)):
        if text:
            parts.append(f"{text} (line {mark.line + 1})" if mark else text)
    read = (mark.buffer or "")[: (mark.pointer or 0) + 1] if (mark := error.problem_mark) else ""
    hints = [hint for slip, hint in _TYPING_SLIPS.items() if re.search(slip, read)]
    return " ".join([f"{', '.join(parts)}.", *hints])


def _is_endless(data: object) -> bool:
    pending, count = [data], 0
    while pending and count <= _MOST_VALUES:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            count += len(item)
            pending += item.values() if isinstance(item, dict) else item
    return count > _MOST_VALUES


def load(source: str | PathLike[str] | Mapping[str, Any] | None = None) -> Settings:
    """Settings from a YAML file or a mapping. With neither, the defaults."""
    from_file = isinstance(source, str | PathLike)
    data = read_yaml(source) if isinstance(source, str | PathLike) else dict(source or {})
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        lines = "".join(f"\n  {problem}" for problem in explain(error, Settings))
        raise SettingsError(
            f"wrong settings{f' in {source}' if from_file else ''}:{lines}"
        ) from None


def dump(section: BaseModel) -> dict[str, Any]:
    """What was set, as plain data that reads back the same."""
    return section.model_dump(mode="json", exclude_unset=True)


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """One sentence for each mistake in what was given for `model`."""
    problems = []
    for item in error.errors(include_url=False)[:_MOST_PROBLEMS]:
        path = [str(part)[:60] for part in item["loc"] if not _OWN_LABEL.match(str(part))]
        message = item["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if item["type"] == "extra_forbidden":
            message = _unknown_key(path[-1], list(_sections_at(model, item["loc"][:-1])))
        elif item["type"] == "missing":
            message = "this key is required"
        elif item["type"] in _EXPECTED:
            message = f"got {shown(item['input'])}; expected {_EXPECTED[item['type']]}"
        elif not isinstance(item["input"], dict | list) or (path and "expected" in message):
            message = f"got {shown(item['input'])}; {message}"
        problems.append(f"{'.'.join(path)}: {message}" if path else message)
    if (more := error.error_count() - _MOST_PROBLEMS) > 0:
        problems.append(f"and {more} more")
    return problems


def _unknown_key(key: str, sections: list[type[BaseModel]]) -> str:
    """`sections` are the forms that may be written at the key's place."""
    forms = [[f.alias or name for name, f in form.model_fields.items()] for form in sections]
    for keys in forms:
        if key in keys:
            return f"this key goes only with {keys[0]}"
    known = list(dict.fromkeys(name for keys in forms for name in keys))
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(key.lower(), by_lower, n=1):
        return f"unknown key; did you mean {by_lower[close[0]]}?"
    return f"unknown key; expected one of {', '.join(known)}" if known else "unknown key"


def _sections_at(kind: Any, path: Sequence[str | int]) -> Iterator[type[BaseModel]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        if not path:
            yield kind
        for name, field in kind.model_fields.items():
            if path and path[0] == (field.alias or name):
                for written in (field.annotation, *_shorthands(kind, name)):
                    yield from _sections_at(written, path[1:])
    elif get_origin(kind) in (dict, list):
        if path:
            yield from _sections_at(get_args(kind)[-1], path[1:])
    else:
        for member in get_args(kind):
            yield from _sections_at(member, path)


def _shorthands(section: type[BaseModel], name: str) -> list[Any]:
    """The other types that a field's validators declare that they take."""
    validators = section.__pydantic_decorators__.field_validators.values()
    return [v.info.json_schema_input_type for v in validators if name in v.info.fields]
