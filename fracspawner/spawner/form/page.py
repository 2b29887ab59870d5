"""Turns the service's offer into the spawn page. It works without its script, and escapes all text.

Prices here are a preview: the service computes what is charged.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fracspawner import units
from fracspawner.messages.spawner import Offer
from fracspawner.spawner import offline, options
from fracspawner.spawner.form.tiles import Tile, tiles_of


@dataclass(frozen=True)
class Visit:
    """What the page depends on besides the offer."""

    saved: Mapping[str, Any] = field(default_factory=dict)
    """The options of the last start."""
    service_url: str = ""
    query: str = ""
    """The part of the page's query, such as `next`, that must outlive leaving the line."""
    default_server: bool = True
    unavailable: bool = False
    by_admin: bool = False
    refused: bool = False
    """The hub is showing why a start was just refused."""
    joined_line: bool = False
    """That refusal is a place in the line, which was asked for and is no error."""


def _in_utc(when: datetime) -> str:
    return f"{when.astimezone(UTC):%a %d %b, %H:%M} UTC"


_templates = Environment(
    loader=PackageLoader("fracspawner.spawner.form", "assets"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    credits=units.format_credits,
    duration=units.format_duration,
    size=units.format_size,
    in_utc=_in_utc,
)
_templates.globals["units_js"] = Path(units.__file__).with_suffix(".js").read_text("utf-8")


def takes_seat(offer: Offer, visit: Visit) -> bool:
    return offer.seat is not None and visit.default_server


def render(offer: Offer, visit: Visit) -> str:
    courses = [
        (payer, tiles_of(payer, visit.saved, course.profiles))
        for course in offer.courses
        for payer in (course, *(team for team in offer.teams if team.course == course.course))
    ]
    held = offer.line is not None and offer.line.held_until is not None
    every_tile = [tile for _, tiles in courses for tile in tiles]
    return _templates.get_template("spawn.html").render(
        offer=offer,
        visit=visit,
        courses=courses,
        seat=offer.seat if takes_seat(offer, visit) else None,
        chosen=options.HELD_CHOICE if held else _chosen(every_tile, offer.line is not None),
        held_choice=options.HELD_CHOICE,
        unavailable=offline.UNAVAILABLE,
        on_demand={tile.offer.profile for tile in every_tile if tile.offer.on_demand},
        always_on=any(tile.offer.has_slice and not tile.offer.on_demand for tile in every_tile),
        has_amd=any(x.offer.device and x.offer.device.vendor == "amd" for x in every_tile),
        simulated=any(tile.offer.simulated for tile in every_tile),
    )


def _chosen(tiles: list[Tile], in_line: bool) -> str | None:
    """The last choice if it can still be made, and otherwise one that costs nothing."""
    usable = [tile for tile in tiles if tile.usable and not (in_line and tile.waits)]
    usable.sort(key=lambda tile: (not tile.used_last, not tile.offer.included))
    return usable[0].key if usable else None
