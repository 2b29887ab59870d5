"""Reads Helm values as Helm does, and finds the settings in them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from fracspawner.settings.hub import Settings
from fracspawner.settings.reading import SettingsError, read_yaml
from fracspawner.units import shown

OURS = "custom.fracspawner"
_DEEPEST = 20  # An alias can contain itself.
_CHART_KEYS = (
    *("cull", "custom", "debug", "enabled", "fullnameOverride", "global", "httpRoute", "hub"),
    *("imagePullSecret", "imagePullSecrets", "ingress", "nameOverride", "prePuller", "proxy"),
    *("rbac", "scheduling", "singleuser"),
)
_RESPELT_NUMBER = re.compile(r"[-+]?(0[0-9_]+|0[xob][0-9a-f_]+|[0-9]+_[0-9_]*)", re.IGNORECASE)
_TRUTH_VALUE = re.compile(r"y|n|yes|no|on|off|true|false", re.IGNORECASE)


def is_values(data: dict[str, Any]) -> bool:
    """As opposed to a settings file."""
    return any(key in _CHART_KEYS for key in data) or list(data) == ["jupyterhub"]


def at(values: Any, path: str, default: Any = None) -> Any:
    for key in path.split("."):
        if not isinstance(values, dict) or values.get(key) is None:
            return default
        values = values[key]
    return values


def list_at(values: Any, path: str) -> list[Any]:
    found = at(values, path)
    return found if isinstance(found, list) else []


def entries_at(values: Any, path: str) -> dict[str, Any]:
    """The mapping there, without the keys that a null removes."""
    found = at(values, path)
    return {str(k): v for k, v in found.items() if v is not None} if isinstance(found, dict) else {}


def leaves(values: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is neither a mapping nor a list, with the keys that lead to it."""
    if not isinstance(values, dict | list):
        yield path, values
    elif len(path) <= _DEEPEST:
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            yield from leaves(value, (*path, str(key)))


def read_values(paths: Sequence[str]) -> dict[str, Any]:
    """The files merged in order: mappings key by key, and anything else by replacing it."""
    values: dict[str, Any] = {}
    for path in paths:
        values = merge(values, _read_one(path))
    return values


def merge(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    merged = dict(earlier)
    for key, value in later.items():
        both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


def _read_one(path: str) -> dict[str, Any]:
    data, document = read_yaml(path), yaml.compose(Path(path).read_bytes(), yaml.SafeLoader)
    root = ""
    if isinstance(data.get("jupyterhub"), dict):  # The chart is a dependency of another.
        data, root = data["jupyterhub"], "jupyterhub."
    problems = [*_misplaced(data), *_misread(document, "", root + OURS)]
    if problems:
        raise SettingsError(f"wrong values in {path}:" + "".join(f"\n  {p}" for p in problems))
    return data


def _misplaced(data: dict[str, Any]) -> Iterator[str]:
    for key in (str(key) for key in data if key not in _CHART_KEYS):
        if key == "fracspawner" or key in Settings.model_fields:
            yield f"{key}: in Helm values, the settings go under {OURS}"
        elif close := difflib.get_close_matches(key, _CHART_KEYS, n=1):
            yield f"{key}: unknown key; did you mean {close[0]}?"
        else:
            yield f"{key[:60]}: unknown key; expected one of the chart's, such as hub or custom"
    for path in ("custom", OURS):
        if not isinstance(at(data, path, {}), dict):
            yield f"{path}: got {shown(at(data, path))}; expected keys and values"
            return
    for key in (str(key) for key in at(data, "custom", {}) if key != "fracspawner"):
        if difflib.get_close_matches(key.lower(), ["fracspawner"], cutoff=0.8):
            yield f"custom.{key}: unknown key; did you mean fracspawner?"
        elif key in ("pools", "profiles", "courses") and at(data, OURS) is None:
            yield f"custom.{key}: the settings go under {OURS}"


def _misread(node: yaml.Node | None, path: str, under: str, is_name: bool = False) -> Iterator[str]:
    """Helm turns the login 00412 into 266, and the login `no` into false, before we see them."""
    if path.count(".") > _DEEPEST:
        return
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _misread(key, path, under, is_name=True)
            yield from _misread(value, f"{path}.{key.value}".lstrip("."), under)
    elif isinstance(node, yaml.SequenceNode):
        for number, item in enumerate(node.value):
            yield from _misread(item, f"{path}.{number}", under, is_name=True)
    elif isinstance(node, yaml.ScalarNode) and node.style is None and path.startswith(under):
        if _RESPELT_NUMBER.fullmatch(node.value):
            yield f'{path}: Helm reads {node.value} as another number; write "{node.value}"'
        elif is_name and _TRUTH_VALUE.fullmatch(node.value):
            yield f'{path}: Helm reads {node.value} as true or false; write "{node.value}"'
