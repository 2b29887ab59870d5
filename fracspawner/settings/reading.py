"""Reads settings, and says of each mistake the key, the value and what was expected."""

from __future__ import annotations

import difflib
import re
from collections.abc import Hashable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError

from fracspawner.errors import UserError
from fracspawner.settings.hub import Settings
from fracspawner.units import shown

_MOST_PROBLEMS = 20
_SURPRISING_SCALAR = re.compile(r"[-+]?0[0-9_xb]\w*|.*[:_].*|yes|no|on|off", re.IGNORECASE)


class SettingsError(UserError):
    """Settings that cannot be used."""


class _Loader(yaml.SafeLoader):
    """YAML as its writers expect: the logins `00412` and `no` stay text, and no key comes twice."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        typed = tag.endswith((":int", ":float", ":bool")) and _SURPRISING_SCALAR.fullmatch(value)
        return self.DEFAULT_SCALAR_TAG if typed or tag.endswith(":timestamp") else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        data = yaml.load(Path(path).read_bytes(), _Loader)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"{path} is not text ({error.reason}); save it as UTF-8") from None
    except yaml.YAMLError as error:
        problem = str(error).replace('in "<byte string>", ', "at ")
        raise SettingsError(f"{path} is not valid YAML: {problem}") from None
    if not isinstance(data, dict | None):
        raise SettingsError(f"{path}: got {shown(data)}; expected keys such as pools and profiles")
    return data or {}


def load(source: str | PathLike[str] | Mapping[str, Any] | None = None) -> Settings:
    """Settings from a YAML file or a mapping. With neither, the defaults."""
    from_file = isinstance(source, str | PathLike)
    data = read_yaml(source) if isinstance(source, str | PathLike) else dict(source or {})
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        lines = "".join(f"\n  {problem}" for problem in explain(error, Settings))
        raise SettingsError(f"wrong settings{f' in {source}' * from_file}:{lines}") from None


def dump(section: BaseModel) -> dict[str, Any]:
    """What was set, as plain data that reads back the same."""
    return section.model_dump(mode="json", exclude_unset=True)


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    """One sentence for each mistake in what was given for `model`."""
    problems = []
    for item in error.errors(include_url=False)[:_MOST_PROBLEMS]:
        path = [str(part)[:60] for part in item["loc"] if part != "[key]"]
        message = item["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if item["type"] == "extra_forbidden":
            message = _unknown_key(path[-1], _keys_at(model, path[:-1]))
        elif item["type"] == "missing":
            message = "this key is required"
        elif item["type"] in ("model_type", "dict_type"):
            message = f"got {shown(item['input'])}; expected keys and values"
        elif not isinstance(item["input"], dict | list) or (path and "expected" in message):
            message = f"got {shown(item['input'])}; {message}"
        problems.append(f"{'.'.join(path)}: {message}" if path else message)
    return problems


def _unknown_key(key: str, known: list[str]) -> str:
    if close := difflib.get_close_matches(key, known, n=1):
        return f"unknown key; did you mean {close[0]}?"
    return f"unknown key; expected one of {', '.join(known)}" if known else "unknown key"


def _keys_at(model: type[BaseModel], path: list[str]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not path:
        return list(fields)
    pending = [fields[path[0]].annotation] if path[0] in fields else []
    rest = path[1:]
    while pending:
        annotation = pending.pop()
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return _keys_at(annotation, rest)
        if getattr(annotation, "__origin__", None) in (dict, list):
            rest = rest[1:]
        pending += get_args(annotation)
    return []
