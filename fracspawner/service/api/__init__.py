"""The REST API, under `api/`. Importing a module of routes registers them."""

from __future__ import annotations

import re
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from fracspawner.service.api.handler import ApiHandler
from fracspawner.service.api.routing import ROUTES, Route

__all__ = ["ROUTES", "handlers"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def handlers(prefix: str) -> list[Any]:
    by_pattern: dict[str, dict[str, Route]] = {}
    # A fixed word wins over a parameter in the same place.
    for each in sorted(ROUTES, key=lambda each: len(each.parameters)):
        by_pattern.setdefault(each.pattern, {})[each.method] = each
    return [
        (f"{re.escape(prefix)}api/{pattern}", ApiHandler, {"routes": routes})
        for pattern, routes in {**by_pattern, ".*": {}}.items()
    ]
