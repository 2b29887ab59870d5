"""The example course, with a term that began two days before its file was written."""

from __future__ import annotations

from datetime import date, timedelta
from importlib.resources import files
from string import Template

_WEEKS = 26


def settings_text(today: date, name: str = "example.yaml") -> str:
    first_day = today - timedelta(days=2)
    template = Template(files("fracspawner.demo").joinpath(name).read_text())
    last_day = first_day + timedelta(weeks=_WEEKS, days=-1)
    return template.substitute(first_day=first_day, last_day=last_day)
