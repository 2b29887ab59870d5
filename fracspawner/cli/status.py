"""`fracspawner status`: what Lab's status bar shows, for any terminal. Asking is not activity."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

from fracspawner.errors import UserError
from fracspawner.jobs.listing import current_jobs, state_in_words
from fracspawner.jobs.records import Job
from fracspawner.jobs.sizes import NOT_ANSWERING, ServerSlice
from fracspawner.rest import ServiceUnavailable
from fracspawner.server.terminals import printable, when_and_why
from fracspawner.units import format_credits, format_duration, format_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the whole status as JSON")


def main(args: argparse.Namespace) -> int:
    try:
        status = ServerSlice().status()
    except ServiceUnavailable:
        raise UserError(f"{NOT_ANSWERING} Try again in a minute.") from None
    jobs = current_jobs()
    if args.json:
        print(json.dumps({**status, "jobs": [job.shown() for job in jobs]}, indent=2))
    else:
        for name, text in _rows(status, jobs):
            print(f"{name:9}{printable(text)}")
    return 0


def _rows(status: dict[str, Any], jobs: Sequence[Job]) -> Iterator[tuple[str, str]]:
    course = status["course_name"]
    yield "Profile", status["profile_name"] + (f", in {course}" if course else "")
    if device := status.get("device"):
        yield "Device", f"{device['count']} × " * (device["count"] > 1) + device["name"]
    if status["vram_mib"] or not device:
        yield "Slice", _slice(status)
    yield from _unknowns(status)
    if on_demand := status.get("on_demand"):
        yield "GPU", _gpu(on_demand)
        if on_demand["message"] and on_demand["position"] is None:
            yield "", on_demand["message"]
        if release := on_demand["release"]:
            yield "Release", f"You lose the GPU {when_and_why(release, status['now'])}"
    yield from _credits(status)
    if line := status["line"]:
        yield "Line", f"For {line['profile_name']}: {_place(line)}"
    elif missed := status.get("missed_turn"):
        yield "Line", f"You missed your turn for {missed['profile_name']}. Join again in Lab."
    if status["end_message"]:
        yield "Stop", status["end_message"]
    elif stop := status["stop"]:
        server = "Unless it is used, your server" if stop["can_keep_running"] else "Your server"
        yield "Stop", f"{server} stops {when_and_why(stop, status['now'])}"
    else:
        yield "Stop", "None is foreseen."
    for notice in status["notices"]:
        yield "Note", notice["message"]
    if unfinished := [job for job in jobs if not job.is_over]:
        first, more = unfinished[0], len(unfinished) - 1
        behind = f", with {more} more behind it" if more else ""
        yield "Jobs", f"Job {first.number} is {state_in_words(first)}{behind}."


def _slice(status: dict[str, Any]) -> str:
    if not status["vram_mib"]:
        return "None. This server has no GPU."
    device = status.get("device") or {}
    several = device.get("count", 1) > 1 and status["card"] is not None
    parts = [f"{format_size(status['vram_mib'])} of VRAM" + (" on each card" if several else "")]
    promised = status["paced"] or status["compute_percent"] == 100
    if status["compute_percent"] and promised and not several:
        whole = "compute units" if device.get("vendor") == "amd" else "time"
        parts.append(f"{status['compute_percent']:g}% of the card's {whole}")
    if status.get("on_demand"):
        parts.append("on demand")
    if (status["card"] or {}).get("simulated"):
        parts.append("simulated")
    return ", ".join(parts)


def _unknowns(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    device = status.get("device")
    if device and not device["measured"]:
        yield "Use", "Not measured."
        if status["idle_limit_s"]:
            yield "Idle", "Only while no cell or program runs, and nothing has the device open."
    elif device and not device["has_meter"]:
        yield "Meter", "Unknown. Whether neighbours slow your work cannot be measured here."


def _gpu(on_demand: dict[str, Any]) -> str:
    waiting = "Waiting." if on_demand["position"] is None else f"Waiting: {_place(on_demand)}"
    words = {
        "detached": "Not attached. It attaches when your code uses it.",
        "waiting": waiting,
        "attached": "Attached.",
        "leaving": "Being given back.",
        "parked": f"Parked, with {format_size(on_demand['parked_mib'])} kept for the next use.",
    }
    return words.get(on_demand["state"], str(on_demand["state"]))


def _place(line: dict[str, Any]) -> str:
    if line["position"] == 0:
        return "your turn has come."
    estimate_s = line.get("estimate_s")
    estimate = "" if estimate_s is None else f", about {format_duration(estimate_s)}"
    return f"number {line['position']} in line{estimate}."


def _credits(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    remaining, on_demand = status["remaining"], status.get("on_demand")
    left = f"left for your team {status['team']}" if status.get("team") else "left"
    yield "Credits", "No limit." if remaining is None else f"{format_credits(remaining)} {left}."
    spent = f"{format_credits(status['charged'])} so far"
    if on_demand:
        price, saved = format_credits(on_demand["price"]), format_credits(on_demand["saved"])
        yield "Cost", f"{price} an hour while attached. {spent}, and {saved} saved."
    else:
        yield "Cost", f"{format_credits(status['price'])} an hour. {spent}."
